"""The groups of nodes whose order matters, and the weights of their orders.

An edge between two strongly connected components of the allowed edges lies on no cycle. So the
components have a fixed order, such as that of the tiers, and each orders its own nodes.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import torch

from ...graph.paths import paths
from ...space.constraints import Constraints
from ...space.table import ScoreTable
from ...tensors import groups, log_sums_at, log_sums_over_subsets
from ..mcmc.orders.sums import OrderWeights
from ..mcmc.thresholds import ORDER_CELLS


def components(space: Constraints) -> list[torch.Tensor]:
    """List the nodes of each component, in an order that every allowed edge follows."""
    nodes = len(space.allowed)
    reach = paths(torch.from_numpy(space.allowed)) | torch.eye(nodes, dtype=torch.bool)
    first_member = (reach & reach.T).byte().argmax(0)
    return [members for _, members in groups(reach.sum(0) * nodes + first_member)]


def set_codes(table: ScoreTable, node: int, members: torch.Tensor) -> torch.Tensor:
    """Write a node's parent sets as bit masks, in which bit i stands for `members[i]`."""
    bits = members.new_zeros(table.nodes + 1)
    bits[members] = 1 << torch.arange(len(members), device=table.device)
    bits[-1] = 0
    return bits[table.parents[table.rows(node)]].sum(1)


def sums_within(table: ScoreTable, node: int, members: torch.Tensor) -> torch.Tensor:
    """Give, for each subset of `members`, the log weight of the sets that use no other member."""
    codes, weights = set_codes(table, node, members), table.log_weights[table.rows(node)]
    return log_sums_over_subsets(
        log_sums_at(codes, weights, 1 << len(members)), range(len(members))
    )


@dataclass(frozen=True, eq=False)
class Component(OrderWeights):
    """The weights of the orders of the nodes `members`, which it numbers from 0.

    The parents that `table` lists outside the component always come earlier, and are summed out.
    """

    table: ScoreTable
    members: torch.Tensor
    candidates: torch.Tensor

    @classmethod
    def of(cls, table: ScoreTable, space: Constraints, members: torch.Tensor) -> Component:
        """Take as candidates the members that `space` allows, as many as memory holds."""
        allowed = torch.from_numpy(space.allowed).T[members[:, None], members]
        size = min(int(allowed.sum(1).max()), int(math.log2(ORDER_CELLS / len(members))))
        kept, candidates = allowed.byte().sort(dim=1, descending=True, stable=True)
        candidates = candidates.where(kept.bool(), len(members))[:, :size]
        return cls(table, members.to(table.device), candidates.to(table.device))

    @cached_property
    def within(self) -> torch.Tensor:
        names = torch.nn.functional.pad(self.members, (0, 1), value=self.table.nodes)
        pairs = zip(self.members.tolist(), names[self.candidates], strict=True)
        return torch.cat([sums_within(self.table, node, own) for node, own in pairs])

    def log_weights(self, places: torch.Tensor) -> torch.Tensor:
        """Give the log weight of each order, from the [orders, all nodes] places."""
        return self.look_up(self.coded(places[:, self.members].argsort(1).argsort(1))).sum(1)
