"""How a regression allows for rows that depend on each other."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ...data.dataset import Dataset
from ...data.dependence.design_effects import Source

# Terms are chosen as if there were at least this many rows, so that there is still a scale.
_FEWEST_ROWS = 24
# A drift along the rows is a polynomial of this degree. A higher one would soon absorb a treatment
# that is switched on once.
_DRIFT_DEGREE = 2
# A drift is fitted where the design effect exceeds this share of the rows, as for a trend.
_DRIFTS_FROM = 0.01


@dataclass(frozen=True, eq=False)
class Clusters:
    """Groups of a study's rows that are about independent of each other.

    Attributes:
        numbers: each row's group.
        are_units: whether the groups are units, and not blocks of neighbours.
        worth: the share of a row's evidence that counts in choosing a regression's terms.
        drift: the [rows, columns] values of any polynomial in the rows' order, and of any season's
            indicators. Two series that share a trend or a season are correlated in every block
            alike, which no standard error can show, so the regression adjusts for them.
    """

    numbers: torch.Tensor
    are_units: bool
    worth: float
    drift: torch.Tensor

    @classmethod
    def of(
        cls, data: Dataset, outcome: int, treatments: Sequence[int], regressors: Sequence[int]
    ) -> Clusters | None:
        """Group the rows for one regression, or give None if each counts alone."""
        effects, places = data.design_effects, data.places
        if effects is None or places is None:
            return None
        effect = max(effects.of_slope(node, outcome, regressors) for node in treatments)
        unrelated = max(effects.of_pair(node, outcome) for node in treatments)
        drift = np.empty((len(data), 0))
        # The order of rows that are sorted by either end is no time, and would explain it away.
        is_time = effects.source is Source.ORDER and effects.in_runs.isdisjoint(
            [outcome, *treatments]
        )
        if is_time and unrelated > _DRIFTS_FROM * len(data) + 1:
            along = 2 * places.steps / places.steps.max() - 1
            drift = np.polynomial.legendre.legvander(along, _DRIFT_DEGREE)[:, 1:]
        if (period := effects.bands.period) > 1 and unrelated > 1:
            drift = np.hstack([drift, np.eye(period)[places.steps % period, 1:] - 1 / period])
        if (numbers := effects.clusters(places, effect)) is None:
            if not drift.size:
                return None
            numbers = np.arange(len(data))
        worth = min(1.0, max(1 / effect, _FEWEST_ROWS / data.total))
        are_units = effects.source is Source.UNITS
        return cls(torch.from_numpy(numbers), are_units, worth, torch.from_numpy(drift))

    def inflation(self, values: torch.Tensor, weights: torch.Tensor) -> float:
        """Give the factor by which the groups multiply the variance of these values' mean."""
        centred = values - values @ weights / weights.sum()
        between = torch.bincount(self.numbers, weights * centred).square().sum()
        return max(1.0, float(between / (weights @ centred.square() + 1e-300)))
