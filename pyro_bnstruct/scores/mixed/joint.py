"""The default score as a density of completed tables."""

from __future__ import annotations

import torch

from ...data.dataset import Dataset
from ..joint import APART, CONSTANT, JOINT, MASS, JointScore
from .absorbed import AbsorbedBlocks, absorbs
from .blocks import RIDGE, Blocks


class JointMixed(JointScore):
    """Scales and curves are chosen once, on all rows of the provisional table."""

    def __init__(self, filled: Dataset, missing: torch.Tensor, ess: float) -> None:
        whole, self._ess = filled.with_covariates, ess
        self._blocks = (
            AbsorbedBlocks(filled, filled.all_rows, missing)
            if absorbs(filled)
            else Blocks.of(whole, whole.all_rows)
        )
        super().__init__(filled, missing, self._blocks.coding(filled.covariate_nodes))

    def prior_scatter(self, counts: torch.Tensor, columns: torch.Tensor) -> torch.Tensor:
        return RIDGE * counts.sum() * torch.eye(columns.shape[1]).to(columns)

    def own_law(self, counts: torch.Tensor) -> float:
        """The score is a Bayes factor against independent normal blocks."""
        return -(float(counts.sum()) - 1) / 2

    def coefficients(
        self, counts: torch.Tensor, children: torch.Tensor, sets: torch.Tensor, whole: bool
    ) -> torch.Tensor:
        blocks, found = self._blocks, counts.new_zeros(len(sets), 4)
        found[:, MASS] = blocks.is_label[children].double() * self._ess
        if self.coding.numbers:
            seen, present = (~self.missing).double(), sets < blocks.nodes
            count = round(float(counts.sum()) * blocks.worth)
            fit, cost = blocks.fit_and_cost(sets, count, seen.T * counts @ seen)
            fit *= (present & ~blocks.is_label[sets]).any(1) & (present.sum(1) > 1)
            found[:, JOINT], found[:, APART], found[:, CONSTANT] = -fit / 2, fit / 2, -cost
        return found
