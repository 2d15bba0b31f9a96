"""One node's list of parent sets, and its pruning with a certified bound."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache

import torch

from ..graph.parent_sets import node_keys, set_keys, stack_sets
from ..tensors import KeyIndex
from .constraints import Constraints


@dataclass(frozen=True, eq=False)
class ParentSets:
    """One node's parent sets, with links from each to its subsets.

    `members` is int16 of shape [sets, width], padded as for `Score.local`. `subsets[j, s]` is the
    position of set s without its j-th optional member. It is -1 if there is no such member, or if
    that subset is not listed.
    """

    members: torch.Tensor
    subsets: torch.Tensor

    @classmethod
    def complete(cls, constraints: Constraints, child: int, device: torch.device) -> ParentSets:
        """List every parent set that the constraints allow."""
        nodes, optional = len(constraints.limits), constraints.optional(child)
        pattern = all_sets(len(optional), constraints.room(child), device)
        names = torch.tensor([*optional, nodes], dtype=torch.int16, device=device)
        members = names[pattern.members.int()]
        if len(required := constraints.required[:, child].nonzero()[0]):
            fixed = torch.tensor(required).to(members).expand(len(members), -1)
            members = torch.cat([members, fixed], 1).sort(1).values
        return cls(members, pattern.subsets)

    @classmethod
    def listed(cls, members: torch.Tensor, nodes: int) -> ParentSets:
        """Link any list of distinct padded sets to their subsets."""
        keys = set_keys(members, nodes)
        removed = node_keys(nodes, members.device)[0][members.T.long()].contiguous()
        return cls(members, KeyIndex(keys).find(keys - removed).where(nodes > members.T, -1))

    def prune(self, log_weights: torch.Tensor, budget: float) -> tuple[torch.Tensor, float]:
        """Mark the sets to keep, and bound the posterior probability of the rest within `budget`.

        Removing parents keeps a graph acyclic, so P(parents = S) is at most w(S) over the summed
        weight of the subsets of S. The sets with the smallest such ratios are dropped.
        """
        possible = log_weights > -math.inf
        if budget == 0:
            return possible, 0.0
        # After pass j, a set's total covers the subsets that differ in its first j members only.
        # Position -1 is the appended zero weight.
        totals = torch.nn.functional.pad(log_weights, (0, 1), value=-math.inf)
        for subset in self.subsets:
            totals[:-1] = torch.logaddexp(totals[:-1], totals[subset])
        ratios = (log_weights - totals[:-1]).exp().where(possible, 0)
        # Non-negative floats sort as their bits do, and integers sort faster.
        order = ratios.view(torch.int64).argsort(stable=True)
        spent = ratios[order].cumsum(0)
        dropped = int(torch.searchsorted(spent, budget, right=True))
        possible[order[:dropped]] = False
        return possible, float(spent[dropped - 1]) if dropped else 0.0

    def closure(self, kept: torch.Tensor) -> torch.Tensor:
        """Extend the mask `kept` to every listed subset of a kept set."""
        closed = torch.nn.functional.pad(kept, (0, 1))
        for _ in self.subsets:
            closed[self.subsets[:, closed[:-1]]] = True
        return closed[:-1]


@lru_cache(maxsize=8)
def all_sets(options: int, room: int, device: torch.device) -> ParentSets:
    """List the sets of at most `room` members out of range(options), padded with `options`."""
    layers = [torch.full((1, 1), options, dtype=torch.int16, device=device)]
    everyone = torch.arange(options, dtype=torch.int16, device=device)
    for size in range(1, room + 1):
        if size == 1:
            layers.append(everyone[:, None])
        else:
            stem, last = (layers[-1][:, -1:] < everyone).nonzero().unbind(1)
            layers.append(torch.cat([layers[-1][stem], everyone[last, None]], 1))
    return ParentSets.listed(stack_sets(layers, options), options)
