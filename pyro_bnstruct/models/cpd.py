"""The protocol of a node's conditional distribution, with uncertain parameters."""

from __future__ import annotations

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Self

import pandas as pd
import torch

SampleSite = Callable[[str, Any], torch.Tensor]
"""Makes a parameter site from a prefix for its name and a Pyro distribution."""


class CPD(ABC):
    """The distribution of `node` given `parents`, and the posterior of its parameters.

    One set of parameters is one tensor. Methods that work on many worlds take `parameters` with a
    leading axis of worlds, and each parent's values as [worlds, rows].
    """

    ceiling = math.inf
    """Values above it are too far from the data for the model to speak about."""

    def __init__(self, node: int, parents: tuple[int, ...]) -> None:
        self.node, self.parents = node, parents
        self._fixed: torch.Tensor | None = None

    def fixed_at(self, parameters: torch.Tensor) -> Self:
        """A copy with no doubt about its parameters."""
        fixed = copy.copy(self)
        fixed._fixed = parameters
        return fixed

    def mean(self) -> torch.Tensor:
        return self._mean() if self._fixed is None else self._fixed

    def draw(self, worlds: int, generator: torch.Generator) -> torch.Tensor:
        """Parameters for each of several worlds."""
        if self._fixed is None:
            return self._draw(worlds, generator)
        return self._fixed.expand(worlds, *self._fixed.shape)

    def sites(self, sample: SampleSite) -> torch.Tensor:
        """Parameters drawn through Pyro sample sites."""
        return self._sites(sample) if self._fixed is None else self._fixed

    def log_prob(
        self, parameters: torch.Tensor, parents: Sequence[torch.Tensor], values: torch.Tensor
    ) -> torch.Tensor:
        """[worlds, rows]."""
        return self.distribution(parameters[:, None], parents).log_prob(values)

    @abstractmethod
    def _mean(self) -> torch.Tensor: ...

    @abstractmethod
    def _draw(self, worlds: int, generator: torch.Generator) -> torch.Tensor: ...

    @abstractmethod
    def _sites(self, sample: SampleSite) -> torch.Tensor: ...

    @abstractmethod
    def distribution(self, parameters: torch.Tensor, parents: Sequence[torch.Tensor]) -> Any:
        """The node's Pyro distribution. The parameters' batch broadcasts with the parents."""

    @abstractmethod
    def quantile(
        self, parameters: torch.Tensor, parents: Sequence[torch.Tensor], noise: torch.Tensor
    ) -> torch.Tensor:
        """The node's [worlds, rows] values at uniform `noise`."""

    @abstractmethod
    def log_evidence(self, parents: Sequence[torch.Tensor], values: torch.Tensor) -> torch.Tensor:
        """[worlds]: the log probability of each world's rows, parameters integrated out."""

    @property
    @abstractmethod
    def evidence_cost(self) -> float:
        """The work of `log_evidence` per row, where counting a small table is 1."""

    @abstractmethod
    def to_frame(self) -> pd.DataFrame:
        """The mean parameters, labelled."""


def log_gamma_draws(shapes: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    """Logs of Gamma(shapes, 1) draws, as log Gamma(a + 1) + log(U) / a, which cannot underflow."""
    noise = torch.rand(shapes.shape, generator=generator, dtype=shapes.dtype, device=shapes.device)
    return torch._standard_gamma(shapes + 1, generator).log() + (-noise).log1p() / shapes


def state_at(cumulative: Sequence[torch.Tensor], noise: torch.Tensor) -> torch.Tensor:
    """The state at which uniform noise falls, given the cumulative chances of all but the last."""
    state = torch.zeros_like(noise)
    for bound in cumulative:
        state += noise >= bound
    return state
