"""The BGe score of Gaussian data."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch

from .. import progress
from ..checks import listing
from ..data.dataset import Dataset
from ..tensors import groups
from .base import Score, by_observed_rows
from .glm import half_logdet

# bnlearn's defaults: iss.mu = 1 and iss.w = variables + 2 give this prior scatter on the diagonal.
_PRIOR_SCATTER = 0.5
_CHUNK = 1 << 16


@dataclass(frozen=True)
class BGe(Score):
    """The marginal likelihood under a normal-Wishart prior, on standardised columns."""

    def cost(self, data: Dataset) -> float:
        return 1.5e-6

    def local(self, data: Dataset, children: torch.Tensor, parents: torch.Tensor) -> torch.Tensor:
        if others := [v.name for v in data.variables if v.family != "gaussian"]:
            raise ValueError(
                f"BGe scores Gaussian data, unlike the columns {listing(others, 10)}. "
                "Use score='mlik', or change `families`."
            )
        center, scale = data.center_and_scale
        scores, nodes = data.values.new_zeros(len(children)), len(data.nodes)
        for positions, observed in by_observed_rows(data, children):
            values = (data.values[observed] - center) / scale
            total = values.sum(0)
            scatter = values.T @ values - total.outer(total) / (len(values) + 1)
            scatter += _PRIOR_SCATTER * torch.eye(nodes).to(scatter)
            own_children, own_parents = children[positions].long(), parents[positions]
            own = scatter.new_empty(len(own_children))
            for size, places in groups((own_parents < nodes).sum(1)):
                for part in places.split(_CHUNK):
                    family = torch.cat([own_parents[part, :size], own_children[part, None]], 1)
                    block = scatter[family[:, :, None], family[:, None]]
                    own[part] = _from_scatter(block, len(values))
                    progress.advance(len(part))
            scores[positions] = own
        return scores


def _from_scatter(scatter: torch.Tensor, rows: int) -> torch.Tensor:
    """Score posterior scatter matrices of (parents..., child)."""
    parents, factor = scatter.shape[1] - 1, torch.linalg.cholesky(scatter)
    freedom = 3 + parents
    constant = (
        math.lgamma((rows + freedom) / 2)
        - math.lgamma(freedom / 2)
        - (rows * math.log(math.pi) + math.log(rows + 1)) / 2
        + (freedom + parents) * math.log(_PRIOR_SCATTER) / 2
    )
    return constant - (rows + freedom) * factor[:, -1, -1].log() - half_logdet(factor[:, :-1, :-1])
