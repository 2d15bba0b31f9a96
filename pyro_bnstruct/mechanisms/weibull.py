"""Positive amounts, such as earnings and waiting times, with a lighter tail than a log-normal's."""

from __future__ import annotations

import math

import pandas as pd
import torch

from .continuous import LEAST_NOISE, MOST_TIED, Continuous
from .laplace import Expansion, expand_rows
from .lognormal import suits_logs
from .newton import NewtonRegression
from .regression import with_shape

# The residuals of the logarithm must have a skewness below this. It is -1.14 for a Weibull and 0
# for a log-normal, and nearer to 0 the Weibull does not win.
_LEANS_LEFT = -0.3


class Weibull(Continuous, NewtonRegression):
    """A Weibull regression: the node is exp(predictor) times a power of a standard exponential.

    The power is 1 / k, where k is the Weibull shape. The shape parameter is log(k).
    """

    name = "Weibull"
    multiplies = True

    def suits(self, parents: tuple[int, ...]) -> bool:
        data = self.marginal
        if not suits_logs(data, self.rows.total) or data.commonest_share > MOST_TIED:
            return False
        deviation, skewness, _ = self.residual_moments(parents, self.rows.column(self.node).log())
        return deviation > LEAST_NOISE and skewness < _LEANS_LEFT

    @property
    def usual_intercept(self) -> float:
        return math.log(self.marginal.mean)

    @property
    def shape_prior(self) -> list[tuple[float, float]]:
        """A prior on log(k) that has the exponential distribution, k = 1, well within its range."""
        return [(0.5, 1.0)]

    def first_guess(self, design: torch.Tensor) -> torch.Tensor:
        coefficients, residuals = self.least_squares(design, self.rows.column(self.node).log())
        deviation = (residuals.square() @ self.rows.counts / self.rows.total).sqrt()
        coefficients[0] += deviation / 2
        return torch.cat([coefficients, -deviation.log()[None]])

    def _log_hazard(
        self, linear: torch.Tensor, shape: torch.Tensor, y: torch.Tensor
    ) -> torch.Tensor:
        return shape[..., 0].exp() * (y.clamp(min=1e-300).log() - linear[..., 0])

    def value(self, linear: torch.Tensor, shape: torch.Tensor, z: torch.Tensor) -> torch.Tensor:
        return (linear[..., 0] + (-torch.special.log_ndtr(-z)).log() / shape[..., 0].exp()).exp()

    def deviate(self, linear: torch.Tensor, shape: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        hazard = self._log_hazard(linear, shape, y).exp().clamp(1e-300, 700)
        below, above = -(-hazard).expm1(), (-hazard).exp()
        return torch.special.ndtri(below.minimum(above)) * (above - below).sign()

    def unrecorded_mean(self, linear: torch.Tensor, shape: torch.Tensor) -> torch.Tensor:
        return (linear[..., 0] + (1 + (-shape[..., 0]).exp()).lgamma()).exp()

    def log_density(
        self, linear: torch.Tensor, shape: torch.Tensor, y: torch.Tensor
    ) -> torch.Tensor:
        log_hazard = self._log_hazard(linear, shape, y)
        return shape[..., 0] + log_hazard - log_hazard.exp() - y.clamp(min=1e-300).log()

    def expansion(
        self,
        design: torch.Tensor,
        weights: torch.Tensor,
        linear: torch.Tensor,
        shape: torch.Tensor,
        y: torch.Tensor,
    ) -> Expansion:
        power, log_hazard = shape[..., 0].exp(), self._log_hazard(linear, shape, y)
        hazard = log_hazard.exp()
        mixed = 1 - hazard - hazard * log_hazard
        slopes = [power * (hazard - 1), 1 + log_hazard * (1 - hazard)]
        curvatures = [[power**2 * hazard], [power * mixed, -log_hazard * mixed]]
        return expand_rows(design, weights, slopes, curvatures)

    def in_units(self, coefficients: pd.DataFrame, shape: torch.Tensor) -> pd.DataFrame:
        return with_shape(coefficients, "log scale", {"shape": shape[0].exp()})
