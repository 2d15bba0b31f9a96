"""Runs a method under cautious directions: orders first, and then parents given each."""

from __future__ import annotations

from ...seeds import child_seed
from ...space.problem import Problem
from ..exact.method import Exact
from ..mcmc.generator import Generator
from ..mcmc.method import HeatedMCMC
from ..mcmc.precision import EdgePrecision
from ..mcmc.result import ChainResult
from ..result import Extension, Method, Result
from .capped import CappedPosterior
from .given_orders import GivenOrders
from .heavy_gaps import HeavyGapSampler, has_heavy_gaps
from .result import CautiousResult
from .sampling import CautiousSampler
from .weighing import Weighing

# No sum gives the edge probabilities of the second stage. Exact inference estimates them from this
# many independent graphs with a fixed seed, to a standard error of 0.0035 at most.
_EXACT_DRAWS = 20_000
# Their Gibbs steps settle to this standard error, which is the noise between two such samples.
_EXACT_PRECISION = 0.005
_ORDER_SEED = 1 << 22


def inferred(problem: Problem, method: Method, seed: int) -> Result:
    """Run a method, with cautious directions if the problem asks for them and leaves any open.

    Bagging asks again for each of its halves.
    """
    if problem.cautious and (capped := CappedPosterior(problem)).leaves_directions_open:
        if isinstance(method, Exact):
            return _summed(capped, method, seed)
        if isinstance(method, HeatedMCMC):
            return _sampler_for(problem)(capped, method, seed).run()
    return method.run(problem, seed)


def extended(
    problem: Problem, method: Method, seed: int, result: Result, more: Extension
) -> tuple[Method, Result]:
    """Continue the method's own result, and any second stage."""
    first, capped = result.of_method, CappedPosterior(problem)
    if not (problem.cautious and isinstance(first, ChainResult) and capped.leaves_directions_open):
        return method.extended(problem, seed, first, more)
    assert isinstance(method, HeatedMCMC) and first.checkpoint is not None
    method = method.going_on(problem, first, more)
    count = more.draws and len(result.draws) + more.draws
    sampler = _sampler_for(problem)(CappedPosterior(problem, first.space), method, seed, count)
    return method, sampler.resumed(first.checkpoint, result)


def _sampler_for(problem: Problem) -> type[CautiousSampler]:
    return HeavyGapSampler if has_heavy_gaps(problem) else CautiousSampler


def _summed(capped: CappedPosterior, method: Exact, seed: int) -> Result:
    problem, evidence = capped.problem, method.drawing(1).run(capped.problem, seed)
    places_of = capped.exact_places(capped.table(method.tolerance))
    table = problem.table(capped.space, method.tolerance)
    second = GivenOrders(table, capped.space, Weighing(problem), _EXACT_PRECISION)

    generator = Generator(0, 0, table.device)
    many = second.drawn(places_of(_EXACT_DRAWS, generator), 1, 0)
    generator = Generator(seed := child_seed(seed, _ORDER_SEED), 0, table.device)
    places = places_of(method.ladders * -(-method.draws // method.ladders), generator)
    drawn = second.drawn(places, method.ladders, seed, method.draws)
    return CautiousResult(
        draws=drawn.draws,
        scores=drawn.scores,
        space=problem.widest_space,
        doubts=many.doubts,
        pruning_bound=table.pruning_bound,
        places=places[: method.draws].short().cpu(),
        beneath=evidence,
        precision=EdgePrecision.of_independent(many.draws.edge_probs(), _EXACT_DRAWS),
    )
