"""Skewed or heavy-tailed noise around the predictor: Jones and Pewsey's sinh-arcsinh law."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from .calibration import MeanEquations
from .continuous import LEAST_NOISE, MOST_TIED
from .cpd import Bounds
from .deviates import log_normal_density
from .gaussian import Gaussian
from .laplace import Expansion, expand_rows
from .location import Location
from .parameters import ParameterLaw
from .regression import with_shape
from .rows import Marginal
from .selection import Predictor
from .terms import Term

_FEWEST_ROWS = 30
# Jarque and Bera's statistic, which normal residuals exceed about once in a hundred times.
_NOT_NORMAL = 10.0
# A residual counts for at most so many times the size at which the tail begins. That tail has this
# share of the rows, or room for so many slips.
_FENCE, _TAIL, _MOST_SLIPS = 11.0, 0.005, 2.5
_STEP = 1e-4
# Gauss and Hermite's rule for an even function of asinh(z).
_Z, _WEIGHTS = (half[16:] for half in np.polynomial.hermite_e.hermegauss(32))
_POINTS, _SHARES = np.arcsinh(_Z), _WEIGHTS / _WEIGHTS.sum()


class Skewed(Location):
    """The noise is sinh((asinh(z) + skew) / lightness), moved to mean 0 and scaled.

    The shape is (log width, skew, log lightness), where the width is half the range of the central
    two thirds of the standardised node's noise. At 0 for the last two, the noise is normal.
    """

    name = "skewed"
    refit_factor = 4.0
    # Its likelihood all but ignores the tails, whose doubt the mean must carry.
    tolerated_miss = 0.0

    @property
    def shape_prior(self) -> list[tuple[float, float]]:
        return [(-1.0, 2.0), (0.0, 1.0), (0.0, 0.5)]

    def suits(self, parents: tuple[int, ...]) -> bool:
        data = self.marginal
        if self.rows.total < _FEWEST_ROWS or data.commonest_share > MOST_TIED or data.has_limit:
            return False
        y = self.standardised_column
        deviation, skewness, kurtosis = self.residual_moments(parents, y)
        excess = skewness**2 + (kurtosis - 3) ** 2 / 4
        return deviation > LEAST_NOISE and self.rows.total / 6 * excess > _NOT_NORMAL

    def choose_terms(self, parents: tuple[int, ...]) -> tuple[Predictor, None]:
        """As for least squares, which gives the coefficients once the fit is calibrated."""
        return Gaussian(self.rows, self.node, self.table_prior).choose_terms(parents)[0], None

    def mean_equations(
        self, terms: list[Term], prior: ParameterLaw, fitted: ParameterLaw
    ) -> MeanEquations:
        """A lone slip, such as -999, is pulled in, so that it does not carry the mean away: first
        towards the median, and then towards the fit of least squares.
        """
        equations, data = super().mean_equations(terms, prior, fitted), self.marginal
        tail = max(_TAIL, _MOST_SLIPS / self.rows.total)

        def fenced(center: torch.Tensor | float) -> torch.Tensor:
            residuals = equations.y - center
            fence = _FENCE * Marginal.of(residuals.abs(), equations.weights).quantile(1 - tail)
            return center + residuals.clamp(-fence, fence)

        y = fenced((data.quantile(0.5) - data.mean) / data.scale)
        return replace(equations, y=fenced(y - self.least_squares(equations.design, y)[1]))

    def _placing(self, shape: torch.Tensor) -> Bounds:
        """The offset and the log scale that give the sinh its mean of 0 and its width."""
        heaviness = (-shape[..., 2]).exp()
        lean = shape[..., 1] * heaviness
        log_scale = shape[..., 0] - (lean.cosh() * (math.asinh(1) * heaviness).sinh()).log()
        even = (heaviness[..., None] * shape.new_tensor(_POINTS)).cosh() @ shape.new_tensor(_SHARES)
        return -log_scale.exp() * lean.sinh() * even, log_scale

    def _stages(
        self, linear: torch.Tensor, shape: torch.Tensor, y: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        """The asinh of the scaled residual and of the deviate, and the log scale."""
        offset, log_scale = self._placing(shape)
        residual = self.marginal.standardised(y) - linear[..., 0] - offset
        inner = (residual * (-log_scale).exp()).asinh()
        return inner, shape[..., 2].exp() * inner - shape[..., 1], log_scale

    def value(self, linear: torch.Tensor, shape: torch.Tensor, z: torch.Tensor) -> torch.Tensor:
        offset, log_scale = self._placing(shape)
        noise = log_scale.exp() * ((z.asinh() + shape[..., 1]) * (-shape[..., 2]).exp()).sinh()
        return self.unrecorded_mean(linear, shape) + self.marginal.scale * (offset + noise)

    def deviate(self, linear: torch.Tensor, shape: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return self._stages(linear, shape, y)[1].sinh()

    def log_density(
        self, linear: torch.Tensor, shape: torch.Tensor, y: torch.Tensor
    ) -> torch.Tensor:
        inner, outer, log_scale = self._stages(linear, shape, y)
        log_slope = (outer.cosh() / inner.cosh()).log() + shape[..., 2] - log_scale
        return log_normal_density(outer.sinh()) + log_slope - math.log(self.marginal.scale)

    def expansion(
        self,
        design: torch.Tensor,
        weights: torch.Tensor,
        linear: torch.Tensor,
        shape: torch.Tensor,
        y: torch.Tensor,
    ) -> Expansion:
        """By the chain rule through `outer` = lightness * `inner` - skew."""
        (inner, outer, log_scale), light = self._stages(linear, shape, y), shape[..., 2].exp()
        tanh, sech = inner.tanh(), 1 / inner.cosh()
        rise = outer.tanh() - (2 * outer).sinh() / 2
        curvature = (2 * outer).cosh() - outer.cosh() ** -2
        inner_rise, inner_curvature = light * rise - tanh, light**2 * curvature + sech**2
        # Minus the derivatives of `inner` by the predictor and the log scale are `pull` and `tanh`.
        pull, stretched = sech * (-log_scale).exp(), light * inner
        with_skew, with_light = light * curvature, light * (rise - stretched * curvature)
        slopes = [-inner_rise * pull, -inner_rise * tanh - 1, -rise, rise * stretched + 1]
        with_scale = inner_curvature * tanh - inner_rise * sech**2
        curvatures = [
            [(inner_curvature + inner_rise * tanh) * pull**2],
            [with_scale * pull, with_scale * tanh],
            [with_skew * pull, with_skew * tanh, curvature],
            [with_light * pull, with_light * tanh, -curvature * stretched, -with_light * inner],
        ]
        return self._by_shape(*expand_rows(design, weights, slopes, curvatures), shape[:, 0])

    def _by_shape(
        self, gradient: torch.Tensor, information: torch.Tensor, shape: torch.Tensor
    ) -> Expansion:
        """From derivatives by the offset and the log scale, through differences of `_placing`."""
        steps, moved = _STEP * torch.eye(3).to(shape), [0, -3]
        signs = shape.new_tensor([1, -1])[:, None, None]
        pairs = (signs * steps)[:, None, :, None] + (signs * steps)[:, None]
        placed = torch.stack(self._placing(shape[:, None, None, None, None] + pairs), 1)
        (both, first), (second, neither) = (side.unbind(2) for side in placed.unbind(2))
        chain = torch.eye(gradient.shape[1]).to(shape).repeat(len(shape), 1, 1)
        chain[:, moved, -3:] = (both - neither).diagonal(dim1=2, dim2=3) / (4 * _STEP)
        spline = (both - first - second + neither) / (4 * _STEP**2)
        information = chain.mT @ information @ chain
        information[:, -3:, -3:] -= (gradient[:, moved, None, None] * spline).sum(1)
        return (gradient[:, None] @ chain)[:, 0], information

    def in_units(self, coefficients: pd.DataFrame, shape: torch.Tensor) -> pd.DataFrame:
        coefficients = self.means_in_units(coefficients)
        width, tail = self.marginal.scale * shape[0].exp(), (-shape[2]).exp()
        return with_shape(coefficients, "mean", {"width": width, "skew": shape[1], "tail": tail})
