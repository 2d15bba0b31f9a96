"""Normal noise around the predictor, on the log scale."""

from __future__ import annotations

from functools import cached_property

import pandas as pd
import torch

from .gaussian import Gaussian
from .regression import Regression
from .rows import Marginal

# With fewer rows, the variance of the logarithm is so uncertain that the mean, which is exponential
# in it, is unstable.
_FEWEST_ROWS = 20
# If the ratio of the largest value to the smallest is below this, their logarithm is nearly linear.
_LEAST_RATIO = 1.5


def suits_logs(data: Marginal, rows: int) -> bool:
    """Tell whether a column is positive, long and varied enough for a model on the log scale."""
    return rows >= _FEWEST_ROWS and 0 < _LEAST_RATIO * data.low < data.high


class LogNormal(Gaussian):
    name = "log-normal"
    multiplies = True
    tolerated_miss = Regression.tolerated_miss

    def suits(self, parents: tuple[int, ...]) -> bool:
        return suits_logs(self.marginal, self.rows.total)

    @cached_property
    def regressed(self) -> Marginal:
        return self.marginal.mapped(torch.log)

    def response(self, y: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        logs = y.double().clamp(min=1e-300).log()
        standard, log_slopes = super().response(logs)
        return standard, log_slopes - logs

    def value(self, linear: torch.Tensor, shape: torch.Tensor, z: torch.Tensor) -> torch.Tensor:
        return super().value(linear, shape, z).exp()

    def unrecorded_mean(self, linear: torch.Tensor, shape: torch.Tensor) -> torch.Tensor:
        variance = self.regressed.scale**2 / shape[..., 0]
        return (super().unrecorded_mean(linear, shape) + variance / 2).exp()

    def in_units(self, coefficients: pd.DataFrame, shape: torch.Tensor) -> pd.DataFrame:
        return super().in_units(coefficients, shape).set_axis(["mean log"], axis=1)
