"""A normal approximation to a regression's posterior that also holds under separation.

Where a parent decides its child without exception, the posterior is a wall on one side and flat on
the other. Laplace's approximation puts a third of its draws behind the wall, and so predicts what
the data rule out. The normal that is closest in KL(q || posterior) stays clear of it.
"""

from __future__ import annotations

import torch

from ..scores.glm import Likelihood
from ..scores.predictors import COEFFICIENT_VARIANCE

_TRUSTED_DEVIATION = 2.0
_POINTS = 256
_MOST_STEPS = 60


def needs_refit(design: torch.Tensor, root: torch.Tensor) -> bool:
    """Whether the linear predictor of some row is too uncertain for a quadratic expansion."""
    spread = design @ root.view(-1, design.shape[1], len(root))
    return bool(spread.norm(dim=-1).max() > _TRUSTED_DEVIATION)


def variational_normal(
    likelihood: Likelihood,
    design: torch.Tensor,
    y: torch.Tensor,
    weights: torch.Tensor,
    center: torch.Tensor,
    root: torch.Tensor,
) -> tuple[torch.Tensor, torch.Tensor]:
    """The mean and covariance root, by natural-gradient steps from those of Laplace."""
    size, count = len(center), max(_POINTS, 4 * len(center))
    half = torch.quasirandom.SobolEngine(size, scramble=True, seed=0).draw(count // 2)
    half = torch.special.ndtri(half.double().clamp(1e-6, 1 - 1e-6)).to(center)
    points = torch.cat([half, -half])
    points = torch.linalg.solve(torch.linalg.cholesky(points.T @ points / count), points.T).T

    def evaluate(center: torch.Tensor, root: torch.Tensor) -> tuple[float, torch.Tensor]:
        """The evidence lower bound, and the gradient of the log posterior at each point."""
        draws = center + points @ root.T
        linear = draws.view(count, -1, design.shape[1]) @ design.T
        height = likelihood.log_prob(linear, y[None]) @ weights
        height = height - draws.square().sum(1) / (2 * COEFFICIENT_VARIANCE)
        slope = ((likelihood.derivatives(linear, y[None])[0] * weights) @ design).flatten(1)
        bound = float(height.mean() + root.diagonal().log().sum())
        return bound, slope - draws / COEFFICIENT_VARIANCE

    root = root / (design @ root.view(-1, design.shape[1], size)).norm(dim=-1).max().sqrt()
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
