"""Calibration of a regression's coefficients, so that its means match the data's.

A likelihood follows the bulk of the rows, and under the wrong distribution it can miss the mean: a
cause often moves the tail of a real outcome further than its bulk. Queries ask for means. So the
coefficients are made to solve the quasi-likelihood equations, sum of x (y - mean) = 0, which hold
whatever the distribution is. Their covariance is the sandwich estimate.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch

from ..tensors import cholesky
from .parameters import ParameterLaw

MeanFunction = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
"""A map from [rows, 1] predictors and [rows, shapes] shape parameters to [rows] means.

The mean must rise with the predictor.
"""

# Each row's squared residual is shrunk by this share towards the pooled variance, so that no small
# group of rows claims to have no variance.
_COMMON_SPREAD = 0.2
# A step moves no predictor further than this, so that an exponential mean cannot run away.
_LONGEST_STEP = 1.0
# The steps end when the next would move the coefficients by a tenth of a standard error.
_SETTLED, _MOST_STEPS = 0.01, 30


@dataclass(frozen=True, eq=False)
class MeanEquations:
    """The quasi-likelihood equations of a [columns, rows] `design`, penalised by the `prior`.

    `fitted` is the posterior under the likelihood. Its shape parameters keep their distribution.
    """

    mean: MeanFunction
    design: torch.Tensor
    y: torch.Tensor
    weights: torch.Tensor
    prior: ParameterLaw
    fitted: ParameterLaw

    def largest_miss(self) -> float:
        """Measure how far the likelihood's fit misses its worst equation, in standard errors."""
        at = self._at(self.fitted.center[: len(self.design)])
        # Without centring, a miss in the overall mean would hide one along another column.
        centring = torch.eye(len(self.design)).to(self.design)
        centring[1:, 0] = -(self.design[1:] @ self.weights) / self.weights.sum()
        variances = (centring @ at.variance * centring).sum(1)
        return float((centring @ at.gradient / variances.sqrt()).abs().max().nan_to_num(0))

    def solved(self) -> ParameterLaw:
        """Return the posterior centred on the solution, or `fitted` if there is no solution.

        Under a nonlinear link, the expected mean depends on the uncertainty of the predictor. A
        second solution allows for that, so that the posterior mean, and not only the mode, matches
        the data.
        """
        size, fitted = len(self.design), self.fitted
        coefficients, at = self._solution(fitted.center[:size], None)
        precision = at.slope @ torch.cholesky_solve(at.slope, cholesky(at.variance))
        whitened = torch.linalg.solve_triangular(cholesky(precision), self.design, upper=False)
        coefficients, _ = self._solution(coefficients, whitened.norm(dim=0))
        if shapes := len(fitted.center) - size:
            # When the shape is drawn, the coefficients follow it so that the means stay.
            following = torch.eye(size + shapes).to(precision)
            following[:size, size:] = torch.cholesky_solve(
                at.by_shape[:, :shapes], cholesky(at.slope)
            )
            of_shape = (fitted.root[size:] @ fitted.root[size:].T).inverse()
            precision = following.T @ torch.block_diag(precision, of_shape) @ following
        center = torch.cat([coefficients, fitted.center[size:]])
        if not (center.isfinite().all() and cholesky(precision).isfinite().all()):
            return fitted
        return replace(fitted, center=center, precision=precision)

    def _solution(
        self, coefficients: torch.Tensor, spread: torch.Tensor | None
    ) -> tuple[torch.Tensor, _Expansion]:
        """Solve the equations by damped Newton steps, and return the last expansion as well."""
        for _ in range(_MOST_STEPS):
            at = self._at(coefficients, spread)
            step = torch.cholesky_solve(at.gradient[:, None], cholesky(at.slope))[:, 0]
            longest = float((step @ self.design).abs().max())
            coefficients = coefficients + step / max(1.0, longest / _LONGEST_STEP)
            if not step @ at.gradient > _SETTLED:
                break
        return coefficients, at

    def _at(self, coefficients: torch.Tensor, spread: torch.Tensor | None = None) -> _Expansion:
        """Linearise the equations at these coefficients.

        `spread` is the standard deviation of each row's predictor. If it is given, each mean is the
        average of the means that far to either side.
        """
        design, weights, size = self.design, self.weights, len(self.design)
        with torch.enable_grad():
            linear = (coefficients @ design).requires_grad_()
            shape = self.fitted.mean()[size:].repeat(len(linear), 1).requires_grad_()
            sides = [linear] if spread is None else [linear - spread, linear + spread]
            means = torch.stack([self.mean(side[:, None], shape) for side in sides]).mean(0)
            slopes, by_shape = torch.autograd.grad(
                means.sum(), (linear, shape), materialize_grads=True
            )
        residuals, slopes = self.y - means.detach(), slopes.nan_to_num(0).clamp(min=0)
        total = float(weights.sum())
        squares = residuals.square() * total / max(1.0, total - size)
        # As in a quasi-Poisson regression, a row's common variance goes with its mean's slope.
        dispersion = squares @ weights / (slopes @ weights)
        variances = squares.lerp(dispersion * slopes, _COMMON_SPREAD) / dispersion
        weighted, ridge = design * weights / dispersion, self.prior.precision[:size, :size]
        return _Expansion(
            weighted @ residuals - ridge @ (coefficients - self.prior.center[:size]),
            (weighted * slopes) @ design.T + ridge,
            (weighted * variances) @ design.T + ridge,
            weighted @ by_shape.nan_to_num(0),
        )


@dataclass(frozen=True)
class _Expansion:
    """The equations, linearised at some coefficients.

    `gradient` holds their values and `variance` their covariance. `slope` and `by_shape` are minus
    their derivatives with respect to the coefficients and the shape parameters.
    """

    gradient: torch.Tensor
    slope: torch.Tensor
    variance: torch.Tensor
    by_shape: torch.Tensor
