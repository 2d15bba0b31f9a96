"""Regressions whose outcome is an increasing function of one standard normal deviate."""

from __future__ import annotations

from abc import abstractmethod
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch

from .cpd import Bounds
from .deviates import deviate, log_normal_mass
from .outcome import Outcome, Support
from .regression import Regression
from .selection import widest

# A density can grow without bound on a value that many rows share, or on an exact fit. So some
# mechanisms are skipped if one value has more than this share of the rows, or if the residual
# standard deviation is below this.
MOST_TIED, LEAST_NOISE = 0.2, 1e-4
# A range of deviates this narrow counts as a point, and a tail this unlikely as empty.
_NEGLIGIBLE = 1e-6
# This Gauss-Legendre rule integrates over the tail beyond a bound.
_TAIL_POINTS, _TAIL_WEIGHTS = np.polynomial.legendre.leggauss(8)
# A deviate this large stands in for infinity.
_OPEN_END = 1e3


class Continuous(Regression):
    """A regression that is fitted by its density, and records its values as the data do.

    Values are rounded if the data are whole numbers, and clipped at 0, 1 or 100 if the data keep to
    those bounds.
    """

    @abstractmethod
    def value(self, linear: torch.Tensor, shape: torch.Tensor, z: torch.Tensor) -> torch.Tensor:
        """Compute the value at the normal deviate `z`, before rounding and clipping."""

    @abstractmethod
    def deviate(self, linear: torch.Tensor, shape: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        """Compute the normal deviate at which `value` gives `y`."""

    @abstractmethod
    def unrecorded_mean(self, linear: torch.Tensor, shape: torch.Tensor) -> torch.Tensor:
        """Compute the mean before rounding and clipping."""

    def least_squares(
        self, design: torch.Tensor, y: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Fit `y` by weighted least squares, and return the coefficients and the residuals."""
        weighted, ridge = design * self.rows.counts, 1e-6 * torch.eye(len(design)).to(design)
        coefficients = torch.linalg.solve(weighted @ design.T + ridge, weighted @ y)
        return coefficients, y - coefficients @ design

    def residual_moments(self, parents: tuple[int, ...], y: torch.Tensor) -> tuple[float, ...]:
        """Compute the standard deviation, skewness and kurtosis of the residuals of `y`.

        The residuals are those of least squares on every term that the parents offer.
        """
        _, residuals = self.least_squares(self.design(widest(self.offers(parents), 1).terms), y)
        shares = self.rows.counts / self.rows.total
        variance, third, fourth = (residuals**power @ shares for power in (2, 3, 4))
        return float(variance.sqrt()), float(third / variance**1.5), float(fourth / variance**2)

    @cached_property
    def support(self) -> Support:
        data = self.marginal
        if data.low < 0:
            return Support(whole=data.whole)
        # Many measures stay under 100 by chance, but only percentages pile up there.
        percent = data.high == 100 and data.counts[-1] > 1
        return Support(0.0, 1.0 if data.high <= 1 else 100.0 if percent else torch.inf, data.whole)

    def quantile(
        self, linear: torch.Tensor, shape: torch.Tensor, noise: torch.Tensor
    ) -> torch.Tensor:
        values = self.value(linear, shape, deviate(noise)).clamp(
            self.support.low, self.support.high
        )
        return values.round() if self.support.whole else values

    def _deviates(self, linear: torch.Tensor, shape: torch.Tensor, y: torch.Tensor) -> Bounds:
        """Find the range of deviates whose values are recorded as `y`."""
        low, high, half = self.support.low, self.support.high, self.support.whole / 2
        y = y.clamp(low, high)
        below, above = (self.deviate(linear, shape, y + side) for side in (-half, half))
        return (
            below.where(y > low, above.clamp(max=0) - _OPEN_END),
            above.where(y < high, below.clamp(min=0) + _OPEN_END),
        )

    def noise(self, linear: torch.Tensor, shape: torch.Tensor, y: torch.Tensor) -> Bounds:
        below, above = self._deviates(linear, shape, y)
        return torch.special.ndtr(below), torch.special.ndtr(above)

    def log_prob(self, linear: torch.Tensor, shape: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        below, above = self._deviates(linear, shape, y)
        # The mass of a narrow range is lost to rounding, and its density is as good.
        narrow = above - below < _NEGLIGIBLE
        mass = log_normal_mass(below, above + narrow)
        return torch.where(narrow, self.log_density(linear, shape, y), mass)

    def mean(self, linear: torch.Tensor, shape: torch.Tensor) -> torch.Tensor:
        """Compute the mean of the clipped values, by quadrature over the tail beyond each bound."""
        mean = self.unrecorded_mean(linear, shape)
        for side, bound in ((1, self.support.low), (-1, self.support.high)):
            if abs(bound) == torch.inf:
                continue
            tail = torch.special.ndtr(side * self.deviate(linear, shape, mean.new_tensor(bound)))
            cut = tail > _NEGLIGIBLE
            own = [part.expand(*cut.shape, -1)[cut][:, None] for part in (linear, shape)]
            tail, along = tail[cut], mean.new_tensor((_TAIL_POINTS + 1) / 2)
            beyond = self.value(own[0], own[1], side * deviate(tail[:, None] * along**2))
            lost = (bound - beyond) @ (along * mean.new_tensor(_TAIL_WEIGHTS))
            mean = mean + torch.zeros_like(mean).masked_scatter(cut, tail * lost)
        return mean.clamp(self.support.low, self.support.high)

    def distribution(self, linear: torch.Tensor, shape: torch.Tensor) -> Any:
        quantile, log_prob, mean = (
            partial(function, linear, shape)
            for function in (self.quantile, self.log_prob, self.mean)
        )
        return Outcome(
            linear[..., 0], self.support, quantile, log_prob, mean, not self.support.whole
        )
