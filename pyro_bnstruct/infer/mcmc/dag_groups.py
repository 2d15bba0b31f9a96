"""The DAGs on a block of nodes, sorted for summing over them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from itertools import product

import torch

BLOCK_SIZE = 4
"""The nodes whose parents are drawn together. Five would have 29,281 DAGs in place of 543."""
GROUP_TERMS = 64 * BLOCK_SIZE
"""The terms in the sum over a block's DAGs: one for each node in each of the 64 groups."""


@dataclass(frozen=True)
class DagGroups:
    """The DAGs on a block, in groups within which the nodes choose their signatures independently.

    A group fixes, for each node, the later block nodes that it descends from by way of earlier
    ones. That sorts the 543 DAGs on four nodes into 64 groups. `signatures[group, node]` marks
    the signatures left to a node; each different such mark is an option, numbered in `options`.
    The other fields are the same facts, laid out for matrix products, and as each option's bits.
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
