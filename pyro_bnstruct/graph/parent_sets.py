"""Parent sets, each a node with one parent set, as tensors.

A batch of parent sets is [sets, width]: each row ascending, and padded on the right with the
number of nodes.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import torch

from ..seeds import torch_generator


def pad_sets(sets: Sequence[Sequence[int]], nodes: int) -> torch.Tensor:
    """A batch of parent sets from lists of positions."""
    width = max(1, *map(len, sets))
    return torch.tensor([[*sorted(s), *[nodes] * (width - len(s))] for s in sets])


def stack_sets(batches: Sequence[torch.Tensor], nodes: int) -> torch.Tensor:
    """Concatenate batches of padded sets that differ in width."""
    width = max(batch.shape[1] for batch in batches)
    pad = torch.nn.functional.pad
    return torch.cat([pad(batch, (0, width - batch.shape[1]), value=nodes) for batch in batches])


@lru_cache(maxsize=16)
def node_keys(nodes: int, device: torch.device) -> torch.Tensor:
    """Fixed random 64-bit keys, [2, nodes + 1]: of a node as a member and as a child.

    The padding has key 0. A set's key is the wrapping sum of its members' keys, so it ignores
    order and follows an added or removed member by one addition. Two of ten million sets share a
    key with probability 3e-6.
    """
    keys = torch.randint(-(2**63), 2**63 - 1, (2, nodes + 1), generator=torch_generator(0))
    keys[:, nodes] = 0
    return keys.to(device)


def set_keys(sets: torch.Tensor, nodes: int) -> torch.Tensor:
    """The key of each padded set in [..., width]."""
    keys = node_keys(nodes, sets.device)[0]
    total = keys.new_zeros(sets.shape[:-1])
    for column in sets.unbind(-1):
        total += keys.index_select(0, column.flatten().int()).view_as(total)
    return total


def parent_set_keys(children: torch.Tensor, parents: torch.Tensor, nodes: int) -> torch.Tensor:
    """The key of each child with its parent set."""
    return set_keys(parents, nodes) + node_keys(nodes, parents.device)[1][children.long()]


def edge_sums(
    children: torch.Tensor, parents: torch.Tensor, weights: torch.Tensor, nodes: int
) -> torch.Tensor:
    """Add each parent set's weight to its edges: [parent, child]."""
    sums = weights.new_zeros((nodes + 1) * nodes)
    for column in parents.unbind(1):
        sums.index_add_(0, column * nodes + children, weights)
    return sums.view(-1, nodes)[:-1]


def with_common_parents(parents: torch.Tensor, nodes: int, common: int) -> torch.Tensor:
    """Add to padded sets among `nodes` so many further members, numbered from `nodes` on."""
    if not common:
        return parents
    added = torch.arange(nodes, nodes + common).to(parents).expand(len(parents), -1)
    return torch.cat([parents.where(parents < nodes, nodes + common), added], 1).sort(1).values
