"""A problem whose table has missing cells."""

from __future__ import annotations

import math

import numpy as np
import torch

from ..data.dataset import Dataset
from ..data.provisional import filled_in, incomplete_first
from ..mechanisms.table import MAX_CELLS
from ..scores.base import Score
from .constraints import Constraints
from .priors import Prior
from .problem import Problem
from .table import ScoreTable

# Other cells can raise a family by tens of nats, so sets are pruned as if their scores differed
# only this much. That doubles while more sets are left than chains could ever try.
_GENEROUS, _MOST_ROWS = 0.125, 400_000


class GapProblem(Problem):
    """Its scores are of provisional cells, and only say which families are worth listing."""

    def __init__(
        self,
        data: Dataset,
        score: Score,
        prior: Prior,
        constraints: Constraints,
        fixed_limits: np.ndarray,
    ) -> None:
        arranged = incomplete_first(data)
        super().__init__(filled_in(arranged), score, prior, constraints, fixed_limits)
        self.given, self.joint = data, score.joint(self.data, arranged.missing)
        sizes = [
            len(self.joint.labels[v].counts) if v in self.joint.labels else 1
            for v in range(self.nodes)
        ]
        self._log_sizes = torch.tensor([*sizes, 1], dtype=torch.float64).log()

    def local(self, children: torch.Tensor, parents: torch.Tensor) -> torch.Tensor:
        """A table that no query could hold is ruled out."""
        cells = self._log_sizes[children.int()] + self._log_sizes[parents.int()].sum(1)
        return super().local(children, parents).where(cells <= math.log(MAX_CELLS + 0.5), -math.inf)

    def final_table(self, space: Constraints, tolerance: float, closed: bool) -> ScoreTable:
        sets, scores = self.scored_sets(space)
        power = _GENEROUS
        while True:
            table = ScoreTable.build(
                sets, [power * own for own in scores], self.prior, tolerance, closed
            )
            if len(table.scores) <= _MOST_ROWS or power >= 1:
                break
            power *= 2
        return table.rescored(table.scores / power)
