"""The graphs that the chains are at, and who descends from whom in them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property

import torch

from ...graph.paths import by_slot, inherited, inherited_by_squaring, slot_adjacency
from ...space.table import ScoreTable


@dataclass(frozen=True, eq=False)
class Chains:
    """`rows` is [chains, nodes] and points into the table. It is never changed in place."""

    table: ScoreTable
    rows: torch.Tensor

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def parents(self) -> torch.Tensor:
        """[width, chains, nodes + 1]. The last column is the padding node, its own only parent."""
        return by_slot(self.parent_sets)

    @property
    def parent_sets(self) -> torch.Tensor:
        """[chains, nodes, width]."""
        return torch.embedding(self.table.parents, self.rows)

    def adjacency(self) -> torch.Tensor:
        """Boolean [chains, parent, child]."""
        return slot_adjacency(self.parents)[:, :-1, :-1].contiguous()

    def moved(self, nodes: torch.Tensor, rows: torch.Tensor) -> Chains:
        """These chains, with `nodes` given `rows`: both are [chains, changes]."""
        moved = Chains(self.table, self.rows.scatter(1, nodes, rows))
        parents = torch.embedding(self.table.parents, rows).permute(2, 0, 1)
        vars(moved)["parents"] = self.parents.scatter(2, nodes.expand_as(parents), parents)
        return moved


def without_parents(parents: torch.Tensor, nodes: torch.Tensor) -> torch.Tensor:
    """`Chains.parents`, with the parents of `nodes`, [chains, count], taken away."""
    return parents.scatter(2, nodes.expand(len(parents), -1, -1), parents.shape[2] - 1)


def descent_codes(parents: torch.Tensor, nodes: torch.Tensor) -> torch.Tensor:
    """uint8 [chains, nodes + 1]. Bit i marks `nodes[chain, i]` and its descendants."""
    bits = _bits(nodes.shape[1], nodes.device)
    codes = bits.new_zeros(parents.shape[1:]).scatter_(1, nodes, bits.expand_as(nodes))
    return (inherited_by_squaring if nodes.is_cuda else inherited)(parents, codes)


@cache
def _bits(count: int, device: torch.device) -> torch.Tensor:
    return 1 << torch.arange(count, dtype=torch.uint8, device=device)
