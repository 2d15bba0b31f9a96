"""Regressions whose predictor is the mean of the standardised node."""

from __future__ import annotations

import math

import pandas as pd
import torch

from .continuous import Continuous
from .newton import NewtonRegression


class Location(Continuous, NewtonRegression):
    """A regression with additive noise of mean 0, whose first shape parameter is its log scale."""

    @property
    def standardised_column(self) -> torch.Tensor:
        return self.marginal.standardised(self.rows.column(self.node))

    def first_guess(self, design: torch.Tensor) -> torch.Tensor:
        coefficients, residuals = self.least_squares(design, self.standardised_column)
        shape = design.new_tensor([mean for mean, _ in self.shape_prior])
        shape[0] = math.log(residuals.square() @ self.rows.counts / self.rows.total) / 2
        return torch.cat([coefficients, shape])

    def unrecorded_mean(self, linear: torch.Tensor, shape: torch.Tensor) -> torch.Tensor:
        return self.marginal.mean + self.marginal.scale * linear[..., 0]

    def means_in_units(self, coefficients: pd.DataFrame) -> pd.DataFrame:
        coefficients = coefficients * self.marginal.scale
        coefficients.iloc[0] += self.marginal.mean
        return coefficients
