"""The one coding of a table's columns that scores, shifts and missing cells all work on."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial, reduce
from itertools import accumulate
from typing import NamedTuple

import torch

from ...graph.parent_sets import with_common_parents
from ...mechanisms.rows import Rows
from ...mechanisms.table import TableCPD, count_cells
from ...tensors import spans
from ...variables.codes import as_numbers
from ..counting import Counter
from .curves import NumberBlock, straight_block
from .labels import LabelBlock
from .scales import Scale

Block = NumberBlock | LabelBlock


class Corrections(NamedTuple):
    """The nats per row by which the blocks misjudge a few sets of variables.

    Attributes:
        misfits: what they overstate for a pair.
        products: what they miss of a triple that has a product, and of its pairs.
        intervened: the [rows, variables] mask of the table's set values. A row counts for a
            product only if none of its members was set.
    """

    misfits: Mapping[tuple[int, int], float]
    products: Mapping[tuple[int, ...], float]
    intervened: torch.Tensor


@dataclass(frozen=True, eq=False)
class Coding:
    """Each variable as a block of standardised columns, which follow a first column of ones.

    A set of variables is a row of their positions, padded on the right with the number of blocks.
    Covariates take part in one of two ways: as blocks, or by a regression.

    Attributes:
        labels: the blocks of the variables that also enter contingency tables.
        numbers: the blocks of the other variables.
        shares: each state's share of a table's prior mass, for labels whose shares are unequal.
        covariates: how many of the last blocks are covariates, which belong to every set.
        offsets: the regression on covariates that have no blocks. It is subtracted from every
            column.
        worth: the share of a row's evidence that counts. That regression's degrees of freedom
            lower it, and so does dependence between the rows.
        shrinkage: the strength with which the score's prior shrinks dependence towards zero, as a
            number of independent rows.
        corrections: finds what the blocks get wrong. It is costly, so only a score that applies the
            corrections calls it.
    """

    labels: Mapping[int, LabelBlock]
    numbers: Mapping[int, Block]
    device: torch.device
    shares: Mapping[int, torch.Tensor] = field(default_factory=dict)
    covariates: int = 0
    offsets: Callable[[torch.Tensor], torch.Tensor] | None = None
    worth: float = 1.0
    shrinkage: float = 0.0
    corrections: Callable[[], Corrections] | None = None

    @classmethod
    def plain(cls, rows: Rows, covariates: int, levels: bool = False) -> Coding:
        """Code labels by their states, and numbers by their standardised values.

        With `levels`, ordered states that stand for numbers count as those numbers.
        """
        labels: dict[int, LabelBlock] = {}
        numbers: dict[int, NumberBlock] = {}
        for node, variable in enumerate(rows.variables):
            if variable.labelled and not (levels and variable.levels):
                labels[node] = LabelBlock.of_states(rows, node)
            elif rows.marginal(node).constant:
                labels[node] = LabelBlock.single(rows.values.device)
            else:
                scale = Scale(variable, rows.marginal(node).mapped(partial(as_numbers, variable)))
                numbers[node] = straight_block(scale, rows.column(node), rows.counts / rows.total)
        return cls(labels, numbers, rows.values.device, covariates=covariates)

    @cached_property
    def blocks(self) -> list[Block]:
        both: dict[int, Block] = {**self.labels, **self.numbers}
        return [both[node] for node in range(len(both))]

    @property
    def padding(self) -> int:
        """The position that fills a set on the right."""
        return len(self.blocks)

    @cached_property
    def width(self) -> int:
        """The number of columns, with the column of ones."""
        return 1 + sum(block.width for block in self.blocks)

    @cached_property
    def widths(self) -> torch.Tensor:
        """Each variable's number of columns, and 0 for the padding."""
        return torch.tensor([*(block.width for block in self.blocks), 0], device=self.device)

    @cached_property
    def starts(self) -> torch.Tensor:
        """Each variable's first column."""
        starts = accumulate((block.width for block in self.blocks), initial=1)
        return torch.tensor(list(starts), device=self.device)

    @cached_property
    def states(self) -> torch.Tensor:
        """Each label's number of states as float64, and 1 for a number or the padding."""
        sizes = [len(self.labels[v].counts) if v in self.labels else 1 for v in range(self.padding)]
        return torch.tensor([*sizes, 1], dtype=torch.float64, device=self.device)

    @cached_property
    def is_label(self) -> torch.Tensor:
        """A mask of the labels, with a last, false entry for the padding."""
        return torch.tensor([v in self.labels for v in range(self.padding + 1)], device=self.device)

    @cached_property
    def is_number(self) -> torch.Tensor:
        """A mask of the numbers, with a last, false entry for the padding."""
        marks = [v in self.numbers for v in range(self.padding + 1)]
        return torch.tensor(marks, device=self.device)

    def conditioning_sets(self, parents: torch.Tensor) -> torch.Tensor:
        """Add the covariates to padded sets of nodes."""
        return with_common_parents(parents, self.padding - self.covariates, self.covariates)

    def only_labels(self, sets: torch.Tensor) -> torch.Tensor:
        """Replace the numbers in these sets by padding."""
        return sets.where(self.is_label[sets.int()], self.padding) if self.numbers else sets

    def columns_of(self, sets: torch.Tensor) -> torch.Tensor:
        """List the columns of each set's members in turn. All sets must have equally many."""
        return spans(self.starts, self.widths, sets)

    def columns(self, codes: torch.Tensor) -> torch.Tensor:
        """Turn [variables, ..., rows] codes into [..., rows, columns]."""
        found = torch.cat([b.columns(own) for b, own in zip(self.blocks, codes, strict=False)], -1)
        found = found if self.offsets is None else found - self.offsets(codes)
        return torch.nn.functional.pad(found, (1, 0), value=1)

    def shares_of(self, label: int) -> torch.Tensor:
        """Give each state's share of a table's prior mass."""
        counts = self.labels[label].counts
        return self.shares.get(label, torch.ones_like(counts) / len(counts))

    def counter(self, values: torch.Tensor, counts: torch.Tensor) -> Counter:
        """Prepare to count tables of the labels in [rows, variables] values."""
        codes = torch.zeros_like(values[:, : self.padding], dtype=torch.int32)
        for node, block in self.labels.items():
            codes[:, node] = block.codes(values[:, node])
        return Counter(codes, counts, self.states[:-1].long().tolist(), self.shares)

    def table(self, rows: Rows, node: int, given: Sequence[int], mass: float) -> TableCPD:
        """Count the table of the label `node`, conditional on the labels among `given`."""
        members = [*(member for member in given if member in self.labels), node]
        codes = [self.labels[member].codes(rows.column(member)) for member in members]
        shape = [len(self.labels[member].counts) for member in members]
        counts = count_cells(rows.variables[node].name, codes, shape, rows.counts)
        prior: torch.Tensor | float = mass / math.prod(shape)
        if not self.shares.keys().isdisjoint(members):
            shares = map(self.shares_of, members)
            prior = mass * reduce(lambda table, axis: table[..., None] * axis, shares)
        return TableCPD(rows.variables, node, tuple(members[:-1]), prior, counts)
