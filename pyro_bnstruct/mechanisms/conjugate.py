"""Bayesian linear regressions with normal noise, fitted in batches from Gram matrices.

The last row and column of each Gram matrix belong to the response.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import pyro.distributions as dist
import torch

from ..effort import work
from ..seeds import normal
from ..tensors import cholesky, half_logdet
from .cpd import SampleSite, log_gamma_draws
from .parameters import ParameterLaw

Response = Callable[[torch.Tensor], tuple[torch.Tensor, torch.Tensor]]
"""A map from a node's values to the regressed response, and to the map's log Jacobian."""

# The noise precision is iterated until it changes by less than this share. The limit on the steps
# only bounds the work.
_SETTLED, _MOST_STEPS = 1e-6, 100


@dataclass(frozen=True)
class LinearPosterior:
    """The posteriors of a batch of linear regressions.

    The noise precision is approximately gamma, with this `shape` and the mean `precision`. Given
    that mean, the coefficients are normal, and `factor` is the lower Cholesky factor of their
    precision matrix.
    """

    coefficients: torch.Tensor
    factor: torch.Tensor
    shape: torch.Tensor
    precision: torch.Tensor
    log_marginal: torch.Tensor


def linear_posterior(
    gram: torch.Tensor, rows: float, variances: torch.Tensor, noise_prior: tuple[float, float]
) -> LinearPosterior:
    """Integrate the coefficients out exactly, and the log noise precision around its mode.

    The coefficients have these prior `variances`, and `noise_prior` is the shape and rate of the
    precision's gamma prior. The integrand over the precision is very nearly a gamma kernel, so that
    kernel's integral is used in place of Laplace's approximation.
    """
    xx, xy, yy = gram[:, :-1, :-1], gram[:, :-1, -1:], gram[:, -1, -1]
    (prior_shape, prior_rate), prior = noise_prior, torch.diag(1 / variances)
    proposed = torch.ones_like(yy)
    for _ in range(_MOST_STEPS):
        precision = proposed
        factor = cholesky(precision[:, None, None] * xx + prior)
        covariance = torch.cholesky_inverse(factor)
        mean = covariance @ xy * precision[:, None, None]
        squares = (yy + (mean * (xx @ mean - 2 * xy)).sum((1, 2))).clamp(min=0)
        fitted = len(variances) - (covariance.diagonal(dim1=1, dim2=2) / variances).sum(1)
        shape = prior_shape + (rows - fitted).clamp(min=0) / 2
        proposed = shape / (prior_rate + squares / 2)
        if not ((proposed / precision - 1).abs() > _SETTLED).any():
            break
    peak = (
        (rows / 2 + prior_shape) * precision.log()
        - precision * (prior_rate + squares / 2)
        - (mean[..., 0].square() / variances).sum(1) / 2
        - half_logdet(factor)
        - (rows * math.log(2 * math.pi) + variances.log().sum()) / 2
        + prior_shape * math.log(prior_rate)
        - math.lgamma(prior_shape)
    )
    width = shape.lgamma() + shape - shape * shape.log()
    return LinearPosterior(mean[..., 0], factor, shape, precision, peak + width)


def residual_squares(gram: torch.Tensor) -> torch.Tensor:
    """Compute the residual sums of squares. Collinear and empty columns have no effect."""
    return cholesky(gram + 1e-11 * torch.eye(gram.shape[1]).to(gram))[:, -1, -1] ** 2


@dataclass(frozen=True, eq=False)
class NormalGamma(ParameterLaw):
    """A normal-gamma distribution of the coefficients, followed by the noise precision.

    The noise precision is Gamma(`shape`, `rate`). The coefficients' precision matrix is
    proportional to it, and equals `precision` when the noise precision is at its mean.
    """

    shape: torch.Tensor
    rate: torch.Tensor
    response: Response

    def mean(self) -> torch.Tensor:
        return torch.cat([self.center, (self.shape / self.rate)[None]])

    def pooled(self, fits: Sequence[Self]) -> Self:
        shapes, rates = torch.stack([torch.stack([fit.shape, fit.rate]) for fit in fits]).T
        means = shapes / rates
        rate = means.mean() / ((means / rates).mean() + means.var(correction=0))
        return replace(super().pooled(fits), shape=means.mean() * rate, rate=rate)

    def _widening(self, precision: torch.Tensor) -> torch.Tensor:
        return (self.shape / self.rate / precision).sqrt()

    def draw(self, worlds: int, generator: torch.Generator) -> torch.Tensor:
        precision = log_gamma_draws(self.shape.expand(worlds, 1), generator).exp() / self.rate
        offsets = normal(generator, worlds, len(self.center)) @ self.root.T
        return torch.cat([self.center + offsets * self._widening(precision), precision], 1)

    def sites(self, sample: SampleSite) -> torch.Tensor:
        precision = sample("precision/", dist.Gamma(self.shape, self.rate))[..., None]
        root = self.root * self._widening(precision)[..., None]
        coefficients = sample("", dist.MultivariateNormal(self.center, scale_tril=root))
        batch = torch.broadcast_shapes(coefficients.shape[:-1], precision.shape[:-1])
        return torch.cat([coefficients.expand(*batch, -1), precision.expand(*batch, -1)], -1)

    def log_evidence(self, design: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        (regressed, log_slopes), rows = self.response(y), y.shape[1]
        scatter = self.precision * self.rate / self.shape
        residual = regressed - self.center @ design
        factor = cholesky(scatter + design @ design.mT)
        pull = torch.linalg.solve_triangular(factor, design @ residual[..., None], upper=False)
        squares = (residual.square().sum(1) - pull.square().sum((1, 2))).clamp(min=0)
        shape = self.shape + rows / 2
        return (
            shape.lgamma()
            - self.shape.lgamma()
            + self.shape * self.rate.log()
            - shape * (self.rate + squares / 2).log()
            + half_logdet(cholesky(scatter))
            - half_logdet(factor)
            - rows * math.log(2 * math.pi) / 2
            + log_slopes.sum(1)
        )

    def evidence_work(self, rows: int) -> float:
        return work(values=rows * (1 + len(self.center)))
