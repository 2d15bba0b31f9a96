"""Draws of each node's parents among its predecessors, from all the rows of a table."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch.nn.functional import pad

from .... import compiled
from ....seeds import pick
from ....space.table import ScoreTable
from ..wrappers import orders as in_c

# To bound the memory, at most this many pairs of an order and a parent are compared at once.
_CHUNK = 1 << 22


def draw_parents(
    table: ScoreTable, places: torch.Tensor, noise: torch.Tensor, nodes: Sequence[int] | None = None
) -> tuple[torch.Tensor, torch.Tensor]:
    """Draw a graph for each order, in proportion to its weight among the graphs that fit the order.

    `places` and the uniform `noise` are [orders, nodes]. If `nodes` lists some, then only those
    draw, and `noise` and the result have their columns alone.

    Returns:
        The [orders, nodes] table rows, and the log summed weight of the graphs that fit each order.
    """
    loop = in_c.draw_node_parents if compiled.serves(table.device) else draw_node_parents
    nodes = range(table.nodes) if nodes is None else nodes
    rows, totals = torch.empty_like(noise, dtype=torch.int64), torch.zeros_like(noise[:, 0])
    by_node = places.T.contiguous()
    for column, node in enumerate(nodes):
        own = table.rows(node)
        # Only the node's possible parents matter. The padding is the last of those, and never
        # later.
        listed = torch.bincount(table.parents[own].flatten(), minlength=table.nodes + 1) > 0
        numbers = pad(listed[:-1].cumsum(0), (1, 0))
        later = pad(by_node[listed[:-1]] > by_node[node], (0, 0, 0, 1)).T
        picked, sums = loop(
            numbers[table.parents[own]], table.log_weights[own], later, noise[:, column]
        )
        rows[:, column] = own.start + picked
        totals += sums
    return rows, totals


def later_than(places: torch.Tensor, node: int) -> torch.Tensor:
    """Mark the nodes that follow `node` in each order. A last, false column is the padding's."""
    return pad(places > places[:, node, None], (0, 1))


def draw_node_parents(
    parents: torch.Tensor, log_weights: torch.Tensor, later: torch.Tensor, noise: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Draw, for each order, one of a node's padded sets that has no `later` member.

    Returns:
        The positions of the drawn sets, and the log summed weight of the sets that fit.
    """
    picked, sums, size = [], [], max(1, _CHUNK // parents.numel())
    for own, uniform in zip(later.split(size), noise.split(size), strict=True):
        logits = log_weights.where(~own[:, parents].any(2), -math.inf)
        sums.append(logits.logsumexp(1))
        picked.append(pick((logits - sums[-1][:, None]).exp(), uniform[:, None])[:, 0])
    return torch.cat(picked), torch.cat(sums)
