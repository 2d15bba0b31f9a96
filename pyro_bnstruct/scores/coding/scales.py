"""The scale on which a numeric variable looks normal: its value, its logarithm or its rank."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import torch

from ...mechanisms.rows import Marginal, Rows
from ...tensors import distinct_rows, interpolate
from ...variables.base import Variable
from ...variables.codes import as_numbers

# A normal column fails the Shapiro-Wilk test at this level in one table of a thousand.
_NORMAL_LEVEL = 1e-3
# That test's p-value is accurate up to this many values.
_MOST_TESTED = 5000
# A smaller group of rows says too little about its own mean and spread.
_FEWEST_IN_CONDITION = 10
# Normal scores within conditions are refined this many times, on a grid of this many points. Both
# only set the numerical accuracy.
_UNPOOLING_ROUNDS, _GRID = 12, 512
# With fewer distinct values where it was not set, a variable has no shape to judge a scale by, and
# the values that it was set to count too.
_FEWEST_VALUES = 3


@dataclass(frozen=True, eq=False)
class Scale:
    """A map from a numeric variable to its rank, and to a transformed value called its score.

    Both refer to `natural`, the distribution of the values that were not set by intervention. In
    this base class the score is the standardised value. `remove` orders the scales by how far they
    depart from the raw value.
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
    """The raw scale of a variable that is not normal, kept because others depend on it linearly."""


class LogScale(Scale):
    remove: ClassVar[int] = 1

    def score(self, codes: torch.Tensor) -> torch.Tensor:
        """Take logarithms. A value of 0 or less counts as half the least natural value."""
        values = as_numbers(self.variable, codes)
        return (values.where(values > 0, self.natural.low / 2) / self.natural.mean).log()


@dataclass(frozen=True, eq=False)
class RankScale(Scale):
    """The rank-based inverse normal transformation.

    `scores` holds each natural value's normal score. Beyond their range, the score grows
    logarithmically.
    """

    scores: torch.Tensor

    remove: ClassVar[int] = 2

    def score(self, codes: torch.Tensor) -> torch.Tensor:
        values, data = as_numbers(self.variable, codes), self.natural
        beyond = (values - values.clamp(data.low, data.high)) / data.scale
        return interpolate(data.values, self.scores, values) + beyond.asinh()


def conditions_of(rows: Rows) -> torch.Tensor:
    """Number the counted rows by group: one group for each experiment in each stratum."""
    experiments = _experiments_of(rows)
    if rows.strata is None:
        return experiments
    return (rows.strata[rows.kept] * len(experiments) + experiments).unique(return_inverse=True)[1]


def _experiments_of(rows: Rows) -> torch.Tensor:
    """Number the counted rows by experiment.

    Rows belong together if the same variables were set to the same values. Where those values are
    seldom repeated, the same variables suffice.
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
    """Choose the simplest scale on which a variable looks normal, or else the rank scale.

    The raw and the log scale are tried in turn, from position `least` on. A scale passes if it
    looks normal within the conditions, or does so after regression on the labels' [rows, columns]
    `indicators`. Ranking such a mixture of normals would distort linear relations. `caution`
    multiplies the evidence that it takes to reject a scale.
    """
    variable, natural, codes = (
        rows.variables[node],
        ~rows.intervened[rows.kept, node],
        rows.column(node),
    )
    if len(codes[natural].unique()) < _FEWEST_VALUES:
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


def _moments(
    values: torch.Tensor, weights: torch.Tensor, conditions: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Give each condition's mean, and its standard deviation shrunk towards the pooled one."""
    sizes = torch.bincount(conditions, weights)
    means = torch.bincount(conditions, weights * values) / sizes
    squares = torch.bincount(conditions, weights * (values - means[conditions]) ** 2)
    common = (squares.sum() / sizes.sum()).clamp(min=1e-24)
    return means, (
        (squares + _FEWEST_IN_CONDITION * common) / (sizes + _FEWEST_IN_CONDITION)
    ).sqrt()


def _normality(values: torch.Tensor, weights: torch.Tensor) -> float:
    """Give the Shapiro-Wilk p-value of evenly spaced quantiles of the weighted values."""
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
    """Find scores for the distinct values under which each condition's rows are normal.

    Two steps alternate: fit a normal to each condition's scores, and move every value to the
    quantile of their mixture that matches its rank.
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
