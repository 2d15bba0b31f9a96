"""The result of judging a table's rows: the design effects of its links, shifts and means."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from ..places import Places
from .residuals import without
from .spectra import Bands

# A smaller design effect counts as 1. Chance gives as much in small tables, and it changes a
# standard error by less than a tenth.
NEGLIGIBLE = 1.2
# Blocks of rows count as independent if they are this many times as long as the design effect.
_BLOCK_LENGTHS = 8
# A standard error needs the first number of blocks, however long the dependence lasts. More than
# the second would hardly narrow an interval, and would miss dependence that is weak but long.
_FEWEST_BLOCKS, _MOST_BLOCKS = 5, 20
# A panel with fewer units is cut into blocks of steps, which are more.
_ENOUGH_UNITS = 15


class Source(Enum):
    """What makes rows depend on each other."""

    ORDER = auto()
    """Their neighbours in the table, where nothing was declared."""
    COPIES = auto()
    UNITS = auto()
    STEPS = auto()
    """Their neighbours in time, beyond what the lags explain."""


@dataclass(frozen=True, eq=False)
class DesignEffects:
    """The factors by which the rows' dependence multiplies the variance of an estimate.

    Attributes:
        pairs: the [nodes, nodes] factor of each link. It is 1 on the diagonal.
        shifts: the factor of a shift of each node between conditions.
        common: the factor by which the score divides all evidence. It is at most that of any link.
        least_evidence: the nats from which a spectrum counts as not flat.
        in_runs: the nodes that the rows are sorted by, or that come in runs.
        as_outcome, as_cause: each variable's coefficients in the `bands`. The first are without
            what the arrangement of the rows explains.
    """

    source: Source
    pairs: np.ndarray
    shifts: np.ndarray
    common: float
    bands: Bands
    least_evidence: float
    in_runs: frozenset[int]
    as_outcome: list[np.ndarray]
    as_cause: list[np.ndarray]

    def _spectrum(self, own: np.ndarray, given: Collection[int]) -> np.ndarray:
        design = np.hstack([own[:, :0], *(self.as_outcome[other] for other in given)])
        periodogram = self.bands.periodograms(without(own, design)).mean(1, keepdims=True)
        spectrum = self.bands.falling(periodogram)
        return np.where(self.bands.evidence(spectrum) > self.least_evidence, spectrum, 1)

    def of_mean(self, node: int, given: Collection[int]) -> float:
        """Give the factor of the intercept in a regression of a node on some other columns."""
        spectrum = self._spectrum(self.as_outcome[node], given)
        return noticeable(self.bands.mean_effects(spectrum)).item()

    def of_slope(self, cause: int, node: int, given: Collection[int]) -> float:
        """Give the factor of the coefficient of `cause`, which is among the columns `given`."""
        own = self._spectrum(self.as_cause[cause], {*given} - {cause})
        left = self._spectrum(self.as_outcome[node], {*given} - {node})
        return noticeable(self.bands.pair_effects(own, left)).item()

    def of_pair(self, cause: int, node: int) -> float:
        """Give the factor of the correlation of two columns, if they were unrelated."""
        spectra = (self._spectrum(own, ()) for own in (self.as_cause[cause], self.as_outcome[node]))
        return noticeable(self.bands.pair_effects(*spectra)).item()

    def worth_of_shifts(self, node: int) -> float:
        """Give the share of the score's evidence for a node's shifts that is more than drift."""
        return min(1.0, self.common / self.shifts[node].item())

    def clusters(self, places: Places, effect: float) -> np.ndarray | None:
        """Group the rows so that the groups are about independent, or give None if the rows are.

        Without units, the groups are blocks of neighbours, which grow with the design `effect`.
        """
        units = np.unique(places.units, return_inverse=True)[1]
        if self.source in (Source.UNITS, Source.COPIES) or units.max() + 1 >= _ENOUGH_UNITS:
            return units
        if effect == 1:
            return None
        count = np.clip(len(units) // (_BLOCK_LENGTHS * effect), _FEWEST_BLOCKS, _MOST_BLOCKS)
        span = np.ptp(places.steps) + 1
        return places.blocks(math.ceil(span / math.ceil(count / (units.max() + 1))))


def noticeable(effects: np.ndarray) -> np.ndarray:
    return np.where(effects < NEGLIGIBLE, 1.0, effects)
