"""The second stage, which follows MCMC or exact inference."""

from __future__ import annotations

import math
from dataclasses import replace

import torch

from ... import progress
from ...graph.draws import GraphDraws
from ...seeds import child_seed
from ...space.problem import Problem
from ...space.table import ScoreTable
from ..exact.method import Exact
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
from .orders import Orders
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
    orders = Orders(problem, found.space, found.edge_probs(), found.draws, generator, MAX_VARIABLES)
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
    """Draw in rounds of growing length until the edges are precise, or the work is spent."""
    assert found.checkpoint is not None
    target, ladders = found.checkpoint.target, found.draws.ladders
    orders = Orders(problem, found.space, found.edge_probs(), found.draws, generator)
    table = orders.completed(target.table, method.tolerance)
    precise = min(_MARGIN * 0.25 / method.precision**2, MAX_STORED_CELLS / max(table.nodes, 16) / 8)
    length = math.ceil(
        (count or max(precise, ladders * thresholds.LEAST_DRAWS_PER_LADDER)) / ladders
    )
    thin, most_work = _FIRST_THIN, problem.effort * target.most_work()
    while True:
        progress.stage("Ordering the variables", None if orders.independent else length * thin)
        before, places = orders.work, orders.draw(length, thin)
        rows = _graphs(table, places, generator)
        precision = _precision(GraphDraws.from_rows(rows, table.parents, count), orders.independent)
        doubts = imprecision(precision, method)
        growth = min(max(_GROWTH[0], (precision.largest_se / method.precision) ** 4), _GROWTH[1])
        too_few = 0.25 / (length * ladders) > method.precision**2
        if not doubts or orders.independent or (too_few and _mixed(precision)):
            break
        if orders.work + growth * (orders.work - before) > most_work:
            doubts.append("they reached the limit on work, which more `effort` would raise")
            break
        thin = round(thin * growth)
    drawn, scores = target.given_orders(
        found.checkpoint.runs, problem, table, places.flatten(0, 1), rows.flatten(0, 1), generator
    )
    draws = GraphDraws.from_rows(drawn.view_as(rows), table.parents, count)
    precision = _precision(draws, orders.independent and target.is_tabulated)
    doubts = [f"in ordering the variables, {' and '.join(doubts)}"] if doubts else []
    return _result(found, orders, table, places, draws, scores, precision, doubts)


def _graphs(table: ScoreTable, places: torch.Tensor, generator: Generator) -> torch.Tensor:
    flat = places.flatten(0, 1)
    return draw_parents(table, flat, generator.uniform(*flat.shape))[0].view_as(places)


def _precision(draws: GraphDraws, independent: bool) -> EdgePrecision:
    if independent:
        return EdgePrecision.of_independent(draws.edge_probs(), len(draws))
    return replace(EdgePrecision.of(draws), probs=draws.edge_probs())


def _mixed(precision: EdgePrecision) -> bool:
    return precision.largest_r_hat <= thresholds.MAX_R_HAT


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
