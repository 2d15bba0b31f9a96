"""Warm-up with parallel tempering, on a tuned ladder of orders or the user's ladder of graphs."""

from __future__ import annotations

import numpy as np
import torch

from ...space.table import ScoreTable
from . import adaptation, thresholds
from .chains import Chains
from .orders.exchange import RandomSort
from .run import ChainRun, Limits, advance
from .settings import ChainSettings
from .state import State
from .stragglers import recalled
from .target import Target
from .tuning import EXCHANGE


def with_order_ladders(
    cold: ChainRun, target: Target, limits: Limits, settings: ChainSettings
) -> ChainRun:
    """Put a ladder of orders beside each graph, unless the two would hardly ever exchange."""
    table = target.table
    ladders = settings.ladders or thresholds.LEAST_LADDERS
    if limits.reached(cold) or settings.fixed_betas:
        return cold
    tuning = adaptation.with_orders(cold.tuning, table)
    if tuning is None or tuning.order_sums is None:
        return cold
    graphs = cold.state.graphs[torch.arange(ladders) % len(cold.state.chains)]
    places = RandomSort(Chains(table, graphs[:, 0])).draw(cold.spare_generator())
    orders = tuning.order_sums.coded(places)[:, None].expand(-1, len(tuning.betas), -1)
    run = settled_on_ladder(cold.restarted(State.at(table, graphs, orders), tuning), target, limits)
    if _trades(run):
        return run
    return run.restarted(recalled(cold, table) or cold.state, cold.tuning)


def _unstranded(run: ChainRun, table: ScoreTable, orders: torch.Tensor) -> torch.Tensor:
    """Replace each graph by one drawn under its cold order, if that one is much better.

    A graph with few topological orders is seldom exchanged, however poor it is.
    """
    assert run.tuning.order_sums is not None
    own = run.state.chains.rows
    offered = run.tuning.order_sums.draw_graphs(run.spare_generator(), orders)
    gain = (table.log_weights[offered] - table.log_weights[own]).sum(1, keepdim=True)
    return offered.where(gain > thresholds.STRANDED_NATS, own)[:, None]


def _trades(run: ChainRun) -> bool:
    """Say whether graphs and orders exchange often enough to keep the ladder.

    The first round always passes, because it may hold graphs that `_unstranded` will replace.
    """
    rate = run.tally.acceptance().get(EXCHANGE)
    return (
        rate is None
        or len(run.draws) <= thresholds.FIRST_HEATED_ROUND
        or rate[0] >= thresholds.LEAST_EXCHANGE
    )


def settled_on_ladder(run: ChainRun, target: Target, limits: Limits) -> ChainRun:
    """Run rounds of growing length until the ladders agree. A ladder of orders is also respaced."""
    table, sweeps = target.table, thresholds.FIRST_HEATED_ROUND
    while len((run := advance(run, target, sweeps, limits)).draws) == sweeps and _trades(run):
        found, state = run.precision(), run.state
        tuned = sweeps > thresholds.FIRST_HEATED_ROUND and run.tally.round_trips.sum() > 0
        if (tuned and not found.largest_r_hat > thresholds.MIXING_R_HAT) or limits.reached(run):
            break
        tuning = adaptation.retuned(run.tuning, run.state.chains, found)
        if state.orders is not None:
            tuning = adaptation.respaced(tuning, run.tally.swap_rates())
            nearest = np.abs(np.log(tuning.betas[:, None] / run.tuning.betas)).argmin(1)
            orders = state.orders[state.ladders.slots[:, nearest]]
            state = State.at(table, _unstranded(run, table, orders[:, 0]), orders)
        run, sweeps = run.restarted(state, tuning), int(sweeps * thresholds.ROUND_GROWTH)
    return run
