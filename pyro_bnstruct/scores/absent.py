"""A placeholder for a score whose code is not available, such as the score behind a file."""

from __future__ import annotations

from dataclasses import dataclass, field

import torch

from ..data.dataset import Dataset
from .base import Score


@dataclass(frozen=True)
class AbsentScore(Score):
    """A score that can fit CPDs, but raises an error when it is asked to score a parent set.

    `why` is the error's message, which names the remedy. `cell_priors` keeps the original score's
    Dirichlet concentration for some pairs of (states, parent configurations).
    """

    why: str
    cell_priors: dict[tuple[int, int], float] = field(default_factory=dict)

    def local(self, data: Dataset, children: torch.Tensor, parents: torch.Tensor) -> torch.Tensor:
        raise ValueError(self.why)

    def cell_prior(self, states: int, configurations: int) -> float:
        default = super().cell_prior(states, configurations)
        return self.cell_priors.get((states, configurations), default)
