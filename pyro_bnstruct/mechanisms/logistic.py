"""Logistic regression, whose predictors are each state's log odds against the first state."""

from __future__ import annotations

import math
from typing import Any

import pandas as pd
import pyro.distributions as dist
import torch

from .cpd import Bounds, entry, state_at, state_noise
from .laplace import Expansion, expand_rows
from .newton import NewtonRegression
from .offers import MANY_STATES

# A batch holds about this many values, which bounds the memory.
_CHUNK = 1 << 23
# Shrinking the levels of unordered parents is too slow with more coefficients than this, or if the
# child has many states too.
_MOST_SHRUNK = 1200


class TwoStates:
    """The Bernoulli likelihood of outcomes that are 0 or 1, given their log odds."""

    outputs = 1

    @staticmethod
    def log_density(linear: torch.Tensor, shape: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.logsigmoid(linear[..., 0] * (2 * y - 1))

    @staticmethod
    def expansion(
        design: torch.Tensor,
        weights: torch.Tensor,
        linear: torch.Tensor,
        shape: torch.Tensor,
        y: torch.Tensor,
    ) -> Expansion:
        mean = linear[..., 0].sigmoid()
        return expand_rows(design, weights, [y - mean], [[mean * (1 - mean)]])


class Logistic(NewtonRegression):
    """A multinomial logistic regression, with one predictor for each state but the first."""

    name = "logistic"
    site_dtype = torch.int64
    # Logistic noise has nearly twice the standard deviation of standard normal noise.
    effect_scale = 2.0
    # Its likelihood equations already match the means, so it is never calibrated.
    tolerated_miss = math.inf

    def suits(self, parents: tuple[int, ...]) -> bool:
        """Tell whether a parent is ordered, or has so many levels that shrinking them may pay.

        Otherwise a table is kept, because that is the model that the score has judged.
        """
        members = [self.rows.variables[parent] for parent in parents]
        if any(member.ordered for member in members):
            return True
        states = [len(member.states) for member in members]
        small = self.outputs < MANY_STATES and self.outputs * sum(states) <= _MOST_SHRUNK
        return small and max(states, default=0) >= MANY_STATES

    @property
    def outputs(self) -> int:
        return len(self.variable.states) - 1

    def _logits(self, linear: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.pad(linear, (1, 0))

    def log_density(
        self, linear: torch.Tensor, shape: torch.Tensor, y: torch.Tensor
    ) -> torch.Tensor:
        if self.outputs == 1:
            return TwoStates.log_density(linear, shape, y)
        return entry(self._logits(linear).log_softmax(-1), y)

    def expansion(
        self,
        design: torch.Tensor,
        weights: torch.Tensor,
        linear: torch.Tensor,
        shape: torch.Tensor,
        y: torch.Tensor,
    ) -> Expansion:
        if self.outputs == 1:
            return TwoStates.expansion(design, weights, linear, shape, y)
        fits, columns, rows = design.shape
        mean = torch.nn.functional.pad(linear.mT, (0, 0, 1, 0)).softmax(1)[:, 1:]
        seen = y[:, None] == torch.arange(1, self.outputs + 1, device=y.device)[:, None]
        gradient = (((seen.double() - mean) * weights) @ design.mT).flatten(1)
        information = design.new_zeros(fits, self.outputs, columns, self.outputs, columns)
        step = max(1, _CHUNK // gradient.numel())
        for part in (slice(first, first + step) for first in range(0, rows, step)):
            spread = (mean[:, :, None, part] * design[:, None, :, part]).flatten(1, 2)
            weighted = spread * weights[part]
            information -= (weighted @ spread.mT).view_as(information)
            own = (weighted @ design[..., part].mT).view(fits, self.outputs, columns, columns)
            information.diagonal(dim1=1, dim2=3).add_(own.movedim(1, -1))
        return gradient, information.view(fits, gradient.shape[1], -1)

    def distribution(self, linear: torch.Tensor, shape: torch.Tensor) -> Any:
        return dist.Categorical(logits=self._logits(linear))

    def quantile(
        self, linear: torch.Tensor, shape: torch.Tensor, noise: torch.Tensor
    ) -> torch.Tensor:
        if self.outputs == 1:
            return state_at([(-linear[..., 0]).sigmoid()], noise)
        return state_at(self._logits(linear).softmax(-1).cumsum(-1).unbind(-1)[:-1], noise)

    def noise(self, linear: torch.Tensor, shape: torch.Tensor, y: torch.Tensor) -> Bounds:
        return state_noise(self._logits(linear).softmax(-1), y)

    def in_units(self, coefficients: pd.DataFrame, shape: torch.Tensor) -> pd.DataFrame:
        return coefficients.set_axis(self.variable.state_index()[1:], axis=1)


class Binomial(Logistic):
    """A logistic regression of two states, whose Pyro site is Bernoulli."""

    site_dtype = torch.float64

    def distribution(self, linear: torch.Tensor, shape: torch.Tensor) -> Any:
        if self.outputs == 0:
            return super().distribution(linear, shape)
        return dist.Bernoulli(logits=linear[..., 0])
