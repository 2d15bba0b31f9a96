"""Where the moves look. It is learned in warm-up and never depends on the chains' present state."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import torch

from ...space.table import ScoreTable
from .target import Menu

_FLOOR = 0.05
_SHORTEST_MENU = 24
_LONGEST_SHORT_MENU = 512
_LEAST_FULL_RATE = 0.05


@dataclass(frozen=True, eq=False)
class Scan:
    """`affinity` is a symmetric [nodes, nodes] array: how much two nodes gain by moving together.

    It is positive for all pairs, so every block has a chance. Each node has a full menu and a
    short one. A block step offers the full one at the node's `full_rates`, and so each table row
    at its `offer_rates`.
    """

    affinity: np.ndarray
    pair_weights: torch.Tensor
    full_menus: tuple[Menu, ...]
    short_menus: tuple[Menu, ...]
    full_rates: tuple[float, ...]
    offer_rates: torch.Tensor

    @classmethod
    def initial(cls, table: ScoreTable) -> Scan:
        """A scan along the edges that each node would choose if there were no cycles to avoid."""
        nodes = range(table.nodes)
        shares = torch.cat([table.log_weights[table.rows(v)].softmax(0) for v in nodes])
        everything = torch.arange(len(shares), device=table.device)
        menus = tuple(Menu.of(table, everything[table.rows(v)]) for v in nodes)
        always = (1.0,) * table.nodes
        scan = cls(np.zeros(1), shares, menus, menus, always, torch.ones_like(shares))
        return scan.along(table.edge_sums(shares))

    def along(self, edge_weights: torch.Tensor, memory: float = 0.0) -> Scan:
        """A scan that favours the pairs with the heavier edges, mixed with a share of this one."""
        nodes = len(edge_weights)
        affinity = edge_weights + edge_weights.T
        affinity = (affinity + _FLOOR * (affinity.sum() + 1e-3) / nodes**2).fill_diagonal_(0)
        shares = (affinity / affinity.sum()).cpu().numpy() * (1 - memory) + memory * self.affinity
        pair_weights = torch.tensor(shares.flatten(), device=self.offer_rates.device)
        return replace(self, affinity=shares, pair_weights=pair_weights)

    def shortened(self, table: ScoreTable, visits: torch.Tensor) -> Scan:
        """This scan, with short menus of the table rows that were visited most."""
        # With the sparsest graph on offer, every chain has something valid to draw.
        visits = visits.index_fill(0, table.sparsest_graph(), int(visits.max()) + 1)
        offer_rates = torch.ones_like(self.offer_rates)
        menus, rates = list(self.full_menus), [1.0] * table.nodes
        for node, full in enumerate(self.full_menus):
            own = visits[table.rows(node)]
            length = min(_LONGEST_SHORT_MENU, max(_SHORTEST_MENU, int((own > 1).sum())))
            if 2 * length < len(own):
                rows = full.rows[own.argsort(descending=True, stable=True)[:length]]
                menus[node] = Menu.of(table, rows)
                rates[node] = max(_LEAST_FULL_RATE, 0.5 * length / len(own))
                offer_rates[table.rows(node)] = rates[node]
                offer_rates[rows] = 1
        return replace(
            self, short_menus=tuple(menus), full_rates=tuple(rates), offer_rates=offer_rates
        )

    @property
    def offers_per_sweep(self) -> float:
        """How many parent sets a chain weighs, on average, while each node moves once."""
        menus = zip(self.full_menus, self.short_menus, self.full_rates, strict=True)
        return sum(
            rate * len(full.rows) + (1 - rate) * len(short.rows) for full, short, rate in menus
        )

    def menu(self, node: int, rarity: float) -> Menu:
        """The rows of the node whose offer rate is above `rarity`."""
        return (self.full_menus if rarity < self.full_rates[node] else self.short_menus)[node]

    def block(self, size: int, rng: np.random.Generator) -> list[int]:
        """Distinct nodes, each drawn by its affinity to those before it."""
        block: list[int] = []
        weights = self.affinity.sum(0)
        for noise in rng.random(min(size, len(weights))):
            cumulative = weights.cumsum()
            block.append(int(cumulative.searchsorted((1 - noise) * cumulative[-1])))
            weights = self.affinity[block[-1]] + (weights if len(block) > 1 else 0)
            weights[block] = 0
        return block
