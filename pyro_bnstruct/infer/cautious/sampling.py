"""MCMC under cautious directions. The chains run until the final edges are precise."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property

import torch

from ...graph.draws import GraphDraws
from ...seeds import child_seed
from ...space.table import ScoreTable
from ..mcmc.driver import MAX_STORED_CELLS
from ..mcmc.generator import Generator
from ..mcmc.method import HeatedMCMC
from ..mcmc.precision import EdgePrecision
from ..mcmc.result import ChainResult, Checkpoint
from ..mcmc.target import Target
from ..mcmc.thresholds import LEAST_DRAWS_PER_LADDER
from ..result import Result
from .capped import CappedPosterior
from .given_orders import GivenOrders
from .result import CautiousResult
from .weighing import OwnTables, Weighing

_CHAIN_SEED, _PARENT_SEED = 1 << 22, (1 << 22) + 1
# The variance of an edge is at most a quarter. This many times the independent draws that would
# then reach the precision leave a margin for the noise of the orders and of the cells.
_MARGIN = 2
# A long run gives a final graph for one in this many of its draws, which are much alike.
_THINNING = 3
# A short run gives at most this many final graphs for each of its draws.
_MOST_ORDERS_EACH = 4
# Further final graphs come from the new part of a run, and from at least its last tenth.
_LATEST_START = 0.9


class CautiousSampler:
    """The user's method on the capped posterior, with the second stage as its judge.

    It keeps `count` final graphs, or else as many as the method asks for.
    """

    def __init__(
        self, capped: CappedPosterior, method: HeatedMCMC, seed: int, count: int | None = None
    ) -> None:
        self._capped, self._problem, self._method = capped, capped.problem, method
        self._seed, self._count = seed, count or method.draws
        self._latest: CautiousResult | None = None
        self._unsettled: tuple[str, ...] = ()

    def run(self) -> Result:
        problem, method = self._problem, self._method
        method.check(problem)
        target = self._target(method.tolerance, method.needs_subsets)
        seed = child_seed(self._seed, _CHAIN_SEED)
        return self.resumed(method.started(problem, target, self._capped.space, seed))

    def resumed(self, checkpoint: Checkpoint, earlier: Result | None = None) -> Result:
        """Go on from a checkpoint, and from any `earlier` result that ended there."""
        # The second stage needs the score. If that is absent, this says so before any sampling.
        self._problem.local(torch.tensor([0]), torch.tensor([[self._problem.nodes]]))
        if isinstance(earlier, CautiousResult) and not earlier.interrupted:
            self._latest = earlier
            self._unsettled = earlier.doubts[len(earlier.beneath.doubts) :]
        return self._concluded(self._method.resumed(self._problem, checkpoint, self._judged))

    def _concluded(self, found: ChainResult) -> Result:
        result = self._second_stage(found)
        if found.records[0].exact:
            # The judge never saw the exact draws that replaced the chains.
            found = found.judged_by(self._judged(found), self._method)
        doubts = found.doubts + self._unsettled
        return replace(result, beneath=found, doubts=doubts, interrupted=found.interrupted)

    def _target(self, tolerance: float, closed: bool) -> Target:
        return Target.of(self._capped.table(tolerance, closed))

    @cached_property
    def _table(self) -> ScoreTable:
        return self._problem.table(self._capped.space, self._method.tolerance)

    def _judged(self, found: ChainResult) -> EdgePrecision:
        """Give the worse precision of the two stages. The second waits until the first will do."""
        if found.doubts:
            return found.precision
        return found.precision.no_better_than(self._second_stage(found).precision)

    def _second_stage(self, found: ChainResult) -> CautiousResult:
        """Draw the final graphs of a run. Those that an earlier look at it drew are kept."""
        earlier, ladders = self._latest, found.draws.ladders
        if earlier and earlier.beneath.draws is found.draws:
            return earlier
        seed = child_seed(self._seed, _PARENT_SEED, sweeps_of(found))
        generator, count = Generator(seed, 0, self._table.device), self._wanted(found)
        earlier = earlier if earlier and self._continues(earlier, found) else None
        since = min(sweeps_of(earlier.beneath) / sweeps_of(found), _LATEST_START) if earlier else 0
        count = max(count - len(earlier.draws), ladders) if earlier else count
        places, weighing = self._inputs(found, count, generator, since)
        second = GivenOrders(self._table, self._capped.space, weighing, self._method.precision)
        draws, scores, doubts = second.drawn(places, ladders, seed, hurried=found.interrupted)
        places = places.short().cpu()
        if earlier and earlier.places is not None:
            draws, doubts = GraphDraws.joined([earlier.draws, draws], 0), self._unsettled or doubts
            scores = torch.cat([earlier.scores, scores])
            places = torch.cat([earlier.places, places])
        draws, self._unsettled = draws.first(self._count) if self._count else draws, doubts
        self._latest = CautiousResult(
            draws=draws,
            scores=scores[: len(draws)],
            space=self._problem.widest_space,
            pruning_bound=self._table.pruning_bound,
            places=places[: len(draws)],
            beneath=found,
            precision=replace(EdgePrecision.of(draws), probs=draws.edge_probs()),
        )
        return self._latest

    def _continues(self, earlier: CautiousResult, found: ChainResult) -> bool:
        """Say whether earlier graphs come from these same chains, with as many from each."""
        before = earlier.beneath
        assert isinstance(before, ChainResult)
        same = before.records[0].warmup_sweeps == found.records[0].warmup_sweeps
        ladders = found.draws.ladders
        whole = earlier.draws.ladders == ladders and len(earlier.draws) % ladders == 0
        return same and whole and before.records[0].exact == found.records[0].exact

    def _wanted(self, found: ChainResult) -> int:
        """Choose the number of final graphs, as a multiple of the ladders."""
        ladders, drawn = found.draws.ladders, len(found.draws)
        precise = _MARGIN * 0.25 / self._method.precision**2
        wanted = max(precise, drawn / _THINNING, min(drawn, ladders * LEAST_DRAWS_PER_LADDER))
        if earlier := self._latest:
            wanted = max(wanted, len(earlier.draws) * sweeps_of(found) / sweeps_of(earlier.beneath))
        wanted = min(
            wanted, _MOST_ORDERS_EACH * drawn, MAX_STORED_CELLS / max(self._problem.nodes, 16)
        )
        return ladders * math.ceil((self._count or wanted) / ladders)

    def _inputs(
        self, found: ChainResult, count: int, generator: Generator, since: float
    ) -> tuple[torch.Tensor, Weighing]:
        """Give the places of the orders, and the weights under which their parents are drawn."""
        places = self._capped.places_of(found.draws, count, generator, since)
        if self._problem.joint is None:
            return places, Weighing(self._problem)
        return places, OwnTables.of(self._problem, len(places), found.draws.ladders)


def sweeps_of(found: Result) -> int:
    """Count the sweeps that a run has made since its warm-up, and at least 1."""
    assert isinstance(found, ChainResult)
    return max(1, found.records[0].sweeps)
