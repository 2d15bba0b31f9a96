"""The graphs that the chains are at, and who descends from whom in them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property, reduce
from itertools import cycle

import torch

from ...graph.paths import paths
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
        parents = torch.embedding(self.table.parents, self.rows).permute(2, 0, 1)
        return torch.nn.functional.pad(parents, (0, 1), value=self.table.nodes).contiguous()

    def adjacency(self) -> torch.Tensor:
        """Boolean [chains, parent, child]."""
        return _padded_adjacency(self.parents)[:, :-1, :-1].contiguous()

    def acyclic(self) -> torch.Tensor:
        """A mask of the chains. Nodes are cleared in turn, once all their parents are."""
        cleared = torch.zeros_like(self.parents[0], dtype=torch.bool)
        cleared[:, -1] = True
        while True:
            more = reduce(torch.logical_and, (cleared.gather(1, slot) for slot in self.parents))
            if torch.equal(more, cleared):
                return cleared.all(1)
            cleared = more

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
    return (spread_by_squaring if nodes.is_cuda else spread_by_generation)(parents, codes)


@cache
def _bits(count: int, device: torch.device) -> torch.Tensor:
    return 1 << torch.arange(count, dtype=torch.uint8, device=device)


def spread_by_generation(parents: torch.Tensor, codes: torch.Tensor) -> torch.Tensor:
    """Hand each code on to the children until nothing changes: the least arithmetic."""
    slots, last, still = parents.unbind(0), b"", 0
    for slot in cycle(slots):
        codes = codes.gather(1, slot).bitwise_or_(codes)
        # Bytes compare many times faster than tensors do.
        now = codes.numpy().tobytes()
        last, still = now, (still + 1) * (now == last)
        if still == len(slots):
            break
    return codes


def spread_by_squaring(parents: torch.Tensor, codes: torch.Tensor) -> torch.Tensor:
    """The same codes in a fixed number of steps, so that a GPU never waits for the host."""
    reach = paths(_padded_adjacency(parents))
    return codes | (reach * codes[:, :, None]).sum(1, dtype=torch.uint8)


def _padded_adjacency(parents: torch.Tensor) -> torch.Tensor:
    _, count, size = parents.shape
    adjacency = torch.zeros(count, size, size, dtype=torch.bool, device=parents.device)
    return adjacency.scatter_(1, parents.transpose(0, 1), True)
