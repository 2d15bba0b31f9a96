"""A problem whose score is the mean over several completed tables, as in structural EM."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from .problem import Problem


class AveragedProblem(Problem):
    """A problem with the mean score of its `parts`, which is otherwise the first of them."""

    def __init__(self, parts: Sequence[Problem]) -> None:
        vars(self).update(vars(parts[0]))
        self._parts = parts
        self.forget_scores()

    @property
    def work(self) -> float:
        return len(self._parts) * self._parts[0].work

    def local(self, children: torch.Tensor, parents: torch.Tensor) -> torch.Tensor:
        return torch.stack([part.local(children, parents) for part in self._parts]).mean(0)
