"""Normal noise around the predictor."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import pandas as pd
import pyro.distributions as dist
import torch

from ..effort import work
from .conjugate import NormalGamma, linear_posterior, residual_squares
from .continuous import Continuous
from .deviates import log_normal_density
from .outcome import Support
from .parameters import ParameterLaw
from .regression import with_shape
from .rows import Marginal
from .selection import Predictor

# These are the shape and rate of the gamma prior on the noise precision. The first pair makes the
# noise about a tenth of the node's standard deviation, within a factor of ten either way. The
# second is that of the R package abn.
_NOISE_PRIOR, _VAGUE_NOISE_PRIOR = (0.5, 0.005), (1.0, 5e-5)
# A closed-form fit takes about as much work as listing so many parent sets.
_SETS_PER_FIT = 10
# A batch holds about this many values, which bounds the memory.
_CHUNK = 1 << 20


class Gaussian(Continuous):
    """A linear regression with normal noise.

    The predictor is the mean of the standardised node, and the shape parameter is the noise
    precision.
    """

    name = "normal"
    # Least squares misses the mean only by what clipping at a bound cuts off. That is bias and not
    # chance, so little of it is tolerated.
    tolerated_miss = 0.25

    def suits(self, parents: tuple[int, ...]) -> bool:
        return self.rows.total > 0 and not self.marginal.constant

    @property
    def has_closed_form(self) -> bool:
        return self.support == Support()

    @cached_property
    def regressed(self) -> Marginal:
        """The node's marginal distribution, on the scale on which the noise is normal."""
        return self.marginal

    def response(self, y: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Standardise the values, and return the log Jacobian of that map as well."""
        standard = self.regressed.standardised(y)
        return standard, torch.full_like(standard, -math.log(self.regressed.scale))

    def value(self, linear: torch.Tensor, shape: torch.Tensor, z: torch.Tensor) -> torch.Tensor:
        standard = linear[..., 0] + z / shape[..., 0].sqrt()
        return self.regressed.mean + self.regressed.scale * standard

    def deviate(self, linear: torch.Tensor, shape: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return (self.response(y)[0] - linear[..., 0]) * shape[..., 0].sqrt()

    def unrecorded_mean(self, linear: torch.Tensor, shape: torch.Tensor) -> torch.Tensor:
        return self.regressed.mean + self.regressed.scale * linear[..., 0]

    def log_density(
        self, linear: torch.Tensor, shape: torch.Tensor, y: torch.Tensor
    ) -> torch.Tensor:
        z = self.deviate(linear, shape, y)
        return log_normal_density(z) + shape[..., 0].log() / 2 + self.response(y)[1]

    def distribution(self, linear: torch.Tensor, shape: torch.Tensor) -> Any:
        if self.support != Support():
            return super().distribution(linear, shape)
        deviation = self.regressed.scale / shape[..., 0].sqrt()
        return dist.Normal(self.unrecorded_mean(linear, shape), deviation)

    def in_units(self, coefficients: pd.DataFrame, shape: torch.Tensor) -> pd.DataFrame:
        coefficients = coefficients * self.regressed.scale
        coefficients.iloc[0] += self.regressed.mean
        deviation = self.regressed.scale / shape[0].sqrt()
        return with_shape(coefficients, "mean", {"residual sd": deviation})

    def prior(self, predictor: Predictor) -> ParameterLaw:
        return self._normal_gamma(predictor.deviations, _NOISE_PRIOR)

    def vague_prior(self, columns: int, scale: float) -> ParameterLaw:
        deviations = torch.full((columns,), scale, dtype=torch.float64)
        return self._normal_gamma(deviations, _VAGUE_NOISE_PRIOR)

    def _normal_gamma(self, deviations: torch.Tensor, noise: tuple[float, float]) -> ParameterLaw:
        deviations = deviations.to(self.rows.weights)
        shape, rate = deviations.new_tensor(noise)
        return NormalGamma(0 * deviations, torch.diag(deviations**-2), shape, rate, self.response)

    def _gram(self, design: torch.Tensor) -> torch.Tensor:
        both = torch.cat([design, self.response(self.rows.column(self.node))[0][None]])
        return (both * self.rows.counts) @ both.T

    def posterior(
        self,
        predictor: Predictor,
        prior: ParameterLaw,
        start: torch.Tensor | None,
        tolerance: float,
    ) -> tuple[ParameterLaw, float]:
        assert isinstance(prior, NormalGamma)
        gram, noise = (
            self._gram(self.design(predictor.terms)),
            (prior.shape.item(), prior.rate.item()),
        )
        found = linear_posterior(gram[None], self.rows.total, 1 / prior.precision.diagonal(), noise)
        factor, shape = found.factor[0], found.shape[0]
        posterior = NormalGamma(
            found.coefficients[0],
            factor @ factor.T,
            shape,
            shape / found.precision[0],
            prior.response,
        )
        log_slope = self.response(self.rows.column(self.node))[1] @ self.rows.counts
        return posterior, float(found.log_marginal + log_slope)

    def _grams(
        self, matrix: torch.Tensor, batches: Sequence[torch.Tensor]
    ) -> Iterator[Iterator[torch.Tensor]]:
        gram = self._gram(matrix)
        for columns in batches:
            columns = torch.nn.functional.pad(columns, (0, 1), value=len(matrix))
            parts = columns.split(max(1, _CHUNK // columns.shape[1] ** 2))
            yield (gram[part[:, :, None], part[:, None]] for part in parts)

    def linear_evidence(
        self, matrix: torch.Tensor, batches: Sequence[torch.Tensor], scale: float
    ) -> Iterator[torch.Tensor]:
        """Compute the log marginal likelihoods of the standardised node, as abn does."""
        for columns, grams in zip(batches, self._grams(matrix, batches), strict=True):
            prior = matrix.new_full(columns.shape[1:], scale**2), _VAGUE_NOISE_PRIOR
            yield torch.cat(
                [linear_posterior(g, self.rows.total, *prior).log_marginal for g in grams]
            )

    def linear_work(self) -> float:
        """Count the work of factoring a block of the Gram matrix, whatever the number of rows."""
        return work(parent_sets=_SETS_PER_FIT)

    def linear_maxima(
        self, matrix: torch.Tensor, batches: Sequence[torch.Tensor]
    ) -> Iterator[tuple[torch.Tensor, int]]:
        rows, log_scale = self.rows.total, math.log(self.regressed.scale)
        for columns, grams in zip(batches, self._grams(matrix, batches), strict=True):
            variance = torch.cat(list(map(residual_squares, grams))) / rows
            if not (variance > 1e-10).all():
                raise ValueError(
                    f"{self.variable.name!r} is an exact linear function of other columns in its "
                    f"{rows} rows, so its likelihood has no maximum. Drop a collinear column, "
                    "lower max_parents, or use the default score."
                )
            fit = -rows * (((2 * math.pi * variance).log() + 1) / 2 + log_scale)
            yield fit, columns.shape[1] + 1


class UnboundedGaussian(Gaussian):
    """A normal regression as the user declared it, whose values are never rounded or clipped."""

    @cached_property
    def support(self) -> Support:
        return Support()
