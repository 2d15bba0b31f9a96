"""Batches of parent sets as tensors, and the hash keys that identify them.

A batch is [sets, width]. Each row lists node positions in ascending order, and is padded on the
right with the number of nodes.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import torch

from ..seeds import torch_generator


def pad_sets(sets: Sequence[Sequence[int]], nodes: int) -> torch.Tensor:
    """Build a batch of padded parent sets from lists of node positions."""
    width = max(1, *map(len, sets))
    return torch.tensor([[*sorted(s), *[nodes] * (width - len(s))] for s in sets])


def stack_sets(batches: Sequence[torch.Tensor], nodes: int) -> torch.Tensor:
    """Concatenate batches of padded sets that differ in width."""
    width = max(batch.shape[1] for batch in batches)
    pad = torch.nn.functional.pad
    return torch.cat([pad(batch, (0, width - batch.shape[1]), value=nodes) for batch in batches])


@lru_cache(maxsize=16)
def node_keys(nodes: int, device: torch.device) -> torch.Tensor:
    """Give each node two fixed random 64-bit keys: one as a parent, and one as a child.

    The result is [2, nodes + 1], and the padding has key 0. As in Zobrist hashing, a set's key
    combines those of its members. It is their wrapping sum, so it ignores order, and one addition
    updates it when a member joins or leaves. Among ten million sets, some two share a key with
    probability 3e-6.
    """
    keys = torch.randint(-(2**63), 2**63 - 1, (2, nodes + 1), generator=torch_generator(0))
    keys[:, nodes] = 0
    return keys.to(device)


def set_keys(sets: torch.Tensor, nodes: int) -> torch.Tensor:
    """Compute the key of each padded set in [..., width]."""
    keys = node_keys(nodes, sets.device)[0]
    total = keys.new_zeros(sets.shape[:-1])
    for column in sets.unbind(-1):
        total += keys.index_select(0, column.flatten().int()).view_as(total)
    return total


def parent_set_keys(children: torch.Tensor, parents: torch.Tensor, nodes: int) -> torch.Tensor:
    """Compute the key of each pair of a child and its parent set."""
    return set_keys(parents, nodes) + node_keys(nodes, parents.device)[1][children.long()]


def edge_sums(
    children: torch.Tensor, parents: torch.Tensor, weights: torch.Tensor, nodes: int
) -> torch.Tensor:
    """Sum, for each edge, the weights of the parent sets that hold it, as [parent, child]."""
    sums = weights.new_zeros((nodes + 1) * nodes)
    for column in parents.unbind(1):
        sums.index_add_(0, column * nodes + children, weights)
    return sums.view(-1, nodes)[:-1]


def with_common_parents(parents: torch.Tensor, nodes: int, common: int) -> torch.Tensor:
    """Add the same `common` parents, such as the covariates, to every padded set.

    They are numbered from `nodes` on, so the padding becomes `nodes + common`.
    """
    if not common:
        return parents
    added = torch.arange(nodes, nodes + common).to(parents).expand(len(parents), -1)
    return torch.cat([parents.where(parents < nodes, nodes + common), added], 1).sort(1).values
