"""Warm up, then sample until the edge probabilities are precise, and say so if they are not."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import torch
from joblib import Parallel, delayed, effective_n_jobs

from ... import progress
from ...seeds import child_seed
from ...space.constraints import Constraints
from ...space.table import ScoreTable
from . import stopping
from .exact_finish import checked, finish_exactly
from .precision import EdgePrecision
from .record import recorded
from .result import ChainResult, Checkpoint
from .run import ChainRun, Limits, advance
from .settings import ChainSettings
from .target import Target
from .thresholds import LEAST_DRAWS_PER_LADDER, LEAST_GROWTH, LEAST_JUDGED_GROWTH
from .verdict import more_draws_help
from .warmup import first_run, warm_up

# Draws times variables may not exceed this, which bounds the memory of the stored graphs.
MAX_STORED_CELLS = 1 << 27

Judge = Callable[[ChainResult], EdgePrecision]
"""Gives the precision that a run is held to, where its own graphs are only a means."""


def first_checkpoint(
    target: Target,
    space: Constraints,
    settings: ChainSettings,
    seed: int,
    start: torch.Tensor | None = None,
) -> Checkpoint:
    runs = tuple(
        first_run(target.table, settings, child_seed(seed, i)) for i in range(settings.runs)
    )
    return Checkpoint(target, space, False, start, seed, runs)


def sample(
    checkpoint: Checkpoint, settings: ChainSettings, judge: Judge | None = None
) -> ChainResult:
    """Go on until a stopping rule of `settings` holds, or the user interrupts."""
    check_draw_count(settings.draws, checkpoint.target.table.nodes)
    if checkpoint.exact_draws:
        return finish_exactly(checkpoint, settings)
    deadline = time.monotonic() + (settings.time_limit or math.inf)
    try:
        if is_new := stopping.needs_warmup(checkpoint, settings):
            checkpoint = warmed(checkpoint, settings)
        else:
            checkpoint = _flagged(checkpoint, interrupted=False)
        usual = stopping.sampling_limits(checkpoint, settings, is_new)
        limits = usual = replace(usual, deadline=deadline)
        progress.stage("Sampling")
        length: int | None = stopping.first_length(checkpoint, settings)
        while length:
            checkpoint = _advanced(checkpoint, length, limits, settings.n_jobs)
            if any(run.interrupted for run in checkpoint.runs):
                raise KeyboardInterrupt
            found, slowest = assessed(checkpoint, settings), _slowest(checkpoint)
            growth = LEAST_GROWTH
            if judge and (precision := judge(found)) is not found.precision:
                found, growth = found.judged_by(precision, settings), LEAST_JUDGED_GROWTH
            if settings.draws:
                finished = len(slowest.draws) >= length
            else:
                finished = not more_draws_help(found.precision, found.records, settings)
            if finished:
                return _vouched(found, checkpoint, settings)
            limits = stopping.with_overtime(usual, checkpoint, found, settings)
            if cause := limits.reached(slowest):
                break
            checkpoint, length = stopping.next_look(checkpoint, found, settings, limits, growth)
        if stopping.may_finish_exactly(checkpoint, settings):
            return finish_exactly(checkpoint, settings)
    except KeyboardInterrupt:
        return assessed(checkpoint, settings).stopped_by("an interrupt", interrupted=True)
    cause = cause or "too slow a pace to converge within its limits"
    return found.stopped_by(cause) if found.doubts else found


def sample_table(
    table: ScoreTable, space: Constraints, settings: ChainSettings, seed: int, effort: float
) -> ChainResult:
    """Sample the graphs of a table from the start, and let an interrupt propagate."""
    start = first_checkpoint(Target.of(table), space, settings, seed)
    found = sample(replace(start, effort=effort), settings)
    if found.interrupted:
        raise KeyboardInterrupt
    return found


def _vouched(found: ChainResult, checkpoint: Checkpoint, settings: ChainSettings) -> ChainResult:
    """Check the chains against exact sums. If they fail, use exact draws where that is allowed."""
    judged = checked(found, checkpoint.target.table) if checkpoint.target.is_tabulated else found
    if judged is not found and stopping.may_finish_exactly(checkpoint, settings):
        return finish_exactly(checkpoint, settings)
    return judged


def warmed(checkpoint: Checkpoint, settings: ChainSettings) -> Checkpoint:
    """Warm up every run. One that was cut short starts again, so that it ends as it would have."""
    progress.stage("Warming up", settings.warmup)
    table = checkpoint.target.table
    runs = tuple(
        first_run(table, settings, run.seed) if run.sweeps or run.interrupted or run.warm else run
        for run in checkpoint.runs
    )
    limits = stopping.warmup_limits(checkpoint, settings)
    work = partial(warm_up, target=checkpoint.target, settings=settings, start=checkpoint.start)
    return _for_each_run(work, replace(checkpoint, runs=runs), limits, settings.n_jobs)


def _slowest(checkpoint: Checkpoint) -> ChainRun:
    return min(checkpoint.runs, key=lambda run: len(run.draws))


def _flagged(checkpoint: Checkpoint, interrupted: bool) -> Checkpoint:
    runs = tuple(replace(run, interrupted=interrupted) for run in checkpoint.runs)
    return replace(checkpoint, runs=runs)


def _advanced(
    checkpoint: Checkpoint, length: int, limits: Limits, n_jobs: int | None
) -> Checkpoint:
    """Advance every run until its ladders have `length` draws, or a limit is reached.

    The runs go in short legs, because an interrupt loses what several runs drew in the present one.
    """
    while len((slowest := _slowest(checkpoint)).draws) < length and not limits.reached(slowest):
        leg = min(length, LEAST_DRAWS_PER_LADDER + len(slowest.draws) * 5 // 4)
        work = partial(advance, target=checkpoint.target, length=leg)
        try:
            checkpoint = _for_each_run(work, checkpoint, limits, n_jobs)
        except KeyboardInterrupt:
            return _flagged(checkpoint, interrupted=True)
    return checkpoint


def assessed(checkpoint: Checkpoint, settings: ChainSettings) -> ChainResult:
    """Pool and judge the draws that the runs have made so far."""
    length = len(_slowest(checkpoint).draws)
    if settings.draws is not None:
        length = min(length, stopping.first_length(checkpoint, settings))
    parts = [recorded(run, checkpoint.target, length) for run in checkpoint.runs]
    return ChainResult.of(checkpoint, parts, settings)


def _for_each_run(
    work: Callable[..., ChainRun], checkpoint: Checkpoint, limits: Limits, n_jobs: int | None
) -> Checkpoint:
    """Apply `work` to each run. Runs that take turns get equal shares of the time that is left."""
    runs: Sequence[ChainRun] = checkpoint.runs
    seconds = (limits.deadline - time.monotonic()) / math.ceil(len(runs) / effective_n_jobs(n_jobs))
    if len(runs) == 1:
        runs = [work(runs[0], limits=limits)]
    else:
        runs = Parallel(n_jobs)(delayed(_within)(work, run, limits, seconds) for run in runs)
    return replace(checkpoint, runs=tuple(runs))


def _within(
    work: Callable[..., ChainRun], run: ChainRun, limits: Limits, seconds: float
) -> ChainRun:
    run = work(run, limits=replace(limits, deadline=time.monotonic() + seconds))
    if run.interrupted:
        raise KeyboardInterrupt
    return run


def check_draw_count(draws: int | None, nodes: int) -> None:
    """Refuse more draws than can be stored."""
    if draws is not None and draws * max(nodes, 16) > MAX_STORED_CELLS:
        raise ValueError(
            f"{draws:,} draws of {nodes} variables are too many to store. Ask for at most "
            f"{MAX_STORED_CELLS // max(nodes, 16):,}."
        )
