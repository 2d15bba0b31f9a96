"""The convergence checks, which give reasons to distrust a run's edge probabilities."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from . import thresholds
from .precision import EdgePrecision
from .record import RunRecord
from .settings import ChainSettings


def doubts_about(
    precision: EdgePrecision,
    records: Sequence[RunRecord],
    scouts: Sequence[EdgePrecision | None],
    settings: ChainSettings,
) -> tuple[str, ...]:
    """List the reasons why the run has not converged.

    A short warm-up is named only where nothing else is wrong.
    """
    least = thresholds.LEAST_TO_JUDGE
    if math.isnan(precision.largest_se) or _too_few_ladders(records):
        return (f"too few draws to judge: that takes {least} ladders with {least} draws each",)
    doubts = _about_length(precision, records, settings)
    if settings.start != "random":
        doubts += _scout_doubts(precision, scouts)
    shortest = min(math.inf if record.exact else record.warmup_sweeps for record in records)
    if not doubts and shortest < thresholds.LEAST_WARMUP:
        doubts.append("the warm-up was too short to spread the chains over the modes")
    return tuple(doubts)


def imprecise_edges(precision: EdgePrecision, settings: ChainSettings) -> np.ndarray:
    """List the (parent, child) edges that have not converged, the worst first."""
    apart = (precision.se > settings.precision) | (precision.telling_r_hat > thresholds.MAX_R_HAT)
    return apart.nonzero()[precision.se[apart].argsort(descending=True)].numpy()


def more_draws_help(
    precision: EdgePrecision, records: Sequence[RunRecord], settings: ChainSettings
) -> bool:
    if _too_few_ladders(records):
        return False
    return math.isnan(precision.largest_se) or bool(_about_length(precision, records, settings))


def _too_few_ladders(records: Sequence[RunRecord]) -> bool:
    return sum(len(record.round_trips) for record in records) < thresholds.LEAST_TO_JUDGE


def _about_length(
    precision: EdgePrecision, records: Sequence[RunRecord], settings: ChainSettings
) -> list[str]:
    doubts = []
    if precision.largest_se > settings.precision:
        doubts.append(
            f"an edge probability has a standard error of {precision.largest_se:.4f}, "
            f"above {settings.precision:g}"
        )
    if precision.largest_r_hat > thresholds.MAX_R_HAT:
        doubts.append(
            f"the ladders do not move between the graphs on which they disagree (R-hat "
            f"{precision.largest_r_hat:.2f}, above {thresholds.MAX_R_HAT})"
        )
    if any(len(r.betas) > 1 and r.round_trips.mean() < 1 for r in records):
        doubts.append("fewer than one graph per ladder went to the hot end and back")
    return doubts


def _scout_doubts(precision: EdgePrecision, scouts: Sequence[EdgePrecision | None]) -> list[str]:
    for scout in scouts:
        if scout is None or math.isnan(scout.largest_se):
            return ["all chains share one start, and the warm-up was too short to try others"]
        allowed = thresholds.SCOUT_GAP + thresholds.SCOUT_ERRORS * scout.se
        trapped = scout.largest_r_hat > thresholds.TRAPPED_R_HAT
        if trapped or ((scout.probs - precision.probs).abs() > allowed).any():
            return ["chains from random starts found modes that those from the given start lack"]
    return []


def shortfall(precision: EdgePrecision, settings: ChainSettings) -> float:
    """Estimate how many times longer the runs must be to converge."""
    for_r_hat = (precision.largest_r_hat**2 - 1) / (thresholds.MAX_R_HAT**2 - 1)
    for_r_hat = min(for_r_hat, thresholds.MOST_GROWTH_FOR_R_HAT)
    return max((precision.largest_se / settings.precision) ** 2, for_r_hat)
