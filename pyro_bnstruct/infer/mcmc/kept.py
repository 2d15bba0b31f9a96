"""The few draws that a run keeps together with the chains' extra state."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .state import ExtraState
from .thresholds import KEPT_BYTES, KEPT_COUNTS

KeptDraw = tuple[np.ndarray, ...]
"""All chains' table rows at one time, followed by the arrays of their extra state."""


@dataclass(frozen=True, eq=False)
class KeptDraws:
    """Draws with their extra state, which is so large that only one in `every` sweeps is kept."""

    draws: tuple[KeptDraw, ...] = ()
    every: int = 1

    def offered(self, sweep: int, rows: np.ndarray, extra: ExtraState) -> KeptDraws:
        """Keep this draw if it is its turn. When the store is full, drop every second draw."""
        if sweep % self.every:
            return self
        kept = (*self.draws, (rows, *extra.to_keep()))
        count, size = len(kept) * len(rows), len(kept) * sum(part.nbytes for part in kept[-1])
        (fewest, most), (usual, largest) = KEPT_COUNTS, KEPT_BYTES
        if len(kept) > 1 and (count > most or size > (usual if count > fewest else largest)):
            return KeptDraws(kept[1::2], 2 * self.every)
        return KeptDraws(kept, self.every)
