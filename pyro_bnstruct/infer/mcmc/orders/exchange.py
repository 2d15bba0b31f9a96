"""The exchange between a graph and the cold order beside it, which removes the bias of order MCMC.

An order with a graph drawn under it has a probability proportional to w(graph), so a graph counts
once for each of its orders. A posterior graph with an order drawn by a random sort has w(graph)
q(order | graph). Swapping two such pairs is a Metropolis step in which the weights cancel.
"""

from __future__ import annotations

import torch

from ....graph.paths import largest_of_parents, longest_paths, paths
from ..chains import Chains
from ..generator import Generator
from .sums import OrderSums


def exchange(
    generator: Generator, chains: Chains, orders: torch.Tensor, sums: OrderSums
) -> tuple[Chains, torch.Tensor, torch.Tensor]:
    """Propose to swap each chain's graph for one that is drawn under its cold order.

    Returns:
        The new chains, their new cold orders, and a mask of the pairs that were swapped.
    """
    offered = Chains(sums.table, sums.draw_graphs(generator, orders))
    own, other = RandomSort(chains), RandomSort(offered)
    places = own.draw(generator)
    log_ratio = other.log_prob(sums.places(orders)) - own.log_prob(places)
    taken = generator.uniform(len(chains)).log() < log_ratio
    taken &= sums.covered.take(chains.rows).all(1)
    rows = offered.rows.where(taken[:, None], chains.rows)
    return (
        Chains(sums.table, rows),
        sums.coded(places).where(taken[:, None], orders),
        taken.double(),
    )


class RandomSort:
    """A distribution over the topological orders of each chain's graph.

    It takes one source at a time, in proportion to one more than its number of descendants. On a
    forest, that makes all orders equally likely.
    """

    def __init__(self, chains: Chains) -> None:
        self._parents = chains.parent_sets
        self._rates = 1 + paths(chains.adjacency()).sum(2).double()

    def draw(self, generator: Generator) -> torch.Tensor:
        """Draw an order for each chain, as the [chains, nodes] places of the nodes.

        Each node waits an exponential time after its last parent, and the times give the order.
        """
        waits = (1e-12 - (-generator.uniform(*self._rates.shape)).log1p()) / self._rates
        return longest_paths(self._parents, waits).argsort(1).argsort(1)

    def log_prob(self, places: torch.Tensor) -> torch.Tensor:
        ready = torch.zeros_like(self._rates)
        ready.scatter_add_(1, largest_of_parents(self._parents, places + 1), self._rates)
        taken = torch.empty_like(ready).scatter_(1, places, self._rates)
        return (taken / ((ready - taken).cumsum(1) + taken)).log().sum(1)
