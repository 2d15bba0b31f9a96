"""The DAGs on a block of nodes, grouped so that they are quick to sum over."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from itertools import product

import torch

BLOCK_SIZE = 4
"""How many nodes draw their parents together. Five would have 29,281 DAGs in place of 543."""
GROUP_TERMS = 64 * BLOCK_SIZE
"""The terms in the sum over a block's DAGs: one for each node in each of the 64 groups."""


@dataclass(frozen=True)
class DagGroups:
    """The DAGs on a block, in groups within which the nodes choose signatures independently.

    A parent set's signature has a bit for each block node that is a member or an ancestor of one. A
    group fixes, for each node, the later block nodes that it descends from by way of earlier ones.
    That sorts the 543 DAGs on four nodes into 64 groups.

    `signatures[group, node]` is a mask of the signatures that the group allows the node. Each
    distinct mask of a node is an option, and `options[group, node]` is its number. The other fields
    hold the same facts, laid out for matrix products and as each option's bits.
    """

    signatures: torch.Tensor
    options: torch.Tensor
    nodes_of_options: torch.Tensor
    bins_of_options: torch.Tensor
    options_of_groups: torch.Tensor
    masks: torch.Tensor


@cache
def dag_groups(size: int, device: torch.device) -> DagGroups:
    def fits(signature: int, node: int, later: tuple[int, ...]) -> bool:
        for earlier in range(node):
            signature |= later[earlier] * (signature >> earlier & 1)
        return signature >> node << node == later[node]

    keys = product(*(range(0, 1 << size, 2 << node) for node in range(size)))
    marks = torch.tensor(
        [[[fits(s, node, key) for s in range(1 << size)] for node in range(size)] for key in keys]
    ).double()
    bins = (torch.eye(size).double()[:, :, None] * marks[:, :, None, :]).flatten(2)
    bins, options = torch.unique(bins.flatten(0, 1), dim=0, return_inverse=True)
    options = options.view(-1, size)
    incidence = torch.nn.functional.one_hot(options).sum(1).double()
    masks = (bins.view(len(bins), size, -1).sum(1).long() << torch.arange(1 << size)).sum(1)
    fields = (marks, options, bins.argmax(1) >> size, bins.T, incidence.T, masks)
    return DagGroups(*(field.contiguous().to(device) for field in fields))
