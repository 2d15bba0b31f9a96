"""The maximised log-likelihood less a cost per parameter, for tables and for additive models."""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import dataclass

import torch

from ..data.dataset import Dataset
from .additive import AdditiveFit
from .base import Score
from .predictors import Predictors
from .tables import TableFit


class PenalisedScore(Score):
    @abstractmethod
    def penalty(self, rows: int) -> float:
        """The cost of one free parameter of a node that was not set in `rows` rows."""

    def _fit(self, data: Dataset) -> Score:
        return TableFit(self.penalty) if data.categorical else AdditiveFit(self.penalty)

    def local(self, data: Dataset, children: torch.Tensor, parents: torch.Tensor) -> torch.Tensor:
        return self._fit(data).local(data, children, parents)

    def cost(self, data: Dataset) -> float:
        return self._fit(data).cost(data)


@dataclass(frozen=True)
class LogLik(PenalisedScore):
    """The maximised log-likelihood. It never falls when a parent is added."""

    def penalty(self, rows: int) -> float:
        return 0.0


@dataclass(frozen=True)
class AIC(PenalisedScore):
    """The log-likelihood less the number of parameters."""

    def penalty(self, rows: int) -> float:
        return 1.0


@dataclass(frozen=True)
class BIC(PenalisedScore):
    """The log-likelihood less log(rows) / 2 for each parameter."""

    def penalty(self, rows: int) -> float:
        return math.log(rows) / 2


@dataclass(frozen=True)
class MDL(BIC):
    """BIC of an additive model, less (1 + the parents' design columns) * log(variables) / 2."""

    def _fit(self, data: Dataset) -> Score:
        return AdditiveFit(self.penalty)

    def local(self, data: Dataset, children: torch.Tensor, parents: torch.Tensor) -> torch.Tensor:
        columns = (1 + Predictors(data).width(parents)).double()
        columns *= ~data.intervened.all(0)[children.long()]
        return super().local(data, children, parents) - columns * math.log(len(data.nodes)) / 2
