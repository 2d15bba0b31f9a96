"""Random topological orders whose probability is known."""

from __future__ import annotations

import torch

from ....effort import work
from ....graph.paths import largest_of_parents, longest_paths, paths
from ....space.table import ScoreTable
from ....threads import in_parallel, shares_of
from ..chains import Chains
from ..generator import Generator


class RandomSort:
    """A distribution over the topological orders of each chain's graph.

    It takes one source at a time, in proportion to one more than its number of descendants. On a
    forest, that makes all orders equally likely.
    """

    def __init__(self, table: ScoreTable, rows: torch.Tensor) -> None:
        chains = Chains(table, rows)
        self._parents = chains.parent_sets
        self._rates = 1 + paths(chains.adjacency()).sum(2).double()

    def draw(self, noise: torch.Tensor) -> torch.Tensor:
        """Turn uniform [chains, nodes] noise into an order for each chain, as its nodes' places.

        Each node waits an exponential time after its last parent, and the times give the order.
        """
        waits = (1e-12 - (-noise).log1p()) / self._rates
        return longest_paths(self._parents, waits).argsort(1).argsort(1)

    def log_prob(self, places: torch.Tensor) -> torch.Tensor:
        ready = torch.zeros_like(self._rates)
        ready.scatter_add_(1, largest_of_parents(self._parents, places + 1), self._rates)
        taken = torch.empty_like(ready).scatter_(1, places, self._rates)
        return (taken / ((ready - taken).cumsum(1) + taken)).log().sum(1)


def sorted_places(table: ScoreTable, rows: torch.Tensor, generator: Generator) -> torch.Tensor:
    """Draw a `RandomSort` of each of the [chains, nodes] graphs, with a share for each thread."""
    noise, values = generator.uniform(*rows.shape), rows.numel() * table.nodes * rows.is_cpu

    def drawn(chains: slice) -> torch.Tensor:
        return RandomSort(table, rows[chains]).draw(noise[chains])

    return torch.cat(in_parallel(drawn, shares_of(len(rows), work(values=values))))
