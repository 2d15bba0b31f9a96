"""The site of a numeric column of whole numbers, through which gradients and guides can pass."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from pyro.distributions import TorchDistribution, constraints

from ..mechanisms.cpd import CPD, OWN
from ..variables.numbers import Numbers

# An impossible neighbour counts as this log probability, so that a guide is pushed away from it.
_IMPOSSIBLE = -1e4


def is_recorded_whole(cpd: CPD) -> bool:
    """Tell whether a node is a measurement that only happens to be whole, as an age in years is."""
    variable = cpd.variables[cpd.node]
    return (
        isinstance(variable, Numbers)
        and variable.family == "numeric"
        and variable.whole
        and cpd.kind != OWN
    )


def with_gradient_of(mean: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    """Leave drawn values as they are, but give them the gradient of their mean."""
    return values.detach() + (mean - mean.detach()) if mean.requires_grad else values


class WholeNumbers(TorchDistribution):
    """A distribution of whole numbers that inference may treat as continuous.

    Its draws and their probabilities are those of `exact`. A draw has the gradient of the mean (a
    straight-through estimator), and the log probability is linear between whole numbers.
    """

    has_rsample = True
    arg_constraints: ClassVar[dict[str, Any]] = {}

    def __init__(self, exact: Any, is_signed: bool) -> None:
        self._exact, self._is_signed = exact, is_signed
        super().__init__(exact.batch_shape, validate_args=False)

    @property
    def support(self) -> Any:
        return constraints.real if self._is_signed else constraints.nonnegative

    @property
    def mean(self) -> torch.Tensor:
        return self._exact.mean

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> WholeNumbers:
        return WholeNumbers(self._exact.expand(batch_shape), self._is_signed)

    def icdf(self, value: torch.Tensor) -> torch.Tensor:
        return self._exact.icdf(value)

    def sample(self, sample_shape: Sequence[int] = ()) -> torch.Tensor:
        return self._exact.sample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> torch.Tensor:
        return with_gradient_of(self.mean, self.sample(sample_shape))

    def log_prob(self, value: torch.Tensor) -> torch.Tensor:
        below = (value := value.double()).detach().floor()
        low = self._exact.log_prob(below)
        if not value.requires_grad and torch.equal(value, below):
            return low
        high = self._exact.log_prob(below + 1)
        return low.clamp(min=_IMPOSSIBLE).lerp(
            high.clamp(min=_IMPOSSIBLE), (value - below).expand_as(low)
        )
