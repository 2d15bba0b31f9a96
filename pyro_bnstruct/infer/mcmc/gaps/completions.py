"""Each chain's own values of the missing cells."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ....threads import in_parallel
from .layout import Layout

# The cells of all chains may take this much memory. More is refused before it is allocated.
MAX_BYTES = 1 << 30
# Completions are restored in batches of about this many values.
_CHUNK = 1 << 19


@dataclass(frozen=True, eq=False)
class Completions:
    """The missing cells of all chains, in arrays whose first axis is the chain.

    `cells` has the int16 code of every cell (0 for a number), `latent` has the numbers' drawn
    columns, and `moments` has the [views, width, width] moments of the completed columns.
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
        parts = (
            *layout.packed(layout.codes, layout.columns),
            layout.moments(layout.columns[: layout.incomplete_rows]),
        )
        return cls(*(np.repeat(part[None], chains, 0) for part in parts))

    @classmethod
    def restored(cls, layout: Layout, cells: np.ndarray, latent: np.ndarray) -> Completions:
        """Rebuild completions from the arrays of `to_keep`."""
        latent = latent.astype(np.float64)
        size = max(1, _CHUNK // (layout.incomplete_rows * layout.width))

        def moments(first: int) -> np.ndarray:
            part = slice(first, first + size)
            return layout.moments(layout.incomplete_part(cells[part], latent[part])[1])

        return cls(cells, latent, np.concatenate(in_parallel(moments, range(0, len(cells), size))))

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, chains: np.ndarray) -> Completions:
        """Copy the cells of the chains with these numbers."""
        return Completions(self.cells[chains], self.latent[chains], self.moments[chains])

    def to_keep(self) -> tuple[np.ndarray, np.ndarray]:
        """Give the cells and, in single precision, the latent columns. The moments follow."""
        return self.cells, self.latent.astype(np.float32)

    def where(self, kept: np.ndarray, others: Completions) -> Completions:
        """Take these cells for the chains in the mask `kept`, and `others` for the rest."""
        mixed = others[np.arange(len(kept))]
        for name, array in vars(mixed).items():
            array[kept] = getattr(self, name)[kept]
        return mixed


def bytes_each(layout: Layout) -> int:
    return 2 * len(layout.cell_rows) + 8 * (int(layout.latent_starts[-1]) + layout.priors.size)
