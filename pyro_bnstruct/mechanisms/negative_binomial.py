"""Over-dispersed counts whose log mean is the predictor."""

from __future__ import annotations

from typing import Any

import pandas as pd
import pyro.distributions as dist
import torch
from torch.nn.functional import logsigmoid

from .counts import count_quantile
from .cpd import Bounds
from .laplace import Expansion, expand_rows
from .poisson import Poisson
from .regression import with_shape

# Above this, differences of log factorials are lost to rounding.
_LARGEST_COUNT = 1e8


class NegativeBinomial(Poisson):
    """A negative binomial regression, whose variance is mean + mean^2 / size.

    The shape parameter is the logarithm of the size.
    """

    name = "negative binomial"

    def suits(self, parents: tuple[int, ...]) -> bool:
        return super().suits(parents) and self.marginal.high < _LARGEST_COUNT

    @property
    def shape_prior(self) -> list[tuple[float, float]]:
        """A vague prior on the log size, which reaches from strong over-dispersion to little."""
        return [(1.5, 2.5)]

    def log_density(
        self, linear: torch.Tensor, shape: torch.Tensor, y: torch.Tensor
    ) -> torch.Tensor:
        y, size, logits = y.clamp(min=0), shape[..., 0].exp(), linear[..., 0] - shape[..., 0]
        # Beyond this size the distribution is Poisson to a millionth, and rounding swamps the sum
        # below, so such sizes are ruled out.
        ways = ((y + size).lgamma() - size.lgamma()).where(size < 1e3 * _LARGEST_COUNT, -torch.inf)
        return ways - (y + 1).lgamma() + y * logsigmoid(logits) + size * logsigmoid(-logits)

    def expansion(
        self,
        design: torch.Tensor,
        weights: torch.Tensor,
        linear: torch.Tensor,
        shape: torch.Tensor,
        y: torch.Tensor,
    ) -> Expansion:
        size, logits = shape[..., 0].exp(), linear[..., 0] - shape[..., 0]
        chance = logits.sigmoid()
        residual, spread = y - (y + size) * chance, (y + size) * chance * (1 - chance)
        by_size = size * ((y + size).digamma() - size.digamma() + logsigmoid(-logits))
        trigammas = (y + size).polygamma(1) - size.polygamma(1)
        own = spread - by_size - size**2 * trigammas - 2 * size * chance
        curvatures = [[spread], [size * chance - spread, own]]
        return expand_rows(design, weights, [residual, by_size - residual], curvatures)

    def distribution(self, linear: torch.Tensor, shape: torch.Tensor) -> Any:
        return dist.NegativeBinomial(shape[..., 0].exp(), logits=linear[..., 0] - shape[..., 0])

    def quantile(
        self, linear: torch.Tensor, shape: torch.Tensor, noise: torch.Tensor
    ) -> torch.Tensor:
        return count_quantile(self.rate(linear), (-shape[..., 0]).exp(), noise)

    def noise(self, linear: torch.Tensor, shape: torch.Tensor, y: torch.Tensor) -> Bounds:
        from scipy.special import betainc

        arguments = shape[..., 0].exp(), y + 1, (shape[..., 0] - linear[..., 0]).sigmoid()
        upper = torch.from_numpy(betainc(*(part.cpu().numpy() for part in arguments))).to(y)
        return (upper - self.log_prob(linear, shape, y).exp()).clamp(min=0), upper

    def in_units(self, coefficients: pd.DataFrame, shape: torch.Tensor) -> pd.DataFrame:
        return with_shape(coefficients, "log mean", {"size": shape[0].exp()})
