"""The capped posterior, whose graphs supply the orders of the nodes."""

from __future__ import annotations

from functools import cached_property

import torch

from ... import progress
from ...graph.draws import GraphDraws
from ...space.constraints import Constraints
from ...space.problem import Problem
from ...space.table import ScoreTable
from ..exact.draws import draw_graphs
from ..exact.sums import SubsetSums
from ..mcmc.driver import sample_table
from ..mcmc.generator import Generator
from ..mcmc.method import HeatedMCMC
from ..mcmc.result import ChainResult
from .components import component_ranks
from .links import Links
from .orders import random_places
from .space import near_space
from .weights import capped_table

# The parent sets that the second stage adds are pruned within this share of the tolerance, which
# hardly adds to the first stage's error.
_PRUNED_SHARE = 0.1


class CappedPosterior:
    """The posterior under capped weights, given the `links` of the textbook one in `space`.

    Its graphs need not fit the data, and serve only for their orders. Weighing the orders directly
    would favour the graphs that have many, and make a chain surely point away from its middle.
    """

    def __init__(
        self, problem: Problem, space: Constraints, links: Links, tolerance: float
    ) -> None:
        self._problem, self._first_space, self._tolerance = problem, space, tolerance
        self._near = near_space(problem, space, links.probs)
        with progress.shown(False):
            odds = links.odds(problem).to(problem.data.device)
        self.table = capped_table(problem, self._near, odds, tolerance)
        self._ranks = component_ranks(problem.widest_space).to(self.table.device)

    @property
    def space(self) -> Constraints:
        """The edges and the numbers of parents that either stage allows."""
        return self._first_space.joined(self._near)

    def completed(self, table: ScoreTable) -> ScoreTable:
        """Add to the first stage's table the parent sets that only other orders need."""
        if self._first_space.covers(self._near):
            return table
        added = self._problem.final_table(self._near, _PRUNED_SHARE * self._tolerance, False)
        return table.joined(added)

    @cached_property
    def _sums(self) -> tuple[SubsetSums, torch.Tensor]:
        progress.stage("Summing over graphs", 2 * 3**self.table.nodes)
        sums = SubsetSums(self.table)
        return sums, sums.row_probs()

    def exact_places(self, count: int, generator: Generator) -> torch.Tensor:
        """Draw the [count, nodes] places of independent orders, by exact sums over all graphs."""
        rows = draw_graphs(*self._sums, count, generator.own)
        return random_places(self.table.short_parents[rows], self._ranks, generator)

    def sampled(self, method: HeatedMCMC, seed: int) -> ChainResult:
        """Sample the graphs by MCMC."""
        return sample_table(self.table, self._near, method, seed, self._problem.effort)

    def places_of(
        self, draws: GraphDraws, graphs: torch.Tensor, generator: Generator
    ) -> torch.Tensor:
        """Draw the [graphs, nodes] places of an order for each of these drawn graphs."""
        parents = draws.parents.short()[draws.set_indices(graphs)].to(self.table.device)
        return random_places(parents, self._ranks, generator)
