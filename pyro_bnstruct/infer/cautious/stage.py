"""The second stage, which follows MCMC or exact inference."""

from __future__ import annotations

import math
import time
from dataclasses import replace

import torch

from ... import progress
from ...graph.draws import GraphDraws
from ...seeds import child_seed
from ...space.problem import Problem
from ...space.table import ScoreTable
from ..exact.method import Exact, ExactResult
from ..exact.sums import MAX_VARIABLES
from ..mcmc import thresholds
from ..mcmc.driver import MAX_STORED_CELLS
from ..mcmc.generator import Generator
from ..mcmc.method import HeatedMCMC
from ..mcmc.orders.parents import draw_parents
from ..mcmc.precision import EdgePrecision
from ..mcmc.result import ChainResult
from ..mcmc.verdict import imprecision
from ..result import Method, Result
from .components import components
from .links import Links
from .orders import SUMMED_NODES, Orders
from .result import CautiousResult

_SEED = 1 << 22
# The variance of an edge is at most a quarter. This many times the draws that would then reach the
# precision leave a margin for the orders' autocorrelation, and for the error of the error.
_MARGIN = 2
# Chains of orders start with this many sweeps between draws, after which most are independent.
_FIRST_THIN = 2
# A round that misses the precision is followed by one that is longer by a factor in this range.
_GROWTH = (2, 8)


def with_directions(
    found: Result, problem: Problem, method: Method, seed: int, count: int | None = None
) -> Result:
    """Follow a result of MCMC or exact inference by the second stage, if the problem asks for it.

    The second stage draws `count` graphs, and by default as many as `method` asks for. Any other
    result, or one whose constraints leave no direction open, is returned as it is.
    """
    if not problem.cautious or len(components(problem.widest_space)) == problem.nodes:
        return found
    generator = Generator(child_seed(seed, _SEED), 0, problem.data.device)
    try:
        with torch.inference_mode():
            if isinstance(method, Exact):
                return _exactly(found, problem, method, generator)
            if not isinstance(method, HeatedMCMC):
                return found
            if not found.interrupted:
                assert isinstance(found, ChainResult)
                return _sampled(found, problem, method, generator, count or method.draws)
    except KeyboardInterrupt:
        if isinstance(method, Exact):
            raise
    return replace(found, interrupted=True).doubting(
        "an interrupt came before the second stage, so the directions are the textbook ones"
    )


def _exactly(found: Result, problem: Problem, method: Exact, generator: Generator) -> Result:
    table = problem.table(found.space, method.tolerance)
    assert isinstance(found, ExactResult) and found.row_probs is not None
    links, ladders = Links.of_rows(table, found.row_probs), found.draws.ladders
    orders = Orders(problem, found.space, links, ladders, generator, MAX_VARIABLES)
    table = orders.completed(table, method.tolerance)
    places = orders.draw(len(found.draws.choices), 0)
    rows = _graphs(table, places, generator)
    draws = GraphDraws.from_rows(rows, table.parents, method.draws)
    probs = table.edge_sums(orders.row_probs(table)).clamp(max=1).cpu()
    precision = EdgePrecision.of_independent(probs, math.inf)
    return _result(found, orders, table, places, draws, table.scores[rows].sum(2), precision, [])


def _sampled(
    found: ChainResult,
    problem: Problem,
    method: HeatedMCMC,
    generator: Generator,
    count: int | None,
) -> Result:
    assert found.checkpoint is not None
    target, runs = found.checkpoint.target, found.checkpoint.runs
    links, ladders = Links.of_draws(found.draws), found.draws.ladders
    orders = Orders(problem, found.space, links, ladders, generator, SUMMED_NODES)
    table = orders.completed(target.table, method.tolerance)
    # More rounds cannot mend a first stage that has not converged.
    most_work = 0 if found.doubts else problem.effort * target.most_work()
    places, rows, doubts = _in_rounds(orders, table, method, generator, count, most_work)
    flat = places.flatten(0, 1), rows.flatten(0, 1)
    drawn, scores = target.given_orders(runs, problem, table, *flat, generator)
    draws = GraphDraws.from_rows(drawn.view_as(rows), table.parents, count)
    precision = _precision(draws, orders.independent and target.is_tabulated)
    doubts = [f"in ordering the variables, {doubt}" for doubt in doubts if not found.doubts]
    return _result(found, orders, table, places, draws, scores, precision, doubts)


def _in_rounds(
    orders: Orders,
    table: ScoreTable,
    method: HeatedMCMC,
    generator: Generator,
    count: int | None,
    most_work: float,
) -> tuple[torch.Tensor, torch.Tensor, list[str]]:
    """Draw in ever more thinned rounds, until the edges are precise or a limit is reached.

    Unless `count` is given, the result pools the last two rounds.

    Returns:
        The places and the table rows, each [draws, ladders, nodes], and any doubts about them.
    """
    precise = min(_MARGIN * 0.25 / method.precision**2, MAX_STORED_CELLS / max(table.nodes, 16) / 2)
    wanted = count or max(precise, orders.ladders * thresholds.LEAST_DRAWS_PER_LADDER)
    length, thin = math.ceil(wanted / orders.ladders), _FIRST_THIN
    deadline = time.monotonic() + (method.time_limit or math.inf)
    rounds: list[tuple[torch.Tensor, torch.Tensor]] = []
    while True:
        progress.stage("Ordering the variables", None if orders.independent else length * thin)
        before, places = orders.work, orders.draw(length, thin)
        rounds = [*([] if count else rounds[-1:]), (places, _graphs(table, places, generator))]
        places, rows = map(torch.cat, zip(*rounds, strict=True))
        draws = GraphDraws.from_rows(rows, table.parents, count)
        doubts = imprecision(precision := _precision(draws, orders.independent), method)
        # So few draws would be no more precise if they were independent.
        at_best = count and precision.largest_se**2 <= _MARGIN * 0.25 / count
        mixed = precision.largest_r_hat <= thresholds.MAX_R_HAT
        if not doubts or orders.independent or (at_best and mixed):
            return places, rows, doubts
        least, most = _GROWTH
        growth = min(max(least, (precision.largest_se / method.precision) ** 2), most)
        if orders.work + growth * (orders.work - before) > most_work:
            return places, rows, [*doubts, "the work ran out, which more `effort` would raise"]
        if time.monotonic() > deadline:
            return places, rows, [*doubts, "the time limit was reached"]
        thin = round(thin * growth)


def _graphs(table: ScoreTable, places: torch.Tensor, generator: Generator) -> torch.Tensor:
    flat = places.flatten(0, 1)
    return draw_parents(table, flat, generator.uniform(*flat.shape))[0].view_as(places)


def _precision(draws: GraphDraws, independent: bool) -> EdgePrecision:
    if independent:
        return EdgePrecision.of_independent(draws.edge_probs(), len(draws))
    return replace(EdgePrecision.of(draws), probs=draws.edge_probs())


def _result(
    found: Result,
    orders: Orders,
    table: ScoreTable,
    places: torch.Tensor,
    draws: GraphDraws,
    scores: torch.Tensor,
    precision: EdgePrecision,
    doubts: list[str],
) -> CautiousResult:
    return CautiousResult(
        draws=draws,
        scores=scores.flatten()[: len(draws)].cpu(),
        space=orders.space,
        doubts=(*found.doubts, *doubts),
        pruning_bound=table.pruning_bound,
        places=places.flatten(0, 1)[: len(draws)].short().cpu(),
        textbook=found,
        precision=precision,
        sweeps=orders.sweeps,
    )
