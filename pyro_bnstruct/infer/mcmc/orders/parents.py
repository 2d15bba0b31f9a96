"""Draws of each node's parents among its predecessors, from all the rows of a table."""

from __future__ import annotations

import math

import torch

from ....seeds import pick
from ....space.table import ScoreTable
from .. import compiled
from ..compiled import orders as in_c

# To bound the memory, at most this many pairs of an order and a parent are compared at once.
_CHUNK = 1 << 22


def draw_parents(
    table: ScoreTable, places: torch.Tensor, noise: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Draw a graph for each order, in proportion to its weight among the graphs that fit the order.

    `places` and the uniform `noise` are [orders, nodes].

    Returns:
        The [orders, nodes] table rows, and the log summed weight of the graphs that fit each order.
    """
    loop = in_c.draw_node_parents if compiled.serves(table.device) else draw_node_parents
    rows, totals = torch.empty_like(places), torch.zeros_like(noise[:, 0])
    for node, start in enumerate(table.starts[:-1]):
        own = table.rows(node)
        picked, sums = loop(
            table.parents[own], table.log_weights[own], later_than(places, node), noise[:, node]
        )
        rows[:, node] = start + picked
        totals += sums
    return rows, totals


def later_than(places: torch.Tensor, node: int) -> torch.Tensor:
    """Mark the nodes that follow `node` in each order. A last, false column is the padding's."""
    return torch.nn.functional.pad(places > places[:, node, None], (0, 1))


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
