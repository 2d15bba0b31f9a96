"""Regressions with normal noise, many at a time, from Gram matrices that end in the response."""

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
"""Maps a node's values to what is regressed, and to the log of that map's slope."""


@dataclass(frozen=True)
class LinearPosterior:
    """The precision is about Gamma(`shape`, mean `precision`). At that mean, the coefficients are
    normal, and `factor` is the lower Cholesky factor of their precision matrix.
    """

    coefficients: torch.Tensor
    factor: torch.Tensor
    shape: torch.Tensor
    precision: torch.Tensor
    log_marginal: torch.Tensor


def linear_posterior(
    gram: torch.Tensor, rows: float, variances: torch.Tensor, noise_prior: tuple[float, float]
) -> LinearPosterior:
    """Integrate the coefficients out exactly, and the log precision around its mode.

    The coefficients have these prior `variances`, and the precision a gamma prior of this shape
    and rate. The last integrand is very nearly a gamma kernel, whose integral stands in for
    Laplace's.
    """
    xx, xy, yy = gram[:, :-1, :-1], gram[:, :-1, -1:], gram[:, -1, -1]
    (prior_shape, prior_rate), prior = noise_prior, torch.diag(1 / variances)
    proposed = torch.ones_like(yy)
    for _ in range(100):
        precision = proposed
        factor = cholesky(precision[:, None, None] * xx + prior)
        covariance = torch.cholesky_inverse(factor)
        mean = covariance @ xy * precision[:, None, None]
        squares = (yy + (mean * (xx @ mean - 2 * xy)).sum((1, 2))).clamp(min=0)
        fitted = len(variances) - (covariance.diagonal(dim1=1, dim2=2) / variances).sum(1)
        shape = prior_shape + (rows - fitted).clamp(min=0) / 2
        proposed = shape / (prior_rate + squares / 2)
        if not ((proposed / precision - 1).abs() > 1e-6).any():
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
    """The least-squares residual sum of squares. Collinear and empty columns add nothing."""
    return cholesky(gram + 1e-11 * torch.eye(gram.shape[1]).to(gram))[:, -1, -1] ** 2


@dataclass(frozen=True, eq=False)
class NormalGamma(ParameterLaw):
    """The coefficients, and then the noise's precision, which is Gamma(`shape`, `rate`).

    The coefficients' precision matrix is in proportion to the noise's, and as given at its mean.
    """

    shape: torch.Tensor
    rate: torch.Tensor
    response: Response

    def mean(self) -> torch.Tensor:
        return torch.cat([self.center, (self.shape / self.rate)[None]])

    def pooled(self, beliefs: Sequence[Self]) -> Self:
        shapes, rates = torch.stack([torch.stack([b.shape, b.rate]) for b in beliefs]).T
        means = shapes / rates
        rate = means.mean() / ((means / rates).mean() + means.var(correction=0))
        return replace(super().pooled(beliefs), shape=means.mean() * rate, rate=rate)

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
