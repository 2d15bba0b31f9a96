"""Ordered states that are small counts."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import pyro.distributions as dist
import torch

from ..variables.codes import as_numbers
from .cpd import Bounds, entry, state_at, state_noise
from .laplace import Expansion
from .negative_binomial import NegativeBinomial
from .rows import Marginal


class CountStates(NegativeBinomial):
    """A negative binomial regression, truncated to the variable's states.

    It is fitted without the truncation, so the probability that it wastes on other counts lowers
    its evidence.
    """

    site_dtype = torch.int64

    def suits(self, parents: tuple[int, ...]) -> bool:
        levels = self.variable.levels or (-1,)
        counts = all(level >= 0 and float(level).is_integer() for level in levels)
        return counts and bool(parents) and super().suits(parents)

    def _counts(self, codes: torch.Tensor) -> torch.Tensor:
        return as_numbers(self.variable, codes)

    @cached_property
    def marginal(self) -> Marginal:
        return self.rows.marginal(self.node).mapped(self._counts)

    def log_density(
        self, linear: torch.Tensor, shape: torch.Tensor, y: torch.Tensor
    ) -> torch.Tensor:
        return super().log_density(linear, shape, self._counts(y))

    def expansion(
        self,
        design: torch.Tensor,
        weights: torch.Tensor,
        linear: torch.Tensor,
        shape: torch.Tensor,
        y: torch.Tensor,
    ) -> Expansion:
        return super().expansion(design, weights, linear, shape, self._counts(y))

    def _logits(self, linear: torch.Tensor, shape: torch.Tensor) -> torch.Tensor:
        counts = linear.new_tensor(self.variable.levels)
        ways = (counts + shape.exp()).lgamma() - (counts + 1).lgamma()
        return torch.addcmul(ways, counts, torch.nn.functional.logsigmoid(linear - shape))

    def log_prob(self, linear: torch.Tensor, shape: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return entry(self._logits(linear, shape).log_softmax(-1), y)

    def distribution(self, linear: torch.Tensor, shape: torch.Tensor) -> Any:
        return dist.Categorical(logits=self._logits(linear, shape))

    def quantile(
        self, linear: torch.Tensor, shape: torch.Tensor, noise: torch.Tensor
    ) -> torch.Tensor:
        return state_at(self._logits(linear, shape).softmax(-1).cumsum(-1).unbind(-1)[:-1], noise)

    def noise(self, linear: torch.Tensor, shape: torch.Tensor, y: torch.Tensor) -> Bounds:
        return state_noise(self._logits(linear, shape).softmax(-1), y)
