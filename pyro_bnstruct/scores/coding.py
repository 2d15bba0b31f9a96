"""How a score sees the variables: which stand in tables, and which as blocks of columns."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import accumulate

import torch

from ..mechanisms.rows import Rows
from ..variables.codes import as_numbers
from .mixed.curves import NumberBlock, straight_block
from .mixed.labels import LabelBlock
from .mixed.scales import Scale


@dataclass(frozen=True, eq=False)
class Coding:
    """The `labels` stand in tables, whose prior follows any uneven `shares`. The `numbers` do not.

    The `covariates` are among them, and are parents of all. Or else they are taken out of every
    column, as `offsets` from [variables, ..., rows] codes, which leaves a row this `worth`.
    The score's prior holds dependence back as so many independent rows would: its `shrinkage`.
    """

    labels: Mapping[int, LabelBlock]
    numbers: Mapping[int, NumberBlock | LabelBlock]
    shares: Mapping[int, torch.Tensor] = field(default_factory=dict)
    covariates: tuple[int, ...] = ()
    offsets: Callable[[torch.Tensor], torch.Tensor] | None = None
    worth: float = 1.0
    shrinkage: float = 0.0

    @classmethod
    def plain(cls, rows: Rows, covariates: tuple[int, ...], levels: bool = False) -> Coding:
        """Labels and straight numbers. With `levels`, ordered states that are numbers count so."""
        labels: dict[int, LabelBlock] = {}
        numbers: dict[int, NumberBlock] = {}
        for node, variable in enumerate(rows.variables):
            if variable.labelled and not (levels and variable.levels):
                labels[node] = LabelBlock.of_states(rows, node)
            elif rows.marginal(node).constant:
                labels[node] = LabelBlock.single()
            else:
                scale = Scale(variable, rows.marginal(node).mapped(partial(as_numbers, variable)))
                numbers[node] = straight_block(scale, rows.column(node), rows.counts / rows.total)
        return cls(labels, numbers, covariates=covariates)

    @cached_property
    def blocks(self) -> list[NumberBlock | LabelBlock]:
        both: dict[int, NumberBlock | LabelBlock] = {**self.labels, **self.numbers}
        return [both[node] for node in range(len(both))]

    @cached_property
    def starts(self) -> list[int]:
        """Where each variable's columns start, after a first column of ones, and where all end."""
        return list(accumulate((block.width for block in self.blocks), initial=1))

    def shares_of(self, label: int) -> torch.Tensor:
        """Each state's share of the prior rows."""
        counts = self.labels[label].counts
        return self.shares.get(label, torch.ones_like(counts) / len(counts))

    def columns(self, codes: torch.Tensor) -> torch.Tensor:
        """[..., rows, columns] from [variables, ..., rows]."""
        found = torch.cat([b.columns(own) for b, own in zip(self.blocks, codes, strict=False)], -1)
        found = found if self.offsets is None else found - self.offsets(codes)
        return torch.nn.functional.pad(found, (1, 0), value=1)


def with_covariates(parents: torch.Tensor, nodes: int, covariates: int) -> torch.Tensor:
    """Padded sets among `nodes`, as sets that also hold the covariates, which come after those."""
    if not covariates:
        return parents
    added = torch.arange(nodes, nodes + covariates).to(parents).expand(len(parents), -1)
    return torch.cat([parents.where(parents < nodes, nodes + covariates), added], 1).sort(1).values
