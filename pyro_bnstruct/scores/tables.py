"""Scores of categorical data. Each is a sum over the family's cells less one over the parents'."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch

from ..checks import real_number
from ..data.dataset import Dataset
from ..tensors import groups
from .base import Score, by_observed_rows
from .counting import Counter

Penalty = Callable[[int], float]
"""The cost of one free parameter, given the number of rows."""


def log_rising(counts: torch.Tensor, concentration: float) -> torch.Tensor:
    """lgamma(count + concentration) - lgamma(concentration), exactly 0 at count 0."""
    return (torch.lgamma(counts + concentration) - math.lgamma(concentration)).where(counts > 0, 0)


class TableScore(Score):
    """A score of contingency tables."""

    def local(self, data: Dataset, children: torch.Tensor, parents: torch.Tensor) -> torch.Tensor:
        if not data.categorical:
            raise ValueError(
                f"{type(self).__name__} scores categorical data, and these are not all "
                "categorical. Use score='mlik', or change `families`."
            )
        rows, weights = data.distinct_rows
        states = [len(variable.states) for variable in data.variables]
        scores = data.values.new_zeros(len(children))
        for positions, observed in by_observed_rows(rows, children):
            counter = Counter(rows.values[observed], weights[observed], states)
            family = torch.cat([children[positions, None].to(parents), parents[positions]], 1)
            scores[positions] = self._from_counts(counter, family)
        return scores

    @abstractmethod
    def _from_counts(self, counter: Counter, family: torch.Tensor) -> torch.Tensor:
        """Score rows of (child, parents...)."""


@dataclass(frozen=True)
class BDeu(TableScore):
    """The marginal likelihood under a Dirichlet prior that spreads `ess` evenly over a table."""

    ess: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "ess", real_number("ess", self.ess))

    def cell_prior(self, states: int, configurations: int) -> float:
        return self.ess / (states * configurations)

    def _from_counts(self, counter: Counter, family: torch.Tensor) -> torch.Tensor:
        def term(counts: torch.Tensor, cells: float) -> torch.Tensor:
            return log_rising(counts, self.ess / cells)

        return counter.cell_sums(family, term) - counter.cell_sums(family[:, 1:], term)


@dataclass(frozen=True)
class K2(TableScore):
    """The marginal likelihood under a Dirichlet prior of 1 in every cell."""

    def cell_prior(self, states: int, configurations: int) -> float:
        return 1.0

    def _from_counts(self, counter: Counter, family: torch.Tensor) -> torch.Tensor:
        def term(counts: torch.Tensor, cells: float, concentration: float = 1) -> torch.Tensor:
            return log_rising(counts, concentration)

        scores = counter.cell_sums(family, term)
        for states, positions in groups(counter.cells(family[:, :1]).long()):
            parent_term = partial(term, concentration=states)
            scores[positions] -= counter.cell_sums(family[positions, 1:], parent_term)
        return scores


class TableFit(TableScore):
    """The maximised log-likelihood of table CPDs, for the penalised scores."""

    def __init__(self, penalty: Penalty) -> None:
        self._penalty = penalty

    def _from_counts(self, counter: Counter, family: torch.Tensor) -> torch.Tensor:
        def term(counts: torch.Tensor, cells: float) -> torch.Tensor:
            return torch.xlogy(counts, counts)

        fit = counter.cell_sums(family, term) - counter.cell_sums(family[:, 1:], term)
        parameters = counter.cells(family) - counter.cells(family[:, 1:])
        return fit - parameters * self._penalty(counter.total)
