"""The terms of a regression: the design columns that it makes from other variables."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Protocol

import torch

from ..tensors import locate
from ..variables.base import Variable
from ..variables.codes import as_numbers, state_shares
from .cpd import entry

Columns = Mapping[int, torch.Tensor]
"""The codes of some variables, keyed by node index. Their shapes broadcast with each other."""
Coefficients = tuple[list[str], torch.Tensor, torch.Tensor]
"""A term's names, its [outputs, names] values in the user's units, and the intercepts' shift."""

# The prior deviation of a spline's k-th cosine is k to this power, which favours smooth curves.
_SPLINE_DECAY = -1.5


class ColumnSource(Protocol):
    """Anything that makes [..., columns] of a design from the variables in `nodes`."""

    @property
    def nodes(self) -> tuple[int, ...]: ...

    def columns(self, codes: Columns) -> torch.Tensor: ...


class Term(ABC):
    """A source of columns that a mechanism can use: it has a prior, and names its coefficients."""

    @property
    @abstractmethod
    def nodes(self) -> tuple[int, ...]: ...

    @property
    def sizes(self) -> torch.Tensor:
        """The relative prior deviation of each column's coefficient."""
        return torch.ones(1, dtype=torch.float64)

    @abstractmethod
    def columns(self, codes: Columns) -> torch.Tensor:
        """Build the term's [..., columns] part of the design."""

    def effect(self, coefficients: torch.Tensor, codes: Columns) -> torch.Tensor:
        """Compute the term's [..., outputs] contribution to the predictors.

        The coefficients are [..., outputs, columns].
        """
        return coefficients[..., 0] * self.columns(codes)

    @abstractmethod
    def labelled(self, coefficients: torch.Tensor) -> Coefficients:
        """Name the [outputs, columns] coefficients, and convert them to the user's units."""


@dataclass(frozen=True, eq=False)
class MainTerm(Term):
    """A term of the one variable at the position `node`."""

    node: int
    variable: Variable

    @property
    def nodes(self) -> tuple[int, ...]:
        return (self.node,)

    def numbers(self, codes: Columns) -> torch.Tensor:
        return as_numbers(self.variable, codes[self.node])


@dataclass(frozen=True, eq=False)
class States(MainTerm):
    """An indicator for each state from `first` on."""

    first: int = 0

    @property
    def sizes(self) -> torch.Tensor:
        return torch.ones(len(self.variable.states) - self.first, dtype=torch.float64)

    def columns(self, codes: Columns) -> torch.Tensor:
        own, states = codes[self.node], len(self.variable.states)
        if self.variable.levels:
            return state_shares(own, states)[..., self.first :]
        return (own[..., None] == torch.arange(self.first, states, device=own.device)).double()

    def _by_state(self, coefficients: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.pad(coefficients, (self.first, 0))

    def effect(self, coefficients: torch.Tensor, codes: Columns) -> torch.Tensor:
        if self.variable.levels:
            return (coefficients * self.columns(codes)[..., None, :]).sum(-1)
        return entry(self._by_state(coefficients), codes[self.node][..., None])

    def labelled(self, coefficients: torch.Tensor) -> Coefficients:
        names = [f"{self.variable.name}={state}" for state in self.variable.states[1:]]
        effects = self._by_state(coefficients)
        return names, effects[:, 1:] - effects[:, :1], effects[:, 0]


@dataclass(frozen=True, eq=False)
class GroupMean(MainTerm):
    """The mean of another parent's column at each level of this label, as `by_level` lists it."""

    name: str
    by_level: torch.Tensor

    def columns(self, codes: Columns) -> torch.Tensor:
        return self.by_level[codes[self.node].long()][..., None]

    def labelled(self, coefficients: torch.Tensor) -> Coefficients:
        return [self.name], coefficients, coefficients.new_zeros(len(coefficients))


@dataclass(frozen=True, eq=False)
class Trend(MainTerm):
    """A linear term, which extrapolates beyond the data."""

    center: float = 0.0
    scale: float = 1.0

    @property
    def _name(self) -> str:
        return self.variable.name

    def columns(self, codes: Columns) -> torch.Tensor:
        return ((self.numbers(codes) - self.center) / self.scale)[..., None]

    def labelled(self, coefficients: torch.Tensor) -> Coefficients:
        slopes = coefficients / self.scale
        return [self._name], slopes, -slopes[:, 0] * self.center


@dataclass(frozen=True, eq=False)
class LogTrend(Trend):
    """A linear term in asinh((x - origin) / unit), which is like a logarithm but takes any x."""

    origin: float = 0.0
    unit: float = 1.0

    @property
    def _name(self) -> str:
        name = self.variable.name
        shifted = f"({name} {-self.origin:+.4g})" if self.origin else name
        return f"asinh({shifted} / {self.unit:.4g})"

    def numbers(self, codes: Columns) -> torch.Tensor:
        return ((super().numbers(codes) - self.origin) / self.unit).asinh()


@dataclass(frozen=True, eq=False)
class Spline(MainTerm):
    """A piecewise linear basis, with these [knots, columns] `heights` at the `knots`.

    It is constant beyond the data's range.
    """

    knots: torch.Tensor
    heights: torch.Tensor

    @property
    def sizes(self) -> torch.Tensor:
        return torch.arange(1, self.heights.shape[1] + 1, dtype=torch.float64) ** _SPLINE_DECAY

    def columns(self, codes: Columns) -> torch.Tensor:
        gap, along = locate(self.knots, self.numbers(codes))
        return self.heights[gap].lerp(self.heights[gap + 1], along[..., None])

    def effect(self, coefficients: torch.Tensor, codes: Columns) -> torch.Tensor:
        gap, along = locate(self.knots, self.numbers(codes)[..., None])
        curve = coefficients @ self.heights.T
        return entry(curve, gap) + along * entry(curve.diff(), gap)

    def labelled(self, coefficients: torch.Tensor) -> Coefficients:
        """Report the curve's height above the trend, at up to nine of the knots."""
        shown = torch.linspace(0, len(self.knots) - 1, min(9, len(self.knots))).round().long()
        names = [f"knot at {self.variable.name}={knot:.4g}" for knot in self.knots[shown].tolist()]
        return (
            names,
            coefficients @ self.heights[shown].T,
            coefficients.new_zeros(len(coefficients)),
        )


@dataclass(frozen=True, eq=False)
class Factor(MainTerm):
    """One column that may stand alone or in a `Product`.

    Its value in the user's units is `unit` times its value in the design.
    """

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    def unit(self) -> float:
        return 1.0

    def labelled(self, coefficients: torch.Tensor) -> Coefficients:
        return Product((self,)).labelled(coefficients)


@dataclass(frozen=True, eq=False)
class Indicator(Factor):
    """An indicator that a label has the state with this code."""

    state: int

    @property
    def name(self) -> str:
        return f"({self.variable.name}={self.variable.states[self.state]})"

    def columns(self, codes: Columns) -> torch.Tensor:
        return (codes[self.node] == self.state).double()[..., None]


@dataclass(frozen=True, eq=False)
class Step(Factor):
    """An indicator that a number exceeds the knot, or, if `above` is false, that it does not."""

    knot: float
    above: bool

    @property
    def name(self) -> str:
        knot = self.variable.as_text(self.knot)
        return f"({self.variable.name} {'>' if self.above else '<='} {knot})"

    def columns(self, codes: Columns) -> torch.Tensor:
        return ((self.numbers(codes) > self.knot) == self.above).double()[..., None]


@dataclass(frozen=True, eq=False)
class Ramp(Factor):
    """A number's distance from `origin` in units of `scale`, constant outside `low` to `high`.

    If the origin is at an end of that range, this is a hinge function, as in MARS.
    """

    origin: float
    scale: float
    low: float = -math.inf
    high: float = math.inf

    @property
    def name(self) -> str:
        distance = f"{self.variable.name} {-self.origin:+.4g}"
        if self.origin in (self.low, self.high):
            return f"{'max' if self.origin == self.low else 'min'}(0, {distance})"
        return f"({distance})"

    @property
    def unit(self) -> float:
        return self.scale

    def columns(self, codes: Columns) -> torch.Tensor:
        held = self.numbers(codes).clamp(self.low, self.high)
        return ((held - self.origin) / self.scale)[..., None]


@dataclass(frozen=True, eq=False)
class Product(Term):
    """An interaction: one column that is the product of its factors."""

    factors: tuple[Factor, ...]

    @property
    def nodes(self) -> tuple[int, ...]:
        return tuple(factor.node for factor in self.factors)

    def columns(self, codes: Columns) -> torch.Tensor:
        return reduce(torch.mul, (factor.columns(codes) for factor in self.factors))

    def labelled(self, coefficients: torch.Tensor) -> Coefficients:
        name = " * ".join(factor.name for factor in self.factors)
        unit = math.prod(factor.unit for factor in self.factors)
        return [name], coefficients / unit, coefficients.new_zeros(len(coefficients))


def design_matrix(
    terms: Sequence[ColumnSource], codes: Columns, like: torch.Tensor
) -> torch.Tensor:
    """Build the [..., columns, rows] design of the intercept and the terms.

    The codes have the shape of `like`.
    """
    ones = torch.ones_like(like, dtype=torch.float64)[..., None, :]
    return torch.cat([ones, *(term.columns(codes).mT for term in terms)], -2)
