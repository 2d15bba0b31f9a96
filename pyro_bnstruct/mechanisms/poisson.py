"""Counts whose log rate is the predictor."""

from __future__ import annotations

import math
from typing import Any

import pandas as pd
import pyro.distributions as dist
import torch

from .counts import count_quantile
from .cpd import Bounds
from .laplace import Expansion, expand_rows
from .newton import NewtonRegression
from .regression import with_shape


class LogRate:
    """The likelihood of Poisson counts, given their log rates."""

    @property
    def outputs(self) -> int:
        return 1

    def log_density(
        self, linear: torch.Tensor, shape: torch.Tensor, y: torch.Tensor
    ) -> torch.Tensor:
        # Measured from the saturated fit, the terms stay small even for huge counts.
        excess = linear[..., 0] - y.clamp(min=1).log()
        gap = torch.where(y > 0, y * (excess - excess.expm1()), -linear[..., 0].exp())
        stirling = -0.5 * (2 * math.pi * y).log() - 1 / (12 * y)
        return gap + torch.where(y > 1e4, stirling, torch.xlogy(y, y) - y - (y + 1).lgamma())

    def expansion(
        self,
        design: torch.Tensor,
        weights: torch.Tensor,
        linear: torch.Tensor,
        shape: torch.Tensor,
        y: torch.Tensor,
    ) -> Expansion:
        mean = linear[..., 0].exp()
        return expand_rows(design, weights, [y - mean], [[mean]])


class Poisson(LogRate, NewtonRegression):
    name = "Poisson"
    multiplies = True

    def suits(self, parents: tuple[int, ...]) -> bool:
        data = self.marginal
        return self.rows.total > 0 and data.whole and data.low >= 0 and not data.constant

    @property
    def usual_intercept(self) -> float:
        return math.log(self.marginal.mean + 0.5 / self.marginal.total)

    def rate(self, linear: torch.Tensor) -> torch.Tensor:
        return linear[..., 0].exp()

    def distribution(self, linear: torch.Tensor, shape: torch.Tensor) -> Any:
        return dist.Poisson(self.rate(linear))

    def quantile(
        self, linear: torch.Tensor, shape: torch.Tensor, noise: torch.Tensor
    ) -> torch.Tensor:
        return count_quantile(self.rate(linear), noise.new_zeros(()), noise)

    def noise(self, linear: torch.Tensor, shape: torch.Tensor, y: torch.Tensor) -> Bounds:
        upper = torch.special.gammaincc(y + 1, self.rate(linear))
        return (upper - self.log_prob(linear, shape, y).exp()).clamp(min=0), upper

    def in_units(self, coefficients: pd.DataFrame, shape: torch.Tensor) -> pd.DataFrame:
        return with_shape(coefficients, "log rate", {})
