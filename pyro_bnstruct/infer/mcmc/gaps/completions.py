"""Each chain's own values of the missing cells."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .layout import Layout

MAX_BYTES = 1 << 30


@dataclass(frozen=True, eq=False)
class Completions:
    """By chain: the int16 codes of all `cells` (0 for a number), the numbers' `latent` columns, and
    the [views, width, width] `moments` of the completed columns.
    """

    cells: np.ndarray
    latent: np.ndarray
    moments: np.ndarray

    @classmethod
    def provisional(cls, layout: Layout, chains: int) -> Completions:
        if chains * (size := bytes_each(layout)) > MAX_BYTES:
            raise ValueError(
                f"Each chain's missing cells take {size / 1e6:,.0f} MB, and {chains} chains may "
                f"take {MAX_BYTES / 1e6:,.0f}. Use fewer ladders, rows or columns."
            )
        parts = (*layout.packed(layout.codes, layout.columns), layout.moments(layout.columns))
        return cls(*(np.repeat(part[None], chains, 0) for part in parts))

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, chains: np.ndarray) -> Completions:
        """Copies, of the chains with these numbers."""
        return Completions(self.cells[chains], self.latent[chains], self.moments[chains])

    def to_keep(self) -> tuple[np.ndarray, np.ndarray]:
        """The moments follow from the rest, and single precision is enough for a kept draw."""
        return self.cells, self.latent.astype(np.float32)

    def where(self, kept: np.ndarray, others: Completions) -> Completions:
        """These for the chains in a mask, and the others for the rest."""
        mixed = others[np.arange(len(kept))]
        for name, array in vars(mixed).items():
            array[kept] = getattr(self, name)[kept]
        return mixed


def bytes_each(layout: Layout) -> int:
    return 2 * len(layout.cell_rows) + 8 * (int(layout.latent_starts[-1]) + layout.priors.size)
