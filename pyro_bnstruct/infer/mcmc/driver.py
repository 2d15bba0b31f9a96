"""Warm up, then sample until the edge probabilities are precise, and say so if they are not."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import torch
from joblib import Parallel, delayed

from ... import progress
from ...seeds import child_seed
from ...space.constraints import Constraints
from ...space.table import ScoreTable
from ..exact.sums import MAX_VARIABLES
from . import thresholds
from .exact_finish import finish_exactly
from .record import recorded
from .result import ChainResult, Checkpoint
from .run import Limits, Run, advance
from .settings import ChainSettings
from .target import Target
from .verdict import shortfall
from .warmup import first_run, tuned_again, warm_up
from .work import exact_work, sweep_work

MAX_STORED_CELLS = 1 << 27


def first_checkpoint(
    table: ScoreTable,
    space: Constraints,
    settings: ChainSettings,
    seed: int,
    narrowed: bool = False,
    start: torch.Tensor | None = None,
) -> Checkpoint:
    runs = tuple(first_run(table, settings, child_seed(seed, i)) for i in range(settings.runs))
    return Checkpoint(Target.of(table), space, narrowed, start, seed, runs)


def sample(checkpoint: Checkpoint, settings: ChainSettings) -> ChainResult:
    """Go on until a stopping rule of `settings` holds, or the user interrupts."""
    check_draw_count(settings.draws, checkpoint.target.table.nodes)
    if checkpoint.exact_length:
        return finish_exactly(checkpoint, settings)
    deadline = time.monotonic() + (settings.time_limit or math.inf)
    try:
        limits = replace(_sampling_limits(checkpoint, settings), deadline=deadline)
        checkpoint = warmed(checkpoint, settings)
        progress.stage("Sampling")
        length: int | None = _first_length(checkpoint, settings)
        while length:
            work = partial(advance, target=checkpoint.target, length=length)
            checkpoint = _for_each_run(work, checkpoint, limits, settings.n_jobs)
            found, slowest = assessed(checkpoint, settings), min(checkpoint.runs, key=_length)
            if any(run.interrupted for run in checkpoint.runs):
                raise KeyboardInterrupt
            complete = _length(slowest) >= length
            if (complete and settings.draws) or not (found.doubts or settings.draws):
                return found
            if cause := limits.reached(slowest) or (None if complete else "the time limit"):
                break
            checkpoint, length = _next_look(checkpoint, found, settings, limits)
            if length and _stalled(slowest, found, settings, limits):
                work = partial(tuned_again, target=checkpoint.target, settings=settings)
                checkpoint = _for_each_run(
                    work, checkpoint, limits.halfway(slowest), settings.n_jobs
                )
                length = _first_length(checkpoint, settings)
        if _may_finish_exactly(checkpoint, settings):
            return finish_exactly(checkpoint, settings)
    except KeyboardInterrupt:
        return assessed(checkpoint, settings).stopped_by("an interrupt", interrupted=True)
    cause = cause or "too slow a pace to converge within its limits"
    return found.stopped_by(cause) if found.doubts else found


def warmed(checkpoint: Checkpoint, settings: ChainSettings) -> Checkpoint:
    """A warm-up that was interrupted begins again, so that it ends as it would have."""
    runs, table = checkpoint.runs, checkpoint.target.table
    if all(run.warm for run in runs):
        return replace(checkpoint, runs=tuple(replace(run, interrupted=False) for run in runs))
    progress.stage("Warming up", settings.warmup)
    runs = tuple(
        first_run(table, settings, run.seed) if run.sweeps or run.interrupted else run
        for run in runs
    )
    limits = Limits(
        sweeps=(settings.max_sweeps or thresholds.MOST_SWEEPS) // 2,
        work=_most_work(checkpoint, settings) / 2,
        deadline=time.monotonic() + (settings.time_limit or math.inf) / 2,
    )
    if settings.warmup is not None:
        limits = Limits(sweeps=settings.warmup, deadline=limits.deadline)
    work = partial(warm_up, target=checkpoint.target, settings=settings, start=checkpoint.start)
    return _for_each_run(work, replace(checkpoint, runs=runs), limits, settings.n_jobs)


def assessed(checkpoint: Checkpoint, settings: ChainSettings) -> ChainResult:
    """The result so far."""
    length = min(map(_length, checkpoint.runs))
    if settings.draws is not None:
        length = min(length, _first_length(checkpoint, settings))
    parts = [recorded(run, checkpoint.target, length) for run in checkpoint.runs]
    return ChainResult.of(checkpoint, parts, settings)


def _length(run: Run) -> int:
    return len(run.draws)


def _for_each_run(
    work: Callable[..., Run], checkpoint: Checkpoint, limits: Limits, n_jobs: int | None
) -> Checkpoint:
    """The runs get equal shares of the time that is left."""
    runs: Sequence[Run] = checkpoint.runs
    seconds = (limits.deadline - time.monotonic()) / len(runs)
    if len(runs) == 1:
        runs = [work(runs[0], limits=limits)]
    else:
        runs = Parallel(n_jobs)(delayed(_within)(work, run, limits, seconds) for run in runs)
    return replace(checkpoint, runs=tuple(runs))


def _within(work: Callable[..., Run], run: Run, limits: Limits, seconds: float) -> Run:
    run = work(run, limits=replace(limits, deadline=time.monotonic() + seconds))
    if run.interrupted:
        raise KeyboardInterrupt
    return run


def _may_finish_exactly(checkpoint: Checkpoint, settings: ChainSettings) -> bool:
    return settings.leaves_the_way_open and checkpoint.target.table.nodes <= MAX_VARIABLES


def _most_work(checkpoint: Checkpoint, settings: ChainSettings) -> float:
    table = checkpoint.target.table
    if _may_finish_exactly(checkpoint, settings):
        return max(thresholds.ALWAYS_ALLOWED, exact_work(table))
    if settings.max_sweeps or settings.time_limit:
        return math.inf
    return max(thresholds.MOST_WORK, thresholds.MOST_WORK_PER_NODE * table.nodes)


def _sampling_limits(checkpoint: Checkpoint, settings: ChainSettings) -> Limits:
    """They count from the start of a new run, and from where an old one has got to."""
    work = _most_work(checkpoint, settings)
    if _may_finish_exactly(checkpoint, settings):
        return Limits(math.inf if settings.draws else thresholds.MOST_SWEEPS, work)
    if settings.draws:
        return Limits()
    sweeps, runs = settings.max_sweeps or thresholds.MOST_SWEEPS, checkpoint.runs
    if all(run.warm for run in runs):
        return Limits(sweeps + max(r.sweeps for r in runs), work + max(r.work for r in runs))
    if settings.warmup is not None and settings.max_sweeps is None:
        return Limits(sweeps + settings.warmup)
    return Limits(sweeps, work)


def _first_length(checkpoint: Checkpoint, settings: ChainSettings) -> int:
    if settings.draws is not None:
        return math.ceil(settings.draws / sum(run.state.ladders.count for run in checkpoint.runs))
    return max(thresholds.LEAST_DRAWS_PER_LADDER, *map(_length, checkpoint.runs))


def _stalled(run: Run, found: ChainResult, settings: ChainSettings, limits: Limits) -> bool:
    """Whether the draws so far had better count as warm-up, while there is room for others."""
    free = settings.warmup is None and settings.start == "random"
    long = run.sweeps - run.began >= max(thresholds.STALLED_AFTER, run.began / 2)
    slow = found.precision.largest_r_hat > thresholds.STALLED_R_HAT
    return free and long and slow and limits.share_used(run) < thresholds.HOPELESS_AFTER


def _next_look(
    checkpoint: Checkpoint, found: ChainResult, settings: ChainSettings, limits: Limits
) -> tuple[Checkpoint, int | None]:
    """The runs, thinned if need be, and the length at which to look again. None gives up."""
    run, precision = checkpoint.runs[0], found.precision
    factor, drawn = shortfall(precision, settings), run.sweeps - run.began
    used = limits.share_used(run)
    if precision.largest_r_hat > thresholds.HOPELESS_R_HAT and used >= thresholds.HOPELESS_AFTER:
        return checkpoint, None
    to_come = (factor - 1) * drawn * sweep_work(run.state, checkpoint.target, run.tuning)
    if _may_finish_exactly(checkpoint, settings) and to_come > limits.work:
        return checkpoint, None
    factor = 2 if math.isnan(factor) else max(1.15, factor)
    progress.expect(
        math.ceil((factor - 1) * drawn),
        f"standard error {precision.largest_se:.3f} (goal {settings.precision:g}), "
        f"R-hat {precision.largest_r_hat:.2f} (goal {thresholds.MAX_R_HAT})",
    )
    if (
        len(found.draws) > thresholds.MOST_DRAWS
        and _length(run) >= 2 * thresholds.LEAST_DRAWS_PER_LADDER
    ):
        checkpoint = replace(checkpoint, runs=tuple(run.halved() for run in checkpoint.runs))
    return checkpoint, math.ceil(_length(checkpoint.runs[0]) * min(2, factor))


def check_draw_count(draws: int | None, nodes: int) -> None:
    """Refuse more draws than can be stored."""
    if draws is not None and draws * max(nodes, 16) > MAX_STORED_CELLS:
        raise ValueError(
            f"{draws:,} draws of {nodes} variables are too many to store. Ask for at most "
            f"{MAX_STORED_CELLS // max(nodes, 16):,}."
        )
