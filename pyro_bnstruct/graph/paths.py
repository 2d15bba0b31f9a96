"""Reachability in batches of graphs. No other module walks the edges of a graph to find a path.

Most functions take the graphs as `parents`, [graphs, nodes, width], in which each node's parents
are padded with the number of nodes.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from itertools import cycle

import torch
from torch.nn.functional import pad


def paths(adjacency: torch.Tensor) -> torch.Tensor:
    """Mark, as boolean [..., from, to], where a directed path of one or more edges exists.

    This is the transitive closure, computed by repeated squaring.
    """
    reach = adjacency.float()
    for _ in range((adjacency.shape[-1] - 1).bit_length()):
        longer = (reach + reach @ reach).clamp(max=1)
        # Testing for an early end would make a GPU wait for the host.
        if not reach.is_cuda and torch.equal(longer, reach):
            break
        reach = longer
    return reach.bool()


def by_slot(parents: torch.Tensor) -> torch.Tensor:
    """Lay graphs out as [width, graphs, nodes + 1], so that slot k holds each node's kth parent.

    The padding becomes a further node, which is its own parent.
    """
    return pad(parents.permute(2, 0, 1), (0, 1), value=parents.shape[1]).contiguous()


def slot_adjacency(slots: torch.Tensor) -> torch.Tensor:
    """Turn graphs that are laid out `by_slot` into boolean [graphs, parent, child] matrices.

    The matrices include the padding node.
    """
    _, count, size = slots.shape
    adjacency = torch.zeros(count, size, size, dtype=torch.bool, device=slots.device)
    return adjacency.scatter_(1, slots.transpose(0, 1), True)


def inherited(slots: torch.Tensor, marks: torch.Tensor) -> torch.Tensor:
    """Give each node the bitwise OR of its own marks and those of all its ancestors.

    The graphs are laid out `by_slot` on the CPU, and `marks` is [graphs, nodes + 1, ...].
    """
    width, graphs, size = slots.shape
    places = (slots + size * torch.arange(graphs)[:, None]).flatten(1).unbind(0)
    flat, last, still = marks.flatten(0, 1), b"", 0
    for parent in cycle(places):
        flat = flat.index_select(0, parent).bitwise_or_(flat)
        # The loop ends once a pass over all slots changes nothing. Bytes compare many times faster
        # than tensors do.
        now = flat.numpy().tobytes()
        last, still = now, (still + 1) * (now == last)
        if still == width:
            break
    return flat.view_as(marks)


def inherited_by_squaring(slots: torch.Tensor, marks: torch.Tensor) -> torch.Tensor:
    """Compute `inherited` in a fixed number of steps, so that a GPU never waits for the host.

    `marks` is uint8 [graphs, nodes + 1]. A sum stands in for the bitwise OR, so no two nodes of a
    graph may share a bit.
    """
    return marks | (paths(slot_adjacency(slots)) * marks[:, :, None]).sum(1, dtype=torch.uint8)


def descendants(
    parents: torch.Tensor, nodes: Iterable[int], cut: Collection[int] = ()
) -> torch.Tensor:
    """Mark these nodes and their descendants in each graph, without the edges into `cut`."""
    slots = by_slot(parents)
    if cut:
        slots[..., list(cut)] = parents.shape[1]
    marks = torch.zeros_like(slots[0], dtype=torch.bool)
    marks[:, list(nodes)] = True
    return inherited(slots, marks)[:, :-1]


def ancestors(
    parents: torch.Tensor, nodes: Iterable[int], cut: Collection[int] = ()
) -> torch.Tensor:
    """Mark these nodes and their ancestors in each graph, without the edges into `cut`.

    The search is breadth first, so it visits each node of each graph once at most.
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


def largest_of_parents(parents: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    """Give each node the largest of its parents' [graphs, nodes] values, or 0 if it has none."""
    return pad(values, (0, 1)).gather(1, parents.flatten(1)).view_as(parents).amax(2)


def longest_paths(parents: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
    """Find the largest sum of `lengths` along a path that ends at each node.

    `lengths` is [graphs, nodes] and positive. The graphs must have no cycles.
    """
    total = lengths
    while not torch.equal(longer := largest_of_parents(parents, total) + lengths, total):
        total = longer
    return total


def is_acyclic(parents: torch.Tensor) -> torch.Tensor:
    """Mark the graphs without a cycle. Nodes are cleared in turn, once all their parents are."""
    left = torch.ones_like(parents[..., 0], dtype=torch.uint8)
    while not torch.equal(fewer := largest_of_parents(parents, left), left):
        left = fewer
    return ~left.bool().any(1)
