"""The capped posterior, whose graphs supply the orders of the nodes."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import torch

from ... import progress
from ...graph.draws import GraphDraws
from ...space.constraints import Constraints
from ...space.problem import Problem
from ...space.table import ScoreTable
from ..exact.draws import draw_graphs
from ..exact.sums import SubsetSums
from ..mcmc.generator import Generator
from .components import component_ranks
from .links import Links
from .orders import random_places
from .space import near_space
from .weights import capped_table


class CappedPosterior:
    """A problem's posterior under capped weights, in a given `space` or else one near its links.

    Its graphs need not fit the data, and serve only for their orders. Weighing the orders directly
    would favour the graphs that have many, and make a chain surely point away from its middle.

    Links pay nothing here for dependent rows. One that those leave in doubt would otherwise count
    as surely absent, and turn its neighbours into a collider.
    """

    def __init__(self, problem: Problem, space: Constraints | None = None) -> None:
        self.problem, self._given_space = problem, space
        self._uncharged = problem.without_link_costs()
        self._ranks = component_ranks(problem.widest_space).to(problem.data.device)

    @property
    def leaves_directions_open(self) -> bool:
        return bool(self._ranks.max() < self.problem.nodes - 1)

    @cached_property
    def _links(self) -> Links:
        return Links.of(self._uncharged)

    @cached_property
    def space(self) -> Constraints:
        return self._given_space or near_space(self.problem, self._links)

    def table(self, tolerance: float, closed: bool = False) -> ScoreTable:
        """Build the table of the capped weights, with the arguments of `Problem.table`."""
        return capped_table(self._uncharged, self.space, self._links, tolerance, closed)

    def exact_places(self, table: ScoreTable) -> Callable[[int, Generator], torch.Tensor]:
        """Sum over all graphs of a capped table, and give a function that draws so many orders."""
        progress.stage("Summing over graphs", 2 * 3**table.nodes)
        sums = SubsetSums(table)
        row_probs = sums.row_probs()

        def drawn(count: int, generator: Generator) -> torch.Tensor:
            rows = draw_graphs(sums, row_probs, count, generator.own)
            return random_places(table.short_parents[rows], self._ranks, generator)

        return drawn

    def places_of(
        self, draws: GraphDraws, count: int, generator: Generator, since: float = 0
    ) -> torch.Tensor:
        """Draw the [orders, nodes] places of at least `count` orders, from some capped graphs.

        The graphs are evenly spread over the run, after its first share `since`. The ladders take
        turns as in `draws`, and a graph gives several orders if there are too few.
        """
        length, each = max(1, len(draws) // draws.ladders), -(-count // draws.ladders)
        times = (length * (since + (1 - since) * (torch.arange(each) + 0.5) / each)).long()
        graphs = (times[:, None] * draws.ladders + torch.arange(draws.ladders)).flatten()
        parents = draws.parents.short()[draws.set_indices(graphs % len(draws))]
        return random_places(parents.to(self._ranks.device), self._ranks, generator)
