"""The random scan, which chooses the nodes that a move updates.

It is learned in warm-up, and never depends on the chains' present state.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from .thresholds import SCAN_FLOOR


@dataclass(frozen=True, eq=False)
class Scan:
    """A distribution over pairs of nodes, which favours those that gain by moving together.

    `affinity` is a symmetric [nodes, nodes] array. It sums to 1 and is positive for all pairs, so
    every block can be chosen.
    """

    affinity: np.ndarray

    @classmethod
    def along(cls, edge_weights: torch.Tensor) -> Scan:
        """Make a scan that favours the pairs with the heavier edges."""
        affinity = (edge_weights + edge_weights.T).cpu().numpy()
        affinity += SCAN_FLOOR * (affinity.sum() + 1e-3) / affinity.size
        np.fill_diagonal(affinity, len(affinity) == 1)
        return cls(affinity / affinity.sum())

    def turned(self, edge_weights: torch.Tensor, memory: float) -> Scan:
        """Make a scan along these edges, and mix in the share `memory` of this one."""
        return Scan((1 - memory) * Scan.along(edge_weights).affinity + memory * self.affinity)

    @cached_property
    def _by_node(self) -> np.ndarray:
        return self.affinity.sum(0).cumsum()

    def blocks(self, count: int, size: int, rng: np.random.Generator) -> np.ndarray:
        """Draw [count, size] nodes, each by its affinity to those before it in its block."""
        blocks = np.empty((count, min(size, len(self.affinity))), np.int64)
        noise, each = 1 - rng.random((blocks.shape[1], count, 1)), np.arange(count)[:, None]
        blocks[:, 0] = self._by_node.searchsorted(noise[0, :, 0] * self._by_node[-1])
        weights = np.zeros((count, len(self.affinity)))
        for place in range(1, blocks.shape[1]):
            weights += self.affinity[blocks[:, place - 1]]
            weights[each, blocks[:, :place]] = 0
            cumulative = weights.cumsum(1)
            blocks[:, place] = (cumulative >= noise[place] * cumulative[:, -1:]).argmax(1)
        return blocks
