"""Gaussian regressions, many at a time, from Gram matrices whose last column is the response."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch

from .glm import cholesky, half_logdet
from .predictors import COEFFICIENT_VARIANCE, PRECISION_RATE, PRECISION_SHAPE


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


def linear_posterior(gram: torch.Tensor, rows: float) -> LinearPosterior:
    """Integrate the coefficients out exactly, and the log precision around its mode.

    That last integrand is very nearly a gamma kernel, whose integral stands in for Laplace's.
    """
    xx, xy, yy = gram[:, :-1, :-1], gram[:, :-1, -1:], gram[:, -1, -1]
    columns = xx.shape[1]
    prior = torch.eye(columns).to(gram) / COEFFICIENT_VARIANCE
    proposed = torch.ones_like(yy)
    for _ in range(100):
        precision = proposed
        factor = cholesky(precision[:, None, None] * xx + prior)
        covariance = torch.cholesky_inverse(factor)
        mean = covariance @ xy * precision[:, None, None]
        squares = (yy + (mean * (xx @ mean - 2 * xy)).sum((1, 2))).clamp(min=0)
        fitted = columns - covariance.diagonal(dim1=1, dim2=2).sum(1) / COEFFICIENT_VARIANCE
        shape = PRECISION_SHAPE + (rows - fitted).clamp(min=0) / 2
        proposed = shape / (PRECISION_RATE + squares / 2)
        if not ((proposed / precision - 1).abs() > 1e-6).any():
            break
    peak = (
        (rows / 2 + PRECISION_SHAPE) * precision.log()
        - precision * (PRECISION_RATE + squares / 2)
        - mean.square().sum((1, 2)) / (2 * COEFFICIENT_VARIANCE)
        - half_logdet(factor)
        - (rows * math.log(2 * math.pi) + columns * math.log(COEFFICIENT_VARIANCE)) / 2
        + PRECISION_SHAPE * math.log(PRECISION_RATE)
        - math.lgamma(PRECISION_SHAPE)
    )
    width = shape.lgamma() + shape - shape * shape.log()
    return LinearPosterior(mean[..., 0], factor, shape, precision, peak + width)


def residual_squares(gram: torch.Tensor) -> torch.Tensor:
    """The least-squares residual sum of squares. Collinear and empty columns add nothing."""
    return cholesky(gram + 1e-11 * torch.eye(gram.shape[1]).to(gram))[:, -1, -1] ** 2
