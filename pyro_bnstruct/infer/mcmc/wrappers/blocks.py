"""The wrapper that lays out the arrays for blocks.c."""

from __future__ import annotations

import numpy as np
import torch

from .... import compiled
from ....effort import work
from ....threads import in_parallel, shares_of
from ..chains import Chains
from ..dag_groups import dag_groups
from ..heated import Heated, Listing
from ..shortlists import Shortlists


def resample(
    chains: Chains,
    heated: Heated,
    shortlists: Shortlists,
    listing: Listing,
    chosen: np.ndarray,
    noise: torch.Tensor,
) -> tuple[torch.Tensor, torch.Tensor]:
    """Do the work of `block.resample` in C, with the same arguments and results."""
    banded, groups = heated.banded, dag_groups(chosen.shape[1], noise.device)
    rows, changes = chains.rows.numpy().copy(), np.zeros(len(chains))
    sizes = (*rows.shape, *listing.members.shape[2:], *chosen.shape, noise.shape[3])
    arrays = compiled.buffers(
        *(listing.levels, listing.betas, noise, chosen),
        *(
            banded.table.parents,
            banded.bands,
            banded.relative,
            listing.offsets,
            listing.band_counts,
        ),
        *(listing.rows, listing.counts, listing.members, listing.bands),
        *(listing.weights, shortlists.lots, shortlists.lot_starts, shortlists.lot_counts),
        *(shortlists.boosts, groups.options, groups.masks, groups.nodes_of_options),
    )
    sizes = (
        *sizes,
        listing.offsets.shape[2],
        len(groups.options),
        len(groups.masks),
        len(listing.rows),
    )

    def resample_part(part: slice) -> None:
        compiled.loops.resample_blocks((*sizes, part.start, part.stop), rows, changes, *arrays)

    values = len(rows) * chosen.size * listing.members[0, 0].numel()
    in_parallel(resample_part, shares_of(len(rows), work(values=values)))
    return torch.from_numpy(rows), torch.from_numpy(changes)
