"""Parent sets that know whether a table lists them."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch.nn.functional import pad

from ...graph.parent_sets import stack_sets, toggled
from ...space.constraints import Constraints
from ...space.table import ScoreTable


class Sets(NamedTuple):
    """Padded parent sets, with the number of `strangers` and of all parents in each.

    A stranger is a parent that is no candidate of the table, or a member that has missing cells.
    """

    children: torch.Tensor
    parents: torch.Tensor
    strangers: torch.Tensor
    sizes: torch.Tensor

    def at(self, rows: torch.Tensor) -> Sets:
        """Take some of the sets, padded no wider than they need."""
        children, parents, strangers, sizes = (own.index_select(0, rows) for own in self)
        return Sets(
            children, parents[:, : int(pad(sizes, (0, 1), value=1).max())], strangers, sizes
        )

    def followed_by(self, more: Sets, nodes: int) -> Sets:
        return Sets(
            torch.cat([self.children, more.children]),
            stack_sets([self.parents, more.parents], nodes),
            torch.cat([self.strangers, more.strangers]),
            torch.cat([self.sizes, more.sizes]),
        )


class Listed:
    """Tells which parent sets have their true weight in the table of a `space`.

    Such a set lies in that space, and has none of the `incomplete` nodes in its family.
    """

    def __init__(self, space: Constraints, incomplete: torch.Tensor) -> None:
        self._incomplete, self._limits = incomplete, torch.from_numpy(space.limits)
        self._strange = ~torch.from_numpy(space.allowed) | incomplete[:, None]

    def __call__(self, sets: Sets) -> torch.Tensor:
        return (sets.strangers == 0) & (sets.sizes <= self._limits[sets.children])

    def sets_of(self, table: ScoreTable) -> Sets:
        children, parents = table.children.cpu(), table.parents.cpu()
        strangers = pad(self._incomplete, (0, 1))[parents].sum(1) + self._incomplete[children]
        return Sets(children, parents.short(), strangers, table.sizes.cpu())

    def toggled(self, sets: Sets, parents: torch.Tensor) -> Sets:
        """Add one of `parents` to each set, or drop it if it is there."""
        members, added = toggled(sets.parents, parents, len(self._limits))
        change = 2 * added - 1
        strangers = sets.strangers + change * self._strange[parents, sets.children]
        return Sets(sets.children, members, strangers, sets.sizes + change)

    def falls_short_of(self, widest: Constraints) -> torch.Tensor:
        """Mark the nodes that may have a parent set within `widest` which is not listed."""
        strange = (self._strange & torch.from_numpy(widest.allowed)).any(0) | self._incomplete
        most = torch.from_numpy(widest.limits.clip(max=widest.allowed.sum(0)))
        return strange | (most > self._limits)
