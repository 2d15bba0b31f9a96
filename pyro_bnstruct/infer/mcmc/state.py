"""The present state of a run's chains."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np
import torch

from ...space.table import ScoreTable
from .chains import Chains
from .ladder import Ladders


class ExtraState(Protocol):
    """What the chains carry beside their graphs. Only the target looks inside."""

    def __getitem__(self, chains: np.ndarray) -> Self:
        """Copy the state of the chains with these numbers."""

    def to_keep(self) -> tuple[np.ndarray, ...]:
        """Give the arrays, by chain, that a kept draw needs."""


@dataclass(frozen=True, eq=False)
class State:
    """The graphs, temperatures and any further state of all chains.

    The ladders heat the graphs of `chains`, unless there are `orders`. Then they heat the order of
    each graph, and the moves of graphs apply only to the cold level. Orders are [chains, nodes], as
    `OrderSums` codes them.

    `extra` is whatever else the target gives each chain. Such chains are not heated.
    """

    chains: Chains
    ladders: Ladders
    orders: torch.Tensor | None = None
    extra: ExtraState | None = None

    @classmethod
    def at(
        cls, table: ScoreTable, graphs: torch.Tensor, orders: torch.Tensor | None = None
    ) -> State:
        """Start at [ladders, levels, nodes] graphs, and any orders that they fit."""
        count, levels, _ = graphs.shape
        return cls(
            Chains(table, graphs.flatten(0, 1).contiguous()),
            Ladders.fresh(count, levels, table.device),
            None if orders is None else orders.flatten(0, 1).contiguous(),
        )

    @property
    def graphs(self) -> torch.Tensor:
        """The table rows of all graphs, [ladders, levels, nodes]."""
        rows = self.chains.rows
        return rows[:, None] if len(rows) == self.ladders.count else rows[self.ladders.slots]

    @property
    def cold(self) -> State:
        """The cold graphs alone, as ladders of one level."""
        return State.at(self.chains.table, self.graphs[:, :1])

    def with_cold(self, cold: State) -> State:
        rows = self.chains.rows.index_copy(0, self.ladders.slots[:, 0], cold.chains.rows)
        return replace(self, chains=Chains(self.chains.table, rows))


@dataclass(frozen=True)
class Info:
    """A record of what one step did.

    `changed` is [ladders, levels that it moved]. After swaps, `swap_chance` is
    [ladders, levels - 1], and `returned` counts each ladder's completed round trips.
    """

    move: str
    changed: torch.Tensor
    swap_chance: torch.Tensor | None = None
    returned: torch.Tensor | None = None
