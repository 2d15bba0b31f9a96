"""Heteroscedastic normal noise, whose spread grows or shrinks with the mean."""

from __future__ import annotations

import math

import pandas as pd
import torch

from .continuous import LEAST_NOISE, MOST_TIED
from .deviates import log_normal_density
from .laplace import Expansion, expand_rows
from .location import Location
from .regression import with_shape
from .selection import widest

# Koenker's statistic exceeds this about once in a thousand times if the variance is constant.
_UNEVEN = 11.0


class Fanning(Location):
    """A normal regression whose standard deviation depends on its mean.

    The predictor is the mean of the standardised node. The log standard deviation is shape[0] +
    shape[1] * tanh(predictor), where the tanh keeps it bounded.
    """

    name = "fanning"

    @property
    def shape_prior(self) -> list[tuple[float, float]]:
        """A prior centred on a constant standard deviation, about a third of the node's own."""
        return [(-1.0, 2.0), (0.0, 1.0)]

    def suits(self, parents: tuple[int, ...]) -> bool:
        if not parents or self.rows.total < _UNEVEN or self.marginal.commonest_share > MOST_TIED:
            return False
        y, shares = self.standardised_column, self.rows.counts / self.rows.total
        _, residuals = self.least_squares(self.design(widest(self.offers(parents), 1).terms), y)
        both = torch.stack([residuals.square(), (y - residuals).tanh()])
        covariance = both.cov(correction=0, aweights=shares)
        uneven = self.rows.total * covariance[0, 1] ** 2 > _UNEVEN * covariance.diagonal().prod()
        return bool(uneven and both[0] @ shares > LEAST_NOISE**2)

    def _log_deviation(self, linear: torch.Tensor, shape: torch.Tensor) -> torch.Tensor:
        return shape[..., 0] + shape[..., 1] * linear[..., 0].tanh()

    def value(self, linear: torch.Tensor, shape: torch.Tensor, z: torch.Tensor) -> torch.Tensor:
        noise = self.marginal.scale * self._log_deviation(linear, shape).exp() * z
        return self.unrecorded_mean(linear, shape) + noise

    def deviate(self, linear: torch.Tensor, shape: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        residual = self.marginal.standardised(y) - linear[..., 0]
        return residual * (-self._log_deviation(linear, shape)).exp()

    def log_density(
        self, linear: torch.Tensor, shape: torch.Tensor, y: torch.Tensor
    ) -> torch.Tensor:
        log_scale = self._log_deviation(linear, shape) + math.log(self.marginal.scale)
        return log_normal_density(self.deviate(linear, shape, y)) - log_scale

    def expansion(
        self,
        design: torch.Tensor,
        weights: torch.Tensor,
        linear: torch.Tensor,
        shape: torch.Tensor,
        y: torch.Tensor,
    ) -> Expansion:
        z, tanh = self.deviate(linear, shape, y), linear[..., 0].tanh()
        sharpness, steepness = (-self._log_deviation(linear, shape)).exp(), 1 - tanh**2
        # `fan` is the derivative of the log deviation in the predictor, and `excess` is that of the
        # log density in the log deviation.
        fan, excess = shape[..., 1] * steepness, z**2 - 1
        mixed = 2 * z * (sharpness + z * fan)
        own = sharpness**2 + (mixed + 2 * z * sharpness + 2 * excess * tanh) * fan
        curvatures = [
            [own],
            [mixed, 2 * z**2],
            [mixed * tanh - excess * steepness, 2 * z**2 * tanh, 2 * (z * tanh) ** 2],
        ]
        slopes = [z * sharpness + excess * fan, excess, excess * tanh]
        return expand_rows(design, weights, slopes, curvatures)

    def in_units(self, coefficients: pd.DataFrame, shape: torch.Tensor) -> pd.DataFrame:
        coefficients = self.means_in_units(coefficients)
        low, high = self.marginal.scale * (shape[0] + shape[1] * shape.new_tensor([-1, 1])).exp()
        return with_shape(coefficients, "mean", {"sd at low means": low, "sd at high means": high})
