"""Bimodal noise around the predictor, such as a hidden binary cause leaves."""

from __future__ import annotations

import math

import pandas as pd
import torch

from .continuous import LEAST_NOISE, MOST_TIED
from .cpd import Bounds
from .deviates import log_normal_density
from .laplace import Expansion, expand_rows
from .location import Location
from .regression import with_shape

# Fewer rows than this say too little about the mixture's four shape parameters.
_FEWEST_ROWS = 50
# The residuals must exceed this value of Sarle's bimodality coefficient, (skewness^2 + 1) /
# kurtosis. It is 1/3 for normal noise, 5/9 for uniform and exponential noise, and 1 for two points.
_TWO_HUMPS = 0.6
# The quantile is bracketed by this many bisections. Two steps of Newton's method then finish it.
_HALVINGS = 14
# The fit starts with at least this ratio of the variance within the humps to that between them, so
# that neither starts as a spike.
_LEAST_WITHIN = 1e-2


class TwoHumped(Location):
    """A regression whose noise is a mixture of two normal distributions, centred on 0.

    The shape parameters are the log of the gap between the humps, the log odds of the upper one,
    and the log standard deviations of the lower and the upper one, all for the standardised node.
    """

    name = "two-humped"
    refit_factor = 7.0

    @property
    def shape_prior(self) -> list[tuple[float, float]]:
        """A prior centred on two equal, narrow humps, one standard deviation of the node apart."""
        return [(0.0, 1.5), (0.0, 2.0), (-1.5, 1.5), (-1.5, 1.5)]

    def suits(self, parents: tuple[int, ...]) -> bool:
        """Tell whether the residuals look bimodal.

        A node without parents is left to the histogram, which can follow any number of modes.
        """
        data = self.marginal
        if not parents or self.rows.total < _FEWEST_ROWS:
            return False
        if data.commonest_share > MOST_TIED or data.has_limit:
            return False
        deviation, skewness, kurtosis = self.residual_moments(parents, self.standardised_column)
        return deviation > LEAST_NOISE and skewness**2 + 1 > _TWO_HUMPS * kurtosis

    def first_guess(self, design: torch.Tensor) -> torch.Tensor:
        """Start from least squares, with the residuals split where that leaves least variance."""
        coefficients, residuals = self.least_squares(design, self.standardised_column)
        residuals, order = residuals.sort()
        shares = self.rows.counts[order] / self.rows.total
        below, sums = shares.cumsum(0)[:-1], (shares * residuals).cumsum(0)[:-1]
        between, cut = (sums.square() / (below * (1 - below))).max(0)
        within = (residuals.square() @ shares - between).clamp(min=_LEAST_WITHIN * between)
        gap = -sums[cut] / (below[cut] * (1 - below[cut]))
        shape = [gap.log(), -below[cut].logit(), within.log() / 2, within.log() / 2]
        return torch.cat([coefficients, torch.stack(shape)])

    def _humps(self, shape: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """Compute the humps' log probabilities, centers and standard deviations, each [..., 2]."""
        log_chances = torch.nn.functional.logsigmoid(shape[..., 1:2] * shape.new_tensor([-1, 1]))
        centers = shape[..., :1].exp() * (shape.new_tensor([0, 1]) - shape[..., 1:2].sigmoid())
        return log_chances, centers, shape[..., 2:].exp()

    def _deviate_of(self, noise: torch.Tensor, shape: torch.Tensor) -> torch.Tensor:
        """Find the normal deviate with the same CDF as `noise`, working in the nearer tail."""
        log_chances, centers, deviations = self._humps(shape)
        z = (noise[..., None] - centers) / deviations
        below, above = (
            (log_chances.exp() * torch.special.erfc(side * z / math.sqrt(2)) / 2).sum(-1)
            for side in (-1, 1)
        )
        nearer = below.where(below < above, above).clamp(min=1e-300)
        return torch.special.ndtri(nearer) * torch.where(below < above, 1, -1)

    def _log_density_of(self, noise: torch.Tensor, shape: torch.Tensor) -> torch.Tensor:
        log_chances, centers, deviations = self._humps(shape)
        z = (noise[..., None] - centers) / deviations
        return (log_chances + log_normal_density(z) - shape[..., 2:]).logsumexp(-1)

    def _bracket(self, shape: torch.Tensor, z: torch.Tensor) -> Bounds:
        """Enclose the noise whose normal deviate is `z`, by bisection on the nearer tail's mass."""
        log_chances, centers, deviations = self._humps(shape)
        low, high = (centers + deviations * z[..., None]).aminmax(dim=-1)
        side, wanted = torch.where(z < 0, -1, 1).to(z), torch.special.erfc(z.abs() / math.sqrt(2))
        humps = [
            (log_chances[..., h].exp(), centers[..., h], side / math.sqrt(2) / deviations[..., h])
            for h in range(2)
        ]
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            first, second = (
                (middle - center).mul_(rate).erfc_().mul_(chance) for chance, center, rate in humps
            )
            short = (first.add_(second) > wanted) == (z >= 0)
            low, high = middle.where(short, low), high.where(short, middle)
        return low, high

    def value(self, linear: torch.Tensor, shape: torch.Tensor, z: torch.Tensor) -> torch.Tensor:
        with torch.no_grad():
            low, high = self._bracket(shape, z)
        noise = (low + high) / 2
        for _ in range(2):
            # The last step also carries the gradient of the implicit solution.
            noise = noise.detach().clamp(low, high)
            reached = self._deviate_of(noise, shape)
            run = (log_normal_density(reached) - self._log_density_of(noise, shape)).exp()
            noise = noise + (z - reached) * run.detach().clamp(max=1e6)
        return self.unrecorded_mean(linear, shape) + self.marginal.scale * noise

    def deviate(self, linear: torch.Tensor, shape: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return self._deviate_of(self.marginal.standardised(y) - linear[..., 0], shape)

    def log_density(
        self, linear: torch.Tensor, shape: torch.Tensor, y: torch.Tensor
    ) -> torch.Tensor:
        noise = self.marginal.standardised(y) - linear[..., 0]
        return self._log_density_of(noise, shape) - math.log(self.marginal.scale)

    def expansion(
        self,
        design: torch.Tensor,
        weights: torch.Tensor,
        linear: torch.Tensor,
        shape: torch.Tensor,
        y: torch.Tensor,
    ) -> Expansion:
        """Differentiate by autograd, with a copy of the shape parameters for each row."""
        with torch.enable_grad():
            both = torch.cat([linear, shape.expand(*linear.shape[:-1], -1)], -1)
            both = both.detach().requires_grad_()
            height = self.log_density(both[..., :1], both[..., 1:], y).sum()
            (slopes,) = torch.autograd.grad(height, both, create_graph=True)
            curvatures = [
                torch.autograd.grad(-slope.sum(), both, retain_graph=True)[0].unbind(-1)[: last + 1]
                for last, slope in enumerate(slopes.unbind(-1))
            ]
        return expand_rows(design, weights, slopes.detach().unbind(-1), curvatures)

    def in_units(self, coefficients: pd.DataFrame, shape: torch.Tensor) -> pd.DataFrame:
        gap, _, lower, upper = self.marginal.scale * shape.exp()
        named = {
            "gap": gap,
            "upper share": shape[1].sigmoid(),
            "lower sd": lower,
            "upper sd": upper,
        }
        return with_shape(self.means_in_units(coefficients), "mean", named)
