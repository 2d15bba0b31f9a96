"""The models that a file of format version 1 was saved with, so that it answers as it did."""

from __future__ import annotations

import math
from functools import cached_property

import torch

from .base import TablePrior
from .cpd import CPD
from .linear import fit_classical, linear_mechanism
from .poisson import Poisson
from .rows import Rows

_RATE_RANGE = 10


class _LevelledPoisson(Poisson):
    """It is fitted as Poisson's, but its rate levels off above ten times the largest count."""

    @cached_property
    def _ceiling(self) -> float:
        return _RATE_RANGE * (1 + float(self.rows.values[:, self.node].max()))

    def rate(self, linear: torch.Tensor) -> torch.Tensor:
        excess = linear[..., 0] - math.log(self._ceiling)
        return self._ceiling * (excess.clamp(-700, 0).exp() + excess.clamp(min=0).log1p())

    def log_prob(self, linear: torch.Tensor, shape: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return self.log_density(self.rate(linear).log()[..., None], shape, y)


def fit_as_saved(rows: Rows, node: int, parents: tuple[int, ...], table_prior: TablePrior) -> CPD:
    mechanism = linear_mechanism(rows, node, table_prior)
    if type(mechanism) is Poisson:
        mechanism = _LevelledPoisson(rows, node, table_prior)
    return fit_classical(mechanism, parents)
