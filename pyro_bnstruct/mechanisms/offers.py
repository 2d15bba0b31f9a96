"""The terms by which a variable may enter a regression."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial

import torch

from ..variables.codes import as_numbers
from .rows import Marginal, Rows
from .terms import Factor, Indicator, LogTrend, Ramp, Spline, States, Step, Term, Trend

_KNOTS, _MOST_BASIS_FUNCTIONS = 33, 10
# Normal columns of any practical length stay within this many deviations.
_LONG_TAIL = 5.0
MANY_STATES = 12
"""From so many states on, the rows can tell how far a label's effects spread, and they are shrunk
together by that spread."""
_LEVEL_SIZES = tuple(2 ** (-step / 2) for step in range(13))
# A factor must set so many rows apart to be worth a look.
_FEWEST_ROWS = 10


@dataclass(frozen=True)
class Offer:
    """A regression takes one of the `trends`, with a prior deviation of one of these relative
    `sizes`, and any amount of `spline`.
    """

    trends: list[Term]
    spline: Spline | None = None
    sizes: tuple[float, ...] = (1.0,)

    @property
    def has_choices(self) -> bool:
        return len(self.trends) > 1 or len(self.sizes) > 1 or self.spline is not None


def numbers_of(rows: Rows, node: int) -> Marginal:
    """The marginal distribution of an ordered variable, as the numbers that its codes stand for."""
    to_numbers = partial(as_numbers, rows.variables[node])
    return rows.once(("numbers", node), partial(rows.marginal(node).mapped, to_numbers))


def offer(rows: Rows, parent: int, multiplies: bool) -> Offer:
    """Under a predictor that `multiplies`, a long tail enters on the log scale only. As a straight
    line it would be exponentiated, and a single far draw would swamp every mean.
    """
    variable = rows.variables[parent]
    if not variable.ordered:
        many = len(variable.states) >= MANY_STATES
        return Offer([States(parent, variable)], sizes=_LEVEL_SIZES if many else (1.0,))
    marginal = numbers_of(rows, parent)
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
        trends[-1:] if long_tail and multiplies else trends, _spline(parent, rows, marginal)
    )


def _spline(parent: int, rows: Rows, marginal: Marginal) -> Spline:
    """Cosines of a position that is half rank and half value, to bend in crowds and in tails."""
    values, ranks = marginal.values, marginal.ranks
    position = (ranks - ranks[0]) / (ranks[-1] - ranks[0])
    position = (position + (values - values[0]) / (values[-1] - values[0])) / 2
    if len(values) > _KNOTS:
        steps = torch.linspace(0, 1, _KNOTS).to(position)
        after = torch.bucketize(steps, position).clamp(1, len(values) - 1)
        nearest = after - (steps - position[after - 1] < position[after] - steps).long()
        values, position = values[nearest.unique()], position[nearest.unique()]
    waves = torch.arange(1, min(_MOST_BASIS_FUNCTIONS, len(values) - 1) + 1).to(position)
    return Spline(parent, rows.variables[parent], values, (math.pi * position.outer(waves)).cos())


def straight_factors(rows: Rows, node: int, bounded: bool = False) -> list[Factor]:
    """A number's distance from its mean, or the indicators of a label's states. A `bounded` number
    is level beyond the data.
    """
    variable = rows.variables[node]
    if variable.ordered:
        data = numbers_of(rows, node)
        ends = (data.low, data.high) if bounded else ()
        return [] if data.constant else [Ramp(node, variable, data.mean, data.scale, *ends)]
    data = rows.marginal(node)
    states = data.values[(data.counts >= _FEWEST_ROWS) & (data.counts < data.total)]
    return [Indicator(node, variable, int(state)) for state in states]


def knot_factors(rows: Rows, node: int, knots: int) -> list[Factor]:
    """Hinges and steps to either side of at most so many evenly spaced quantiles of a number."""
    variable = rows.variables[node]
    if not variable.ordered or len((data := numbers_of(rows, node)).values) < 3:
        return []
    below = data.counts.cumsum(0)
    shares = (torch.arange(knots).to(below) + 0.5) / knots
    places = torch.searchsorted(below, shares * data.total).clamp(max=len(below) - 2).unique()
    places = places[below[places].minimum(data.total - below[places]) >= _FEWEST_ROWS]
    inner = data.values[places[places > 0]].tolist()
    between = (data.values[places] + data.values[places + 1]) / 2
    edges = (between.floor() if data.whole else between).tolist()
    return [
        *(Ramp(node, variable, knot, data.scale, knot, data.high) for knot in inner),
        *(Ramp(node, variable, knot, data.scale, data.low, knot) for knot in inner),
        *(Step(node, variable, knot, above) for above in (True, False) for knot in edges),
    ]
