"""The sufficient statistics of some rows under a coding.

The statistics are additive over rows. So the same code scores a condition, a resample, weighted
rows, a table with imputed cells, and future rows.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, TypeVar

import torch

from .. import compiled
from ..graph.parent_sets import set_keys
from ..tensors import distinct, groups
from .coding.coding import Coding
from .counting import Cells, Counter, log_rising

T = TypeVar("T")

RIDGE = 1e-10
"""The variance that is added to each column. It keeps the evidence of an exact copy finite, and
lies far below any recorded noise."""
# To bound the memory, at most this many matrix entries are held at once.
_CHUNK = 1 << 21
# The evidence of tables is remembered for batches of up to this many sets, and for this many in
# all. A larger batch lists a whole space, and does not come again.
_REMEMBERED_BATCH, _REMEMBERED = 1 << 18, 1 << 19


@dataclass(frozen=True, eq=False)
class Statistics:
    """The sums of `products` of a coding's columns, of shape [..., columns, columns].

    The first column holds ones, so the first entry counts the rows. Leading axes are a batch.
    """

    products: torch.Tensor

    @classmethod
    def of_columns(cls, columns: torch.Tensor, counts: torch.Tensor | None = None) -> Statistics:
        """Sum the products of [..., rows, columns] values, weighting each row by `counts`."""
        return cls((columns.mT if counts is None else columns.mT * counts) @ columns)

    def __add__(self, other: Statistics) -> Statistics:
        return Statistics(self.products + other.products)

    def __mul__(self, worth: float) -> Statistics:
        return Statistics(self.products * worth)

    @cached_property
    def scatter(self) -> torch.Tensor:
        """The scatter matrix: the sums of products about the columns' means."""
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
        rows = float(self.products[..., 0, 0].min())
        loop = self._in_c if compiled.serves(sets.device) else self._in_torch
        return loop(coding, sets, rows)

    def _in_c(self, coding: Coding, sets: torch.Tensor, rows: float) -> torch.Tensor:
        batch = self.products.shape[:-2]
        found = self.products.new_zeros(*batch, len(sets))
        sizes = batch.numel(), coding.width, *sets.shape, coding.padding
        arrays = compiled.buffers(self.scatter, sets.short(), coding.starts, coding.is_number)
        compiled.loops.log_determinants(sizes, RIDGE * rows, found.numpy(), *arrays)
        return found

    def _in_torch(self, coding: Coding, sets: torch.Tensor, rows: float) -> torch.Tensor:
        batch, sets = self.products.shape[:-2], sets.int()
        is_number = coding.is_number[sets]
        sets = sets.gather(1, is_number.byte().argsort(dim=1, stable=True)).long()
        counted = torch.nn.functional.pad(coding.is_number.repeat_interleave(coding.widths), (1, 0))
        found = self.products.new_zeros(*batch, len(sets))
        for width, places in groups(coding.widths[sets].sum(1) * is_number.any(1)):
            size = max(1, _CHUNK // (batch.numel() * max(1, width) ** 2))
            for part in places.split(size) if width else ():
                columns = coding.columns_of(sets[part])
                blocks = self.scatter.flatten(-2).index_select(-1, entries(columns, coding).ravel())
                logs = log_pivots(blocks.view(*batch, -1, width, width), rows)
                found[..., part] = (logs * counted[columns]).sum(-1)
        return found

    def each_alone(self, coding: Coding) -> torch.Tensor:
        """Give the log determinant of each variable by itself, and then 0 for the padding."""
        singles = torch.arange(coding.padding + 1, device=coding.device)[:, None]
        return self.log_determinants(coding, singles)


def entries(columns: torch.Tensor, coding: Coding) -> torch.Tensor:
    """Locate each set's square block in a flattened matrix of products.

    `columns` has the shape [sets, columns].
    """
    return (columns[:, :, None] * coding.width + columns[:, None]).flatten(1)


def log_pivots(products: torch.Tensor, rows: float = 1.0) -> torch.Tensor:
    """Give the log of each column's sum of squares, after regression on the columns before it."""
    factor, _ = torch.linalg.cholesky_ex(products)
    return 2 * factor.diagonal(dim1=-2, dim2=-1).clamp(min=(RIDGE * rows) ** 0.5).log()


@dataclass(frozen=True, eq=False)
class CodedRows:
    """The [rows, variables] `values` of a table under a coding, each counted `counts` times.

    Any cells marked as `missing` hold provisional values. If these rows are only part of those on
    which the coding was chosen, `chosen_on` holds all of those.

    The products of the columns form one small matrix. The contingency tables of all sets of labels
    would be far too many to keep, so the `counter` counts each on demand.
    """

    coding: Coding
    values: torch.Tensor
    counts: torch.Tensor
    missing: torch.Tensor | None = None
    chosen_on: CodedRows | None = None
    _known: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def counted(self, counts: torch.Tensor) -> CodedRows:
        """Give the same rows with other counts, under the same coding."""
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

    def table_evidence(self, sets: torch.Tensor, mass: float) -> torch.Tensor:
        """Give the Dirichlet log marginal likelihood of each padded set's table, up to a constant.

        `mass` is that of the prior. Searches and Gibbs steps ask for the same tables again and
        again, so those of small batches are remembered.
        """
        term = partial(_cell_evidence, mass, self.coding.worth)
        if len(sets) > _REMEMBERED_BATCH or sets.is_cuda:
            return self.counter.cell_sums(sets, term)
        known: dict[int, float] = self.once(("tables", mass), dict)
        holders, inverse = distinct(keys := set_keys(sets, self.coding.padding))
        found = self.counts.new_tensor([known.get(key, math.nan) for key in keys[holders].tolist()])
        if (new := found.isnan()).any():
            found[new] = self.counter.cell_sums(sets[holders[new]], term)
            if len(known) < _REMEMBERED:
                known.update(zip(keys[holders[new]].tolist(), found[new].tolist(), strict=True))
        return found[inverse]

    @cached_property
    def seen_together(self) -> torch.Tensor:
        """The number of rows in which each pair of variables is observed.

        The matrix has a last row and column for the padding.
        """
        size = self.coding.padding
        if self.missing is None:
            return self.counts.sum().expand(size + 1, size + 1)
        seen = torch.nn.functional.pad(~self.missing[:, :size], (0, 1)).double()
        return seen.T * self.counts @ seen

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Call `compute` the first time that `key` is asked for, and cache its result."""
        if key not in self._known:
            self._known[key] = compute()
        return self._known[key]


def _cell_evidence(mass: float, worth: float, counts: torch.Tensor, cells: Cells) -> torch.Tensor:
    return log_rising(worth * counts, mass / cells)
