"""A score that is a difference of one function of sets, so that equivalent graphs tie."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import torch

from ... import progress
from ...checks import real_number
from ...data.dataset import Dataset
from ...graph.parent_sets import pad_sets
from ...mechanisms.cpd import CPD
from ...mechanisms.rows import Rows
from ...mechanisms.table import TableCPD, count_cells
from ..base import Score, by_own_rows
from ..change import NewRows, ScoreChanges, by_free_rows, fill_evidence
from ..coding import Coding
from ..counting import Counter
from ..joint import JointScore
from ..tables import dirichlet_scores
from .absorbed import AbsorbedBlocks, absorbs
from .blocks import Blocks
from .joint import JointMixed
from .labels import LabelBlock

_CHUNK = 1 << 22


@dataclass(frozen=True)
class Mixed(Score):
    """The default score: F(parents and child) - F(parents), on the rows that did not set the child.

    F is the BDeu of a set's labels at `ess`, plus the evidence that its numbers depend on those and
    on each other. A number counts by its value or its rank, and by curves where the data show any.
    """

    ess: float = 5.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "ess", real_number("ess", self.ess))

    def local(self, data: Dataset, children: torch.Tensor, parents: torch.Tensor) -> torch.Tensor:
        scores = data.values.new_zeros(len(children))
        for positions, rows in by_own_rows(data, children):
            blocks, parent_set = Blocks.of(data, rows), (children[positions], parents[positions])
            scores[positions] = self._among_labels(blocks, *parent_set)
            if blocks.numbers:
                scores[positions] += blocks.gains(*parent_set, blocks.covariance, rows.total)
        return scores

    def adjusted(
        self, data: Dataset, children: torch.Tensor, parents: torch.Tensor
    ) -> torch.Tensor:
        if not absorbs(data):
            return super().adjusted(data, children, parents)
        scores = data.values.new_zeros(len(children))
        for positions, rows in by_own_rows(data, children):
            blocks = AbsorbedBlocks.of(data, rows)
            count = round(rows.total * blocks.worth)
            scores[positions] = blocks.gains(
                children[positions], parents[positions], blocks.covariance, count
            )
        return scores

    def coding(self, data: Dataset, node: int) -> Coding:
        if absorbs(data):
            return AbsorbedBlocks.of(data, data.own_rows(node)).coding()
        whole = data.with_covariates
        return Blocks.of(whole, whole.own_rows(node)).coding(data.covariate_nodes)

    def _among_labels(
        self, blocks: Blocks, children: torch.Tensor, parents: torch.Tensor
    ) -> torch.Tensor:
        parent_set = torch.cat([children[:, None].to(parents), parents], 1)
        labelled = blocks.is_label[parent_set.int()]
        parent_set, scores = (
            parent_set.where(labelled, blocks.nodes),
            blocks.rows.weights.new_zeros(len(parent_set)),
        )
        if labelled[:, 0].any():
            counter = blocks.rows.once("counter", lambda: _counter(blocks))
            scores[labelled[:, 0]] = dirichlet_scores(counter, parent_set[labelled[:, 0]], self.ess)
        return scores

    def cell_prior(self, states: int, configurations: int) -> float:
        return self.ess / (states * configurations)

    def table_prior(self, rows: Rows, members: tuple[int, ...]) -> torch.Tensor | float:
        return self._prior([LabelBlock.of_states(rows, member) for member in members])

    def _prior(self, blocks: list[LabelBlock]) -> torch.Tensor | float:
        shares = [block.uneven_shares for block in blocks]
        if all(own is None for own in shares):
            return self.ess / math.prod(len(block.counts) for block in blocks)
        even = (torch.ones_like(block.counts) / len(block.counts) for block in blocks)
        axes = [flat if own is None else own for own, flat in zip(shares, even, strict=True)]
        return self.ess * reduce(lambda table, axis: table[..., None] * axis, axes)

    def label_table(self, blocks: Blocks, node: int, parents: tuple[int, ...]) -> TableCPD:
        """The table that a label's score rests on: over those of its parents that are labels."""
        rows, members = blocks.rows, (*(p for p in parents if p in blocks.labels), node)
        own = [blocks.labels[member] for member in members]
        codes = [block.codes(rows.column(m)) for block, m in zip(own, members, strict=True)]
        shape = [len(block.counts) for block in own]
        counts = count_cells(rows.variables[node].name, codes, shape, rows.counts)
        return TableCPD(rows.variables, node, members[:-1], self._prior(own), counts)

    def changes(self, data: Dataset, cpds: Sequence[CPD]) -> ScoreChanges:
        return _MixedChanges(self, data, cpds)

    def joint(self, filled: Dataset, missing: torch.Tensor) -> JointScore:
        return JointMixed(filled, missing, self.ess)

    def ties(self, data: Dataset) -> bool:
        return True

    def cost(self, data: Dataset) -> float:
        rows = data.own_rows(int(data.intervened.sum(0).argmin()))
        if rows.total == 0 or not (blocks := Blocks.of(data, rows)).numbers:
            return super().cost(data)
        labels = len(blocks.labels) / blocks.nodes
        return (
            labels**3 * super().cost(data) + 1e-6 + 1.2e-8 * (4 * blocks.width / blocks.nodes) ** 2
        )


def _counter(blocks: Blocks) -> Counter:
    rows, states, shares = blocks.rows, [1] * blocks.nodes, {}
    codes = rows.kept.new_zeros((len(rows.kept), blocks.nodes), dtype=torch.int32)
    for node, block in blocks.labels.items():
        codes[:, node], states[node] = block.codes(rows.column(node)), len(block.counts)
        if (own := block.uneven_shares) is not None:
            shares[node] = own
    return Counter(codes, rows.counts, states, shares)


class _MixedChanges:
    """New rows meet the blocks as they are, where an update would also make them afresh.

    A node that was always set has no blocks yet, so its mechanisms' priors judge its first rows.
    """

    def __init__(self, score: Mixed, data: Dataset, cpds: Sequence[CPD]) -> None:
        self._data, self._cpds = data, cpds
        self._children = torch.tensor([cpd.node for cpd in cpds], device=data.device)
        self._parents = pad_sets([cpd.parents for cpd in cpds], len(data.nodes)).to(data.device)
        self._tables: dict[int, TableCPD] = {}
        self._squares = 0.0
        for place, cpd in enumerate(cpds):
            if cpd.node in data.always_set:
                continue
            blocks = Blocks.of(data, data.own_rows(cpd.node))
            if cpd.node in blocks.labels:
                self._tables[place] = score.label_table(blocks, cpd.node, cpd.parents)
            if blocks.numbers:
                self._squares += 40 + ((1 + len(cpd.parents)) * blocks.width / blocks.nodes) ** 2

    def __call__(self, experiments: NewRows, wanted: np.ndarray) -> torch.Tensor:
        changes = self._data.values.new_zeros(len(self._children), experiments[0][0].shape[1])
        for places, rows, values in by_free_rows(self._data, self._children, experiments, wanted):
            if rows.total == 0:
                for place in places.tolist():
                    fill_evidence(changes[place], self._cpds[place], values, wanted[place])
                continue
            blocks = Blocks.of(self._data, rows)
            codes = {node: block.codes(values[node]) for node, block in blocks.labels.items()}
            for place in places.tolist():
                if table := self._tables.get(place):
                    fill_evidence(changes[place], table, codes, wanted[place])
            if blocks.numbers:
                changes[places] += self._among_numbers(blocks, places, values).T
        return changes

    def _among_numbers(
        self, blocks: Blocks, places: torch.Tensor, values: torch.Tensor
    ) -> torch.Tensor:
        parent_set, rows = (self._children[places], self._parents[places]), values.shape[2]
        with progress.shown(False):
            before = blocks.gains(*parent_set, blocks.covariance, blocks.rows.total)
        parts = values.split(max(1, _CHUNK // (blocks.width * max(blocks.width, rows))), 1)
        count = blocks.rows.total + rows
        return (
            torch.cat([blocks.gains(*parent_set, blocks.covariance_with(p), count) for p in parts])
            - before
        )

    def work(self, rows: int) -> float:
        by_row = sum(table.evidence_cost for table in self._tables.values())
        return (
            rows * (by_row + 60 * len(self._data.nodes) * bool(self._squares)) + 10 * self._squares
        )
