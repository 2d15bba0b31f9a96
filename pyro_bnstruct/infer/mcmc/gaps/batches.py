"""The missing cells, in the batches that are redrawn together."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .. import thresholds
from .layout import Layout


@dataclass(frozen=True, eq=False)
class Batches:
    """Groups of missing cells that are proposed, and accepted or rejected, together.

    Batch b has the variables `nodes[node_starts[b]:node_starts[b + 1]]`, which are one label or
    some numbers. Its `rows` are indexed likewise, and all belong to one condition. `tails` says how
    much heavier than normal the tails of its proposals are.
    """

    node_starts: np.ndarray
    nodes: np.ndarray
    row_starts: np.ndarray
    rows: np.ndarray
    tails: np.ndarray

    @classmethod
    def of(cls, layout: Layout) -> Batches:
        """Split the cells into batches that are small enough to be mostly accepted.

        Numbers are proposed from the rows outside their batch, so a large batch fits badly.
        """
        totals = layout.holds @ np.bincount(layout.conditions, layout.counts)
        widths, found = np.diff(layout.column_starts), []
        for nodes, gaps in _missing_together(layout):
            views = np.setdiff1d(np.append(layout.node_views, layout.set_views[nodes]), -1)
            own = widths[nodes].sum()
            coefficients = own * min(layout.width, own + thresholds.BLANKET_COLUMNS)
            for condition in np.unique(layout.conditions[gaps]):
                rows = gaps[layout.conditions[gaps] == condition]
                fewest = totals[views][layout.holds[views, condition]].min()
                count = math.ceil(len(rows) * coefficients**0.5 / thresholds.BATCH_SHARE / fewest)
                count = min(max(count, 1), len(rows))
                for part in (rows[first::count] for first in range(count)):
                    freedom = max(1, fewest - len(part) - thresholds.LOST_FREEDOM)
                    tail = (
                        (thresholds.TAIL_WEIGHT / freedom) ** 0.5
                        if freedom < thresholds.NORMAL_FROM
                        else 0.0
                    )
                    found.append((nodes, part, tail))
        members, parts, tails = zip(*found, strict=True)
        return cls(*_end_to_end(members), *_end_to_end(parts), np.array(tails))

    def __len__(self) -> int:
        return len(self.tails)

    def __getitem__(self, batch: int) -> tuple[np.ndarray, np.ndarray]:
        nodes, rows = (
            slice(*starts[batch : batch + 2]) for starts in (self.node_starts, self.row_starts)
        )
        return self.nodes[nodes], self.rows[rows]


def _end_to_end(parts: tuple[np.ndarray, ...]) -> tuple[np.ndarray, np.ndarray]:
    return np.append(0, np.cumsum(list(map(len, parts)))), np.concatenate(parts)


def _missing_together(layout: Layout) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield (nodes, rows) groups that together cover the missing cells.

    Numbers that are mostly missing together share a group. They are often near copies of each
    other, and could hardly move one at a time.
    """
    missing = np.zeros((layout.nodes, layout.incomplete_rows), bool)
    missing[layout.cell_nodes, layout.cell_rows] = True
    left = np.flatnonzero(missing.any(1) & (layout.states != 1))
    while len(left):
        first = missing[left[0]]
        overlap = (missing[left] & first).sum(1) / (missing[left] | first).sum(1)
        alike = (overlap > thresholds.MISSING_TOGETHER) & (layout.states[left] == 0)
        nodes = left[alike][: thresholds.MOST_TOGETHER] if alike[0] else left[:1]
        together = missing[nodes].all(0)
        yield nodes, np.flatnonzero(together)
        for node in nodes:
            yield node[None], np.flatnonzero(missing[node] & ~together)
        left = np.setdiff1d(left, nodes)
    for constant in np.flatnonzero(layout.states == 1).tolist():
        yield np.array([constant]), layout.gaps(constant)
