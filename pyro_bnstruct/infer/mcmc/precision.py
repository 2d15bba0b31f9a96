"""How well independent ladders pin down each edge."""

from __future__ import annotations

from dataclasses import dataclass, replace

import torch

from ...graph.draws import GraphDraws
from .thresholds import MAX_R_HAT, RARE_EDGE


@dataclass(frozen=True)
class EdgePrecision:
    """The Monte Carlo error of each edge probability, in [parent, child] matrices.

    `se` is the standard error. It comes from the spread of the ladders' means, so it holds whatever
    the autocorrelation. `ess` is the effective sample size. `r_hat` is split R-hat, which is
    infinite where half ladders differ and none of them moves. `dissent` is the furthest that one
    ladder's mean lies from the mean of all.

    An edge that never varies has an `se` of 0, an `r_hat` of 1 and the full `ess`.
    """

    probs: torch.Tensor
    se: torch.Tensor
    ess: torch.Tensor
    r_hat: torch.Tensor
    dissent: torch.Tensor

    @classmethod
    def of(cls, draws: GraphDraws) -> EdgePrecision:
        length, half = len(draws.choices), len(draws.choices) // 2
        if half < 2 or draws.ladders < 2:
            unknown = torch.full((draws.nodes, draws.nodes), torch.nan, dtype=torch.float64)
            return cls(draws.edge_probs(), unknown, unknown, unknown, unknown)
        early, late = draws.edge_frequencies(slice(half)), draws.edge_frequencies(slice(half, None))
        means = (early * half + late * (length - half)) / length
        probs = means.mean(0)
        se = (((means - probs) ** 2).sum(0) / (draws.ladders - 1) / draws.ladders).sqrt()

        halves = torch.cat([early, late])
        within = (halves * (1 - halves)).mean(0) * half / (half - 1)
        between = ((halves - halves.mean(0)) ** 2).sum(0) / (len(halves) - 1)
        r_hat = ((half - 1) / half + between / within).sqrt().nan_to_num(1, posinf=torch.inf)
        ess = (probs * (1 - probs) / se**2).nan_to_num(len(draws)).clamp(max=len(draws))
        dissent = (means - probs).abs().amax(0)
        matrix = draws.edge_matrix
        return cls(
            matrix(probs), matrix(se), matrix(ess, len(draws)), matrix(r_hat, 1), matrix(dissent)
        )

    @classmethod
    def of_independent(cls, probs: torch.Tensor, count: float) -> EdgePrecision:
        """Describe the edge frequencies of independent draws. Exact ones have infinitely many."""
        ones, se = torch.ones_like(probs), (probs * (1 - probs) / count).sqrt()
        return cls(probs, se, count * ones, ones, 0 * ones)

    def no_better_than(self, other: EdgePrecision) -> EdgePrecision:
        """Keep these probabilities, and give each edge the worse of the two sets of errors."""
        return replace(
            self,
            se=self.se.maximum(other.se),
            ess=self.ess.minimum(other.ess),
            r_hat=self.telling_r_hat.maximum(other.telling_r_hat),
            # A rare edge is exempt from R-hat, unless its dissent is high.
            dissent=self.dissent.masked_fill(other.telling_r_hat > MAX_R_HAT, 1),
        )

    @property
    def largest_se(self) -> float:
        return float(self.se.max())

    @property
    def telling_r_hat(self) -> torch.Tensor:
        """R-hat, set to 1 for an edge near 0 or 1 unless some ladder mostly says the opposite."""
        rare = ((self.probs - 0.5).abs() > 0.5 - RARE_EDGE) & (self.dissent <= 0.5)
        return self.r_hat.masked_fill(rare, 1)

    @property
    def largest_r_hat(self) -> float:
        return float(self.telling_r_hat.max())
