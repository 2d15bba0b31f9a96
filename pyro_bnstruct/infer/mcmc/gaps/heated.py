"""The weights of parent sets, scored on each chain's own values of the missing cells."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch

from ....tensors import dense_ranks
from ..chains import Chains
from ..generator import Generator
from ..heated import BAND_NATS, Heated, Listing
from ..shortlists import Shortlists
from ..thresholds import DRAWN_PLACES
from .completions import Completions
from .model import GapModel


@dataclass(frozen=True, eq=False)
class CompletedWeights(Heated):
    """Weights that are computed afresh from each chain's completed data.

    The table supplies only the parent sets and their prior, since its scores are provisional.
    """

    model: GapModel
    completions: Completions

    def _with_prior(self, scores: np.ndarray, rows: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(scores) + self.table.log_priors(rows)

    def _common(self, rows: torch.Tensor) -> torch.Tensor:
        return self._with_prior(self.model.common_scores(self.completions, rows.numpy()), rows)

    def log_weights(self, rows: torch.Tensor) -> torch.Tensor:
        scores = self.model.scores(self.completions, rows.numpy())
        return self.chain_betas[:, None] * self._with_prior(scores, rows)

    def node_log_weights(self, node: int) -> torch.Tensor:
        return self.chain_betas[:, None] * self._common(
            torch.arange(*self.table.starts[node : node + 2])
        )

    def listing(self, generator: Generator, chains: Chains, shortlists: Shortlists) -> Listing:
        """Score the shortlists on each chain's cells.

        Scoring is costly, so each chain draws its unlisted sets once for all of its blocks.
        """
        table, (count, nodes) = self.table, chains.rows.shape
        noise = generator.uniform(count, nodes, DRAWN_PLACES)
        more, boosts = shortlists.drawn(torch.arange(nodes), chains.rows, noise)
        scores = self.model.scores(self.completions, more.numpy(), (boosts > 0).numpy())
        listed = self._common(shortlists.listed.flatten()).view(count, nodes, -1)
        rows = torch.cat([shortlists.listed.expand_as(listed), more], 2)
        used = torch.arange(shortlists.length) < shortlists.counts[:, None]
        boosts = torch.cat([used.expand_as(listed), boosts], 2)

        logs = torch.cat([listed, self._with_prior(scores, more)], 2).where(boosts > 0, -torch.inf)
        below_best = (logs - logs.amax(2, keepdim=True)).where(boosts > 0, 0)
        centres = ((below_best / BAND_NATS).ceil() - 0.5) * BAND_NATS
        bands = torch.zeros_like(rows)
        if centres.min() < -BAND_NATS:
            bands = dense_ranks(-centres.flatten(0, 1)).view_as(rows)
        band_counts = bands.amax((0, 2)).numpy() + 1
        return Listing(
            rows=rows,
            members=torch.embedding(table.short_parents, rows).mT.contiguous(),
            bands=bands,
            offsets=centres.new_zeros(count, nodes, band_counts.max()).scatter_(2, bands, centres),
            band_counts=band_counts,
            counts=torch.full_like(shortlists.counts, rows.shape[2]),
            weights=((below_best - centres) * self.chain_betas[:, None, None]).exp_().mul_(boosts),
            betas=self.chain_betas,
            levels=torch.arange(count),
            draws=False,
        )
