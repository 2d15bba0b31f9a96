"""Warm-up: anneal, learn where the moves should look, and add a ladder if chains stay trapped."""

from __future__ import annotations

import math
import sys
from dataclasses import replace

import numpy as np
import torch

from ...graph.draws import GraphDraws
from ...seeds import child_seed
from ...space.table import ScoreTable
from . import adaptation, thresholds
from .chains import Chains
from .generator import Generator
from .orders.exchange import RandomSort
from .precision import EdgePrecision
from .run import Limits, Run, advance
from .settings import ChainSettings
from .state import State
from .tally import Tally
from .target import Target
from .tuning import EXCHANGE, Tuning


def first_run(table: ScoreTable, settings: ChainSettings, seed: int) -> Run:
    """One chain at the sparsest graph."""
    state = State.at(table, table.sparsest_graph()[None, None])
    tuning = adaptation.first_tuning(table, settings.mix)
    return Run(seed, state, tuning, Tally.empty(state.ladders.slots))


@torch.inference_mode()
def warm_up(
    run: Run, target: Target, limits: Limits, settings: ChainSettings, start: torch.Tensor | None
) -> Run:
    """A run that is ready to draw. Its last round stands as its first draws, where it can."""
    table, betas = target.table, np.array(settings.fixed_betas or [1.0])
    ladders = settings.ladders or max(thresholds.LEAST_LADDERS, _chains(table) // len(betas))
    run = annealed(run, target, limits, ladders, betas)
    if len(betas) > 1:
        run = _settled_on_ladder(run, target, limits)
    else:
        run, trapped = _settled_cold(run, target, limits, recall=settings.fixed_betas is None)
        run = _with_orders(run, target, limits, settings) if trapped else run
    scouts = _precision(run, table) if start is not None and run.draws else None
    if (count := settings.ladders or _ladders_worth_keeping(settings)) is not None:
        run = _with_first_ladders(run, table, count)
    if start is not None:
        # Chains from one start agree whether or not they mix. The annealed ones that did the
        # tuning stay on record as a second opinion.
        state = replace(run.state, chains=Chains(table, start.repeat(len(run.state.chains), 1)))
        sweeps = run.sweeps
        run = replace(run, sweeps=0, scouts=scouts).restarted(state)
        run = _burnt_in(
            run,
            target,
            Limits(
                sweeps if settings.warmup is None else settings.warmup, deadline=limits.deadline
            ),
        )
    elif settings.warmup is not None:
        run = _burnt_in(run, target, limits)
    return _ready(run, settings)


@torch.inference_mode()
def tuned_again(run: Run, target: Target, limits: Limits, settings: ChainSettings) -> Run:
    """Learn from draws that came too slowly, and try again. If that is not enough, add orders."""
    table, sweeps = target.table, run.sweeps - run.began
    cold = len(run.tuning.betas) == 1 and settings.fixed_betas is None
    tuning = _retuned(run, table, found := _precision(run, table))
    if cold:
        tuning = adaptation.with_jumps(tuning, table, run.state.chains.rows, found)
    run = replace(run, thin=1).restarted(_recalled(run, table) if cold else None, tuning)
    run = advance(run, target, sweeps, limits)
    if cold and run.draws and _precision(run, table).largest_r_hat > thresholds.STALLED_R_HAT:
        run = _with_orders(run, target, limits, settings)
    return replace(_ready(run, settings), warm=True)


def _burnt_in(run: Run, target: Target, limits: Limits) -> Run:
    return advance(replace(run, thin=sys.maxsize), target, math.inf, limits).restarted()


def _ready(run: Run, settings: ChainSettings) -> Run:
    if settings.thin > 1 or settings.record_steps:
        run = run.restarted(by_step=settings.record_steps)
    return replace(run, thin=settings.thin, warm=not run.interrupted)


def _chains(table: ScoreTable) -> int:
    if table.device.type == "cuda":
        return min(thresholds.GPU_CHAINS, thresholds.GPU_ADJACENCY_CELLS // table.nodes**2)
    return min(thresholds.CPU_CHAINS, thresholds.CPU_CHAIN_NODES // table.nodes)


def _ladders_worth_keeping(settings: ChainSettings) -> int | None:
    """With few draws to make, fewer and longer ladders give an R-hat that means something."""
    per_ladder = settings.runs * thresholds.LEAST_DRAWS_PER_LADDER
    return settings.draws and max(2 * thresholds.LEAST_TO_JUDGE, settings.draws // per_ladder)


def _with_first_ladders(run: Run, table: ScoreTable, count: int) -> Run:
    state = run.state
    if count >= state.ladders.count:
        return run
    orders = None if state.orders is None else state.orders[state.ladders.slots[:count]]
    return run.restarted(State.at(table, state.graphs[:count], orders))


def annealed(run: Run, target: Target, limits: Limits, ladders: int, betas: np.ndarray) -> Run:
    """Cool random graphs down to `betas`, so that the chains spread over the modes."""
    table, hottest = target.table, adaptation.boiling_point(target.table)
    graphs = table.random_graphs(ladders * len(betas), _generator(run, table).uniform)
    run = run.restarted(State.at(table, graphs.view(ladders, len(betas), -1)))
    pace = thresholds.SWEEPS_PER_COOLING * max(1, table.nodes / thresholds.QUICK_NODES) ** 0.5
    sweeps = math.ceil(min(-pace * math.log(hottest), limits.sweeps / 3))
    for number in range(sweeps):
        # Chains choose their modes late, so most of the time goes to the cool end.
        beta, tuning = hottest ** ((1 - number / sweeps) ** 1.5), run.tuning
        if number % math.ceil(pace) == 0:
            tuning = adaptation.with_menus_for(tuning, table, run.state.chains, beta)
        tuning = replace(tuning, betas=betas.clip(max=beta))
        run = advance(run.restarted(tuning=tuning), target, 1, limits)
        if limits.reached(run):
            break
        run = replace(run, tuning=adaptation.looking_at_edges(tuning, table, run.state.chains))
    tuning = adaptation.with_menus_for(run.tuning, table, run.state.chains, 1)
    return run.restarted(tuning=replace(tuning, betas=betas))


def _generator(run: Run, table: ScoreTable) -> Generator:
    """For what is drawn between sweeps."""
    return Generator(child_seed(run.seed), run.sweeps, table.device)


def _precision(run: Run, table: ScoreTable) -> EdgePrecision:
    return EdgePrecision.of(GraphDraws.from_rows(run.cold_graphs(), table.parents))


def _retuned(run: Run, table: ScoreTable, found: EdgePrecision) -> Tuning:
    tuning = adaptation.looking_at_doubts(run.tuning, table, run.state.chains, found)
    return adaptation.with_menus_for(tuning, table, run.state.chains, 1)


def _settled_cold(run: Run, target: Target, limits: Limits, recall: bool) -> tuple[Run, bool]:
    """Tune without heat until every chain moves between all the modes. Also says if some cannot."""
    table, trapped = target.table, False
    for number, sweeps in enumerate(thresholds.COLD_ROUNDS):
        run = advance(run, target, sweeps, limits)
        if len(run.draws) < sweeps:
            break
        found = _precision(run, table)
        r_hat = found.r_hat[(found.probs - 0.5).abs() < 0.5 - thresholds.RARE_IN_ROUND]
        lone = bool((found.dissent >= thresholds.LONE_DISSENT).any())
        if number and (r_hat < thresholds.MIXING_R_HAT).all() and not lone:
            return run, False
        if recall and number and _rugged(run, table):
            return run, True
        recalled = _recalled(run, table) if recall and number else None
        trapped = lone or bool((r_hat > thresholds.TRAPPED_R_HAT).any())
        patient = run.work < thresholds.PATIENCE_PER_PAIR * table.nodes**2 or not number
        patient |= recalled is not None and number == 1
        if (trapped and not patient) or sweeps == thresholds.COLD_ROUNDS[-1]:
            break
        tuning = _retuned(run, table, found)
        if recall and sweeps >= thresholds.JUMPS_AFTER:
            tuning = adaptation.with_jumps(tuning, table, run.draws[-1][0].long(), found)
        run = run.restarted(recalled, tuning)
    return run, trapped


def contenders(table: ScoreTable, graphs: torch.Tensor) -> torch.Tensor:
    """A mask of the chains of [draws, chains, nodes] whose mode is not far below the best."""
    log_weights = table.log_weights[graphs[len(graphs) // 2 :]].sum(2)
    heights, noise = log_weights.mean(0), 3 * log_weights.std(0).median()
    return heights >= heights.max() - thresholds.OUTCLASSED_NATS - noise


def _rugged(run: Run, table: ScoreTable) -> bool:
    """Whether so few chains found the best mode that orders should look for a better one."""
    share = float(contenders(table, run.cold_graphs()).double().mean())
    return table.nodes <= thresholds.MOST_ORDER_NODES and share < thresholds.RUGGED_BELOW


def _recalled(run: Run, table: ScoreTable) -> State | None:
    """The chains in modes of negligible weight restart from copies of the others."""
    contending = contenders(table, run.cold_graphs())
    if not thresholds.LEAST_CONTENDERS <= contending.double().mean() < 1:
        return None
    graphs = run.state.graphs.clone()
    models = graphs[contending]
    graphs[~contending] = models[torch.arange(len(graphs) - len(models)) % len(models)]
    return State.at(table, graphs)


def _with_orders(cold: Run, target: Target, limits: Limits, settings: ChainSettings) -> Run:
    """Put a ladder of orders beside each graph, unless the two would hardly ever trade."""
    table = target.table
    ladders = settings.ladders or thresholds.LEAST_LADDERS
    tuning = (
        None
        if limits.reached(cold) or settings.fixed_betas
        else adaptation.with_orders(cold.tuning, table)
    )
    if tuning is None or tuning.order_sums is None:
        return cold
    graphs = cold.state.graphs[torch.arange(ladders) % len(cold.state.chains)]
    places = RandomSort(Chains(table, graphs[:, 0])).draw(_generator(cold, table))
    orders = tuning.order_sums.coded(places)[:, None].expand(-1, len(tuning.betas), -1)
    run = _settled_on_ladder(
        cold.restarted(State.at(table, graphs, orders), tuning), target, limits
    )
    if _trades(run):
        return run
    return run.restarted(_recalled(cold, table) or cold.state, cold.tuning)


def _unstranded(run: Run, table: ScoreTable, orders: torch.Tensor) -> torch.Tensor:
    """A graph with few orders seldom trades, however poor it is. Such give way to their orders'."""
    assert run.tuning.order_sums is not None
    own, offered = (
        run.state.chains.rows,
        run.tuning.order_sums.draw_graphs(_generator(run, table), orders),
    )
    gain = (table.log_weights[offered] - table.log_weights[own]).sum(1, keepdim=True)
    return offered.where(gain > thresholds.STRANDED_NATS, own)[:, None]


def _trades(run: Run) -> bool:
    """The first round does not tell, as its graphs may be stranded."""
    rate = run.tally.acceptance().get(EXCHANGE)
    return (
        rate is None
        or len(run.draws) <= thresholds.FIRST_HEATED_ROUND
        or rate[0] >= thresholds.LEAST_EXCHANGE
    )


def _settled_on_ladder(run: Run, target: Target, limits: Limits) -> Run:
    """Run rounds of growing length until the ladders agree. A ladder of orders is also respaced."""
    table, sweeps = target.table, thresholds.FIRST_HEATED_ROUND
    while len((run := advance(run, target, sweeps, limits)).draws) == sweeps and _trades(run):
        found, state = _precision(run, table), run.state
        tuned = sweeps > thresholds.FIRST_HEATED_ROUND and run.tally.round_trips.sum() > 0
        if (tuned and not found.largest_r_hat > thresholds.MIXING_R_HAT) or limits.reached(run):
            break
        tuning = _retuned(run, table, found)
        if state.orders is not None:
            tuning = adaptation.respaced(tuning, run.tally.swap_rates())
            nearest = np.abs(np.log(tuning.betas[:, None] / run.tuning.betas)).argmin(1)
            orders = state.orders[state.ladders.slots[:, nearest]]
            state = State.at(table, _unstranded(run, table, orders[:, 0]), orders)
        run, sweeps = run.restarted(state, tuning), sweeps * 3 // 2
    return run
