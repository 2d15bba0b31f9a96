"""A normal approximation to a regression's posterior that also holds under separation.

Where a parent decides its child without exception, the posterior is a wall on one side and flat on
the other. Laplace's approximation puts a third of its draws behind the wall, and so predicts what
the data rule out. The normal that is closest in KL(q || posterior) stays clear of it.
"""

from __future__ import annotations

from dataclasses import replace

import torch

from .laplace import predictors
from .parameters import LaplaceApproximation, ParameterLaw
from .regression import Regression

_TRUSTED_DEVIATION = 2.0
_POINTS = 256
_MOST_STEPS = 60


def corrected_for_separation(
    mechanism: Regression, design: torch.Tensor, prior: ParameterLaw, laplace: ParameterLaw
) -> ParameterLaw:
    """`laplace`, unless some row's predictor is too uncertain for a quadratic expansion."""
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
    """The mean and covariance root, by natural-gradient steps from the given ones."""
    y, weights = mechanism.rows.column(mechanism.node)[None], mechanism.rows.counts
    size, count = len(center), max(_POINTS, 4 * len(center))
    half = torch.quasirandom.SobolEngine(size, scramble=True, seed=0).draw(count // 2)
    half = torch.special.ndtri(half.double().clamp(1e-6, 1 - 1e-6)).to(center)
    points = torch.cat([half, -half])
    points = torch.linalg.solve(torch.linalg.cholesky(points.T @ points / count), points.T).T

    def evaluate(center: torch.Tensor, root: torch.Tensor) -> tuple[float, torch.Tensor]:
        """The evidence lower bound, and the gradient of the log posterior at each point."""
        with torch.enable_grad():
            draws = (center + points @ root.T).requires_grad_()
            fit = mechanism.log_density(*predictors(mechanism.outputs, draws, design), y) @ weights
            offsets = draws - prior.center
            height = fit - (offsets @ prior.precision * offsets).sum(1) / 2
            (slopes,) = torch.autograd.grad(height.sum(), draws)
        return float(height.detach().mean() + root.diagonal().log().sum()), slopes

    (bound, slopes), rate = evaluate(center, root), 0.5
    for _ in range(_MOST_STEPS):
        # In the coordinates in which the present normal is standard.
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
        if gain < 2e-3:
            break
    return center, root
