"""Batches of parent sets as tensors, and the hash keys that identify them.

A batch is [sets, width]. Each row lists node positions in ascending order, and is padded on the
right with the number of nodes.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache, reduce
from itertools import combinations

import torch

from ..seeds import torch_generator
from ..tensors import distinct

# With at most this many nodes for each member of a set, a matrix product is quicker than looking up
# each pair of members.
_PRODUCT_NODES_PER_MEMBER = 5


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
    return member_sums(keys, sets.reshape(-1, sets.shape[-1])).view(sets.shape[:-1])


def parent_set_keys(children: torch.Tensor, parents: torch.Tensor, nodes: int) -> torch.Tensor:
    """Compute the key of each pair of a child and its parent set."""
    return set_keys(parents, nodes) + node_keys(nodes, parents.device)[1][children.long()]


def distinct_by_node(
    children: torch.Tensor, parents: torch.Tensor, nodes: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """Apply `distinct` to parent sets with their children, and list those of a child together."""
    first, numbers = distinct(parent_set_keys(children, parents, nodes))
    by_node = children[first].argsort(stable=True)
    return first[by_node], by_node.argsort()[numbers]


def member_sums(values: torch.Tensor, sets: torch.Tensor) -> torch.Tensor:
    """Sum the [..., nodes + 1] `values` of each padded set's members, as [..., sets]."""
    columns = sets.T.to(torch.int32, memory_format=torch.contiguous_format)
    # Whole rows are gathered far more quickly than single entries.
    by_node = values.movedim(-1, 0).contiguous()
    return reduce(torch.add, (by_node.index_select(0, column) for column in columns)).movedim(0, -1)


def pair_sums(values: torch.Tensor, sets: torch.Tensor) -> torch.Tensor:
    """Sum symmetric [nodes + 1, nodes + 1] `values` over the pairs of members of each padded set.

    The diagonal and the padding must be 0.
    """
    size, width = len(values), sets.shape[1]
    if size <= _PRODUCT_NODES_PER_MEMBER * (width - 1):
        members = values.new_zeros(len(sets), size).scatter_(1, sets.long(), 1)
        return torch.linalg.vecdot(members @ values, members) / 2
    total = values.new_zeros(len(sets))
    for first, second in combinations(
        sets.T.to(torch.int32, memory_format=torch.contiguous_format), 2
    ):
        total += values.view(-1).index_select(0, second.add(first, alpha=size))
    return total


def toggled(
    sets: torch.Tensor, members: torch.Tensor, nodes: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """Add one of `members` to each padded set, or drop it if it is there.

    Returns:
        The new sets, which are one wider, and 1 where the member was added and else 0.
    """
    pad, members = torch.nn.functional.pad, members[:, None].to(sets)
    own, added = pad(sets, (0, 1), value=nodes), (sets != members).all(1, keepdim=True)
    larger = own.minimum(members.maximum(pad(sets, (1, 0), value=-1)))
    smaller = own.where(own < members, pad(sets[:, 1:], (0, 2), value=nodes))
    return larger.where(added, smaller), added[:, 0].long()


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
