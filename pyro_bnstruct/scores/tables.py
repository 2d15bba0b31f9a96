"""Scores of labels. Each is a sum over the parent set's cells less one over the parents'."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch

from ..checks import listing, real_number
from ..data.dataset import Dataset
from ..mechanisms.cpd import CPD
from ..mechanisms.registry import takes_table
from ..mechanisms.table import Table
from ..tensors import groups
from .base import Score, by_own_rows
from .coding import Coding
from .counting import Cells, Counter
from .joint import MASS, JointScore

Penalty = Callable[[int], float]
"""The cost of one free parameter, given the number of rows."""


def log_rising(counts: torch.Tensor, concentration: float | torch.Tensor) -> torch.Tensor:
    """lgamma(count + concentration) - lgamma(concentration), exactly 0 at count 0."""
    prior = torch.as_tensor(concentration, dtype=counts.dtype, device=counts.device)
    return ((counts + prior).lgamma() - prior.lgamma()).where(counts > 0, 0)


def dirichlet_scores(counter: Counter, parent_set: torch.Tensor, ess: float) -> torch.Tensor:
    """The log marginal likelihoods of rows of (child, parents...), with `ess` prior rows."""

    def term(counts: torch.Tensor, cells: Cells) -> torch.Tensor:
        return log_rising(counts, ess / cells)

    return counter.cell_sums(parent_set, term) - counter.cell_sums(parent_set[:, 1:], term)


class TableScore(Score):
    """A score of contingency tables. It takes ordered states as mere labels."""

    def local(self, data: Dataset, children: torch.Tensor, parents: torch.Tensor) -> torch.Tensor:
        self._check(data)
        return self.counted(data, children, parents)

    def _check(self, data: Dataset) -> None:
        varying = (v for node, v in enumerate(data.variables) if node not in data.constant)
        if numbers := [variable.name for variable in varying if not variable.labelled]:
            raise ValueError(
                f"{type(self).__name__} scores categorical data, unlike the columns "
                f"{listing(numbers, 10)}. Use the default score, or change `families`."
            )

    def counted(self, data: Dataset, children: torch.Tensor, parents: torch.Tensor) -> torch.Tensor:
        """`local`, with every number taken for a constant."""
        states = [max(1, len(variable.states)) for variable in data.variables]
        labelled = data.values.new_tensor([variable.labelled for variable in data.variables])
        scores = data.values.new_zeros(len(children))
        for positions, rows in by_own_rows(data, children):
            counter = Counter(rows.values[rows.kept] * labelled, rows.counts, states)
            parent_set = torch.cat([children[positions, None].to(parents), parents[positions]], 1)
            scores[positions] = self._from_counts(counter, parent_set)
        return scores

    def fit(self, data: Dataset, node: int, parents: tuple[int, ...]) -> CPD:
        """The table that was scored, even of ordered states."""
        if takes_table(data.variables[node], (data.variables[p] for p in parents)):
            return Table(data.own_rows(node), node, self.table_prior).fit(parents)
        return super().fit(data, node, parents)

    @abstractmethod
    def _from_counts(self, counter: Counter, parent_set: torch.Tensor) -> torch.Tensor:
        """Score rows of (child, parents...)."""


class DirichletScore(TableScore):
    """A marginal likelihood, under the prior that `cell_prior` gives."""

    def joint(self, filled: Dataset, missing: torch.Tensor) -> JointScore:
        self._check(filled.with_covariates)
        return _JointTables(self, filled, missing)


class _JointTables(JointScore):
    def __init__(self, score: Score, filled: Dataset, missing: torch.Tensor) -> None:
        super().__init__(
            filled, missing, Coding.plain(filled.with_covariates.all_rows, filled.covariate_nodes)
        )
        self._score = score

    def coefficients(
        self, counts: torch.Tensor, children: torch.Tensor, sets: torch.Tensor, whole: bool
    ) -> torch.Tensor:
        sizes = counts.new_tensor(
            [*(len(block.counts) for block in self.coding.labels.values()), 1]
        )
        states = sizes[children]
        cells = sizes[sets].prod(1) * (1 if whole else states)
        found = counts.new_zeros(len(sets), 4)
        found[:, MASS] = cells * self._score.cell_prior(states, cells / states)  # type: ignore[arg-type]
        return found


@dataclass(frozen=True)
class BDeu(DirichletScore):
    """The marginal likelihood under a Dirichlet prior that spreads `ess` evenly over a table."""

    ess: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "ess", real_number("ess", self.ess))

    def ties(self, data: Dataset) -> bool:
        return True

    def cell_prior(self, states: int, configurations: int) -> float:
        return self.ess / (states * configurations)

    def _from_counts(self, counter: Counter, parent_set: torch.Tensor) -> torch.Tensor:
        return dirichlet_scores(counter, parent_set, self.ess)


@dataclass(frozen=True)
class K2(DirichletScore):
    """The marginal likelihood under a Dirichlet prior of 1 in every cell."""

    def cell_prior(self, states: int, configurations: int) -> float:
        return 1.0

    def _from_counts(self, counter: Counter, parent_set: torch.Tensor) -> torch.Tensor:
        def term(counts: torch.Tensor, cells: Cells, concentration: float = 1) -> torch.Tensor:
            return log_rising(counts, concentration)

        scores = counter.cell_sums(parent_set, term)
        for states, positions in groups(counter.cells(parent_set[:, :1]).long()):
            parent_term = partial(term, concentration=states)
            scores[positions] -= counter.cell_sums(parent_set[positions, 1:], parent_term)
        return scores


class TableFit(TableScore):
    """The maximised log-likelihood of table CPDs, for the penalised scores."""

    def __init__(self, penalty: Penalty) -> None:
        self._penalty = penalty

    def _from_counts(self, counter: Counter, parent_set: torch.Tensor) -> torch.Tensor:
        def term(counts: torch.Tensor, cells: Cells) -> torch.Tensor:
            return torch.xlogy(counts, counts)

        fit = counter.cell_sums(parent_set, term) - counter.cell_sums(parent_set[:, 1:], term)
        parameters = counter.cells(parent_set) - counter.cells(parent_set[:, 1:])
        return fit - parameters * self._penalty(counter.total)
