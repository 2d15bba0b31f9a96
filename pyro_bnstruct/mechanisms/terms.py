"""How a parent enters an additive predictor."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch

from ..tensors import locate
from ..variables.base import Variable
from .cpd import entry
from .rows import Marginal, Rows

_KNOTS, _MOST_BENDS = 33, 10
# Normal columns of any practical length stay within this many deviations.
_LONG_TAIL = 5.0

Coefficients = tuple[list[str], torch.Tensor, torch.Tensor]
"""Names, [outputs, names] values in the user's units, and what the intercepts gain by that."""


@dataclass(frozen=True, eq=False)
class Term(ABC):
    """Design columns made from the parent `node`."""

    node: int
    variable: Variable

    @property
    @abstractmethod
    def sizes(self) -> torch.Tensor:
        """The relative prior deviation of each column's coefficient."""

    @abstractmethod
    def columns(self, codes: torch.Tensor) -> torch.Tensor:
        """[..., columns]."""

    @abstractmethod
    def effect(self, coefficients: torch.Tensor, codes: torch.Tensor) -> torch.Tensor:
        """[..., outputs] from [..., outputs, columns], without forming the columns."""

    @abstractmethod
    def labelled(self, coefficients: torch.Tensor) -> Coefficients: ...

    def _numbers(self, codes: torch.Tensor) -> torch.Tensor:
        return as_numbers(self.variable, codes)


@dataclass(frozen=True, eq=False)
class States(Term):
    """An indicator for each state from `first` on."""

    first: int = 0

    @property
    def sizes(self) -> torch.Tensor:
        return torch.ones(len(self.variable.states) - self.first, dtype=torch.float64)

    def columns(self, codes: torch.Tensor) -> torch.Tensor:
        states = torch.arange(self.first, len(self.variable.states), device=codes.device)
        return (codes[..., None] == states).double()

    def _by_state(self, coefficients: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.pad(coefficients, (self.first, 0))

    def effect(self, coefficients: torch.Tensor, codes: torch.Tensor) -> torch.Tensor:
        return entry(self._by_state(coefficients), codes[..., None])

    def labelled(self, coefficients: torch.Tensor) -> Coefficients:
        names = [f"{self.variable.name}={state}" for state in self.variable.states[1:]]
        effects = self._by_state(coefficients)
        return names, effects[:, 1:] - effects[:, :1], effects[:, 0]


@dataclass(frozen=True, eq=False)
class Trend(Term):
    """A straight line, without end."""

    center: float = 0.0
    scale: float = 1.0

    @property
    def sizes(self) -> torch.Tensor:
        return torch.ones(1, dtype=torch.float64)

    @property
    def _name(self) -> str:
        return self.variable.name

    def columns(self, codes: torch.Tensor) -> torch.Tensor:
        return ((self._numbers(codes) - self.center) / self.scale)[..., None]

    def effect(self, coefficients: torch.Tensor, codes: torch.Tensor) -> torch.Tensor:
        return coefficients[..., 0] * self.columns(codes)

    def labelled(self, coefficients: torch.Tensor) -> Coefficients:
        slopes = coefficients / self.scale
        return [self._name], slopes, -slopes[:, 0] * self.center


@dataclass(frozen=True, eq=False)
class LogTrend(Trend):
    """A straight line in asinh((x - origin) / unit): a logarithm that also takes 0 and less."""

    origin: float = 0.0
    unit: float = 1.0

    @property
    def _name(self) -> str:
        name = self.variable.name
        shifted = f"({name} {-self.origin:+.4g})" if self.origin else name
        return f"asinh({shifted} / {self.unit:.4g})"

    def _numbers(self, codes: torch.Tensor) -> torch.Tensor:
        return ((super()._numbers(codes) - self.origin) / self.unit).asinh()


@dataclass(frozen=True, eq=False)
class Bends(Term):
    """Broken lines through `heights`, [knots, columns]. They are level beyond the data."""

    knots: torch.Tensor
    heights: torch.Tensor

    @property
    def sizes(self) -> torch.Tensor:
        return torch.arange(1, self.heights.shape[1] + 1, dtype=torch.float64) ** -1.5

    def columns(self, codes: torch.Tensor) -> torch.Tensor:
        gap, along = locate(self.knots, self._numbers(codes))
        return self.heights[gap].lerp(self.heights[gap + 1], along[..., None])

    def effect(self, coefficients: torch.Tensor, codes: torch.Tensor) -> torch.Tensor:
        gap, along = locate(self.knots, self._numbers(codes)[..., None])
        curve = coefficients @ self.heights.T
        return entry(curve, gap) + along * entry(curve.diff(), gap)

    def labelled(self, coefficients: torch.Tensor) -> Coefficients:
        """The curve's height above the trend, at every fourth knot."""
        shown = torch.linspace(0, len(self.knots) - 1, min(9, len(self.knots))).round().long()
        names = [f"bend at {self.variable.name}={knot:.4g}" for knot in self.knots[shown].tolist()]
        return (
            names,
            coefficients @ self.heights[shown].T,
            coefficients.new_zeros(len(coefficients)),
        )


@dataclass(frozen=True)
class Offer:
    """The terms that a parent may enter by: one of `trends`, and any amount of `bends`."""

    trends: list[Term]
    bends: Bends | None = None


def as_numbers(variable: Variable, codes: torch.Tensor) -> torch.Tensor:
    """Ordered states count as the numbers that they are, or else by their position."""
    if (levels := variable.levels) is None:
        return codes.double()
    return torch.tensor(levels, dtype=torch.float64, device=codes.device)[codes.long()]


def offer(rows: Rows, parent: int, multiplies: bool) -> Offer:
    """Under a predictor that `multiplies`, a long tail enters on the log scale only. As a straight
    line it would be exponentiated, and a single far draw would swamp every mean.
    """
    variable = rows.variables[parent]
    if not variable.ordered:
        return Offer([States(parent, variable)])
    marginal = rows.marginal(parent).mapped(lambda codes: as_numbers(variable, codes))
    trends: list[Term] = [Trend(parent, variable, marginal.mean, marginal.scale)]
    if len(marginal.values) < 3:
        return Offer(trends)
    origin = marginal.quantile(0.5)
    inner = marginal.quantile(0.84) - marginal.quantile(0.16) or marginal.scale
    long_tail = 2 * max(marginal.high - origin, origin - marginal.low) > _LONG_TAIL * inner
    if marginal.low >= 0:
        positive = Marginal(marginal.values[1:], marginal.counts[1:])
        origin, inner = 0.0, marginal.low / 10 or positive.quantile(0.05)
    if long_tail or marginal.low >= 0:
        logs = marginal.mapped(lambda values: ((values - origin) / inner).asinh())
        trends.append(LogTrend(parent, variable, logs.mean, logs.scale, origin, inner))
    return Offer(
        trends[-1:] if long_tail and multiplies else trends, _bends(parent, rows, marginal)
    )


def _bends(parent: int, rows: Rows, marginal: Marginal) -> Bends:
    """Cosines of a position that is half rank and half value, to bend in crowds and in tails."""
    values, ranks = marginal.values, marginal.ranks
    position = (ranks - ranks[0]) / (ranks[-1] - ranks[0])
    position = (position + (values - values[0]) / (values[-1] - values[0])) / 2
    if len(values) > _KNOTS:
        steps = torch.linspace(0, 1, _KNOTS).to(position)
        after = torch.bucketize(steps, position).clamp(1, len(values) - 1)
        nearest = after - (steps - position[after - 1] < position[after] - steps).long()
        values, position = values[nearest.unique()], position[nearest.unique()]
    waves = torch.arange(1, min(_MOST_BENDS, len(values) - 1) + 1).to(position)
    return Bends(parent, rows.variables[parent], values, (math.pi * position.outer(waves)).cos())


def design_matrix(terms: list[Term], codes: list[torch.Tensor], like: torch.Tensor) -> torch.Tensor:
    """[..., columns, rows]: the intercept and each term's columns, from codes shaped `like`."""
    ones = torch.ones_like(like, dtype=torch.float64)[..., None, :]
    columns = [term.columns(own).mT for term, own in zip(terms, codes, strict=True)]
    return torch.cat([ones, *columns], -2)
