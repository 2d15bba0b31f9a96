"""The scale on which a number looks normal."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import torch

from ...mechanisms.rows import Marginal, Rows
from ...tensors import distinct_rows, interpolate
from ...variables.base import Variable
from ...variables.codes import as_numbers

# A normal column fails Shapiro and Wilk's test at this level in one table of a thousand.
_NORMAL_LEVEL = 1e-3
# Their p-value holds up to this many values.
_MOST_TESTED = 5000
# A smaller group of rows says too little about its own mean and spread.
_FEWEST_IN_CONDITION = 10
# Values are preferred if regression on them leaves at most this share of what it leaves on ranks,
# and if their kurtosis is below this, so that no few rows decide.
_LEFT_BY_VALUES, _LIGHT_TAILS = 0.5, 6.0
_UNPOOLING_ROUNDS, _GRID = 12, 512


@dataclass(frozen=True, eq=False)
class Scale:
    """Maps a number to its rank among the `natural` values, which were not set, and to a score.

    Here that is the number itself. `remove` orders the scales by how far they stand from it.
    """

    variable: Variable
    natural: Marginal

    remove: ClassVar[int] = 0

    def rank(self, codes: torch.Tensor) -> torch.Tensor:
        return interpolate(
            self.natural.values, self.natural.ranks, as_numbers(self.variable, codes)
        )

    def score(self, codes: torch.Tensor) -> torch.Tensor:
        return self.natural.standardised(as_numbers(self.variable, codes))


class LinearScale(Scale):
    """The number itself although it is not normal, since others follow it in straight lines."""


class LogScale(Scale):
    remove: ClassVar[int] = 1

    def score(self, codes: torch.Tensor) -> torch.Tensor:
        """A knock-out to 0 counts as half the least natural value."""
        values = as_numbers(self.variable, codes)
        return (values.where(values > 0, self.natural.low / 2) / self.natural.mean).log()


@dataclass(frozen=True, eq=False)
class RankScale(Scale):
    """`scores` has each natural value's normal score. Beyond them it rises as a logarithm."""

    scores: torch.Tensor

    remove: ClassVar[int] = 2

    def score(self, codes: torch.Tensor) -> torch.Tensor:
        values, data = as_numbers(self.variable, codes), self.natural
        beyond = (values - values.clamp(data.low, data.high)) / data.scale
        return interpolate(data.values, self.scores, values) + beyond.asinh()


def conditions_of(rows: Rows) -> torch.Tensor:
    """A number for each row that counts, the same within a stratum and an experiment."""
    experiments = _experiments_of(rows)
    if rows.strata is None:
        return experiments
    return (rows.strata[rows.kept] * len(experiments) + experiments).unique(return_inverse=True)[1]


def _experiments_of(rows: Rows) -> torch.Tensor:
    """A number for each row that counts: the same where the same values were set, or the same
    variables if those values are seldom repeated.
    """
    intervened = rows.intervened[rows.kept]
    used = intervened.any(0)
    if not used.any():
        return torch.zeros_like(rows.kept)
    targets = intervened[:, used]
    _, by_targets, _ = distinct_rows(targets)
    _, by_values, _ = distinct_rows(rows.values[rows.kept][:, used].where(targets, torch.inf))
    repeated = torch.bincount(by_values, rows.counts)[by_values] >= _FEWEST_IN_CONDITION
    return by_values.where(repeated, -1 - by_targets).unique(return_inverse=True)[1]


def scale_of(
    rows: Rows,
    node: int,
    conditions: torch.Tensor,
    indicators: torch.Tensor,
    least: int,
    caution: float,
) -> Scale:
    """The plainest scale from `least` on that looks normal within the conditions, or within them
    and the labels, whose [rows, columns] `indicators` are given. Ranks of such a mixture would bend
    straight lines. `caution` multiplies the evidence that it takes to pass over a scale.
    """
    variable, natural, codes = (
        rows.variables[node],
        ~rows.intervened[rows.kept, node],
        rows.column(node),
    )
    if len(codes[natural].unique()) < 3:
        natural, conditions = torch.ones_like(natural), torch.zeros_like(conditions)
    codes, weights, labels = codes[natural], rows.counts[natural], indicators[natural]
    conditions = conditions[natural].unique(return_inverse=True)[1]
    values = as_numbers(variable, codes)
    data, level = Marginal.of(values, weights), _NORMAL_LEVEL**caution

    def within(scores: torch.Tensor) -> torch.Tensor:
        means, deviations = _moments(scores, weights, conditions)
        return (scores - means[conditions]) / deviations[conditions]

    def looks_normal(scale: Scale) -> bool:
        residuals = within(scale.score(codes))
        if _normality(residuals, weights) > level:
            return True
        if not 0 < labels.shape[1] < len(values) / _FEWEST_IN_CONDITION:
            return False
        gram = (labels.T * weights) @ labels + 1e-6 * torch.eye(labels.shape[1]).to(labels)
        fitted = labels @ torch.linalg.solve(gram, labels.T @ (weights * residuals))
        return _normality(within(residuals - fitted), weights) > level

    plain = [Scale(variable, data), *([LogScale(variable, data)] if data.low > 0 else [])]
    scale = next(filter(looks_normal, plain[least:]), None)
    return scale or RankScale(variable, data, _normal_scores(data, values, weights, conditions))


def linear_scales(
    rows: Rows, scales: dict[int, Scale], conditions: torch.Tensor, indicators: torch.Tensor
) -> dict[int, Scale]:
    """For the numbers whose `scales` would bend straight lines in the largest condition, as those
    from settings that were drawn uniformly to the sensors that add them up. In a condition with
    another range, the bent line would pass for a shift.
    """
    largest = conditions == torch.bincount(conditions, rows.counts).argmax()
    weights, count = rows.counts[largest], len(scales) + indicators.shape[1]
    if weights.sum() < _FEWEST_IN_CONDITION * count or not any(s.remove for s in scales.values()):
        return {}
    shares = weights / weights.sum()

    def standard(columns: torch.Tensor) -> torch.Tensor:
        columns = columns - shares @ columns
        return columns / (shares @ columns.square()).sqrt().clamp(min=1e-12)

    def unexplained(chosen: dict[int, Scale]) -> torch.Tensor:
        scores = torch.stack([s.score(rows.column(v)[largest]) for v, s in chosen.items()], 1)
        columns = standard(torch.cat([scores, indicators[largest]], 1))
        correlations = (columns.T * shares) @ columns + 1e-9 * torch.eye(count).to(shares)
        return 1 / correlations.inverse().diagonal()[: len(chosen)]

    plain: dict[int, Scale] = {}
    for node, scale in scales.items():
        own = LinearScale(scale.variable, scale.natural)
        if (
            scale.remove
            and shares @ standard(own.score(rows.column(node)[largest])) ** 4 < _LIGHT_TAILS
        ):
            plain[node] = own
    better = unexplained(scales | plain) < _LEFT_BY_VALUES * unexplained(scales)
    return {
        node: plain[node]
        for node, wins in zip(scales, better, strict=True)
        if wins and node in plain
    }


def _moments(
    values: torch.Tensor, weights: torch.Tensor, conditions: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Each condition's mean and deviation, the latter drawn towards the common one."""
    sizes = torch.bincount(conditions, weights)
    means = torch.bincount(conditions, weights * values) / sizes
    squares = torch.bincount(conditions, weights * (values - means[conditions]) ** 2)
    common = (squares.sum() / sizes.sum()).clamp(min=1e-24)
    return means, (
        (squares + _FEWEST_IN_CONDITION * common) / (sizes + _FEWEST_IN_CONDITION)
    ).sqrt()


def _normality(values: torch.Tensor, weights: torch.Tensor) -> float:
    from scipy.stats import shapiro

    ordered, order = values.sort()
    totals = weights[order].cumsum(0)
    picks = torch.linspace(
        0.5, float(totals[-1]) - 0.5, min(int(totals[-1]), _MOST_TESTED), dtype=torch.float64
    )
    sample = ordered[torch.bucketize(picks.to(totals), totals)].cpu().numpy()
    return 1.0 if sample[-1] - sample[0] < 1e-9 else float(shapiro(sample).pvalue)


def _normal_scores(
    data: Marginal, values: torch.Tensor, weights: torch.Tensor, conditions: torch.Tensor
) -> torch.Tensor:
    """The scores under which each condition's rows are normal: in turn, fit a normal to each, and
    put every value at its rank in their mixture.
    """
    scores, place = torch.special.ndtri(data.ranks), torch.bucketize(values, data.values)
    shares = torch.bincount(conditions, weights) / data.total
    for _ in range(_UNPOOLING_ROUNDS if len(shares) > 1 else 0):
        means, deviations = _moments(scores[place], weights, conditions)
        ends = float((means - 6 * deviations).min()), float((means + 6 * deviations).max())
        grid = torch.linspace(*ends, _GRID, dtype=torch.float64).to(scores)
        mixture = torch.special.ndtr((grid[:, None] - means) / deviations) @ shares
        scores = interpolate(
            mixture + 1e-12 * torch.linspace(0, 1, _GRID).to(grid), grid, data.ranks
        )
    return Marginal(scores, data.counts).standardised(scores)
