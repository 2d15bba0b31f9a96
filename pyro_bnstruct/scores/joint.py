"""A score as a density of completed tables, under which missing cells can be sampled."""

from __future__ import annotations

import numpy as np
import torch

from ..data.dataset import Dataset
from ..mechanisms.table import MAX_CELLS
from .sets import SetScore, families_of
from .statistics import CodedRows


class JointScore:
    """A score with one coding for all rows, under which missing cells can be sampled.

    `filled` is the table with provisional values in its `missing` cells, and the coding is chosen
    once, on those values. A missing number is a missing block of columns, each of which may take
    any real value. The density therefore has the same total under every graph, and an imputed cell
    adds no evidence.

    `shifted` is a mask of shape [conditions, nodes]. A node is scored separately in each condition
    that it marks.
    """

    def __init__(self, score: SetScore, filled: Dataset, missing: torch.Tensor) -> None:
        score.check(filled)
        self.score, self.filled = score, filled
        self.coding = score.coding(filled, filled.all_rows, missing)
        self.missing = missing[:, : self.coding.padding]
        self.rows = CodedRows(self.coding, filled.values, filled.counts, self.missing)
        # The provisional scores then take the same coding, which is costly to choose.
        filled.all_rows.once(("coded", type(score)), lambda: self.rows)
        self.shifted = np.zeros((len(filled.conditions), len(filled.nodes)), bool)

    def rows_counted(self, counts: np.ndarray) -> CodedRows:
        """Give the rows with other counts, and keep them with all that they cache."""
        own = torch.from_numpy(counts)
        if torch.equal(own, self.rows.counts):
            return self.rows
        return self.rows.once(counts.tobytes(), lambda: self.rows.counted(own))

    def fits_in_a_table(self, children: torch.Tensor, parents: torch.Tensor) -> torch.Tensor:
        """Mark the parent sets whose labels have few enough joint states to be held in full."""
        families = families_of(self.coding, children, parents)
        return self.coding.states[families.int()].prod(1) <= MAX_CELLS
