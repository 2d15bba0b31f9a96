"""A problem whose table has missing cells."""

from __future__ import annotations

import math

import numpy as np
import torch

from ..data.dataset import Dataset
from ..data.provisional import filled_in, incomplete_first
from ..graph.draws import GraphDraws
from ..scores.base import Score
from ..scores.coding.coding import Coding
from ..scores.joint import JointScore
from ..scores.mixed import Mixed
from ..scores.sets import SetScore
from ..scores.shifts.rules import ShiftRules
from .constraints import Constraints
from .priors import Prior
from .problem import Problem
from .table import ScoreTable

# Other imputations can raise a parent set's score by tens of nats, so for pruning the scores are
# multiplied by the first number. That factor doubles, up to 1, while more parent sets are left than
# the second number, which is more than chains could ever try.
_GENEROUS, _MOST_ROWS = 0.125, 400_000
# A block's covariance has a finite mean once it has this many more rows than columns.
_SPARE_ROWS = 3


class GapProblem(Problem):
    """A problem on a table whose missing cells hold provisional values.

    Its scores only decide which parent sets are worth listing. The chains sample the cells and
    score the graphs under `joint`.
    """

    def __init__(
        self,
        data: Dataset,
        score: Score,
        prior: Prior,
        constraints: Constraints,
        fixed_limits: np.ndarray,
        rules: ShiftRules,
        effort: float = 1.0,
    ) -> None:
        arranged, self._prior = incomplete_first(data), prior
        super().__init__(
            filled_in(arranged), score, prior, constraints, fixed_limits, rules.settled(), effort
        )
        # Cells cannot be sampled under every score. The default score stands in for the others.
        drawing = score if isinstance(score, SetScore) else Mixed()
        self.given, self._joint = data, JointScore(drawing, self.data, arranged.missing)
        self.joint = self._joint
        for node in range(self.nodes):
            shifted = self._shifted(node, ~arranged.missing[:, node], self._joint.coding)
            self._joint.shifted[shifted, node] = True

    def _with(self, data: Dataset, score: Score, rules: ShiftRules) -> GapProblem:
        model = self._prior, self.stated, self.fixed_limits, rules, self.effort
        other = GapProblem(data, score, *model)
        other.cautious = self.cautious
        return other

    def on(self, data: Dataset, rules: ShiftRules | None = None) -> Problem:
        if not data.complete:
            return self._with(data, self.score, rules or self.rules)
        other = super().on(data, rules)
        other.joint = None
        return other

    def for_imputation(self) -> Problem:
        drawing = self._joint.score
        return self if drawing is self.score else self._with(self.given, drawing, self.rules)

    def shift_chances(self, draws: GraphDraws) -> None:
        return None

    def _shifted(self, node: int, seen: torch.Tensor, coding: Coding) -> list[int]:
        """List the conditions in which the node has a distribution of its own.

        A number with missing cells has one only where enough rows observe it.
        """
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
        """Score parent sets, and rule out any whose contingency table is too large to hold."""
        fits = self._joint.fits_in_a_table(children, parents)
        return super().local(children, parents).where(fits, -math.inf)

    def final_table(self, space: Constraints, tolerance: float, closed: bool) -> ScoreTable:
        sets, scores = self.scored_sets(space)
        power = _GENEROUS
        while True:
            table = ScoreTable.build(
                sets, [power * own for own in scores], self.prior, tolerance, closed
            )
            if len(table.scores) <= self.effort * _MOST_ROWS or power >= 1:
                break
            power *= 2
        return table.rescored(table.scores / power)
