"""Regressions without a closed form, whose posterior is Laplace's approximation."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch

from ..effort import work
from .laplace import Expansion, Mode, find_modes
from .parameters import LaplaceApproximation, ParameterLaw
from .regression import Regression
from .selection import Predictor

# A batch holds about this many values, which bounds the memory.
_CHUNK = 1 << 20


class NewtonRegression(Regression):
    """A regression with a normal prior, whose mode is found by Newton's method."""

    @property
    def usual_intercept(self) -> float:
        """The center of the intercept's prior."""
        return 0.0

    @property
    def shape_prior(self) -> list[tuple[float, float]]:
        """The mean and the standard deviation of each shape parameter's normal prior."""
        return []

    @abstractmethod
    def expansion(
        self,
        design: torch.Tensor,
        weights: torch.Tensor,
        linear: torch.Tensor,
        shape: torch.Tensor,
        y: torch.Tensor,
    ) -> Expansion:
        """Compute the gradient and minus the Hessian of the weighted sum of `log_density`."""

    def prior(self, predictor: Predictor) -> ParameterLaw:
        return self._normal_prior(predictor.deviations, self.usual_intercept)

    def vague_prior(self, columns: int, scale: float) -> ParameterLaw:
        return self._normal_prior(torch.full((columns,), scale, dtype=torch.float64), 0.0)

    def _normal_prior(self, deviations: torch.Tensor, intercept: float) -> ParameterLaw:
        like = self.rows.weights
        shape = like.new_tensor(self.shape_prior).view(-1, 2)
        center = torch.zeros(self.outputs, len(deviations)).to(like)
        center[:, 0] = intercept
        spread = torch.cat([deviations.to(like).tile(self.outputs), shape[:, 1]])
        return LaplaceApproximation(
            torch.cat([center.flatten(), shape[:, 0]]), torch.diag(spread**-2), self
        )

    def first_guess(self, design: torch.Tensor) -> torch.Tensor:
        """Choose the parameters from which Newton's method starts."""
        return self._normal_prior(torch.ones(len(design)), self.usual_intercept).center

    def posterior(
        self,
        predictor: Predictor,
        prior: ParameterLaw,
        start: torch.Tensor | None,
        tolerance: float,
    ) -> tuple[ParameterLaw, float]:
        if self.rows.total == 0 or len(prior.center) == 0:
            return prior, 0.0
        design = self.design(predictor.terms)
        start = self.first_guess(design) if start is None else start
        mode = self._modes(design[None], prior, start, tolerance)
        precision = mode.factor[0] @ mode.factor[0].T
        return replace(prior, center=mode.parameters[0], precision=precision), float(
            mode.log_marginal
        )

    def _modes(
        self, designs: torch.Tensor, prior: ParameterLaw, start: torch.Tensor, tolerance: float
    ) -> Mode:
        y, weights = self.rows.column(self.node)[None], self.rows.counts
        return find_modes(
            self, designs, y, weights, prior.center, prior.precision, start, tolerance
        )

    def linear_evidence(
        self, matrix: torch.Tensor, batches: Sequence[torch.Tensor], scale: float
    ) -> Iterator[torch.Tensor]:
        for columns in batches:
            yield torch.cat([m.log_marginal for m in self._linear_modes(matrix, columns, scale)])

    def linear_work(self) -> float:
        return work(parent_sets=1, fitted_rows=len(self.rows.values))

    def linear_maxima(
        self, matrix: torch.Tensor, batches: Sequence[torch.Tensor]
    ) -> Iterator[tuple[torch.Tensor, int]]:
        for columns in batches:
            modes = list(self._linear_modes(matrix, columns, None))
            yield torch.cat([mode.log_likelihood for mode in modes]), modes[0].parameters.shape[1]

    def _linear_modes(
        self, matrix: torch.Tensor, columns: torch.Tensor, scale: float | None
    ) -> Iterator[Mode]:
        prior = self.vague_prior(columns.shape[1], scale or 1.0)
        if scale is None:
            # Under separation there is no maximum. This ridge stops within 1e-4 of the supremum.
            prior = replace(prior, precision=1e-9 * torch.eye(len(prior.center)).to(matrix))
        start = self.first_guess(matrix[columns[0]])
        for part in columns.split(max(1, _CHUNK // (len(start) * matrix.shape[1]))):
            yield self._modes(matrix[part], prior, start, 1e-8)
