"""The few draws whose missing cells a run keeps."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..thresholds import HELD_FAST, KEPT_BYTES, KEPT_COMPLETIONS, LEAST_DRAWS_PER_LADDER
from .completions import Completions
from .layout import Layout

Kept = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Some chains' parent sets, cells and latent columns."""


@dataclass(frozen=True, eq=False)
class CellSample:
    """All chains' table rows, cells and latent columns, from `every` so many sweeps."""

    kept: tuple[Kept, ...] = ()
    every: int = 1

    def offered(self, sweep: int, rows: np.ndarray, completions: Completions) -> CellSample:
        """With these, if it is their turn. When full, it keeps every second."""
        if sweep % self.every:
            return self
        kept = (*self.kept, (rows, completions.cells, completions.latent.astype(np.float32)))
        count, size = len(kept) * len(rows), len(kept) * sum(part.nbytes for part in kept[-1])
        (fewest, most), (usual, largest) = KEPT_COMPLETIONS, KEPT_BYTES
        if len(kept) > 1 and (count > most or size > (usual if count > fewest else largest)):
            return CellSample(kept[1::2], 2 * self.every)
        return CellSample(kept, self.every)

    def held_fast(self, layout: Layout) -> list[int]:
        """The numbers with a cell that hardly ever moved. Chains would agree on made-up values."""
        if (len(self.kept) - 1) * self.every < LEAST_DRAWS_PER_LADDER / 2:
            return []
        still = (self.kept[0][2] == self.kept[-1][2]).mean(0) > HELD_FAST
        return np.unique(
            layout.latent_starts.searchsorted(np.flatnonzero(still), "right") - 1
        ).tolist()
