"""The rows of the second look, as the columns of its regressions."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch

from ...mechanisms.rows import Rows
from ...variables.codes import as_numbers
from ..coding.coding import Block
from ..coding.labels import LabelBlock
from .regression import Fit, among_knots, spline

# To bound the memory, a sample has at most so many distinct rows, and so many values in its blocks.
_MOST_ROWS, _MOST_VALUES = 250_000, 1 << 24
# Most questions are settled by a first sample of this many rows. Each further one is this many
# times larger.
_FIRST_ROWS, _GROWTH = 2000, 8
# A regression needs this many rows for each column.
_ROWS_PER_COLUMN = 5


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows at the positions `picked` among `rows`, with the variables that have `blocks`.

    Every column is taken within the rows' strata, and given the numeric covariates that are
    `absorbed`. The mask `missing` marks provisional values, and covers all of `rows`.
    """

    rows: Rows
    picked: torch.Tensor
    blocks: Mapping[int, Block]
    absorbed: tuple[int, ...]
    missing: torch.Tensor | None
    _places: dict[int, np.ndarray] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(
        cls,
        rows: Rows,
        blocks: Mapping[int, Block],
        absorbed: tuple[int, ...],
        missing: torch.Tensor | None,
    ) -> Sample:
        """Take as many of the rows as memory allows, in a fixed random order."""
        width = sum(block.width for block in blocks.values())
        most = min(_MOST_ROWS, max(_FIRST_ROWS, _MOST_VALUES // width))
        order = np.random.default_rng(0).permutation(len(rows.kept))[:most]
        return cls(
            rows, rows.kept[torch.from_numpy(order).to(rows.kept)], blocks, absorbed, missing
        )

    def head(self, size: int) -> Sample:
        """Give the first `size` rows of this sample."""
        return self if size >= len(self.picked) else replace(self, picked=self.picked[:size])

    @cached_property
    def growing(self) -> list[Sample]:
        """Ever larger heads of this sample, up to half of it."""
        sizes = [_FIRST_ROWS]
        while 2 * sizes[-1] <= len(self.picked):
            sizes.append(sizes[-1] * _GROWTH)
        return list(map(self.head, sizes[:-1]))

    @cached_property
    def weights(self) -> np.ndarray:
        return self.rows.weights[self.picked].cpu().numpy()

    @cached_property
    def total(self) -> float:
        return float(self.weights.sum())

    @cached_property
    def worth(self) -> float:
        """The share of the rows' degrees of freedom that the strata leave."""
        return 1 - self._strata.max() / self.total

    @cached_property
    def columns(self) -> dict[int, np.ndarray]:
        """Each variable's block, as [rows, width]."""
        found = {v: b.columns(self.rows.values[self.picked, v]) for v, b in self.blocks.items()}
        return {node: self.adjusted(own.cpu().numpy()) for node, own in found.items()}

    def is_label(self, node: int) -> bool:
        return isinstance(self.blocks[node], LabelBlock)

    def leading_columns(self, node: int) -> np.ndarray:
        """Give a label's indicators, or a number's column without its curves."""
        return self.columns[node][:, : None if self.is_label(node) else 1]

    def additive_design(self, given: Sequence[int], weights: np.ndarray) -> np.ndarray | None:
        """Join these variables' blocks and splines, or give None if `weights` has too few rows."""
        splines = (self.adjusted(self._spline(node)) for node in given if not self.is_label(node))
        design = np.hstack([*(self.columns[node] for node in given), *splines])
        return design if weights.sum() * self.worth >= _ROWS_PER_COLUMN * design.shape[1] else None

    def _spline(self, node: int) -> np.ndarray:
        if node not in self._places:
            values = as_numbers(self.rows.variables[node], self.rows.values[self.picked, node])
            self._places[node] = among_knots(values.double().cpu().numpy(), self.weights)
        return spline(self._places[node])

    def complete_weights(self, members: Iterable[int]) -> np.ndarray:
        """Give the rows' weights, with 0 where one of these variables is missing."""
        if self.missing is None:
            return self.weights
        return self.weights * ~self.missing[self.picked[:, None], list(members)].any(1).numpy()

    def adjusted(self, columns: np.ndarray) -> np.ndarray:
        """Take the strata and the absorbed covariates out of [rows, columns] values."""
        columns = self._centred(columns)
        return self._covariates.residuals(columns) if self.absorbed else columns

    @cached_property
    def _strata(self) -> np.ndarray:
        if self.rows.strata is None:
            return np.zeros(len(self.picked), int)
        return np.unique(self.rows.strata[self.picked].cpu().numpy(), return_inverse=True)[1]

    @cached_property
    def _covariates(self) -> Fit:
        parts = list(map(self._spline, self.absorbed))
        return Fit(self._centred(np.hstack(parts)), self.weights)

    def _centred(self, columns: np.ndarray) -> np.ndarray:
        if self.rows.strata is None:
            return columns - self.weights @ columns / self.total
        from scipy import sparse

        shares = self.weights / np.bincount(self._strata, self.weights)[self._strata]
        means = sparse.csr_array((shares, (self._strata, np.arange(len(shares))))) @ columns
        return columns - means[self._strata]
