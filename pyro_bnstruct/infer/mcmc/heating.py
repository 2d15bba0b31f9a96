"""Warm-up with parallel tempering, on a tuned ladder of orders or the user's ladder of graphs."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import torch

from . import adaptation, thresholds
from .orders.sorting import sorted_places
from .orders.sums import PARTS
from .run import ChainRun, Limits, advance
from .settings import ChainSettings
from .state import State
from .stragglers import recalled
from .target import Target


def with_order_ladders(
    cold: ChainRun, target: Target, limits: Limits, settings: ChainSettings
) -> ChainRun:
    """Put a ladder of orders above each graph, unless the orders can move hardly any of them.

    A ladder that gets stuck is dropped again, if enough cold chains have found the best mode.
    """
    table, generator = target.table, cold.spare_generator()
    if limits.reached(cold) or settings.fixed_betas:
        return cold
    tuning = cold.tuning if cold.tuning.order_sums else adaptation.with_orders(cold.tuning, table)
    if tuning is None or (sums := tuning.order_sums) is None:
        return cold
    rows, restart = cold.state.chains.rows, recalled(cold, table)
    if (sums.codes[rows] >= 0).all(1).double().mean() < thresholds.LEAST_COVERED:
        return cold.restarted(restart)
    rows = rows[torch.arange(settings.ladders or thresholds.LEAST_LADDERS) % len(rows)]
    orders = sums.coded(sorted_places(table, rows, generator))
    graphs = sums.drawn(orders.sort(1).values, generator.uniform(*rows.shape, PARTS))
    betas = np.geomspace(1, thresholds.FIRST_HOTTEST, thresholds.FIRST_LEVELS)
    levels = (own[:, None].expand(-1, len(betas), -1) for own in (sums.table_rows(graphs), orders))
    run = cold.restarted(State.at(table, *levels), replace(tuning, betas=betas))
    run = settled_on_ladder(run, target, limits, may_give_up=restart is not None)
    return run.restarted(restart, cold.tuning) if restart and _is_stuck(run) else run


def _is_stuck(run: ChainRun) -> bool:
    """Say whether the ladders are still trapped, and too long for a round trip in each."""
    travels = run.tally.round_trips.sum() >= run.state.ladders.count
    if travels or len(run.draws) <= thresholds.FIRST_HEATED_ROUND:
        return False
    return run.precision().largest_r_hat > thresholds.TRAPPED_R_HAT


def settled_on_ladder(
    run: ChainRun, target: Target, limits: Limits, may_give_up: bool = False
) -> ChainRun:
    """Run rounds of growing length until the ladders agree. A ladder of orders is also respaced."""
    table, sweeps = target.table, thresholds.FIRST_HEATED_ROUND
    while len((run := advance(run, target, sweeps, limits)).draws) == sweeps:
        found, state = run.precision(), run.state
        tuned = sweeps > thresholds.FIRST_HEATED_ROUND and run.tally.round_trips.sum() > 0
        if (tuned and not found.largest_r_hat > thresholds.MIXING_R_HAT) or limits.reached(run):
            break
        if may_give_up and _is_stuck(run):
            break
        moved = state if state.orders is None else state.cold
        tuning = adaptation.retuned(run.tuning, moved.chains, found)
        if state.orders is not None:
            tuning = adaptation.respaced(tuning, run.tally.swap_rates())
            trapped = found.largest_r_hat > thresholds.TRAPPED_R_HAT
            if trapped and sweeps > thresholds.FIRST_HEATED_ROUND:
                tuning = adaptation.hotter(tuning, table)
            # The cold graph may have left its order, so it stays cold.
            distances = np.abs(np.log(tuning.betas[1:, None] / run.tuning.betas[1:]))
            chains = state.ladders.slots[:, np.append(0, 1 + distances.argmin(1))]
            state = State.at(table, state.chains.rows[chains], state.orders[chains])
        run, sweeps = run.restarted(state, tuning), int(sweeps * thresholds.ROUND_GROWTH)
    return run
