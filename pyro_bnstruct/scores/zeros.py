"""The evidence that structural zeros lend to a link between labels under the BDeu prior.

A table's marginal likelihood falls by log(rows) for each unit of prior mass on cells that stay
empty. A needless parent can move that mass to configurations that never occur, where it costs
nothing. So in a chain of running sums, the first and third would be linked ever more surely.
"""

from __future__ import annotations

import math
from itertools import combinations

import numpy as np
import torch

from .statistics import CodedRows

# An empty cell is a structural zero if independence would put this many rows in it.
_EXPECTED = 10.0
# Labels with more states are left out, as their tables of three are too sparse for a test.
_MOST_STATES = 12
# A label is examined with at most this many others that share its zeros, which bounds the work.
_PARTNERS = 8
# A pair counts as independent unless the G-test rejects that at this level.
_LEVEL = 1e-3
# To bound the memory, at most this many indicators are held at once.
_CHUNK = 1 << 22


def zero_penalties(rows: CodedRows, ess: float) -> torch.Tensor | None:
    """Give the nats that each pair of labels owes to structural zeros, or None if no pair does.

    A pair owes them if a third label screens it off. The matrix has a last row and column for the
    padding.
    """
    coding, kept = rows.coding, rows.counts > 0
    labels = {v: b for v, b in coding.labels.items() if 1 < len(b.counts) <= _MOST_STATES}
    if len(labels) < 3:
        return None
    # A missing cell takes the code after the last state.
    codes = {
        node: block.codes(rows.values[kept, node]).cpu().numpy() for node, block in labels.items()
    }
    sizes, counts = {v: len(b.counts) for v, b in labels.items()}, rows.counts[kept].cpu().numpy()
    if rows.missing is not None:
        for node in labels:
            codes[node][rows.missing[kept, node].numpy()] = sizes[node]
    penalties = np.zeros((coding.padding + 1, coding.padding + 1))
    for middle, partners in _sharing_zeros(codes, sizes, counts).items():
        for first, last in combinations(partners, 2):
            members = first, middle, last
            shape = [sizes[member] + 1 for member in members]
            cells = np.ravel_multi_index([codes[member] for member in members], shape)
            table = np.bincount(cells, counts, math.prod(shape)).reshape(shape)[:-1, :-1, :-1]
            if table.any() and _screened_off(table):
                shares = (coding.shares_of(member).cpu().numpy() for member in members)
                found = ess * _freed_share(table > 0, *shares) * math.log(table.sum())
                penalties[first, last] = penalties[last, first] = max(penalties[first, last], found)
    return torch.from_numpy(penalties).to(coding.device) if penalties.any() else None


def _sharing_zeros(
    codes: dict[int, np.ndarray], sizes: dict[int, int], counts: np.ndarray
) -> dict[int, list[int]]:
    """List for each label the others with which it has the largest structural zeros."""
    nodes, widths = list(codes), list(sizes.values())
    starts, together = np.cumsum([0, *widths[:-1]]), np.zeros((sum(widths), sum(widths)))
    for start in range(0, len(counts), step := max(1, _CHUNK // len(together))):
        part = slice(start, start + step)
        marks = np.vstack([codes[node][part] == np.arange(sizes[node])[:, None] for node in nodes])
        rooted = marks * np.sqrt(counts[part], dtype=np.float32)
        together += rooted @ rooted.T
    # The margins of each pair's table count only the rows in which both are observed.
    margins = np.add.reduceat(together, starts, 1)
    totals = np.add.reduceat(margins, starts).clip(min=1).repeat(widths, 0).repeat(widths, 1)
    margins = margins.repeat(widths, 1)
    zeros = margins * margins.T / totals * (together == 0)
    largest = np.maximum.reduceat(np.maximum.reduceat(zeros, starts), starts, 1)
    np.fill_diagonal(largest, 0)
    best = np.argsort(-largest, kind="stable")[:, :_PARTNERS]
    return {
        node: [nodes[other] for other in own if row[other] >= _EXPECTED]
        for node, own, row in zip(nodes, best, largest, strict=True)
    }


def _screened_off(table: np.ndarray) -> bool:
    """Test whether the first and last axis of a table are independent given the middle one."""
    from scipy.special import chdtrc

    first, last = table.sum(2, keepdims=True), table.sum(0, keepdims=True)
    expected = first * last / first.sum(0, keepdims=True).clip(min=1)
    statistic = 2 * table[table > 0] @ np.log(table[table > 0] / expected[table > 0])
    freedom = ((first > 0).sum((0, 2)) - 1).clip(min=0) @ ((last > 0).sum((0, 2)) - 1).clip(min=0)
    return freedom == 0 or chdtrc(freedom, max(0, statistic)) > _LEVEL


def _freed_share(
    seen: np.ndarray, first: np.ndarray, middle: np.ndarray, last: np.ndarray
) -> float:
    """Give the share of the prior mass that a link of the outer labels takes off empty cells.

    `seen` marks the cells that occur, and the other arguments are each label's shares.
    """
    whole = np.einsum("ijk,i,k->j", seen, first, last)
    return float(middle @ (whole - first @ seen.any(2) - seen.any(0) @ last + seen.any((0, 2))))
