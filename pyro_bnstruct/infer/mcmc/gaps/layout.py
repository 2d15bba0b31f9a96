"""A table with missing cells, as the arrays that the loops over cells read."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from ....scores.coding.labels import LabelBlock
from ....scores.coding.scales import LinearScale, LogScale, RankScale
from ....scores.joint import JointScore
from ....scores.statistics import Statistics

# How a variable's values are read from the chains' draws. A label is its STATE, or a COARSE state
# that covers several values. A number is LINEAR or LOGARITHMIC in its column. Otherwise it is
# matched to an observed row: by its CURVED scale, or with the value BORROWED as it is.
STATE, COARSE, LINEAR, LOGARITHMIC, CURVED, BORROWED = range(6)


@dataclass(frozen=True, eq=False)
class Layout:
    """The data, coded for the loops over missing cells.

    The incomplete rows come first, and count once each. Missing cells hold provisional values.

    A label (a categorical variable) has a number of `states`, `codes` as [nodes, rows], and each
    state's prior `shares`. A number has 0 states. `columns` is [rows, width]. It has a constant 1
    and then, if there are any numbers, each variable's columns from its `column_starts` on.
    `state_columns` has the indicator column of each state, or -1. Covariates have either been
    subtracted from the columns as `offsets`, or are variables themselves.

    A view is a subset of the rows, on which some terms of the score are computed. `conditions`
    numbers each row's condition together with its targets, and `holds[view, condition]` says which
    rows a view has. A view's moments start from its `priors`. A node's score sums over its
    `node_views`, which are padded with -1. `set_views` has the view of the rows in which a node was
    set, if any of those values is missing, and otherwise -1.

    The missing cells of node v are in the rows `cell_rows[cell_starts[v]:cell_starts[v + 1]]`.
    """

    values: np.ndarray
    counts: np.ndarray
    states: np.ndarray
    codes: np.ndarray
    shares: np.ndarray
    columns: np.ndarray
    offsets: np.ndarray
    column_starts: np.ndarray
    state_columns: np.ndarray
    conditions: np.ndarray
    holds: np.ndarray
    priors: np.ndarray
    node_views: np.ndarray
    set_views: np.ndarray
    cell_starts: np.ndarray
    cell_rows: np.ndarray
    readings: np.ndarray

    @classmethod
    def of(cls, score: JointScore) -> Layout:
        data, missing, coding = score.filled, score.missing.numpy(), score.coding
        nodes, most = len(coding.blocks), max([1, *(len(b.counts) for b in coding.labels.values())])
        states, codes = np.zeros(nodes, np.int64), np.zeros((nodes, len(data)), np.int16)
        shares, state_columns = np.zeros((nodes, most)), np.full((nodes, most), -1)
        parts, starts = [np.ones((len(data), 1))], [1]
        for node, values in enumerate(data.values.T[:nodes]):
            if node in coding.numbers:
                parts.append(coding.numbers[node].columns(values).numpy())
            else:
                block = coding.labels[node]
                states[node], codes[node] = len(block.counts), block.codes(values)
                shares[node, : states[node]] = coding.shares_of(node)
                shown = np.flatnonzero(block.counts)[1 : None if coding.numbers else 0]
                state_columns[node, shown] = starts[-1] + np.arange(len(shown))
                parts.append(codes[node, :, None] == shown)
            starts.append(starts[-1] + parts[-1].shape[1])

        offsets = np.zeros((1, starts[-1]))
        if coding.offsets is not None:
            offsets = np.pad(coding.offsets(data.values.T).numpy(), ((0, 0), (1, 0)))
        conditions = data.experiments().numpy()
        holds, node_views, set_views = _views(score, conditions)
        columns, counts = np.hstack(parts) - offsets, data.counts.numpy()
        views = (score.rows_counted(counts * own[conditions]) for own in holds)
        priors = [score.score.prior(rows).products[: starts[-1], : starts[-1]] for rows in views]
        return cls(
            values=data.values[:, :nodes].numpy(),
            counts=counts,
            states=states,
            codes=codes,
            shares=shares,
            columns=columns,
            offsets=offsets,
            column_starts=np.array(starts),
            state_columns=state_columns,
            conditions=conditions,
            holds=holds,
            priors=torch.stack(priors).numpy(),
            node_views=node_views,
            set_views=set_views,
            cell_starts=np.append(0, missing.sum(0).cumsum()),
            cell_rows=np.ascontiguousarray(missing.T.nonzero()[1]),
            readings=np.array([_reading(score, node) for node in range(nodes)]),
        )

    @property
    def nodes(self) -> int:
        return len(self.states)

    @property
    def width(self) -> int:
        return self.columns.shape[1]

    @cached_property
    def incomplete_rows(self) -> int:
        return int(self.cell_rows.max()) + 1

    @cached_property
    def cell_nodes(self) -> np.ndarray:
        return np.repeat(np.arange(self.nodes), np.diff(self.cell_starts))

    @cached_property
    def latent_starts(self) -> np.ndarray:
        """The start of each number's part of `Completions.latent`, which runs cell by cell."""
        sizes = np.diff(self.cell_starts) * np.diff(self.column_starts) * (self.states == 0)
        return np.append(0, sizes.cumsum())

    @cached_property
    def shown_codes(self) -> np.ndarray:
        """A copy of `codes` with 0 in the missing cells."""
        codes = self.codes.copy()
        codes[self.cell_nodes, self.cell_rows] = 0
        return codes

    @cached_property
    def whole_counts(self) -> np.ndarray:
        """The int32 counts of the rows in each view."""
        return np.ascontiguousarray(self.counts * self.holds[:, self.conditions], np.int32)

    def gaps(self, node: int) -> np.ndarray:
        """List the rows in which a node is missing."""
        return self.cell_rows[self.cell_starts[node] : self.cell_starts[node + 1]]

    def span(self, node: int) -> slice:
        """Give the slice of `columns` that belongs to a node."""
        return slice(self.column_starts[node], self.column_starts[node + 1])

    def view_counts(self, view: int) -> np.ndarray:
        return self.counts * self.holds[view, self.conditions]

    def _products(self, columns: np.ndarray, rows: slice) -> np.ndarray:
        values, counts = torch.from_numpy(columns), torch.from_numpy(self.whole_counts[:, rows])
        return torch.stack(
            [Statistics.of_columns(values, own).products for own in counts], -3
        ).numpy()

    @cached_property
    def _fixed_moments(self) -> np.ndarray:
        complete = slice(self.incomplete_rows, None)
        return self.priors + self._products(self.columns[complete], complete)

    def moments(self, incomplete: np.ndarray) -> np.ndarray:
        """Compute the [..., views, width, width] moments of all rows, priors included.

        `incomplete` has the completed columns of the incomplete rows, as [..., rows, width].
        """
        return self._fixed_moments + self._products(incomplete, slice(self.incomplete_rows))

    def incomplete_part(
        self, cells: np.ndarray, latent: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Put [chains, ...] draws into the `codes` and `columns` of the incomplete rows."""
        count = self.incomplete_rows
        codes = np.repeat(self.codes[None, :, :count], len(cells), 0)
        columns = np.repeat(self.columns[None, :count], len(cells), 0)
        codes[:, self.cell_nodes, self.cell_rows] = cells
        for node in np.flatnonzero(
            np.diff(self.cell_starts) * np.diff(self.column_starts)
        ).tolist():
            rows, span = self.gaps(node), self.span(node)
            if self.states[node]:
                own = self.state_columns[node, codes[:, node, rows], None] == np.r_[span]
            else:
                own = latent[:, self.latent_starts[node] : self.latent_starts[node + 1]]
            columns[:, rows, span] = own.reshape(len(cells), len(rows), -1)
        return codes, columns

    def unpacked(self, cells: np.ndarray, latent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Copy `codes` and `columns`, and put one chain's draws in the missing cells."""
        codes, columns, count = self.codes.copy(), self.columns.copy(), self.incomplete_rows
        (codes[:, :count],), (columns[:count],) = self.incomplete_part(cells[None], latent[None])
        return codes, columns

    def packed(self, codes: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Extract one chain's draws from completed codes and columns. This undoes `unpacked`."""
        numbers = np.flatnonzero(self.states == 0).tolist()
        latent = [columns[self.gaps(node), self.span(node)].ravel() for node in numbers]
        return codes[self.cell_nodes, self.cell_rows], np.concatenate([np.empty(0), *latent])


def _views(score: JointScore, conditions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find the distinct views, and return `holds`, `node_views` and `set_views`."""
    data, examples = score.filled, np.unique(conditions, return_index=True)[1]
    targets, codes = data.node_intervened.numpy()[examples], data.conditions.codes.numpy()[examples]
    nodes, places = len(data.nodes), dict[bytes, int]()
    node_views = np.full((nodes, 1 + score.shifted.sum(0).max()), -1)
    set_views = np.full(len(score.coding.blocks), -1)
    for node, (was_set, apart) in enumerate(zip(targets.T, score.shifted.T, strict=True)):
        for group, own in enumerate([~apart[codes], *(codes == c for c in np.flatnonzero(apart))]):
            node_views[node, group] = places.setdefault((own & ~was_set).tobytes(), len(places))
        if (score.missing[:, node] & data.intervened[:, node]).any():
            set_views[node] = places.setdefault(was_set.tobytes(), len(places))
    return np.array([np.frombuffer(key, bool) for key in places]), node_views, set_views


def _reading(score: JointScore, node: int) -> int:
    block = score.coding.blocks[node]
    if isinstance(block, LabelBlock):
        return (
            BORROWED if node in score.coding.numbers else STATE if block.usual is None else COARSE
        )
    normal = not isinstance(block.scale, RankScale | LinearScale)
    if block.waves or not normal or block.scale.variable.labelled:
        return CURVED
    return LOGARITHMIC if isinstance(block.scale, LogScale) else LINEAR
