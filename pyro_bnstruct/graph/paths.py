"""Reachability in batches of graphs, given as adjacency matrices or by their parent sets."""

from __future__ import annotations

from collections.abc import Collection, Iterable

import torch


def paths(adjacency: torch.Tensor) -> torch.Tensor:
    """Boolean [..., from, to]: whether a directed path of one or more edges exists."""
    reach = adjacency.float()
    for _ in range((adjacency.shape[-1] - 1).bit_length()):
        longer = (reach + reach @ reach).clamp(max=1)
        # Looking at the result would stall a GPU.
        if not reach.is_cuda and torch.equal(longer, reach):
            break
        reach = longer
    return reach.bool()


def ancestors(
    parents: torch.Tensor, nodes: Iterable[int], cut: Collection[int] = ()
) -> torch.Tensor:
    """Boolean [graphs, nodes]: these nodes and their ancestors, without the edges into `cut`.

    `parents` is [graphs, nodes, width], padded with the number of nodes. The search is breadth
    first, so it visits each node of each graph once at most.
    """
    graphs, count, _ = parents.shape
    marked = torch.zeros(graphs, count + 1, dtype=torch.bool)
    marked[:, [*nodes, count]] = True
    opens = torch.ones(count, dtype=torch.bool)
    opens[list(cut)] = False
    frontier = marked[:, :-1] & opens
    while len((pairs := frontier.nonzero(as_tuple=True))[0]):
        before = marked.clone()
        marked[pairs[0][:, None], parents[pairs]] = True
        frontier = (marked ^ before)[:, :-1] & opens
    return marked[:, :-1]


def descendants(
    parents: torch.Tensor, nodes: Iterable[int], cut: Collection[int] = ()
) -> torch.Tensor:
    """The same for their descendants. A graph drops out as soon as a step finds no more in it."""
    graphs, count, _ = parents.shape
    marked = torch.zeros(graphs, count + 1, dtype=torch.bool)
    marked[:, list(nodes)] = True
    active = torch.arange(graphs)
    while len(active):
        own = marked[active]
        more = own.gather(1, parents.flatten(1)).view_as(parents).any(2) & ~own[:, :-1]
        more[:, list(cut)] = False
        marked[active, :-1] |= more
        if not (going := more.any(1)).all():
            active, parents = active[going], parents[going]
    return marked[:, :-1]
