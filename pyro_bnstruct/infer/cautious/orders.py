"""The distribution of the orders of all nodes."""

from __future__ import annotations

import torch

from ... import progress
from ...graph.parent_sets import pad_sets
from ...graph.paths import largest_of_parents
from ...space.constraints import Constraints
from ...space.problem import Problem
from ...space.table import ScoreTable
from ..mcmc.generator import Generator
from .components import Component, components
from .exact_orders import ExactOrders
from .links import Links
from .order_chains import OrderChains
from .space import near_space
from .weights import capped, shares

# Up to this many nodes, exact sums over a component's orders cost less than chains do.
SUMMED_NODES = 16
# The parent sets that the second stage adds are pruned within this share of the tolerance, which
# hardly adds to the first stage's error.
_PRUNED_SHARE = 0.1


class Orders:
    """The distribution of node orders, given the `links` of the textbook posterior in `space`.

    An order is written as the place of each node. Components of up to `summed` nodes are summed
    exactly. Each larger one has a chain in each of the `ladders`, which goes on with every draw.
    """

    def __init__(
        self,
        problem: Problem,
        space: Constraints,
        links: Links,
        ladders: int,
        generator: Generator,
        summed: int,
    ) -> None:
        self._near = near = near_space(problem, space, links.probs)
        self._problem, self._first_space, device = problem, space, problem.data.device
        with progress.shown(False):
            odds = links.odds(problem).to(device)
        table = capped(problem.table(near, 0), shares(problem.data), odds)
        self.ladders, self._generator = ladders, generator
        required = [column.nonzero()[0].tolist() for column in space.required.T]
        self._required = pad_sets(required, table.nodes).to(device)
        self._rank = torch.zeros(table.nodes, dtype=torch.int64, device=device)
        self._summed: list[ExactOrders] = []
        self._chains: list[OrderChains] = []
        progress.stage("Ordering the variables")
        for rank, members in enumerate(components(problem.widest_space)):
            self._rank[members] = rank
            if len(members) > summed:
                component, noise = Component.of(table, near, members), generator.uniform
                starts = self._after_required(noise(self.ladders, table.nodes))[:, members]
                self._chains.append(OrderChains(component, _places(starts), generator))
            elif len(members) > 1:
                self._summed.append(ExactOrders(Component.of(table, near, members)))

    def _after_required(self, keys: torch.Tensor) -> torch.Tensor:
        """Sort [orders, nodes] keys into places, with each node after its required parents.

        The weights see to that too, unless a node has more required parents than candidates.
        """
        required = self._required.expand(len(keys), -1, -1)
        while not torch.equal(
            later := keys.maximum(largest_of_parents(required, keys) + 1e-9), keys
        ):
            keys = later
        return _places(keys)

    @property
    def space(self) -> Constraints:
        """The edges and the numbers of parents that either stage allows."""
        return self._first_space.joined(self._near)

    def completed(self, table: ScoreTable, tolerance: float) -> ScoreTable:
        """Add to the first stage's table the parent sets that only other orders need."""
        if self._first_space.covers(self._near):
            return table
        return table.joined(self._problem.final_table(self._near, _PRUNED_SHARE * tolerance, False))

    @property
    def independent(self) -> bool:
        """Whether the draws are exact, and independent of each other."""
        return not self._chains

    @property
    def work(self) -> float:
        return sum(chains.work for chains in self._chains)

    @property
    def sweeps(self) -> int:
        return max((chains.sweeps for chains in self._chains), default=0)

    def draw(self, length: int, thin: int) -> torch.Tensor:
        """Draw [length, ladders, nodes] places. Any chains make `thin` sweeps for each draw."""
        nodes = len(self._rank)
        keys = (self._rank * nodes).repeat(length, self.ladders, 1)
        for exact in self._summed:
            keys[..., exact.component.members] += exact.draw(length, self.ladders, self._generator)
        for chains in self._chains:
            keys[..., chains.component.members] += chains.draw(length, thin, self._generator)
        return self._after_required(keys.flatten(0, 1).double()).view_as(keys)

    def log_weights(self, places: torch.Tensor) -> torch.Tensor:
        """Give the unnormalised log probability of [orders, nodes] places."""
        parts: list[ExactOrders | OrderChains] = [*self._summed, *self._chains]
        start = places.new_zeros(len(places), dtype=torch.float64)
        return sum((part.component.log_weights(places) for part in parts), start)

    @property
    def log_total(self) -> float:
        """The log of the summed weight of all orders, if the draws are `independent`."""
        return sum(exact.log_total for exact in self._summed)

    def row_probs(self, table: ScoreTable) -> torch.Tensor:
        """Give the probability of each parent set in `table`, if the draws are `independent`."""
        probs = [table.log_weights[table.rows(node)].softmax(0) for node in range(table.nodes)]
        for exact in self._summed:
            for node, own in exact.row_probs(table):
                probs[node] = own
        return torch.cat(probs)


def _places(keys: torch.Tensor) -> torch.Tensor:
    return keys.argsort(-1).argsort(-1)
