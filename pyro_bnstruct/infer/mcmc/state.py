"""The present state of a run's chains."""

from __future__ import annotations

from dataclasses import dataclass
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

    The ladders heat either the graphs of `chains`, or else `orders`, which are [chains, nodes] as
    `OrderSums` codes them. A ladder of orders has one unheated graph beside it.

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
        """Start at [ladders, levels, nodes] graphs, or at one level of graphs and such orders."""
        count, levels, _ = (graphs if orders is None else orders).shape
        return cls(
            Chains(table, graphs.flatten(0, 1).contiguous()),
            Ladders.fresh(count, levels, table.device),
            None if orders is None else orders.flatten(0, 1).contiguous(),
        )

    @property
    def graphs(self) -> torch.Tensor:
        """The table rows of all graphs, [ladders, their levels, nodes]."""
        rows = self.chains.rows
        return rows[:, None] if len(rows) == self.ladders.count else rows[self.ladders.slots]

    @property
    def graph_levels(self) -> torch.Tensor:
        """The level of each graph."""
        levels = self.ladders.levels
        return levels if self.orders is None else levels.new_zeros(len(self.chains))
