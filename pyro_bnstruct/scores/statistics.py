"""The sufficient statistics of some rows under a coding.

They add up. A condition, a resample, weighted rows, a completion of missing cells and rows that are
yet to come are all sums of statistics, and so they are all scored by the same code.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import torch

from .. import progress
from ..tensors import groups
from .coding.coding import Coding
from .counting import Counter

T = TypeVar("T")

RIDGE = 1e-10
"""The variance that is added to each column. It keeps the evidence of an exact copy finite, and
lies far below any recorded noise."""
_CHUNK = 1 << 21


@dataclass(frozen=True, eq=False)
class Statistics:
    """The summed `products` of a coding's columns, [..., columns, columns].

    The first column holds ones, so the first entry counts the rows. Leading axes are a batch.
    """

    products: torch.Tensor

    @classmethod
    def of_columns(cls, columns: torch.Tensor, counts: torch.Tensor | None = None) -> Statistics:
        """Sum [..., rows, columns], with each row as often as `counts` says."""
        return cls((columns.mT if counts is None else columns.mT * counts) @ columns)

    def __add__(self, other: Statistics) -> Statistics:
        return Statistics(self.products + other.products)

    def __mul__(self, worth: float) -> Statistics:
        return Statistics(self.products * worth)

    @cached_property
    def scatter(self) -> torch.Tensor:
        """The products about the columns' means."""
        sums = self.products[..., :1, :]
        return self.products - sums.mT @ sums / sums[..., :1]

    @cached_property
    def by_entry(self) -> torch.Tensor:
        """A batch of products as [columns * columns, batch], from which entries gather quickly."""
        return self.products.flatten(1).T.contiguous()

    def log_determinants(self, coding: Coding, sets: torch.Tensor) -> torch.Tensor:
        """Give the log determinant of the scatter of each set's numbers, given its labels.

        The result is [..., sets], and 0 for a set without numbers.
        """
        batch, sets = self.products.shape[:-2], sets.int()
        is_number = coding.is_number[sets]
        sets = sets.gather(1, is_number.byte().argsort(dim=1, stable=True)).long()
        counted = torch.nn.functional.pad(coding.is_number.repeat_interleave(coding.widths), (1, 0))
        found, rows = self.products.new_zeros(*batch, len(sets)), self.products[..., 0, 0].min()
        for width, places in groups(coding.widths[sets].sum(1) * is_number.any(1)):
            size = max(1, _CHUNK // (batch.numel() * max(1, width) ** 2))
            for part in places.split(size) if width else ():
                columns = coding.columns_of(sets[part])
                blocks = self.scatter.flatten(-2).index_select(-1, entries(columns, coding).ravel())
                logs = log_pivots(blocks.view(*batch, -1, width, width), float(rows))
                found[..., part] = (logs * counted[columns]).sum(-1)
                progress.advance(0 if batch else len(part))
        return found

    def each_alone(self, coding: Coding) -> torch.Tensor:
        """Give `log_determinants` of every variable by itself, and last of the padding."""
        with progress.shown(False):
            singles = torch.arange(coding.padding + 1, device=coding.device)[:, None]
            return self.log_determinants(coding, singles)


def entries(columns: torch.Tensor, coding: Coding) -> torch.Tensor:
    """Locate the square block of each of [sets, columns] in a flattened matrix of products."""
    return (columns[:, :, None] * coding.width + columns[:, None]).flatten(1)


def log_pivots(products: torch.Tensor, rows: float = 1.0) -> torch.Tensor:
    """Give the log of each column's sum of squares, after regression on the columns before it."""
    factor, _ = torch.linalg.cholesky_ex(products)
    return 2 * factor.diagonal(dim1=-2, dim2=-1).clamp(min=(RIDGE * rows) ** 0.5).log()


@dataclass(frozen=True, eq=False)
class CodedRows:
    """The [rows, variables] `values` of a table under a coding, each counted `counts` times.

    Any cells that are `missing` hold provisional values. If these rows are part of those that the
    coding was chosen on, `chosen_on` has the whole.

    The products of the columns are one small matrix. The tables of all sets of labels would be far
    too many to keep, so the `counter` counts each when it is asked for.
    """

    coding: Coding
    values: torch.Tensor
    counts: torch.Tensor
    missing: torch.Tensor | None = None
    chosen_on: CodedRows | None = None
    _known: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def counted(self, counts: torch.Tensor) -> CodedRows:
        """Count the same rows otherwise, under the same coding."""
        return CodedRows(self.coding, self.values, counts, self.missing, self.chosen_on or self)

    @cached_property
    def total(self) -> int:
        return round(float(self.counts.sum()))

    @cached_property
    def _kept(self) -> torch.Tensor:
        return self.counts.nonzero()[:, 0]

    @cached_property
    def statistics(self) -> Statistics:
        width = self.coding.width
        total = Statistics(self.counts.new_zeros(width, width))
        for part in self._kept.split(max(1, _CHUNK // width)):
            columns = self.coding.columns(self.values[part].T)
            total += Statistics.of_columns(columns, self.counts[part])
        return total

    @cached_property
    def counter(self) -> Counter:
        return self.coding.counter(self.values[self._kept], self.counts[self._kept])

    @cached_property
    def seen_together(self) -> torch.Tensor:
        """How many rows show each pair of variables, with a last row and column for the padding."""
        size = self.coding.padding
        if self.missing is None:
            return self.counts.sum().expand(size + 1, size + 1)
        seen = torch.nn.functional.pad(~self.missing[:, :size], (0, 1)).double()
        return seen.T * self.counts @ seen

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Keep what `compute` derives from these rows under `key`."""
        if key not in self._known:
            self._known[key] = compute()
        return self._known[key]
