"""Trends and seasons, which every variable is conditioned on so that they pass for no link."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...variables.base import Variable
from ...variables.labels import Labels
from ...variables.numbers import Numbers
from ..dependence.residuals import within, without
from ..dependence.season import MOST_SEASONS

# A cycle must come round this often to be told from a series that merely wanders.
_FEWEST_TURNS = 2.5
# A variable is tested given this many of its own earlier values, so that a persistent series shows
# no trend and one that oscillates at random shows no season.
_OWN_LAGS = 3
# Beyond the price of its coefficients, a trend or a cycle needs this many nats in some variable.
# That is about what the best of them gains in one random walk of a hundred.
_LEAST_NATS = 6.0
# Each cycle adds covariates to every fit, so a table gets at most this many.
_MOST_CYCLES = 4
# The search reads at most so many values, which bounds its work.
_MOST_VALUES = 1 << 18
# A periodogram is computed at this many times the frequencies that the span tells apart.
_FINER = 16
# A wave needs this many times the mean power of so many frequencies on either side. The peak of a
# series that swings at random is broad, and seldom has half as much.
_LINE, _AROUND = 25.0, 8


@dataclass(frozen=True)
class Cycle:
    """A function of time: a trend if the `period` is infinite, and otherwise one that repeats.

    One that `has_seasons` has a mean for each step of its period, and any other is a sine wave.
    """

    period: float
    has_seasons: bool = False

    def variables(self, time: str) -> list[Variable]:
        """Name the covariates that stand for this cycle in a column of times."""
        if self.period == math.inf:
            return [Numbers(f"trend in {time}", "numeric")]
        name = f"{self.period:.5g} steps of {time}"
        if self.has_seasons:
            states = tuple(range(int(self.period)))
            return [Labels(f"season of {name}", "categorical", states=states, declared=True)]
        return [Numbers(f"{wave} of {name}", "gaussian") for wave in ("sine", "cosine")]

    def codes(self, steps: np.ndarray) -> np.ndarray:
        """Give the [..., covariates] codes at these steps."""
        if self.period == math.inf or self.has_seasons:
            return (steps % self.period if self.has_seasons else steps)[..., None].astype(float)
        angle = 2 * math.pi / self.period * steps
        return np.stack([np.sin(angle), np.cos(angle)], -1)


def find_cycles(columns: np.ndarray, earlier: np.ndarray, steps: np.ndarray) -> tuple[Cycle, ...]:
    """Choose a trend and seasons for [rows, columns] values, by forward selection.

    `earlier` has the row of the step before each row, or -1.
    """
    rows = [np.arange(len(steps))]
    for _ in range(_OWN_LAGS):
        further = np.where(rows[-1] < 0, -1, earlier[rows[-1]])
        if len(rows) == 1 or 2 * (further >= 0).sum() >= (rows[1] >= 0).sum():
            rows.append(further)
    kept = np.flatnonzero(rows[-1] >= 0)[: max(1000, _MOST_VALUES // columns.shape[1])]
    steps, width = steps[kept], columns.shape[1]
    left = np.hstack([columns[own[kept]] for own in rows])
    chosen: list[Cycle] = []
    while len(chosen) < _MOST_CYCLES:
        base = np.hstack([np.ones((len(steps), 1)), *(_design(own, steps) for own in chosen)])
        left, best, most = without(left, base), None, _LEAST_NATS + math.log(width)
        before = np.square(_innovations(left, width)).sum(0)
        for cycle in _candidates(left[:, :width], steps):
            after, size = _after(cycle, left, base, steps)
            after, used = _innovations(after, width), base.shape[1] + size
            gains = (len(steps) - used) / 2 * np.log(before / (np.square(after).sum(0) + 1e-9))
            if cycle.period < math.inf:
                gains /= _design_effects(after, steps, used)
            if cycle not in chosen and (gain := gains.max() - _price(cycle, size, steps)) > most:
                best, most = cycle, gain
        if best is None:
            break
        chosen = [*(own for own in chosen if not _holds(best, own, np.ptp(steps))), best]
    return tuple(chosen)


def _candidates(columns: np.ndarray, steps: np.ndarray) -> Iterator[Cycle]:
    """Yield the trend, all seasons that the rows can bear, and each column's strongest waves."""
    span = int(np.ptp(steps)) + 1
    yield Cycle(math.inf)
    for period in range(2, 1 + int(min(MOST_SEASONS, span / _FEWEST_TURNS, len(steps) / 5))):
        yield Cycle(period, True)
    if span > 4 * len(steps):
        return
    sums = np.zeros((span, columns.shape[1]))
    np.add.at(sums, steps - steps.min(), columns)
    frequencies = np.fft.rfftfreq(_FINER * span)
    power = np.abs(np.fft.rfft(sums, _FINER * span, axis=0)) ** 2
    # In a persistent series a peak is highest only in the differences between steps.
    filters = (frequencies > _FEWEST_TURNS / span) * np.sin(math.pi * frequencies) ** np.c_[[0, 2]]
    peaks = (power * filters[..., None]).argmax(1)
    waves = {
        peak for own in peaks for column, peak in enumerate(own) if _is_line(power[:, column], peak)
    }
    yield from (Cycle(float(1 / frequencies[peak])) for peak in sorted(waves) if peak)


def _is_line(power: np.ndarray, peak: int) -> bool:
    """Tell whether a peak stands out from the frequencies around it, as a fixed cycle's does."""
    distances = _FINER * np.arange(2, 2 + _AROUND)
    around = np.concatenate([peak - distances, peak + distances])
    around = around[(around > 0) & (around < len(power))]
    return bool(len(around) and power[peak] > _LINE * power[around].mean())


def _design(cycle: Cycle, steps: np.ndarray) -> np.ndarray:
    if cycle.has_seasons:
        return (cycle.codes(steps) == np.arange(1, cycle.period)).astype(float)
    if cycle.period == math.inf:
        return np.polynomial.legendre.legvander(
            2 * (steps - steps.min()) / max(1, np.ptp(steps)) - 1, 2
        )[:, 1:]
    return cycle.codes(steps)


def _after(
    cycle: Cycle, left: np.ndarray, base: np.ndarray, steps: np.ndarray
) -> tuple[np.ndarray, int]:
    """Take a cycle out of the columns that the `base` has left, and count its coefficients."""
    if not cycle.has_seasons:
        design = without(_design(cycle, steps), base)
        return without(left, design), design.shape[1]
    both = within(np.hstack([base, left]), steps % int(cycle.period), np.ones(len(steps)))
    return without(both[:, base.shape[1] :], both[:, : base.shape[1]]), int(cycle.period) - 1


def _price(cycle: Cycle, size: int, steps: np.ndarray) -> float:
    """Give the nats that a cycle's coefficients cost, and its frequency if that was searched."""
    if cycle.has_seasons:
        return size / 2 * (1 + math.log1p(len(steps) / cycle.period) / 2)
    return size + (cycle.period < math.inf) * math.log(np.ptp(steps))


def _innovations(left: np.ndarray, width: int) -> np.ndarray:
    """Regress each of the first `width` columns on its own lags, which are the later ones."""
    by_column = left.reshape(len(left), -1, width).transpose(2, 1, 0)
    own, lags = by_column[:, :1], by_column[:, 1:]
    grams = lags @ lags.mT + 1e-6 * len(left) * np.eye(lags.shape[1])
    return (own - np.linalg.solve(grams, lags @ own.mT).mT @ lags)[:, 0].T


def _design_effects(residuals: np.ndarray, steps: np.ndarray, used: int) -> np.ndarray:
    """Give the factor by which shocks that hit all units of a panel inflate a cycle's evidence."""
    groups = np.unique(steps, return_inverse=True)[1]
    if (count := groups.max() + 1) == len(steps):
        return np.ones(residuals.shape[1])
    means = residuals - within(residuals, groups, np.ones(len(steps)))
    between = np.square(means).sum(0) / max(count - used, 1e-9)
    return (between / (np.square(residuals).mean(0) + 1e-12)).clip(1)


def _holds(seasons: Cycle, other: Cycle, span: int) -> bool:
    """Tell whether seasons make another cycle needless, as that repeats with them."""
    turns = seasons.period / other.period if seasons.has_seasons else 0
    return round(turns) > 0 and abs(turns - round(turns)) < seasons.period / span / 4
