"""The candidate terms through which a parent may enter a regression."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial

import torch

from ..variables.codes import as_numbers
from .rows import Marginal, Rows
from .terms import Factor, Indicator, LogTrend, Ramp, Spline, States, Step, Term, Trend

# A spline has at most this many knots and basis functions, which bounds its detail and its cost.
_KNOTS, _MOST_BASIS_FUNCTIONS = 33, 10
# A column has a long tail if it reaches further from its median than this many robust standard
# deviations. Normal columns of any practical length stay within that.
_LONG_TAIL = 5.0
# These quantiles lie one standard deviation to either side of a normal distribution's mean.
_LOWER_QUANTILE, _UPPER_QUANTILE = 0.16, 0.84
# asinh(x / unit) is logarithmic above its unit. For a positive column, the unit is the least value
# divided by the first number. For one with zeros, it is this quantile of the positive values.
_BELOW_LEAST, _NEAR_ZERO = 10, 0.05
# A straight line fits any function of fewer distinct values than this.
_FEWEST_TO_CURVE = 3
MANY_STATES = 12
"""The number of states from which a label's effects are shrunk together.

With this many, the rows can tell how widely the effects spread, and that sets the shrinkage.
"""
# The evidence picks the relative spread of those effects from this grid, which runs from 1 to 1/64.
_LEVEL_SIZES = tuple(2 ** (-step / 2) for step in range(13))
# An indicator, a hinge or a step must set this many rows apart to be worth testing.
_FEWEST_ROWS = 10


@dataclass(frozen=True)
class Offer:
    """The ways in which one parent, or one derived column, may enter a regression.

    The regression takes one of the `trends`, with one of the relative `sizes` as its prior standard
    deviation, and may add the `spline`. A size of 0 leaves the trend out.
    """

    trends: list[Term]
    spline: Spline | None = None
    sizes: tuple[float, ...] = (1.0,)

    @property
    def has_choices(self) -> bool:
        return len(self.trends) > 1 or len(self.sizes) > 1 or self.spline is not None


def numbers_of(rows: Rows, node: int) -> Marginal:
    """Tabulate an ordered variable's marginal, as the numbers that its codes stand for."""
    to_numbers = partial(as_numbers, rows.variables[node])
    return rows.once(("numbers", node), partial(rows.marginal(node).mapped, to_numbers))


def offer(rows: Rows, parent: int, multiplies: bool) -> Offer:
    """List the terms through which this parent may enter a regression.

    If the predictor `multiplies`, a long-tailed parent enters on the log scale only. A linear term
    would be exponentiated, and a single extreme draw would swamp every mean. In a series, every
    parent does, since an exponential that feeds on itself explodes.

    A parent that drifts gets the one term that a forecast can extrapolate step after step.
    """
    variable = rows.variables[parent]
    if not variable.ordered:
        many = len(variable.states) >= MANY_STATES
        return Offer([States(parent, variable)], sizes=_LEVEL_SIZES if many else (1.0,))
    marginal = numbers_of(rows, parent)
    trends: list[Term] = [Trend(parent, variable, marginal.mean, marginal.scale)]
    if len(marginal.values) < _FEWEST_TO_CURVE:
        return Offer(trends)
    origin = marginal.quantile(0.5)
    inner = (
        marginal.quantile(_UPPER_QUANTILE) - marginal.quantile(_LOWER_QUANTILE) or marginal.scale
    )
    long_tail = 2 * max(marginal.high - origin, origin - marginal.low) > _LONG_TAIL * inner
    if marginal.low >= 0:
        positive = Marginal(marginal.values[1:], marginal.counts[1:])
        origin, inner = 0.0, marginal.low / _BELOW_LEAST or positive.quantile(_NEAR_ZERO)
    if long_tail or marginal.low >= 0:
        logs = marginal.mapped(lambda values: ((values - origin) / inner).asinh())
        trends.append(LogTrend(parent, variable, logs.mean, logs.scale, origin, inner))
    if parent in rows.drifting:
        return Offer([trends[-(multiplies and rows.drifting[parent])]])
    return Offer(
        trends[-1:] if multiplies and (long_tail or rows.feeds_back) else trends,
        _spline(parent, rows, marginal),
    )


def _spline(parent: int, rows: Rows, marginal: Marginal) -> Spline:
    """Build a cosine basis over a position that averages the parent's rank and its value.

    The rank lets the curve turn where the data are dense, and the value lets it turn in the tails.
    """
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
    """List a variable's linear factors: a standardised number, or a label's indicators.

    A `bounded` number is constant beyond the data's range.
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
    """List the hinges and steps to either side of up to `knots` evenly spaced quantiles."""
    variable = rows.variables[node]
    if not variable.ordered or len((data := numbers_of(rows, node)).values) < _FEWEST_TO_CURVE:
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
