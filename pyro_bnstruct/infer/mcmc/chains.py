"""The chains' present graphs, and the descendants of nodes in them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property

import torch

from ...graph.paths import by_slot, inherited, inherited_by_squaring, slot_adjacency
from ...space.table import ScoreTable


@dataclass(frozen=True, eq=False)
class Chains:
    """One graph for each chain, as [chains, nodes] `rows` of the table. It is never modified."""

    table: ScoreTable
    rows: torch.Tensor

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def parents(self) -> torch.Tensor:
        """The parents by slot, as [width, chains, nodes + 1].

        The last column is the padding node, which is its own only parent.
        """
        return by_slot(self.parent_sets)

    @property
    def parent_sets(self) -> torch.Tensor:
        """The padded parent sets, as [chains, nodes, width]."""
        return torch.embedding(self.table.parents, self.rows)

    def adjacency(self) -> torch.Tensor:
        """Give the adjacency matrices, as a boolean [chains, parent, child] tensor."""
        return slot_adjacency(self.parents)[:, :-1, :-1].contiguous()

    def moved(self, nodes: torch.Tensor, rows: torch.Tensor) -> Chains:
        """Copy the chains, and give `nodes` the parent sets `rows`. Both are [chains, changes]."""
        moved = Chains(self.table, self.rows.scatter(1, nodes, rows))
        parents = torch.embedding(self.table.parents, rows).permute(2, 0, 1)
        vars(moved)["parents"] = self.parents.scatter(2, nodes.expand_as(parents), parents)
        return moved


def without_parents(parents: torch.Tensor, nodes: torch.Tensor) -> torch.Tensor:
    """Copy `Chains.parents`, and remove all parents of the [chains, count] `nodes`."""
    return parents.scatter(2, nodes.expand(len(parents), -1, -1), parents.shape[2] - 1)


def descent_codes(parents: torch.Tensor, nodes: torch.Tensor) -> torch.Tensor:
    """Mark which of the given nodes each node descends from, as uint8 [chains, nodes + 1].

    Bit i is set for `nodes[chain, i]` and its descendants.
    """
    bits = _bits(nodes.shape[1], nodes.device)
    codes = bits.new_zeros(parents.shape[1:]).scatter_(1, nodes, bits.expand_as(nodes))
    return (inherited_by_squaring if nodes.is_cuda else inherited)(parents, codes)


@cache
def _bits(count: int, device: torch.device) -> torch.Tensor:
    return 1 << torch.arange(count, dtype=torch.uint8, device=device)
