"""What stands for a score whose code is not at hand."""

from __future__ import annotations

from dataclasses import dataclass, field

import torch

from ..data.dataset import Dataset
from .base import Score


@dataclass(frozen=True)
class AbsentScore(Score):
    """It still fits CPDs. `why` says what to do, and `cell_priors` keeps the score's Dirichlet
    prior for some (states, parent configurations).
    """

    why: str
    cell_priors: dict[tuple[int, int], float] = field(default_factory=dict)

    def local(self, data: Dataset, children: torch.Tensor, parents: torch.Tensor) -> torch.Tensor:
        raise ValueError(self.why)

    def cell_prior(self, states: int, configurations: int) -> float:
        default = super().cell_prior(states, configurations)
        return self.cell_priors.get((states, configurations), default)
