"""A question about an effect, in codes, and the protocol of the estimators that answer it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import inf
from typing import ClassVar

import torch

from ...variables.actions import cut_nodes
from ...variables.base import Variable
from ...variables.codes import state_shares
from ..queries import interval
from ..worlds import Codes


@dataclass(frozen=True, eq=False)
class Contrast:
    """The mean of an `outcome` under each of several interventions, its `arms`.

    `worth` says what each state of a labelled outcome counts for, and is a single 1 for a number.
    """

    variables: Sequence[Variable]
    outcome: int
    worth: torch.Tensor
    arms: Sequence[Codes]

    @cached_property
    def treatments(self) -> list[int]:
        """The variables that any arm acts on."""
        return sorted({node for arm in self.arms for node in arm})

    @cached_property
    def changed(self) -> list[int]:
        """The treatments that differ between the arms."""
        first, *others = self.arms
        return [v for v in self.treatments if any(arm.get(v) != first.get(v) for arm in others)]

    @cached_property
    def natural(self) -> list[int]:
        """The treatments whose natural value matters in some arm, which leaves or moves it."""
        return [v for v in self.treatments if any(v not in cut_nodes(arm) for arm in self.arms)]

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """The least and the most that the outcome can count for, such as 0 and 1 for a chance."""
        labelled = self.variables[self.outcome].labelled
        return (float(self.worth.min()), float(self.worth.max())) if labelled else (-inf, inf)

    def possible(self, changes: torch.Tensor) -> torch.Tensor:
        """Changes that a line carried past the outcome's bounds, stopped there."""
        low, high = self.bounds
        return changes.clamp(low - high, high - low)

    def measured(self, codes: torch.Tensor) -> torch.Tensor:
        """What each of the outcome's values counts for."""
        states = len(self.variables[self.outcome].states)
        return state_shares(codes, states) @ self.worth.to(codes) if states else codes


@dataclass(frozen=True, eq=False)
class Subgroup:
    """The units that would show the `given` codes if left alone.

    A variable that has one of the `ranges` may lie anywhere above its first code and up to its
    second. Its given code is then a typical one.
    """

    given: Mapping[int, float] = field(default_factory=dict)
    ranges: Mapping[int, tuple[float, float]] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Draws:
    """A quantity's posterior `mean`, with its `values` in worlds that have these `weights`."""

    mean: float
    values: torch.Tensor
    weights: torch.Tensor

    @classmethod
    def equal(cls, mean: float, values: torch.Tensor) -> Draws:
        return cls(mean, values, torch.full_like(values, 1 / len(values)))

    def interval(self, level: float) -> tuple[float, float]:
        lower, upper = interval(self.values, self.weights, level).tolist()
        return lower, upper

    def __sub__(self, other: Draws) -> Draws:
        """The difference of two quantities that were drawn in the same worlds."""
        weights = (self.weights + other.weights) / 2
        return Draws(self.mean - other.mean, self.values - other.values, weights)


@dataclass(frozen=True, eq=False)
class Change:
    """The first arm less the second: `overall`, and among the graphs with a causal path.

    `prob_zero` is the share of the graphs in which the estimator takes it to be exactly 0.
    """

    overall: Draws
    if_path: Draws | None
    prob_no_path: float
    prob_zero: float


@dataclass(frozen=True, eq=False)
class Support:
    """How far an estimate can be believed. The fields are those of `Effect`."""

    adjusted: Mapping[str, float] = field(default_factory=dict)
    overlap: float = torch.nan
    extrapolated: str | None = None
    robustness: float = torch.nan
    strongest: tuple[str, float] | None = None


class Estimator(ABC):
    """One way to estimate a contrast. All its answers are drawn in the same worlds, so that they
    can be subtracted from each other.
    """

    name: ClassVar[str]
    reason: str | None = None
    """Why it was used in the place of adjustment, if it was."""

    @abstractmethod
    def change(self, subgroup: Subgroup) -> Change:
        """The effect in one of the subgroups that the estimator was made for."""

    @abstractmethod
    def support(self, subgroup: Subgroup) -> Support: ...

    @abstractmethod
    def by_row(self, rows: torch.Tensor, level: float) -> torch.Tensor:
        """[rows, 3]: the mean and the interval of the effect among the units that are like each of
        the [rows, variables] codes. NaN marks a missing cell.
        """
