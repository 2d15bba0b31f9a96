"""The second stage: each node draws its parents among its predecessors, under the real score.

The first draw is exact among the listed parent sets. Gibbs steps that add or drop one parent then
reach all other sets, so no automatic limit holds the result back. With missing cells, those steps
also replace the provisional scores by those of each order's own completed table.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import torch

from ... import progress
from ...graph.draws import GraphDraws
from ...graph.parent_sets import stack_sets
from ...seeds import child_seed
from ...space.constraints import Constraints
from ...space.table import ScoreTable
from ...threads import in_parallel, thread_count
from .parent_chains import ParentChains
from .weighing import Weighing

# The first sweep visits the edges that would change in more graphs than this many standard errors,
# and later sweeps those that would in the second number. The others add little to the error.
_FIRST_RESTLESS, _RESTLESS = 0.5, 2.0
# A node's sweeps go on while they move one of its edges by this many standard errors. At the
# default effort there are at most this many.
_DRIFT_ERRORS, _MOST_SWEEPS = 4, 12


class Drawn(NamedTuple):
    """Graphs, their scores, and any doubt about whether their Gibbs steps have settled."""

    draws: GraphDraws
    scores: torch.Tensor
    doubts: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class GivenOrders:
    """Draws of graphs given orders, which start from the `table` of the parent sets in `space`.

    `precision` is the standard error that the edge probabilities should have.
    """

    table: ScoreTable
    space: Constraints
    weighing: Weighing
    precision: float

    def drawn(
        self,
        places: torch.Tensor,
        ladders: int,
        seed: int,
        count: int | None = None,
        hurried: bool = False,
    ) -> Drawn:
        """Draw a graph for each of the [orders, nodes] `places`, and keep the first `count`.

        So many `ladders` take turns among the orders. A `hurried` draw makes no Gibbs steps.
        """
        progress.stage("Drawing parents")
        teams = _Teams(self, places.cpu().short(), seed)
        with progress.shown(False):
            drift = 0.0 if hurried else teams.settle()
        graphs, scores = teams.graphs(ladders, count), teams.scores()
        doubt = (
            f"the parents that were drawn given the orders have not settled, and an edge still "
            f"moves by {drift:.2f} in a sweep (raise `effort`)"
        )
        return Drawn(graphs, scores[: len(graphs)], (doubt,) * (drift > 0))


class _Teams:
    """The chains of all nodes, with a team of nodes for each thread.

    Given the orders and the cells, the nodes are independent. Their random numbers do not depend on
    their team, so the threads never change the result.
    """

    def __init__(self, source: GivenOrders, places: torch.Tensor, seed: int) -> None:
        self._weighing, self._problem, self._seed = source.weighing, source.weighing.problem, seed
        self._precision = source.precision
        nodes, self._orders = self._problem.nodes, len(places)
        threads = min(nodes, thread_count()) if self._problem.is_thread_safe else 1
        teams = [torch.arange(first, nodes, threads) for first in range(threads)]
        self._by_node = torch.cat(teams).argsort()
        start = partial(ParentChains, source.table, source.space, source.weighing, places, seed)
        self._chains = in_parallel(start, teams)

    def settle(self) -> float:
        """Sweep until the edge probabilities stop moving. Return 0, or else their last move."""
        # Two sweeps differ by chance too, at most as two independent samples do.
        bound = _DRIFT_ERRORS * max(self._precision, math.sqrt(2 * 0.25 / self._orders))
        moving = [chains.reach_beyond_the_table() for chains in self._chains]
        for sweep in range(math.ceil(max(1, self._problem.effort) * _MOST_SWEEPS)):
            self._weighing = self._weighing.following(self.graphs, child_seed(self._seed, sweep, 1))
            drifts = in_parallel(
                partial(self._sweep, sweep), zip(self._chains, moving, strict=True)
            )
            moving = [own > bound for own in drifts]
            if not torch.cat(moving).any():
                return 0
        return float(torch.cat(drifts).max())

    def _sweep(self, number: int, team: tuple[ParentChains, torch.Tensor]) -> torch.Tensor:
        """Sweep the marked nodes of a team, and give the largest move of each node's edges."""
        chains, moving = team
        chains.weigh_by(self._weighing)
        if not moving.any():
            return torch.zeros(len(moving), dtype=torch.float64)
        before = chains.edge_probs()
        if number:
            chains.redraw_listed(moving)
        least = self._precision * (_RESTLESS if number else _FIRST_RESTLESS)
        chains.sweep(chains.restlessness(moving) > least)
        return (chains.edge_probs() - before).abs().amax(0)

    def graphs(self, ladders: int = 1, count: int | None = None) -> GraphDraws:
        nodes = self._problem.nodes
        rows, sets = zip(*in_parallel(ParentChains.parent_sets, self._chains), strict=True)
        firsts = accumulate(map(len, sets), initial=0)
        joined = torch.cat([own + first for own, first in zip(rows, firsts, strict=False)], 1)
        joined = joined[:, self._by_node].view(-1, ladders, nodes)
        return GraphDraws.from_rows(joined, stack_sets(sets, nodes), count)

    def scores(self) -> torch.Tensor:
        return torch.cat([chains.scores for chains in self._chains], 1)[:, self._by_node].sum(1)
