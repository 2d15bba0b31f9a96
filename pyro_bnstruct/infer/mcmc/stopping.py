"""How far a run may go, when to check its convergence, and when to give up."""

from __future__ import annotations

import math
import time
from dataclasses import replace

from ... import progress
from ..exact.sums import MAX_VARIABLES
from . import thresholds
from .result import ChainResult, Checkpoint
from .run import Limits
from .settings import ChainSettings
from .verdict import shortfall
from .work import exact_work, sweep_work


def may_finish_exactly(checkpoint: Checkpoint, settings: ChainSettings) -> bool:
    target = checkpoint.target
    can_be_summed = target.is_tabulated and target.table.nodes <= MAX_VARIABLES
    return settings.leaves_the_way_open and can_be_summed


def _most_work(checkpoint: Checkpoint, settings: ChainSettings) -> float:
    table = checkpoint.target.table
    if may_finish_exactly(checkpoint, settings):
        return max(thresholds.ALWAYS_ALLOWED, exact_work(table))
    if settings.max_sweeps or settings.time_limit:
        return math.inf
    return checkpoint.effort * checkpoint.target.most_work()


def _most_sweeps(checkpoint: Checkpoint, settings: ChainSettings) -> int:
    return settings.max_sweeps or math.ceil(checkpoint.effort * thresholds.MOST_SWEEPS)


def warmup_limits(checkpoint: Checkpoint, settings: ChainSettings) -> Limits:
    """Allow warm-up half of the time and, unless its length is given, of the sweeps and work."""
    deadline = time.monotonic() + (settings.time_limit or math.inf) / 2
    if settings.warmup is not None:
        return Limits(settings.warmup, deadline=deadline)
    sweeps = _most_sweeps(checkpoint, settings)
    return Limits(sweeps // 2, _most_work(checkpoint, settings) / 2, deadline)


def needs_warmup(checkpoint: Checkpoint, settings: ChainSettings) -> bool:
    """Say whether any run lacks a warm-up, or had one that a limit cut too short to count."""
    least = thresholds.LEAST_WARMUP if settings.warmup is None else 0
    return not all(run.warm and run.began >= least for run in checkpoint.runs)


def sampling_limits(checkpoint: Checkpoint, settings: ChainSettings, is_new: bool) -> Limits:
    """Give the limits at which sampling stops.

    A new run's warm-up counts towards them, unless `warmup` is given and `max_sweeps` is not. A
    continued run gets the full limits again.
    """
    work = _most_work(checkpoint, settings)
    if may_finish_exactly(checkpoint, settings):
        return Limits(math.inf if settings.draws else thresholds.MOST_SWEEPS, work)
    if settings.draws:
        return Limits()
    sweeps, runs = _most_sweeps(checkpoint, settings), checkpoint.runs
    if is_new and (settings.warmup is None or settings.max_sweeps):
        return Limits(sweeps, work)
    return Limits(sweeps + max(run.sweeps for run in runs), work + max(run.work for run in runs))


def with_overtime(
    limits: Limits, checkpoint: Checkpoint, found: ChainResult, settings: ChainSettings
) -> Limits:
    """Allow more work to a run that has nearly converged, unless exact draws can finish it."""
    is_near = (
        found.precision.largest_se <= math.sqrt(thresholds.OVERTIME) * settings.precision
        and found.precision.largest_r_hat <= thresholds.NEAR_R_HAT
    )
    if not is_near or may_finish_exactly(checkpoint, settings):
        return limits
    more = (thresholds.OVERTIME - 1) * _most_work(checkpoint, settings)
    return replace(limits, work=limits.work + more)


def first_length(checkpoint: Checkpoint, settings: ChainSettings) -> int:
    if settings.draws is not None:
        return math.ceil(settings.draws / sum(run.state.ladders.count for run in checkpoint.runs))
    return max(thresholds.LEAST_DRAWS_PER_LADDER, *(len(run.draws) for run in checkpoint.runs))


def next_look(
    checkpoint: Checkpoint,
    found: ChainResult,
    settings: ChainSettings,
    limits: Limits,
    growth: float,
) -> tuple[Checkpoint, int | None]:
    """Choose the number of draws per ladder at which to check convergence again.

    It is larger by at least the factor `growth`.

    Returns:
        The checkpoint, thinned if it holds too many draws, and that number. The number is None if
        the run should give up.
    """
    run, precision = checkpoint.runs[0], found.precision
    factor, drawn = shortfall(precision, settings), run.sweeps - run.began
    used = limits.share_used(run)
    if precision.largest_r_hat > thresholds.HOPELESS_R_HAT and used >= thresholds.HOPELESS_AFTER:
        return checkpoint, None
    to_come = (factor - 1) * drawn * sweep_work(run.state, run.tuning)
    if may_finish_exactly(checkpoint, settings) and to_come > limits.work:
        return checkpoint, None
    factor = 2 if math.isnan(factor) else max(growth, factor)
    progress.expect(
        math.ceil((factor - 1) * drawn),
        f"standard error {precision.largest_se:.3f} (goal {settings.precision:g}), "
        f"R-hat {precision.largest_r_hat:.2f} (goal {thresholds.MAX_R_HAT})",
    )
    if (
        len(found.draws) > thresholds.MOST_DRAWS
        and len(run.draws) >= 2 * thresholds.LEAST_DRAWS_PER_LADDER
    ):
        checkpoint = replace(checkpoint, runs=tuple(run.halved() for run in checkpoint.runs))
    return checkpoint, math.ceil(len(checkpoint.runs[0].draws) * min(2, factor))
