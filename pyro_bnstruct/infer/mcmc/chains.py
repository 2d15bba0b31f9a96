"""The graphs that the chains are at, and who descends from whom in them."""

from __future__ import annotations

from dataclasses import dataclass

import torch

from ...graph.paths import paths
from ...space.table import ScoreTable


@dataclass(frozen=True)
class Chains:
    """`rows` is [chains, nodes] and points into the table.

    `parents` is [width, chains, nodes + 1] and repeats those rows' parents. Its last column is the
    padding node, its own only parent. Neither is ever changed in place, so an interrupt cannot
    leave a half-made move.
    """

    rows: torch.Tensor
    parents: torch.Tensor

    @classmethod
    def at(cls, table: ScoreTable, rows: torch.Tensor) -> Chains:
        parents = table.parents[rows].permute(2, 0, 1)
        return cls(rows, torch.nn.functional.pad(parents, (0, 1), value=table.nodes).contiguous())

    def __len__(self) -> int:
        return len(self.rows)

    def moved(self, table: ScoreTable, nodes: torch.Tensor, rows: torch.Tensor) -> Chains:
        """These chains, with `nodes` given `rows`: both are [chains, changes]."""
        parents = torch.embedding(table.parents, rows).permute(2, 0, 1)
        return Chains(
            self.rows.scatter(1, nodes, rows),
            self.parents.scatter(2, nodes.expand_as(parents), parents),
        )


def without_parents(parents: torch.Tensor, nodes: torch.Tensor) -> torch.Tensor:
    """`Chains.parents`, with the parents of `nodes`, [chains, count], taken away."""
    return parents.scatter(2, nodes.expand(len(parents), -1, -1), parents.shape[2] - 1)


def descent_codes(parents: torch.Tensor, nodes: torch.Tensor) -> torch.Tensor:
    """uint8 [chains, nodes + 1]. Bit i marks `nodes[chain, i]` and its descendants."""
    bits = 1 << torch.arange(nodes.shape[1], dtype=torch.uint8, device=nodes.device)
    codes = bits.new_zeros(parents.shape[1:]).scatter_(1, nodes, bits.expand_as(nodes))
    return (spread_by_squaring if nodes.is_cuda else spread_by_generation)(parents, codes)


def spread_by_generation(parents: torch.Tensor, codes: torch.Tensor) -> torch.Tensor:
    """Hand each code on to the children until nothing changes: the least arithmetic."""
    slots = parents.unbind(0)
    while True:
        spread = codes
        for slot in slots:
            spread = spread.gather(1, slot).bitwise_or_(spread)
        if torch.equal(spread, codes):
            return codes
        codes = spread


def spread_by_squaring(parents: torch.Tensor, codes: torch.Tensor) -> torch.Tensor:
    """The same codes in a fixed number of steps, so that a GPU never waits for the host."""
    size = codes.shape[1]
    adjacency = torch.zeros(len(codes), size, size, dtype=torch.bool, device=codes.device)
    adjacency.scatter_(1, parents.transpose(0, 1), True)
    return codes | (paths(adjacency) * codes[:, :, None]).sum(1, dtype=torch.uint8)
