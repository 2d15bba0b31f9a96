"""A problem whose table has missing cells."""

from __future__ import annotations

import math

import numpy as np
import torch

from ..data.dataset import Dataset
from ..data.provisional import filled_in, incomplete_first
from ..mechanisms.table import MAX_CELLS
from ..scores.base import Score
from ..scores.coding import Coding
from ..scores.shifts.rules import ShiftRules
from .constraints import Constraints
from .priors import Prior
from .problem import Problem
from .table import ScoreTable

# Other cells can raise a parent set by tens of nats, so sets are pruned as if their scores differed
# only this much. That doubles while more sets are left than chains could ever try.
_GENEROUS, _MOST_ROWS = 0.125, 400_000
# A block's scatter has a finite mean from so many more rows than columns on.
_SPARE_ROWS = 3


class GapProblem(Problem):
    """Its scores are of provisional cells, and only say which parent sets are worth listing."""

    def __init__(
        self,
        data: Dataset,
        score: Score,
        prior: Prior,
        constraints: Constraints,
        fixed_limits: np.ndarray,
        rules: ShiftRules,
    ) -> None:
        arranged, self._prior = incomplete_first(data), prior
        super().__init__(
            filled_in(arranged), score, prior, constraints, fixed_limits, rules.settled()
        )
        self.given, self.joint = data, score.joint(self.data, arranged.missing)
        coding = self.joint.coding
        for node in range(self.nodes):
            self.joint.apart[self._apart(node, ~arranged.missing[:, node], coding), node] = True
        sizes = [
            len(coding.labels[v].counts) if v in coding.labels else 1
            for v in range(len(coding.blocks))
        ]
        self._log_sizes = torch.tensor([*sizes[: self.nodes], 1], dtype=torch.float64).log()
        self._most_cells = (MAX_CELLS + 0.5) / math.prod(sizes[self.nodes :])

    def on(self, data: Dataset, rules: ShiftRules | None = None) -> Problem:
        if not data.complete:
            own = self._prior, self.stated, self.fixed_limits, rules or self.rules
            return GapProblem(data, self.score, *own)
        other = super().on(data, rules)
        other.joint = None
        return other

    def _apart(self, node: int, seen: torch.Tensor, coding: Coding) -> list[int]:
        """The node's shifts. A number has a law of its own only where enough rows show it."""
        known, data = self.shifts.groups(node).known, self.data
        if node in coding.labels or seen.all():
            return known
        shown = torch.bincount(
            data.conditions.codes, data.counts * (seen & ~data.intervened[:, node])
        )
        fewest = coding.blocks[node].width + _SPARE_ROWS
        known = [condition for condition in known if shown[condition] >= fewest]
        return known if shown.sum() - shown[known].sum() >= fewest else []

    def local(self, children: torch.Tensor, parents: torch.Tensor) -> torch.Tensor:
        """A table that no query could hold is ruled out."""
        cells = self._log_sizes[children.int()] + self._log_sizes[parents.int()].sum(1)
        return (
            super().local(children, parents).where(cells <= math.log(self._most_cells), -math.inf)
        )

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
