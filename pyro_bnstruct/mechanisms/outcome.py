"""A Pyro distribution from a quantile function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from pyro.distributions import TorchDistribution, constraints

Function = Callable[[torch.Tensor], torch.Tensor]


@dataclass(frozen=True)
class Support:
    """The values that a number can take: from `low` to `high`, and perhaps only `whole` ones."""

    low: float = -torch.inf
    high: float = torch.inf
    whole: bool = False

    @property
    def constraint(self) -> Any:
        if self.low == -torch.inf:
            return constraints.integer if self.whole else constraints.real
        if self.whole:
            return constraints.nonnegative_integer
        if self.high == torch.inf:
            return constraints.greater_than_eq(self.low)
        return constraints.interval(self.low, self.high)


class Outcome(TorchDistribution):
    """A Pyro distribution that is given by its quantile function, log probability and mean.

    The argument of each function is broadcast against `batch`, a tensor with the batch shape.
    """

    arg_constraints: ClassVar[dict[str, Any]] = {}

    def __init__(
        self,
        batch: torch.Tensor,
        support: Support,
        quantile: Function,
        log_prob: Function,
        mean: Callable[[], torch.Tensor],
        has_rsample: bool = False,
    ) -> None:
        self._batch, self._support, self.has_rsample = batch, support, has_rsample
        self._quantile, self._log_prob, self._mean = quantile, log_prob, mean
        super().__init__(batch.shape, validate_args=False)

    @property
    def support(self) -> Any:
        return self._support.constraint

    @property
    def mean(self) -> torch.Tensor:
        return self._mean().expand(self.batch_shape)

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Outcome:
        functions = self._quantile, self._log_prob, self._mean
        return Outcome(self._batch.expand(batch_shape), self._support, *functions, self.has_rsample)

    def icdf(self, value: torch.Tensor) -> torch.Tensor:
        return self._quantile(torch.broadcast_tensors(value.double(), self._batch)[0])

    def rsample(self, sample_shape: Sequence[int] = ()) -> torch.Tensor:
        shape = self.shape(torch.Size(sample_shape))
        return self._quantile(torch.rand(shape, dtype=torch.float64, device=self._batch.device))

    def log_prob(self, value: torch.Tensor) -> torch.Tensor:
        return self._log_prob(torch.broadcast_tensors(value.double(), self._batch)[0])
