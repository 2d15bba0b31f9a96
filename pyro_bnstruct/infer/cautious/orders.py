"""Random topological orders of graphs."""

from __future__ import annotations

import torch
from torch.nn.functional import pad

from ...graph.paths import longest_paths
from ...threads import in_parallel
from ..mcmc.generator import Generator

# This many Gibbs sweeps move most nodes several times, which is enough to forget the start.
_SWEEPS = 16
# At most this many nodes of all graphs are ordered at once, so that they stay in the cache.
_CHUNK = 1 << 15


def random_places(parents: torch.Tensor, ranks: torch.Tensor, generator: Generator) -> torch.Tensor:
    """Draw an order for each graph, nearly uniformly among those that follow its edges.

    `parents` is [graphs, nodes, width], and the result has the int16 [graphs, nodes] places. Nodes
    of a lower rank come first, and no edge may lead to a lower rank.
    """
    nodes, parts = len(ranks), parents.split(max(1, _CHUNK // len(ranks)))

    def placed(job: tuple[torch.Tensor, int]) -> torch.Tensor:
        part, own = job[0].long(), Generator(job[1], 0, parents.device)
        part = part[..., : max(1, int((part < nodes).flatten(0, 1).any(0).sum()))]
        of_its_rank = pad(ranks, (0, 1))[part] == ranks[:, None]
        times = _random_times(part.where(of_its_rank, nodes), own)
        return (ranks + times).argsort(1).argsort(1).short()

    seeds = generator.shared.integers(2**63, size=len(parts)).tolist()
    return torch.cat(in_parallel(placed, zip(parts, seeds, strict=True)))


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
