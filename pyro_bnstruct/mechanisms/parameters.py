"""Prior and posterior distributions of a regression's parameters."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import pyro.distributions as dist
import torch

from ..effort import work
from ..seeds import normal
from ..tensors import cholesky
from .cpd import SampleSite
from .laplace import Likelihood, find_modes

# A batch holds about this many values, which bounds the memory.
_CHUNK = 1 << 21
# This is the log evidence of a failed fit. A fit fails only on rows that are astronomically
# unlikely under its family.
_IMPOSSIBLE = -1e30
# The fit behind the evidence of new rows ends when a step would gain fewer nats than this.
_TOLERANCE = 1e-3

Widening = tuple[torch.Tensor, float]
"""The positions of some parameters, and the factor on their variance."""


@dataclass(frozen=True, eq=False)
class ParameterLaw(ABC):
    """A prior or a posterior that is about normal, with this `center` and `precision` matrix.

    A subclass may have further parameters, which follow the normal ones.
    """

    center: torch.Tensor
    precision: torch.Tensor

    @cached_property
    def root(self) -> torch.Tensor:
        """The lower Cholesky factor of the covariance, without forming the inverse."""
        upper = cholesky(self.precision.flip(0, 1)).flip(0, 1)
        identity = torch.eye(len(upper)).to(upper)
        return torch.linalg.solve_triangular(upper.T, identity, upper=False)

    def pooled(self, parts: Sequence[Self]) -> Self:
        """Return the distribution with the mean and the covariance of the mixture of `parts`."""
        centers = torch.stack([part.center for part in parts])
        offsets = centers - centers.mean(0)
        covariance = sum((part.root @ part.root.T for part in parts), offsets.T @ offsets)
        precision = torch.cholesky_inverse(cholesky(covariance / len(parts)))
        return replace(self, center=centers.mean(0), precision=precision)

    def widened(
        self, prior: ParameterLaw, intercepts: Widening, slopes: Sequence[Widening]
    ) -> Self:
        """Widen this posterior as if each block of `slopes` had been learned from fewer rows.

        The other parameters follow a block by their regression on it, so that collinear terms still
        cancel. The `intercepts` are widened given all the others, which moves only the mean.
        """
        covariance = self.root @ self.root.T
        wider = covariance.clone()
        for block, factor in slopes:
            own, before = covariance[block][:, block], prior.precision[block][:, block]
            along = torch.linalg.solve(own, covariance[block])
            wider += along.T @ (before.lerp(own.inverse(), 1 / factor).inverse() - own) @ along
        places, factor = intercepts
        wider[places, places] += (factor - 1) / self.precision[places, places]
        return replace(self, precision=torch.cholesky_inverse(cholesky(wider)))

    @abstractmethod
    def mean(self) -> torch.Tensor: ...

    @abstractmethod
    def draw(self, worlds: int, generator: torch.Generator) -> torch.Tensor: ...

    @abstractmethod
    def sites(self, sample: SampleSite) -> torch.Tensor: ...

    @abstractmethod
    def log_evidence(self, design: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        """Compute each world's log probability of new responses, with parameters integrated out.

        `y` is [worlds, rows], and `design` is [worlds, columns, rows].
        """

    @abstractmethod
    def evidence_work(self, rows: int) -> float:
        """Count the work of `log_evidence` for one world with so many rows."""


@dataclass(frozen=True, eq=False)
class LaplaceApproximation(ParameterLaw):
    """A normal distribution of all parameters, which finds evidence by Laplace's method."""

    likelihood: Likelihood

    def mean(self) -> torch.Tensor:
        return self.center

    def draw(self, worlds: int, generator: torch.Generator) -> torch.Tensor:
        return self.center + normal(generator, worlds, len(self.center)) @ self.root.T

    def sites(self, sample: SampleSite) -> torch.Tensor:
        if len(self.center) == 0:
            return self.center
        return sample("", dist.MultivariateNormal(self.center, scale_tril=self.root))

    def log_evidence(self, design: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        if len(self.center) == 0:
            return self.center.new_zeros(len(y))
        weights, size = self.center.new_ones(y.shape[1]), len(self.center)
        size = max(1, _CHUNK // (size * max(size, len(weights))))
        prior = self.center, self.precision
        modes = (
            find_modes(self.likelihood, x, own, weights, *prior, self.center, tolerance=_TOLERANCE)
            for x, own in zip(design.split(size), y.double().split(size), strict=True)
        )
        evidence = torch.cat([mode.log_marginal for mode in modes])
        return evidence.nan_to_num(_IMPOSSIBLE, neginf=_IMPOSSIBLE)

    def evidence_work(self, rows: int) -> float:
        return work(fitted_rows=rows * self.likelihood.outputs)
