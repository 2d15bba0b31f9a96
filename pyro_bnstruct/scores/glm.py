"""Binomial, multinomial and Poisson regressions, fitted many at a time by Newton's method.

A design is [fits, columns, rows], coefficients are [fits, outputs, columns], and linear predictors
[fits, outputs, rows]. Responses are [fits or 1, rows].
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch

from ..data.variables import Variable

_MOST_STEPS = 200
_MOST_HALVINGS = 40


class Likelihood(ABC):
    """A response distribution under its canonical link."""

    outputs = 1

    @abstractmethod
    def log_prob(self, linear: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        """[fits, rows]."""

    @abstractmethod
    def derivatives(self, linear: torch.Tensor, y: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """The gradient of `log_prob`, and minus its Hessian: [fits, outputs, outputs, rows]."""

    def first_intercept(self, y: torch.Tensor) -> float:
        return 0.0


class Binomial(Likelihood):
    def log_prob(self, linear: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.logsigmoid(linear[:, 0] * (2 * y - 1))

    def derivatives(self, linear: torch.Tensor, y: torch.Tensor) -> tuple[torch.Tensor, ...]:
        mean = linear.sigmoid()
        return y[:, None] - mean, (mean * (1 - mean))[:, None]


class Multinomial(Likelihood):
    """The first state is the baseline."""

    def __init__(self, states: int) -> None:
        self.outputs = states - 1

    def _log_probs(self, linear: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.pad(linear, (0, 0, 1, 0)).log_softmax(1)

    def log_prob(self, linear: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return self._log_probs(linear).gather(1, y.long()[:, None].expand(len(linear), 1, -1))[:, 0]

    def derivatives(self, linear: torch.Tensor, y: torch.Tensor) -> tuple[torch.Tensor, ...]:
        mean = self._log_probs(linear)[:, 1:].exp()
        states = torch.arange(1, self.outputs + 1, device=y.device)[:, None]
        same = (states == states.T).double()[..., None]
        return (y[:, None] == states).double() - mean, mean[:, None] * (same - mean[:, :, None])


class Poisson(Likelihood):
    def log_prob(self, linear: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        # Measured from the saturated fit, the terms stay small even for huge counts.
        excess = linear[:, 0] - y.clamp(min=1).log()
        gap = torch.where(y > 0, y * (excess - excess.expm1()), -linear[:, 0].exp())
        stirling = -0.5 * (2 * math.pi * y).log() - 1 / (12 * y)
        return gap + torch.where(y > 1e4, stirling, torch.xlogy(y, y) - y - (y + 1).lgamma())

    def derivatives(self, linear: torch.Tensor, y: torch.Tensor) -> tuple[torch.Tensor, ...]:
        mean = linear.exp()
        return y[:, None] - mean, mean[:, None]

    def first_intercept(self, y: torch.Tensor) -> float:
        return math.log((float(y.sum()) + 0.5) / (y.numel() + 1))


def likelihood_of(variable: Variable) -> Likelihood:
    """The likelihood of a variable that is not Gaussian."""
    if variable.family == "poisson":
        return Poisson()
    return Binomial() if len(variable.states) == 2 else Multinomial(len(variable.states))


@dataclass(frozen=True)
class Mode:
    """The posterior modes, their log-likelihoods, and the Laplace log marginal likelihoods.

    `factor` is the lower Cholesky factor of the posterior precision there.
    """

    coefficients: torch.Tensor
    factor: torch.Tensor
    log_likelihood: torch.Tensor
    log_marginal: torch.Tensor


def find_modes(
    likelihood: Likelihood,
    design: torch.Tensor,
    y: torch.Tensor,
    weights: torch.Tensor,
    prior_precision: torch.Tensor,
    prior_mean: torch.Tensor | None = None,
    tolerance: float = 1e-8,
) -> Mode:
    """Fit with [rows] `weights`, under one normal prior on the flattened coefficients.

    A fit ends when a further step promises less than about `tolerance` nats.
    """
    fits, columns, _ = design.shape
    size = likelihood.outputs * columns
    mean = design.new_zeros(size) if prior_mean is None else prior_mean
    at = mean.repeat(fits, 1)
    if prior_mean is None:
        at[:, ::columns] = likelihood.first_intercept(y)

    def penalty(point: torch.Tensor) -> torch.Tensor:
        return ((point - mean) @ prior_precision * (point - mean)).sum(1) / 2

    def evaluate(point: torch.Tensor, x: torch.Tensor, y: torch.Tensor) -> tuple[torch.Tensor, ...]:
        linear = point.view(len(x), -1, columns) @ x
        return linear, likelihood.log_prob(linear, y) @ weights - penalty(point)

    modes, heights = torch.empty_like(at), at.new_empty(fits)
    factors = at.new_empty(fits, size, size)
    active = torch.arange(fits, device=design.device)
    linear, height = evaluate(at, design, y)
    for _ in range(_MOST_STEPS):
        residual, curvature = likelihood.derivatives(linear, y)
        gradient = ((residual * weights) @ design.mT).flatten(1) - (at - mean) @ prior_precision
        weighted = (curvature * weights)[:, :, None] * design[:, None, :, None]
        hessian = (weighted.flatten(1, 3) @ design.mT).view(len(at), size, size)
        factor = cholesky(hessian + prior_precision)
        step = torch.cholesky_solve(gradient[..., None], factor)[..., 0]
        modes[active], heights[active], factors[active] = at, height, factor

        moving = (step * gradient).sum(1) > tolerance + 1e-13 * height.abs()
        if not moving.all():
            active, at, step, height = active[moving], at[moving], step[moving], height[moving]
            design, y = design[moving], y[moving] if len(y) > 1 else y
        if len(active) == 0:
            break
        floor = height - 1e-13 * height.abs()
        for _ in range(_MOST_HALVINGS):
            linear, height = evaluate(at + step, design, y)
            if (height >= floor).all():
                break
            step = step.where((height >= floor)[:, None], step / 2)
        at = at + step

    volume = prior_precision.logdet() / 2 - half_logdet(factors)
    return Mode(modes, factors, heights + penalty(modes), heights + volume)


def cholesky(matrix: torch.Tensor) -> torch.Tensor:
    """Lower factors of matrices that collinear columns may have left singular to rounding."""
    nudge = torch.diag_embed(1e-13 * matrix.diagonal(dim1=-2, dim2=-1))
    factor, failed = torch.linalg.cholesky_ex(matrix + nudge)
    return factor.masked_fill(failed[..., None, None] > 0, math.nan)


def half_logdet(factor: torch.Tensor) -> torch.Tensor:
    """Half the log determinant of the matrices with these Cholesky factors."""
    return factor.diagonal(dim1=-2, dim2=-1).log().sum(-1)
