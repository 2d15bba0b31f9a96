"""Regressions fitted in batches by Newton's method, with Laplace's approximation.

A design is [fits, columns, rows] and responses are [fits or 1, rows]. A fit's parameters are its
flattened [outputs, columns] coefficients, followed by the shape parameters of its outcome.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import torch

from ..tensors import cholesky, half_logdet

# Under separation and a vague prior, a fit needs many steps to reach a tolerance finer than
# `_COARSE`. Any other fit that takes more than a few is climbing an unbounded density.
_MOST_STEPS, _MOST_COARSE_STEPS, _COARSE = 200, 25, 0.01
# The line search gives up after this many halvings, which leave 1e-12 of the step.
_MOST_HALVINGS = 40

Expansion = tuple[torch.Tensor, torch.Tensor]
"""The log-likelihood's gradient and minus its Hessian: [fits, size] and [fits, size, size]."""


class Likelihood(Protocol):
    """The log density of a regression's outcome, and its derivatives.

    The predictors `linear` are [..., outputs], and the parameters `shape` are [..., shapes]. Both
    broadcast with `y`.
    """

    @property
    def outputs(self) -> int: ...

    def log_density(
        self, linear: torch.Tensor, shape: torch.Tensor, y: torch.Tensor
    ) -> torch.Tensor: ...

    def expansion(
        self,
        design: torch.Tensor,
        weights: torch.Tensor,
        linear: torch.Tensor,
        shape: torch.Tensor,
        y: torch.Tensor,
    ) -> Expansion: ...


@dataclass(frozen=True)
class Mode:
    """The posterior modes, their log-likelihoods, and the Laplace log marginal likelihoods.

    `factor` is the lower Cholesky factor of the posterior precision there.
    """

    parameters: torch.Tensor
    factor: torch.Tensor
    log_likelihood: torch.Tensor
    log_marginal: torch.Tensor


def predictors(
    outputs: int, parameters: torch.Tensor, design: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Compute the linear predictors, [fits, rows, outputs], and the shapes, [fits, 1, shapes]."""
    size = outputs * design.shape[-2]
    linear = parameters[:, :size].unflatten(1, (outputs, design.shape[-2])) @ design
    return linear.mT, parameters[:, None, size:]


def expand_rows(
    design: torch.Tensor,
    weights: torch.Tensor,
    slopes: Sequence[torch.Tensor],
    curvatures: Sequence[Sequence[torch.Tensor]],
) -> Expansion:
    """Sum each row's derivatives into the gradient and minus the Hessian of each fit.

    The derivatives are [fits, rows], and are taken with respect to one linear predictor and then
    each shape parameter. `slopes` holds the first derivatives, and `curvatures` the lower triangle
    of minus the second.
    """
    gradient = (design @ (slopes[0] * weights)[..., None])[..., 0]
    information = (design * (curvatures[0][0] * weights)[:, None]) @ design.mT
    for slope, (cross, *own) in zip(slopes[1:], curvatures[1:], strict=True):
        gradient = torch.cat([gradient, (slope @ weights)[:, None]], 1)
        sums = torch.stack(own, 1) @ weights
        edge = torch.cat([(design @ (cross * weights)[..., None])[..., 0], sums], 1)
        information = torch.cat(
            [torch.cat([information, edge[:, None, :-1]], 1), edge[..., None]], 2
        )
    return gradient, information


def find_modes(
    likelihood: Likelihood,
    design: torch.Tensor,
    y: torch.Tensor,
    weights: torch.Tensor,
    prior_mean: torch.Tensor,
    prior_precision: torch.Tensor,
    start: torch.Tensor,
    tolerance: float = 1e-8,
) -> Mode:
    """Find each fit's posterior mode, by Newton's method with step halving.

    All fits share the [rows] `weights`, the normal prior and the `start`. A fit ends when a further
    step is predicted to gain less than about `tolerance` nats.
    """
    fits, size = len(design), len(start)

    def penalty(point: torch.Tensor) -> torch.Tensor:
        return ((point - prior_mean) @ prior_precision * (point - prior_mean)).sum(1) / 2

    def evaluate(point: torch.Tensor, x: torch.Tensor, y: torch.Tensor) -> tuple[torch.Tensor, ...]:
        linear, shape = predictors(likelihood.outputs, point, x)
        return linear, shape, likelihood.log_density(linear, shape, y) @ weights - penalty(point)

    at = start.repeat(fits, 1)
    modes, heights, factors = (
        torch.empty_like(at),
        at.new_empty(fits),
        at.new_empty(fits, size, size),
    )
    active = torch.arange(fits, device=design.device)
    linear, shape, height = evaluate(at, design, y)
    rose = torch.ones_like(active, dtype=torch.bool)
    for _ in range(_MOST_STEPS if tolerance < _COARSE else _MOST_COARSE_STEPS):
        gradient, information = likelihood.expansion(design, weights, linear, shape, y)
        gradient = gradient - (at - prior_mean) @ prior_precision
        factor = _uphill_factor(information + prior_precision)
        step = torch.cholesky_solve(gradient[..., None], factor)[..., 0]
        promise = (step * gradient).sum(1)
        moving = rose & (promise > tolerance + 1e-13 * height.abs())
        # The last step is short enough to be taken on trust.
        trusted = (promise <= tolerance).double()
        modes[active], heights[active] = (
            at + trusted[:, None] * step,
            height + trusted * promise / 2,
        )
        factors[active] = factor
        if not moving.all():
            active, at, step, height = active[moving], at[moving], step[moving], height[moving]
            design, y = design[moving], y[moving] if len(y) > 1 else y
        if len(active) == 0:
            break
        before = height
        for _ in range(_MOST_HALVINGS):
            linear, shape, height = evaluate(at + step, design, y)
            held = height >= before - 1e-13 * before.abs()
            if held.all():
                break
            step = step.where(held[:, None], step / 2)
        at, rose = at + step, height > before

    volume = prior_precision.logdet() / 2 - half_logdet(factors)
    return Mode(modes, factors, heights + penalty(modes), heights + volume)


def _uphill_factor(curvature: torch.Tensor) -> torch.Tensor:
    """Compute the Cholesky factor of each curvature matrix.

    A matrix that is not positive definite has its eigenvalues replaced by their absolute values, so
    that Newton's step still climbs.
    """
    factor = cholesky(curvature)
    if (failed := factor[:, :1, :1].isnan().flatten(1).any(1)).any():
        finite = curvature[failed].isfinite().all(2, keepdim=True).all(1, keepdim=True)
        values, vectors = torch.linalg.eigh(curvature[failed].where(finite, 0))
        values = values.abs().maximum(1e-12 * values.abs().amax(1, keepdim=True))
        factor[failed] = cholesky(vectors * values[:, None] @ vectors.mT).where(finite, math.nan)
    return factor
