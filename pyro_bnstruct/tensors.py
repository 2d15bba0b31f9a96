"""Grouping, look-up and factoring on tensors."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import torch


class KeyIndex:
    """An index that finds integer keys in a fixed list by binary search."""

    def __init__(self, keys: torch.Tensor) -> None:
        self._sorted, self._positions = keys.sort()

    def find(self, keys: torch.Tensor) -> torch.Tensor:
        """Return each key's position in the list, or -1 if it is not there."""
        place = torch.searchsorted(self._sorted, keys).clamp(max=len(self._sorted) - 1)
        return self._positions[place].where(self._sorted[place] == keys, -1)


def distinct(keys: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Return one position of each distinct key, and each key's index among the distinct ones."""
    unique, inverse = torch.unique(keys, return_inverse=True)
    positions = torch.arange(len(keys), device=keys.device)
    return positions.new_empty(len(unique)).scatter_(0, inverse, positions), inverse


def groups(labels: torch.Tensor) -> Iterator[tuple[int, torch.Tensor]]:
    """Iterate over the distinct integer labels, each with the positions that have it."""
    ordered, order = labels.sort(stable=True)
    unique, counts = torch.unique_consecutive(ordered, return_counts=True)
    return zip(unique.tolist(), order.split(counts.tolist()), strict=True)


def distinct_rows(matrix: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Find the distinct rows of a matrix.

    Returns:
        The first position of each distinct row, each row's index among the distinct ones, and how
        often each distinct row occurs.
    """
    rows = np.ascontiguousarray(matrix.cpu().numpy())
    as_bytes = rows.view(np.dtype((np.void, rows.shape[1] * rows.itemsize)))[:, 0]
    found = np.unique(as_bytes, return_index=True, return_inverse=True, return_counts=True)
    first, inverse, counts = (torch.from_numpy(array).to(matrix.device) for array in found[1:])
    return first, inverse, counts


def dense_ranks(values: torch.Tensor) -> torch.Tensor:
    """Replace each value by the number of distinct smaller values in its row."""
    ordered, order = values.sort(1)
    ranks = (ordered.diff(dim=1, prepend=ordered[:, :1]) != 0).cumsum(1)
    return torch.empty_like(ranks).scatter_(1, order, ranks)


def spans(starts: torch.Tensor, widths: torch.Tensor, members: torch.Tensor) -> torch.Tensor:
    """List the columns of each set's members in turn, as a [sets, columns] tensor.

    Member m has the `widths[m]` columns that begin at `starts[m]`. All sets must have equally many
    columns.
    """
    flat = members.flatten()
    counts = widths[flat]
    owner = torch.repeat_interleave(counts)
    within = torch.arange(len(owner), device=flat.device) - (counts.cumsum(0) - counts)[owner]
    return (starts[flat[owner]] + within).view(len(members), -1)


def log_sums_over_subsets(logs: torch.Tensor, bits: range, supersets: bool = False) -> torch.Tensor:
    """Apply the fast zeta transform to log weights, in place.

    Positions in `logs` are sets, written as bit masks. Each entry becomes the log of the summed
    weights of its subsets (or its `supersets`) that differ from it only in `bits`.
    """
    for bit in bits:
        without, holding = logs.view(-1, 2, 1 << bit).unbind(1)
        torch.logaddexp(without, holding, out=without if supersets else holding)
    return logs


def locate(knots: torch.Tensor, values: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Find each value's interval between increasing knots, and its place in it from 0 to 1."""
    gap = torch.bucketize(values.contiguous(), knots[1:-1])
    low = knots[gap]
    return gap, ((values - low) / (knots[gap + 1] - low)).clamp(0, 1)


def interpolate(knots: torch.Tensor, heights: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    """Interpolate linearly between two or more points, and stay constant beyond the ends."""
    gap, along = locate(knots, values)
    return heights[gap].lerp(heights[gap + 1], along)


def cholesky(matrix: torch.Tensor) -> torch.Tensor:
    """Compute lower Cholesky factors, which are NaN for a matrix that cannot be factored.

    A tiny jitter on the diagonal keeps collinear columns from failing through rounding alone.
    """
    nudge = torch.diag_embed(1e-13 * matrix.diagonal(dim1=-2, dim2=-1))
    factor, failed = torch.linalg.cholesky_ex(matrix + nudge)
    return factor.masked_fill(failed[..., None, None] > 0, torch.nan)


def half_logdet(factor: torch.Tensor) -> torch.Tensor:
    """Compute half the log determinant of each matrix from its Cholesky factor."""
    return factor.diagonal(dim1=-2, dim2=-1).log().sum(-1)
