"""A normal approximation to a regression's posterior that also holds under separation.

Where a parent decides its child without exception, the posterior falls steeply on one side and is
flat on the other. Laplace's approximation puts a third of its draws beyond the steep side, and so
predicts what the data rule out. The variational normal, which minimises KL(q || posterior), stays
clear of that region.
"""

from __future__ import annotations

from dataclasses import replace

import torch

from .laplace import predictors
from .parameters import LaplaceApproximation, ParameterLaw
from .regression import Regression

# Laplace's approximation is kept if no row's predictor has a larger posterior standard deviation
# than this. Over a wider range, the log-likelihood is far from quadratic.
_TRUSTED_DEVIATION = 2.0
# The ELBO is estimated at this many quasi-random points, or at this many for each parameter if that
# is more, so that the points span every direction.
_POINTS, _POINTS_PER_PARAMETER = 256, 4
# The ascent ends when a step gains fewer nats than this. The limit on the steps bounds the work.
_SETTLED, _MOST_STEPS = 2e-3, 60


def corrected_for_separation(
    mechanism: Regression, design: torch.Tensor, prior: ParameterLaw, laplace: ParameterLaw
) -> ParameterLaw:
    """Replace `laplace` by a variational fit if some row's predictor is too uncertain for it."""
    if not isinstance(laplace, LaplaceApproximation) or 0 in (len(laplace.center), design.shape[1]):
        return laplace
    deviation = predictors(mechanism.outputs, laplace.root.T, design)[0].norm(dim=0).max()
    if not deviation > _TRUSTED_DEVIATION:
        return laplace
    center, root = _closest_normal(
        mechanism, design, prior, laplace.center, laplace.root / deviation.sqrt()
    )
    return replace(laplace, center=center, precision=torch.cholesky_inverse(root))


def _closest_normal(
    mechanism: Regression,
    design: torch.Tensor,
    prior: ParameterLaw,
    center: torch.Tensor,
    root: torch.Tensor,
) -> tuple[torch.Tensor, torch.Tensor]:
    """Maximise the ELBO by natural-gradient steps, from this mean and covariance factor."""
    y, weights = mechanism.rows.column(mechanism.node)[None], mechanism.rows.counts
    size, count = len(center), max(_POINTS, _POINTS_PER_PARAMETER * len(center))
    half = torch.quasirandom.SobolEngine(size, scramble=True, seed=0).draw(count // 2)
    half = torch.special.ndtri(half.double().clamp(1e-6, 1 - 1e-6)).to(center)
    points = torch.cat([half, -half])
    points = torch.linalg.solve(torch.linalg.cholesky(points.T @ points / count), points.T).T

    def evaluate(center: torch.Tensor, root: torch.Tensor) -> tuple[float, torch.Tensor]:
        """Estimate the ELBO, and compute the gradient of the log posterior at each point."""
        with torch.enable_grad():
            draws = (center + points @ root.T).requires_grad_()
            fit = mechanism.log_density(*predictors(mechanism.outputs, draws, design), y) @ weights
            offsets = draws - prior.center
            height = fit - (offsets @ prior.precision * offsets).sum(1) / 2
            (slopes,) = torch.autograd.grad(height.sum(), draws)
        return float(height.detach().mean() + root.diagonal().log().sum()), slopes

    (bound, slopes), rate = evaluate(center, root), 0.5
    for _ in range(_MOST_STEPS):
        # The step is taken in the coordinates in which the current normal is standard.
        local = slopes @ root
        shift = local.mean(0)
        stretch = (local.T @ points / count + torch.eye(size).to(root)).tril()
        step = rate / max(1.0, float(shift.abs().max()), float(stretch.abs().max()))
        change = step * stretch.tril(-1) + torch.diag((step * stretch.diagonal() / 2).exp())
        trial = (center + root @ (2 * step * shift), root @ change)
        new_bound, new_slopes = evaluate(*trial)
        if not new_bound > bound:
            rate /= 2
            continue
        gain, (center, root), bound, slopes = new_bound - bound, trial, new_bound, new_slopes
        rate = min(1.0, rate * 1.5)
        if gain < _SETTLED:
            break
    return center, root
