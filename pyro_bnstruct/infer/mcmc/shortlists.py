"""Short lists of parent sets that stand in for each node's whole table, without bias."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch

from ...space.table import ScoreTable
from .thresholds import DRAWN_PLACES, LOTS_PER_ROW


@dataclass(frozen=True, eq=False)
class Shortlists:
    """The likeliest parent sets of each node, and a way to sample the rest.

    The first `counts[node]` entries of `listed[node]` are the node's likeliest table rows by
    `chances`. `members[node]` has their parents, as [width, length].

    Each chain adds `DRAWN_PLACES` unlisted rows. It draws them uniformly from the node's
    `lot_counts` entries of `lots`, which begin at `lot_starts` and repeat the likelier rows. A
    drawn row's weight is multiplied by its importance weight in `boosts`: one over the number of
    places that it holds on average. A listed row's boost is 0.

    A chain that is at an unlisted row puts it in the first drawn place. A Gibbs draw from the
    shortlist then leaves the posterior invariant (iterated sampling importance resampling). Chains
    must not share these draws, or they would all jump at once.
    """

    chances: torch.Tensor
    listed: torch.Tensor
    counts: torch.Tensor
    members: torch.Tensor
    lots: torch.Tensor
    lot_starts: torch.Tensor
    lot_counts: torch.Tensor
    boosts: torch.Tensor

    @classmethod
    def of(cls, table: ScoreTable, chances: torch.Tensor, length: int) -> Shortlists:
        sizes, firsts = np.diff(table.starts), np.array(table.starts[:-1])
        length, likely = min(length, int(sizes.max())), chances.cpu().numpy().astype(float)
        listed = np.arange(length) % sizes[:, None]
        for node in np.flatnonzero(sizes > length).tolist():
            own = -likely[table.rows(node)]
            best = np.argpartition(own, length)[:length]
            listed[node] = best[own[best].argsort(kind="stable")]
        listed = listed + firsts[:, None]
        likely[listed] = 0
        per_chance = LOTS_PER_ROW * sizes / (np.add.reduceat(likely, firsts) + 1e-300)
        held = 1 + (likely * per_chance.clip(max=1e100).repeat(sizes)).astype(np.int64)
        held[listed] = 0
        totals = np.add.reduceat(held, firsts)
        boosts = np.where(held, totals.repeat(sizes) / (DRAWN_PLACES * held.clip(min=1)), 0)
        # A node without lots draws the spare entry at the end, or its successor's, at no weight.
        lots = np.append(np.arange(len(held), dtype=np.int32).repeat(held), np.int32(0))
        parents = table.parents.cpu().numpy()[listed].transpose(0, 2, 1).astype(np.int16, order="C")
        arrays = (listed, sizes.clip(max=length), parents, lots, totals.cumsum() - totals, totals)
        return cls(chances, *(torch.from_numpy(a).to(table.device) for a in (*arrays, boosts)))

    @property
    def length(self) -> int:
        return self.listed.shape[1]

    @property
    def complete(self) -> bool:
        """Whether every row is listed."""
        return len(self.lots) == 1

    def drawn(
        self, nodes: torch.Tensor, present: torch.Tensor, noise: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Draw unlisted rows for [size] nodes that are at the [chains, size] `present` rows.

        The noise, the drawn rows and their boosts are all [chains, size, drawn places].
        """
        counts = self.lot_counts[nodes, None]
        rows = self.lots.take((noise * counts).long() + self.lot_starts[nodes, None]).long()
        rows[..., 0] = present.where(self.boosts.take(present) > 0, rows[..., 0])
        rows = rows.where(counts > 0, present[..., None])
        return rows, self.boosts.take(rows)
