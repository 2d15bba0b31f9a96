"""Warm-up: anneal, learn where the moves should look, and add a ladder if chains stay trapped."""

from __future__ import annotations

import math
import sys
from dataclasses import replace

import numpy as np
import torch

from ...space.table import ScoreTable
from . import adaptation, thresholds
from .annealing import annealed, at_random_graphs
from .chains import Chains
from .heating import settled_on_ladder, with_order_ladders
from .run import ChainRun, Limits, advance
from .settings import ChainSettings
from .state import State
from .stragglers import recalled, rugged
from .tally import Tally
from .target import Target


def first_run(table: ScoreTable, settings: ChainSettings, seed: int) -> ChainRun:
    """Make a run of one chain at the sparsest graph, which warm-up will expand."""
    state = State.at(table, table.sparsest_graph()[None, None])
    tuning = adaptation.first_tuning(table, settings.mix)
    return ChainRun(seed, state, tuning, Tally.empty(state.ladders.slots))


@torch.inference_mode()
def warm_up(
    run: ChainRun,
    target: Target,
    limits: Limits,
    settings: ChainSettings,
    start: torch.Tensor | None,
) -> ChainRun:
    """Anneal and tune a run until it is ready to draw.

    Where possible, the draws of its last round of tuning count as its first draws.
    """
    table, betas = target.table, np.array(settings.fixed_betas or [1.0])
    ladders = settings.ladders or max(thresholds.LEAST_LADDERS, target.chains() // len(betas))
    run = at_random_graphs(run, table, ladders, betas)
    for stage in target.stages[:-1]:
        run = _tuned(run, stage, limits.halfway(run), settings)
    run = _tuned(run, target, limits, settings)
    scouts = run.precision() if start is not None and run.draws else None
    run = target.settled(run)
    if (count := settings.ladders or _ladders_worth_keeping(settings)) is not None:
        run = _with_first_ladders(run, table, count)
    if start is not None:
        # Chains from one start agree whether or not they mix. The annealed ones that did the
        # tuning stay on record as a second opinion.
        state = _started_at(run.state, start)
        sweeps = run.sweeps if settings.warmup is None else settings.warmup
        run = replace(run, sweeps=0, work=0.0, scouts=scouts).restarted(state)
        run = _burnt_in(run, target, replace(limits, sweeps=sweeps))
    elif settings.warmup is not None:
        run = _burnt_in(run, target, limits)
    return _ready(run, settings)


def _tuned(run: ChainRun, target: Target, limits: Limits, settings: ChainSettings) -> ChainRun:
    """Anneal, tune in rounds, and add a ladder of orders if the chains stay trapped."""
    state, tuning = target.entered(run.state, run.tuning)
    recall = settings.fixed_betas is None and target.is_tabulated
    if recall and settings.has_default_moves and adaptation.has_few_candidates(target.table):
        tuning = adaptation.with_orders(tuning, target.table) or tuning
    run = annealed(run.restarted(state, tuning), target, limits)
    if len(run.tuning.betas) > 1:
        return settled_on_ladder(run, target, limits)
    run, trapped = _settled_cold(run, target, limits, recall)
    if not (trapped and recall):
        return run
    heated = with_order_ladders(run, target, limits, settings)
    dropped = heated.sweeps > run.sweeps and len(heated.tuning.betas) == 1
    return _settled_cold(heated, target, limits, recall, may_heat=False)[0] if dropped else heated


def _started_at(state: State, start: torch.Tensor) -> State:
    """Put the chains at the `start`, except for heated orders, whose graphs must fit them."""
    if state.orders is not None:
        return state.with_cold(_started_at(state.cold, start))
    return replace(state, chains=Chains(state.chains.table, start.repeat(len(state.chains), 1)))


def _burnt_in(run: ChainRun, target: Target, limits: Limits) -> ChainRun:
    return advance(replace(run, thin=sys.maxsize), target, math.inf, limits).restarted()


def _ready(run: ChainRun, settings: ChainSettings) -> ChainRun:
    if settings.thin > 1 or settings.record_steps:
        run = run.restarted(by_step=settings.record_steps)
    return replace(run, thin=settings.thin, warm=not run.interrupted)


def _ladders_worth_keeping(settings: ChainSettings) -> int | None:
    """Choose how many ladders to keep for a given number of draws, or None if none is given.

    With few draws to make, fewer and longer ladders give a more reliable R-hat.
    """
    per_ladder = settings.runs * thresholds.LEAST_DRAWS_PER_LADDER
    return settings.draws and max(2 * thresholds.LEAST_TO_JUDGE, settings.draws // per_ladder)


def _with_first_ladders(run: ChainRun, table: ScoreTable, count: int) -> ChainRun:
    state = run.state
    if count >= state.ladders.count:
        return run
    orders = None if state.orders is None else state.orders[state.ladders.slots[:count]]
    extra = None if state.extra is None else state.extra[np.arange(count)]
    return run.restarted(replace(State.at(table, state.graphs[:count], orders), extra=extra))


def _settled_cold(
    run: ChainRun, target: Target, limits: Limits, recall: bool, may_heat: bool = True
) -> tuple[ChainRun, bool]:
    """Tune without heat until the chains mix. Return the run, and whether some are trapped."""
    table, trapped = target.table, False
    for number, sweeps in enumerate(target.rounds):
        run = advance(run, target, sweeps, limits)
        if len(run.draws) < sweeps:
            break
        found = run.precision()
        r_hat = found.r_hat[(found.probs - 0.5).abs() < 0.5 - thresholds.RARE_IN_ROUND]
        lone = bool((found.dissent >= thresholds.LONE_DISSENT).any())
        if number and (r_hat < thresholds.MIXING_R_HAT).all() and not lone:
            return run, False
        state = recalled(run, table) if recall and number else None
        trapped = lone or bool((r_hat > thresholds.TRAPPED_R_HAT).any())
        if run.tuning.order_sums is not None:
            if sweeps >= thresholds.HEAT_AFTER or (trapped and number > 1):
                return run, True
        elif may_heat and recall and number and rugged(run, table):
            return run, True
        patient = run.work < thresholds.PATIENCE_PER_PAIR * table.nodes**2
        patient |= not (number and may_heat)
        patient |= number == 1 and (state is not None or run.tuning.order_sums is not None)
        if (trapped and not patient) or sweeps == target.rounds[-1]:
            break
        tuning = target.retuned(run, found, with_jumps=recall and sweeps >= thresholds.JUMPS_AFTER)
        run = run.restarted(state, tuning)
    return run, trapped
