"""The second stage, which follows MCMC or exact inference."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch

from ...graph.draws import GraphDraws
from ...seeds import child_seed
from ...space.problem import Problem
from ..exact.method import Exact, ExactResult
from ..mcmc import thresholds
from ..mcmc.driver import MAX_STORED_CELLS
from ..mcmc.generator import Generator
from ..mcmc.method import HeatedMCMC
from ..mcmc.orders.parents import draw_parents
from ..mcmc.precision import EdgePrecision
from ..mcmc.result import ChainResult
from ..result import Method, Result
from .capped import CappedPosterior
from .components import component_ranks
from .links import Links
from .result import CautiousResult

_SEED = 1 << 22
# Up to this many nodes, exact sums over the capped graphs cost less than chains do.
SUMMED_NODES = 13
# The variance of an edge is at most a quarter. This many times the independent draws that would
# then reach the precision leave a margin for the noise of the cells, or of the orders.
_MARGIN = 2
# Of a long run's capped graphs, at most this many times as many get an order and a final graph.
_MOST_KEPT = 4
# After a first stage that did not converge, a better precision than this would be wasted.
_ROUGH_PRECISION = 0.03
# No sum gives the edge probabilities of the last step. Exact inference estimates them from this
# many independent graphs with a fixed seed, to a standard error of 0.0035 at most.
_EXACT_DRAWS = 20_000


def with_directions(
    found: Result, problem: Problem, method: Method, seed: int, count: int | None = None
) -> Result:
    """Follow a result of MCMC or exact inference by the second stage, if the problem asks for it.

    The second stage draws `count` graphs, and by default as many as `method` asks for. Any other
    result, or one whose constraints leave no direction open, is returned as it is.
    """
    if not problem.cautious or component_ranks(problem.widest_space).max() == problem.nodes - 1:
        return found
    seed = child_seed(seed, _SEED)
    if isinstance(method, Exact) and isinstance(found, ExactResult):
        return _after_exact_inference(found, problem, method, seed)
    if not (isinstance(method, HeatedMCMC) and isinstance(found, ChainResult)):
        return found
    if not found.interrupted:
        with suppress(KeyboardInterrupt):
            return _after_mcmc(found, problem, method, seed, count or method.draws)
    return replace(found, interrupted=True).doubting(
        "an interrupt came before the second stage, so the directions are the textbook ones"
    )


def _after_exact_inference(
    found: ExactResult, problem: Problem, method: Exact, seed: int
) -> Result:
    assert found.row_probs is not None
    table = problem.table(found.space, method.tolerance)
    links = Links.of_rows(table, found.row_probs)
    capped = CappedPosterior(problem, found.space, links, method.tolerance)
    table = capped.completed(table)

    def drawn(count: int, seed: int) -> tuple[torch.Tensor, torch.Tensor]:
        places = capped.exact_places(count, generator := Generator(seed, 0, table.device))
        return places, draw_parents(table, places, generator.uniform(*places.shape))[0]

    probs = table.edge_shares(drawn(_EXACT_DRAWS, 0)[1]).clamp(max=1).cpu()
    places, rows = drawn(found.draws.choices[..., 0].numel(), seed)
    draws = GraphDraws.from_rows(rows.view_as(found.draws.choices), table.parents, method.draws)
    return CautiousResult(
        **_shared_fields(found, capped, places, draws, table.scores[rows].sum(1)),
        doubts=found.doubts,
        precision=EdgePrecision.of_independent(probs, _EXACT_DRAWS),
        sweeps=0,
    )


def _after_mcmc(
    found: ChainResult, problem: Problem, method: HeatedMCMC, seed: int, count: int | None
) -> Result:
    assert found.checkpoint is not None
    target, runs, ladders = found.checkpoint.target, found.checkpoint.runs, found.draws.ladders
    capped = CappedPosterior(problem, found.space, Links.of_draws(found.draws), method.tolerance)
    table, generator = capped.completed(target.table), Generator(seed, 0, target.table.device)
    precise = min(_MARGIN * 0.25 / method.precision**2, MAX_STORED_CELLS / max(table.nodes, 16))
    wanted = count or max(precise, ladders * thresholds.LEAST_DRAWS_PER_LADDER)
    chains = None
    if table.nodes <= SUMMED_NODES:
        places = capped.exact_places(math.ceil(wanted / ladders) * ladders, generator)
    else:
        chains = capped.sampled(_sampler(method, found), child_seed(seed, 1))
        ladders, length = chains.draws.ladders, len(chains.draws.choices)
        kept = math.ceil((count or min(len(chains.draws), _MOST_KEPT * precise)) / ladders)
        times = torch.linspace(0, length - 1, kept).long()
        graphs = (times[:, None] * ladders + torch.arange(ladders)).flatten()
        places = capped.places_of(chains.draws, graphs, generator)
    rows, _ = draw_parents(table, places, generator.uniform(*places.shape))
    rows, scores = target.given_orders(runs, problem, table, places, rows, generator)
    draws = GraphDraws.from_rows(rows.view(-1, ladders, table.nodes), table.parents, count)
    if chains is None and target.is_tabulated:
        precision = EdgePrecision.of_independent(draws.edge_probs(), len(draws))
    else:
        precision = replace(EdgePrecision.of(draws), probs=draws.edge_probs())
    doubts = [f"in the second stage, {doubt}" for doubt in (chains.doubts if chains else ())]
    return CautiousResult(
        **_shared_fields(found, capped, places, draws, scores),
        doubts=(*found.doubts, *doubts),
        precision=precision,
        sweeps=0 if chains is None or chains.records[0].exact else chains.records[0].sweeps,
    )


def _sampler(method: HeatedMCMC, found: ChainResult) -> HeatedMCMC:
    """Sample the capped posterior at the defaults, but within the user's precision and time."""
    precision = max(method.precision, _ROUGH_PRECISION) if found.doubts else method.precision
    return HeatedMCMC(precision=precision, time_limit=method.time_limit)


def _shared_fields(
    found: Result,
    capped: CappedPosterior,
    places: torch.Tensor,
    draws: GraphDraws,
    scores: torch.Tensor,
) -> dict[str, Any]:
    return {
        "draws": draws,
        "scores": scores[: len(draws)].cpu(),
        "space": capped.space,
        "pruning_bound": found.pruning_bound,
        "places": places[: len(draws)].short().cpu(),
        "textbook": found,
    }
