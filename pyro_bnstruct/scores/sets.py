"""Scores that are the difference of one function of sets of variables.

A node with some parents scores F(node and parents) - F(parents), and

    F(set) = T(its labels) + joint * G(set) + apart * (the sum of G of each number alone) + constant

Labels are the categorical variables, and numbers the others. T is the Dirichlet log marginal
likelihood of a contingency table. G is the log determinant of the scatter matrix of the set's
numbers, after regression on its labels. The default score, BDeu, K2 and BGe differ only in their
coding, their priors, and the three coefficients. The compiled loops for missing cells evaluate this
same formula, from the same coefficients.
"""

from __future__ import annotations

from abc import abstractmethod
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from .. import progress
from ..data.dataset import Dataset
from ..effort import work
from ..graph.parent_sets import member_sums, pad_sets, set_keys
from ..mechanisms.rows import Rows
from ..mechanisms.table import TableCPD
from ..tensors import distinct, groups
from ..threads import in_parallel
from .base import Score, by_own_rows
from .change import LazyCPDs, NewRows, ScoreChanges, by_free_rows, fill_evidence
from .coding.coding import Coding
from .statistics import CodedRows, Statistics

# To bound the memory, at most this many sets, and values of new rows, are handled at once.
_SETS, _CHUNK = 1 << 15, 1 << 22
# A typical set that is scored has a node and three parents.
TYPICAL_MEMBERS = 4


class Coefficients(NamedTuple):
    """The three coefficients of F, each with one entry for each set."""

    joint: torch.Tensor
    apart: torch.Tensor
    constant: torch.Tensor


class SetScore(Score):
    """A score of the form that this module describes. Missing cells can be sampled under it."""

    def check(self, data: Dataset) -> None:
        """Refuse a table with columns that this score cannot code."""

    @abstractmethod
    def table_mass(self, coding: Coding, families: torch.Tensor) -> torch.Tensor:
        """Give the Dirichlet prior's total mass for each padded row of (child, parents...).

        The same mass serves the family's table and the parents' table. It is 0 where the child is
        not a label.
        """

    def prior(self, rows: CodedRows) -> Statistics:
        """Give the sums of products that the prior adds to the statistics of these rows."""
        return Statistics(rows.counts.new_zeros(rows.coding.width, rows.coding.width))

    def coefficients(self, rows: CodedRows, sets: torch.Tensor, more: int = 0) -> Coefficients:
        """Give the coefficients of F for padded sets, counting these rows and `more` new ones."""
        return Coefficients(*rows.counts.new_zeros(3, len(sets)))

    def table_penalties(self, rows: CodedRows) -> torch.Tensor | None:
        """Give the nats that T loses for each pair in a set, as a matrix with the padding last."""
        return None

    def marginal_coefficient(self, rows: CodedRows) -> float:
        """Give the `joint` coefficient of a number's own density, if the score leaves that out."""
        return 0.0

    def coded(self, data: Dataset, rows: Rows) -> CodedRows:
        """Code some of a table's rows, and cache the result with them."""

        def code() -> CodedRows:
            self.check(data)
            return CodedRows(self.coding(data, rows), rows.values, rows.weights)

        return rows.once(("coded", type(self)), code)

    def local(self, data: Dataset, children: torch.Tensor, parents: torch.Tensor) -> torch.Tensor:
        scores = data.values.new_zeros(len(children))
        for places, rows in by_own_rows(data, children):
            coded = self.coded(data, rows)
            families = families_of(coded.coding, children[places], parents[places])
            scores[places] = self._table_scores(coded, families)
            if coded.coding.numbers:
                scores[places] += self.scatter_scores(coded, families)
        return scores

    def adjusted(
        self, data: Dataset, children: torch.Tensor, parents: torch.Tensor
    ) -> torch.Tensor:
        """Score parent sets by `local` alone, because the coding accounts for the covariates."""
        return self.local(data, children, parents)

    def _table_scores(self, rows: CodedRows, families: torch.Tensor) -> torch.Tensor:
        """Compute T(family) - T(parents) for each family."""
        masses = self.table_mass(rows.coding, families)
        scores, labels = torch.zeros_like(masses), rows.coding.only_labels(families)
        for mass in masses.unique().tolist():
            if mass:
                own = labels[places := masses == mass]
                both = torch.cat(
                    [own, torch.nn.functional.pad(own[:, 1:], (0, 1), value=rows.coding.padding)]
                )
                whole, given = rows.table_evidence(both, mass).chunk(2)
                scores[places] = whole - given
        if (penalties := self.table_penalties(rows)) is not None:
            scores -= penalties[families[:, :1].int(), families[:, 1:].int()].sum(1)
        return scores

    def scatter_scores(
        self, rows: CodedRows, families: torch.Tensor, new_rows: torch.Tensor | None = None
    ) -> torch.Tensor:
        """Compute F(family) - F(parents) for each family, without the tables' term T.

        Any `new_rows` are codes of shape [variables, worlds, rows] that are added to `rows`. The
        result then has the shape [worlds, families].
        """
        coding, more = rows.coding, 0
        statistics = rows.statistics + self.prior(rows)
        if new_rows is not None:
            statistics += Statistics.of_columns(coding.columns(new_rows))
            more = new_rows.shape[2]
        parents = torch.nn.functional.pad(families[:, 1:], (1, 0), value=coding.padding)
        sets, alone = torch.cat([families, parents]), statistics.each_alone(coding)
        holders, inverse = distinct(set_keys(sets, coding.padding))

        def values(part: torch.Tensor) -> torch.Tensor:
            joint, apart, constant = self.coefficients(
                rows, own := sets.index_select(0, part), more
            )
            together = statistics.log_determinants(coding, own)
            progress.advance(len(part) * len(families) // len(holders) if new_rows is None else 0)
            return joint * together + apart * member_sums(alone, own) + constant

        if len(parts := holders.split(_SETS)) > 1:
            # This fills the caches of `rows` once, before the threads read them.
            values(holders[:1])
        found = torch.cat(in_parallel(values, parts), -1)
        whole, given = found.index_select(-1, inverse).chunk(2, -1)
        return whole - given

    def changes(self, data: Dataset, cpds: LazyCPDs) -> ScoreChanges:
        return SetChanges(self, data, cpds)

    def work(self, data: Dataset) -> float:
        """Count the work of scoring one parent set.

        Sets that differ only in their numbers share a table, so few tables need counting.
        """
        rows = data.own_rows(int(data.node_intervened.sum(0).argmin()))
        if rows.total == 0 or not (coding := self.coded(data, rows).coding).numbers:
            return super().work(data)
        tabled = (len(coding.labels) / coding.padding) ** (TYPICAL_MEMBERS - 1)
        columns = TYPICAL_MEMBERS * (coding.width - 1) / coding.padding
        return tabled * super().work(data) + determinant_work(columns)


def families_of(coding: Coding, children: torch.Tensor, parents: torch.Tensor) -> torch.Tensor:
    """Make padded rows of (child, parents..., covariates...) from padded sets of nodes."""
    return torch.cat([children[:, None].to(parents), coding.conditioning_sets(parents)], 1)


def determinant_work(columns: float) -> float:
    """Count the work of one difference of log determinants.

    Each entry of the matrix is gathered, factored and read.
    """
    return work(parent_sets=2, values=3 * columns**2)


class SetChanges:
    """The changes that new rows would make to a `SetScore` of some CPDs' parent sets.

    The new rows take the existing coding, whereas an update would choose the coding afresh. A node
    that was set in every old row has no coding yet, so the prior of its CPD scores its first rows.
    """

    def __init__(self, score: SetScore, data: Dataset, cpds: LazyCPDs) -> None:
        self._score, self._data, self._cpds = score, data, cpds
        parents = [[p for p in own if p < len(data.nodes)] for _, own in cpds.families]
        self._children = torch.tensor([node for node, _ in cpds.families], device=data.device)
        self._parents = pad_sets(parents, len(data.nodes)).to(data.device)
        # Parent sets with the same labels share a table. The number -1 stands for none.
        self._tables: list[TableCPD] = []
        self._table_numbers = np.full(len(cpds), -1)
        self._columns: list[float] = []
        for node, places in groups(self._children):
            if (rows := data.own_rows(node)).total:
                self._prepare(rows, places)

    def _prepare(self, rows: Rows, places: torch.Tensor) -> None:
        """Count the old rows' tables for these parent sets of one node."""
        coding = self._score.coded(self._data, rows).coding
        families = families_of(coding, self._children[places], self._parents[places])
        masses = self._score.table_mass(coding, families).tolist()
        numbers: dict[tuple[int, ...], int] = {}
        for place, family, mass in zip(places.tolist(), families.tolist(), masses, strict=True):
            if mass:
                node, *given = labels = tuple(v for v in family if v in coding.labels)
                if labels not in numbers:
                    numbers[labels] = len(self._tables)
                    self._tables.append(coding.table(rows, node, given, mass))
                self._table_numbers[place] = numbers[labels]
        if coding.numbers:
            self._columns += coding.widths[families].sum(1).tolist()

    def __call__(self, experiments: NewRows, wanted: np.ndarray) -> torch.Tensor:
        changes = self._data.values.new_zeros(len(self._children), experiments[0][0].shape[1])
        for places, rows, values in by_free_rows(self._data, self._children, experiments, wanted):
            if rows.total == 0:
                for place in places.tolist():
                    fill_evidence(changes[place], self._cpds[place], values, wanted[place])
                continue
            coded = self._score.coded(self._data, rows)
            codes = {node: own.codes(values[node]) for node, own in coded.coding.labels.items()}
            on_host = places.cpu()
            for number, own in groups(torch.from_numpy(self._table_numbers)[on_host]):
                if number >= 0:
                    first, *others = alike = on_host[own].tolist()
                    worlds = np.logical_or.reduce(wanted[alike])
                    fill_evidence(changes[first], self._tables[number], codes, worlds)
                    if others:
                        changes[others] = changes[first].clone()
            if coded.coding.numbers:
                changes[places] += self._among_numbers(coded, places, values).T
        return changes

    def _among_numbers(
        self, rows: CodedRows, places: torch.Tensor, values: torch.Tensor
    ) -> torch.Tensor:
        families = families_of(rows.coding, self._children[places], self._parents[places])
        scores, width = partial(self._score.scatter_scores, rows, families), rows.coding.width
        with progress.shown(False):
            before = scores()
        parts = values.split(max(1, _CHUNK // (width * max(width, values.shape[2]))), 1)
        return torch.cat(list(map(scores, parts))) - before

    def work(self, rows: int) -> float:
        tables = sum(table.evidence_work(rows) for table in self._tables)
        products = work(values=rows * len(self._data.variables) ** 2) * bool(self._columns)
        return tables + products + sum(map(determinant_work, self._columns)) / 2
