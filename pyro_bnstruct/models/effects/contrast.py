"""An encoded question about an effect, and the interface of the estimators that answer it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import inf
from typing import ClassVar

import numpy as np
import torch

from ...variables.actions import cut_nodes
from ...variables.base import Variable
from ...variables.codes import state_shares
from ..queries import interval
from ..worlds import Codes


@dataclass(frozen=True, eq=False)
class Contrast:
    """A comparison of an `outcome`'s mean under several interventions, which are its `arms`.

    `worth` holds the number that each state of a labelled outcome counts as in the mean. For a
    numeric outcome it is a single 1.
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
        """The treatments whose natural value matters, because an arm leaves it or moves it."""
        return [v for v in self.treatments if any(v not in cut_nodes(arm) for arm in self.arms)]

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """The least and the greatest possible mean, such as 0 and 1 for a probability."""
        labelled = self.variables[self.outcome].labelled
        return (float(self.worth.min()), float(self.worth.max())) if labelled else (-inf, inf)

    def possible(self, changes: torch.Tensor) -> torch.Tensor:
        """Clamp changes to what the outcome's bounds allow, which a linear fit can exceed."""
        low, high = self.bounds
        return changes.clamp(low - high, high - low)

    def measured(self, codes: torch.Tensor) -> torch.Tensor:
        """Convert the outcome's codes to the numbers that are averaged."""
        states = len(self.variables[self.outcome].states)
        return state_shares(codes, states) @ self.worth.to(codes) if states else codes


@dataclass(frozen=True, eq=False)
class Subgroup:
    """The units that would show the `given` codes if left alone.

    A variable with an entry (low, high) in `ranges` may have any code with low < code <= high. Its
    entry in `given` is then a typical code of that range. The effect within the subgroup is always
    allowed to vary with the `modifiers`.
    """

    given: Mapping[int, float] = field(default_factory=dict)
    ranges: Mapping[int, tuple[float, float]] = field(default_factory=dict)
    modifiers: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class Draws:
    """A quantity's posterior `mean`, with its value in each world and the worlds' `weights`."""

    mean: float
    values: torch.Tensor
    weights: torch.Tensor

    @classmethod
    def equal(cls, mean: float, values: torch.Tensor) -> Draws:
        return cls(mean, values, torch.full_like(values, 1 / len(values)))

    def interval(self, level: float) -> tuple[float, float]:
        lower, upper = interval(self.values, self.weights, level).tolist()
        return lower, upper

    @classmethod
    def mixed(cls, parts: Sequence[tuple[float, Draws]]) -> Draws:
        """Average quantities that were drawn in the same worlds, each with its probability."""
        chances = torch.tensor([chance for chance, _ in parts], dtype=torch.float64)
        chances /= chances.sum()
        values, weights = (
            torch.stack([getattr(own, name) for _, own in parts]) for name in ("values", "weights")
        )
        mean = chances @ chances.new_tensor([own.mean for _, own in parts])
        return cls(float(mean), chances @ values, chances @ weights)

    def __sub__(self, other: Draws) -> Draws:
        """Subtract a quantity that was drawn in the same worlds."""
        weights = (self.weights + other.weights) / 2
        return Draws(self.mean - other.mean, self.values - other.values, weights)


@dataclass(frozen=True, eq=False)
class Change:
    """The first arm's mean minus the second's, `overall` and among the graphs with a causal path.

    `prob_zero` is the share of the graphs in which the estimator takes it to be exactly 0.
    """

    overall: Draws
    if_path: Draws | None
    prob_no_path: float
    prob_zero: float

    @classmethod
    def mixed(cls, parts: Sequence[tuple[float, Change]]) -> Change:
        """Average the changes in several subgroups, each with its probability."""
        if len(parts) == 1:
            return parts[0][1]
        overall = Draws.mixed([(chance, own.overall) for chance, own in parts])
        with_path = [(chance, own.if_path) for chance, own in parts if own.if_path]
        no_path, zero = np.average(
            [(own.prob_no_path, own.prob_zero) for _, own in parts],
            0,
            [chance for chance, _ in parts],
        )
        return cls(
            overall, Draws.mixed(with_path) if with_path else None, float(no_path), float(zero)
        )


@dataclass(frozen=True, eq=False)
class Support:
    """How well the data support an estimate. `Effect` describes the fields."""

    adjusted: Mapping[str, float] = field(default_factory=dict)
    overlap: float = torch.nan
    extrapolated: str | None = None
    robustness: float = torch.nan
    strongest: tuple[str, float] | None = None


class Estimator(ABC):
    """One way to estimate a contrast.

    All its answers are drawn in the same worlds (a world is one graph with one draw of its
    parameters), so that they can be subtracted from each other.
    """

    name: ClassVar[str]
    reason: str | None = None
    """The reason why it was used in place of adjustment, if it was."""

    @abstractmethod
    def change(self, subgroup: Subgroup) -> Change:
        """Estimate the effect in one of the subgroups that the estimator was made for."""

    @abstractmethod
    def support(self, subgroup: Subgroup) -> Support:
        """Report how well the data support the estimate in that subgroup."""

    @abstractmethod
    def by_row(self, rows: torch.Tensor, level: float) -> torch.Tensor:
        """Estimate the effect among the units that are like each of the [rows, variables] codes.

        NaN marks a missing cell. The result is [rows, 3]: the mean and the two ends of the
        interval.
        """
