"""Contingency tables of many variable sets at once."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping

import torch

from .. import progress
from ..graph.parent_sets import set_keys
from ..tensors import dense_ranks, distinct, groups
from ..threads import in_parallel

Cells = float | torch.Tensor
"""The reciprocal of each cell's share of the prior mass. With equal shares, the number of cells."""
CellTerm = Callable[[torch.Tensor, Cells], torch.Tensor]
"""A function from float64 counts to each cell's term, which must be 0 for an empty cell."""

# Counting densely beats sorting until a table has about this many cells per row.
_DENSE_CELLS_PER_ROW = 16
# Tables are batched in this many size classes per doubling, so that little padding is counted.
_SIZES_PER_OCTAVE = 2
# The entries that are counted at once. This bounds the memory, and a GPU needs larger batches.
_CPU_CHUNK = 1 << 19
_GPU_CHUNK = 1 << 25
# Each thread takes tables with this many rows in all at a time.
_ROWS_PER_JOB = 1 << 24


def log_rising(counts: torch.Tensor, concentration: float | torch.Tensor) -> torch.Tensor:
    """Give lgamma(count + concentration) - lgamma(concentration), which is exactly 0 at count 0."""
    prior = torch.as_tensor(concentration, dtype=counts.dtype, device=counts.device)
    return ((counts + prior).lgamma() - prior.lgamma()).where(counts > 0, 0)


class Counter:
    """A counter of contingency tables, which sums a function over the cells of each.

    `codes` has the shape [rows, nodes], `weights` says how often each row occurs, and `states`
    lists each node's number of states. A node's states have equal shares of the prior mass, unless
    `shares` gives others.
    """

    def __init__(
        self,
        codes: torch.Tensor,
        weights: torch.Tensor,
        states: list[int],
        shares: Mapping[int, torch.Tensor] | None = None,
    ) -> None:
        self._rows, self._nodes = codes.shape
        # The padding is one more column, with a single state.
        self._codes = torch.nn.functional.pad(codes.T, (0, 0, 0, 1)).int().contiguous()
        self._short_codes = self._codes.short()
        self._states = torch.tensor([*states, 1], dtype=torch.int32, device=codes.device)
        self._weights = weights.int()
        self._chunk = _GPU_CHUNK if codes.is_cuda else _CPU_CHUNK
        self.total = int(weights.sum())
        self._uneven = torch.zeros_like(self._states, dtype=torch.bool)
        self._inverse_shares = self._states.double()[:, None].repeat(
            1, max(states) if shares else 0
        )
        for node, own in (shares or {}).items():
            self._uneven[node], self._inverse_shares[node, : len(own)] = True, 1 / own

    def cells(self, sets: torch.Tensor) -> torch.Tensor:
        """Count the cells in the table of each padded set, as float64."""
        states = self._states.double()
        cells = states.new_ones(len(sets))
        for column in sets.unbind(1):
            cells *= states.index_select(0, column.int())
        return cells

    def cell_sums(self, sets: torch.Tensor, term: CellTerm) -> torch.Tensor:
        """Sum `term` over the cells of each set's table. A repeated set is computed only once."""
        holders, inverse = distinct(set_keys(sets, self._nodes))
        unique = sets[holders].int()
        cells = self.cells(unique)
        sums = torch.empty_like(cells)
        # Tables of about one size are counted together.
        kinds = 1 + (_SIZES_PER_OCTAVE * cells.log2()).ceil().long()
        alike = groups(kinds.where(~self._uneven[unique].any(1), -kinds))
        size = max(1, _ROWS_PER_JOB // self._rows) if sets.is_cpu else len(unique)
        jobs = [(kind > 0, part) for kind, positions in alike for part in positions.split(size)]

        def count(job: tuple[bool, torch.Tensor]) -> None:
            even, own = job
            sums[own] = torch.cat(list(self._similar_sums(unique[own], cells[own], term, even)))
            progress.advance(len(own) * len(sets) // len(unique) // 2)

        in_parallel(count, jobs)
        return sums[inverse]

    def tables(
        self, sets: torch.Tensor, members: torch.Tensor, weights: torch.Tensor, count: int
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Count each set's table separately in each of `count` groups of rows.

        `members` gives each row's group. The tables are padded to one width, so they should be of
        similar size.

        Returns:
            The sums of `weights`, of shape [sets, groups, cells], and the reciprocal of each cell's
            share of the prior mass.
        """
        sets, cells = sets.int(), self.cells(sets)[:, None]
        width = min(int(cells.max()), self._rows)
        dense = cells.max() <= self._rows
        cell = (self._cell_index(sets, width) if dense else self._occupied_cell_index(sets)).long()
        sums = weights.new_zeros(len(sets), count * width)
        sums.scatter_add_(1, cell + members * width, weights.expand_as(cell))
        if self._uneven[sets].any():
            by_row = self._inverse_shares[sets[..., None], self._codes[sets]].prod(1)
            cells = cells.repeat(1, width).scatter_(1, cell, by_row)
        return sums.view(len(sets), count, width), cells

    def _similar_sums(
        self, sets: torch.Tensor, cells: torch.Tensor, term: CellTerm, even: bool
    ) -> Iterator[torch.Tensor]:
        sizes, which = cells.unique(return_inverse=True)
        dense = sizes[-1] <= _DENSE_CELLS_PER_ROW * self._rows
        width = int(sizes[-1]) if dense else self._rows
        lookup = None
        if even and len(sets) * width > len(sizes) * self.total:
            counts = torch.arange(self.total + 1, dtype=torch.float64, device=sets.device)
            lookup = term(counts.expand(len(sizes), -1), sizes[:, None]).flatten()
            which = (which * (self.total + 1)).to(
                torch.int32 if len(lookup) < 2**31 else torch.int64
            )
        step = max(1, self._chunk // max(width, self._rows))
        # Fresh memory for each chunk would cost as much as the counting.
        index = sets.new_empty(min(step, len(sets)), self._rows, dtype=torch.int64)
        for part, own, size in zip(*(t.split(step) for t in (sets, cells, which)), strict=True):
            found = self._cell_index(part, width) if dense else self._occupied_cell_index(part)
            cell = index[: len(part)].copy_(found)
            counts = self._weights.new_zeros(len(part), width)
            counts.scatter_add_(1, cell, self._weights.expand_as(cell))
            if not even:
                yield self._uneven_sums(part, cell, counts, term)
            elif lookup is None:
                yield term(counts.double(), own[:, None]).sum(1)
            else:
                yield (
                    lookup.index_select(0, (counts + size[:, None]).view(-1)).view_as(counts).sum(1)
                )

    def _uneven_sums(
        self, sets: torch.Tensor, cell: torch.Tensor, counts: torch.Tensor, term: CellTerm
    ) -> torch.Tensor:
        """Sum `term` over tables whose cells have unequal shares of the prior mass.

        An occupied cell's share follows from the states of any one of its rows.
        """
        rows = torch.arange(self._rows, dtype=torch.int32, device=sets.device).expand_as(cell)
        occupied = counts.nonzero(as_tuple=True)
        row = torch.empty_like(counts).scatter_(1, cell, rows)[occupied]
        members = sets[occupied[0]]
        cells = self._inverse_shares[members, self._codes[members, row[:, None]]].prod(1)
        terms = torch.zeros_like(counts, dtype=torch.float64)
        return terms.index_put_(occupied, term(counts[occupied].double(), cells)).sum(1)

    def _cell_index(self, sets: torch.Tensor, cells: int) -> torch.Tensor:
        """Find each row's cell in each set's full table, as small integers [sets, rows]."""
        codes = self._short_codes if cells < 2**15 else self._codes
        first, *others = sets.unbind(1)
        cell, states = codes.index_select(0, first), self._states[sets].to(codes.dtype)
        for place, column in enumerate(others, 1):
            cell = codes.index_select(0, column).add_(cell.mul_(states[:, place, None]))
        return cell

    def _occupied_cell_index(self, sets: torch.Tensor) -> torch.Tensor:
        """Find each row's cell in each set's table, numbering only the cells that hold a row."""
        cell = sets.new_zeros((len(sets), self._rows), dtype=torch.int64)
        bound = 1
        for column in sets.unbind(1):
            states = self._states.index_select(0, column)[:, None]
            most = int(states.max())
            if bound * most >= 2**63:
                cell, bound = dense_ranks(cell), self._rows
            cell, bound = cell * states + self._codes.index_select(0, column), bound * most
        return dense_ranks(cell)
