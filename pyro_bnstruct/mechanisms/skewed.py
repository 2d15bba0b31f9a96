"""Skewed or heavy-tailed noise, from Jones and Pewsey's sinh-arcsinh distribution."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from .calibration import MeanEquations
from .continuous import LEAST_NOISE, MOST_TIED
from .deviates import log_normal_density
from .gaussian import Gaussian
from .laplace import Expansion, expand_rows
from .location import Location
from .parameters import ParameterLaw
from .regression import with_shape
from .rows import Marginal
from .selection import Predictor
from .terms import Term

# Fewer rows than this say too little about the skewness and the tails.
_FEWEST_ROWS = 30
# The Jarque-Bera statistic of normal residuals exceeds this about once in a hundred times.
_NOT_NORMAL = 10.0
# Calibration clips each residual at `_FENCE` times the size at which the tail begins. The tail is
# the share `_TAIL` of the rows, or `_MOST_SLIPS` rows if that is more, so that two gross errors
# cannot widen the fence.
_FENCE, _TAIL, _MOST_SLIPS = 11.0, 0.005, 2.5
# This is the step of the central differences in `_by_shape`.
_STEP = 1e-4
# Half of a Gauss-Hermite rule suffices for the mean of an even function of asinh(z).
_Z, _WEIGHTS = (half[16:] for half in np.polynomial.hermite_e.hermegauss(32))
_POINTS, _SHARES = np.arcsinh(_Z), _WEIGHTS / _WEIGHTS.sum()


class Skewed(Location):
    """A regression whose noise is sinh((asinh(z) + skew) / lightness), centred and scaled.

    The shape parameters are (log width, skew, log lightness). The width is half the range of the
    central two thirds of the standardised node's noise. The noise is normal when the last two are
    0.
    """

    name = "skewed"
    refit_factor = 4.0
    # It is always calibrated, because its likelihood all but ignores the tails, and the mean must
    # carry their uncertainty.
    tolerated_miss = 0.0

    @property
    def shape_prior(self) -> list[tuple[float, float]]:
        """A prior centred on normal noise, about a third as wide as the node itself."""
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
        """Choose the terms of a normal regression, since calibration ends in least squares."""
        return Gaussian(self.rows, self.node, self.table_prior).choose_terms(parents)[0], None

    def mean_equations(
        self, terms: list[Term], prior: ParameterLaw, fitted: ParameterLaw
    ) -> MeanEquations:
        """Winsorise the responses, so that one gross error, such as -999, cannot carry the mean.

        They are clipped first around the median, and then around the least-squares fit.
        """
        equations, data = super().mean_equations(terms, prior, fitted), self.marginal
        tail = max(_TAIL, _MOST_SLIPS / self.rows.total)

        def fenced(center: torch.Tensor | float) -> torch.Tensor:
            residuals = equations.y - center
            fence = _FENCE * Marginal.of(residuals.abs(), equations.weights).quantile(1 - tail)
            return center + residuals.clamp(-fence, fence)

        y = fenced((data.quantile(0.5) - data.mean) / data.scale)
        return replace(equations, y=fenced(y - self.least_squares(equations.design, y)[1]))

    def _placing(self, shape: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Compute the offset and the log scale that give the noise a mean of 0 and its width."""
        heaviness = (-shape[..., 2]).exp()
        lean = shape[..., 1] * heaviness
        log_scale = shape[..., 0] - (lean.cosh() * (math.asinh(1) * heaviness).sinh()).log()
        even = (heaviness[..., None] * shape.new_tensor(_POINTS)).cosh() @ shape.new_tensor(_SHARES)
        return -log_scale.exp() * lean.sinh() * even, log_scale

    def _stages(
        self, linear: torch.Tensor, shape: torch.Tensor, y: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        """Compute asinh(scaled residual), asinh(normal deviate) and the log scale."""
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
        """Differentiate by the chain rule, through `outer` = lightness * `inner` - skew."""
        (inner, outer, log_scale), light = self._stages(linear, shape, y), shape[..., 2].exp()
        tanh, sech = inner.tanh(), 1 / inner.cosh()
        rise = outer.tanh() - (2 * outer).sinh() / 2
        curvature = (2 * outer).cosh() - outer.cosh() ** -2
        inner_rise, inner_curvature = light * rise - tanh, light**2 * curvature + sech**2
        # `pull` and `tanh` are minus the derivatives of `inner` in the predictor and the log scale.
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
        """Convert derivatives in the offset and the log scale to those in the shape parameters.

        The chain rule takes the derivatives of `_placing` from central differences.
        """
        steps, moved = _STEP * torch.eye(3).to(shape), [0, -3]
        signs = shape.new_tensor([1, -1])[:, None, None]
        pairs = (signs * steps)[:, None, :, None] + (signs * steps)[:, None]
        placed = torch.stack(self._placing(shape[:, None, None, None, None] + pairs), 1)
        (both, first), (second, neither) = (side.unbind(2) for side in placed.unbind(2))
        chain = torch.eye(gradient.shape[1]).to(shape).repeat(len(shape), 1, 1)
        chain[:, moved, -3:] = (both - neither).diagonal(dim1=2, dim2=3) / (4 * _STEP)
        curvature = (both - first - second + neither) / (4 * _STEP**2)
        information = chain.mT @ information @ chain
        information[:, -3:, -3:] -= (gradient[:, moved, None, None] * curvature).sum(1)
        return (gradient[:, None] @ chain)[:, 0], information

    def in_units(self, coefficients: pd.DataFrame, shape: torch.Tensor) -> pd.DataFrame:
        coefficients = self.means_in_units(coefficients)
        width, tail = self.marginal.scale * shape[0].exp(), (-shape[2]).exp()
        return with_shape(coefficients, "mean", {"width": width, "skew": shape[1], "tail": tail})
