"""Random topological orders of graphs."""

from __future__ import annotations

import torch
from torch.nn.functional import pad

from ...graph.paths import longest_paths
from ..mcmc.generator import Generator

# This many Gibbs sweeps move most nodes several times, which is enough to forget the start.
_SWEEPS = 16
# To bound the memory, at most this many nodes of all graphs are ordered at once.
_CHUNK = 1 << 18


def random_places(parents: torch.Tensor, ranks: torch.Tensor, generator: Generator) -> torch.Tensor:
    """Draw an order for each graph, nearly uniformly among those that follow its edges.

    `parents` is [graphs, nodes, width], and the result has the [graphs, nodes] places. Nodes of a
    lower rank come first, and no edge may lead to a lower rank.
    """
    nodes, times = len(ranks), []
    for part in parents.split(max(1, _CHUNK // nodes)):
        of_its_rank = pad(ranks, (0, 1))[part.long()] == ranks[:, None]
        times.append(_random_times(part.long().where(of_its_rank, nodes), generator))
    return (ranks + torch.cat(times)).argsort(1).argsort(1)


def _random_times(parents: torch.Tensor, generator: Generator) -> torch.Tensor:
    """Give each node a time between 0 and 1 that is later than its parents'.

    In a sweep, the nodes that outbid all their neighbours draw their times anew, uniformly between
    their last parent's and their first child's.
    """
    graphs, nodes, _ = parents.shape
    times = longest_paths(parents, 1e-9 + generator.uniform(graphs, nodes))
    times = (times / (times.amax(1, keepdim=True) + 0.5)).flatten()
    graph, child, _ = edges = (parents < nodes).nonzero(as_tuple=True)
    tails, heads = graph * nodes + parents[edges], graph * nodes + child
    for _ in range(_SWEEPS):
        bids, noise = generator.uniform(2, len(times))
        low = torch.zeros_like(times).scatter_reduce_(0, heads, times.take(tails), "amax")
        high = torch.ones_like(times).scatter_reduce_(0, tails, times.take(heads), "amin")
        outbid = tails.where(bids.take(tails) < bids.take(heads), heads)
        times = low.lerp_(high, noise).index_copy_(0, outbid, times.take(outbid))
    return times.view(graphs, nodes)
