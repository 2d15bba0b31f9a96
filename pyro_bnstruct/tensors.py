"""Grouping, look-up and factoring on tensors."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import torch


class KeyIndex:
    """Finds keys in a fixed list."""

    def __init__(self, keys: torch.Tensor) -> None:
        self._sorted, self._positions = keys.sort()

    def find(self, keys: torch.Tensor) -> torch.Tensor:
        """Each key's position in the list, or -1."""
        place = torch.searchsorted(self._sorted, keys).clamp(max=len(self._sorted) - 1)
        return self._positions[place].where(self._sorted[place] == keys, -1)


def distinct(keys: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The position of one holder of each distinct key, and each key's place in that list."""
    unique, inverse = torch.unique(keys, return_inverse=True)
    positions = torch.arange(len(keys), device=keys.device)
    return positions.new_empty(len(unique)).scatter_(0, inverse, positions), inverse


def groups(labels: torch.Tensor) -> Iterator[tuple[int, torch.Tensor]]:
    """Each distinct integer label, with the positions that have it."""
    ordered, order = labels.sort(stable=True)
    unique, counts = torch.unique_consecutive(ordered, return_counts=True)
    return zip(unique.tolist(), order.split(counts.tolist()), strict=True)


def distinct_rows(matrix: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """For the distinct rows: where each first stands, which one each row is, and their counts."""
    rows = np.ascontiguousarray(matrix.cpu().numpy())
    as_bytes = rows.view(np.dtype((np.void, rows.shape[1] * rows.itemsize)))[:, 0]
    found = np.unique(as_bytes, return_index=True, return_inverse=True, return_counts=True)
    first, inverse, counts = (torch.from_numpy(array).to(matrix.device) for array in found[1:])
    return first, inverse, counts


def dense_ranks(values: torch.Tensor) -> torch.Tensor:
    """Within each row, the number of distinct smaller values."""
    ordered, order = values.sort(1)
    ranks = (ordered.diff(dim=1, prepend=ordered[:, :1]) != 0).cumsum(1)
    return torch.empty_like(ranks).scatter_(1, order, ranks)


def spans(starts: torch.Tensor, widths: torch.Tensor, members: torch.Tensor) -> torch.Tensor:
    """[sets, columns]: the columns of each set's members in turn, where member m has `widths[m]`
    of them from `starts[m]` on. All sets must have equally many.
    """
    flat = members.flatten()
    counts = widths[flat]
    owner = torch.repeat_interleave(counts)
    within = torch.arange(len(owner), device=flat.device) - (counts.cumsum(0) - counts)[owner]
    return (starts[flat[owner]] + within).view(len(members), -1)


def log_sums_over_subsets(logs: torch.Tensor, bits: range, supersets: bool = False) -> torch.Tensor:
    """In place: the zeta transform of log weights whose positions are sets, in these bits."""
    for bit in bits:
        without, holding = logs.view(-1, 2, 1 << bit).unbind(1)
        torch.logaddexp(without, holding, out=without if supersets else holding)
    return logs


def locate(knots: torch.Tensor, values: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The gap between rising knots that each value lies in, and how far along it, from 0 to 1."""
    gap = torch.bucketize(values.contiguous(), knots[1:-1])
    low = knots[gap]
    return gap, ((values - low) / (knots[gap + 1] - low)).clamp(0, 1)


def interpolate(knots: torch.Tensor, heights: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    """The broken line through two or more points, level beyond its ends."""
    gap, along = locate(knots, values)
    return heights[gap].lerp(heights[gap + 1], along)


def cholesky(matrix: torch.Tensor) -> torch.Tensor:
    """Lower factors of matrices that collinear columns may have left singular to rounding."""
    nudge = torch.diag_embed(1e-13 * matrix.diagonal(dim1=-2, dim2=-1))
    factor, failed = torch.linalg.cholesky_ex(matrix + nudge)
    return factor.masked_fill(failed[..., None, None] > 0, torch.nan)


def half_logdet(factor: torch.Tensor) -> torch.Tensor:
    """Half the log determinant of the matrices with these Cholesky factors."""
    return factor.diagonal(dim1=-2, dim2=-1).log().sum(-1)
