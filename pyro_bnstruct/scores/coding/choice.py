"""How the default score chooses a block for each column: its scale, and any curves."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from ...checks import listing
from ...data.dataset import Dataset
from ...mechanisms.offers import MANY_STATES
from ...mechanisms.rows import Rows
from .curves import CurveScreen, NumberBlock, given_the_others, straight_block
from .labels import LabelBlock
from .linear import linear_scales
from .scales import LinearScale, conditions_of, scale_of
from .series import innovations, scales_over_lags

# The matrix of products grows with the square of the columns, and takes 800 MB at this many.
MAX_COLUMNS = 10_000
# Fewer observational rows show neither a skew nor a curve, so no choice is based on them.
_FEWEST_BASE_ROWS = 20


@dataclass(frozen=True, eq=False)
class ChosenBlocks:
    """The blocks of the first few columns of a table, as chosen on some of its `rows`."""

    rows: Rows
    labels: dict[int, LabelBlock]
    numbers: dict[int, NumberBlock]

    @classmethod
    def of(cls, data: Dataset, rows: Rows, columns: int) -> ChosenBlocks:
        """Choose the blocks of the first `columns` variables, and cache them with these rows."""

        def choose() -> ChosenBlocks:
            found = {node: LabelBlock.of(rows, node) for node in range(columns)}
            labels = {node: block for node, block in found.items() if block is not None}
            return cls(rows, labels, _number_blocks(data, rows, labels, columns))

        return rows.once(("blocks", columns), choose)


def _base(data: Dataset, rows: Rows, columns: int) -> ChosenBlocks | None:
    """Find the choices made on the observational rows, which stand unless clearly overturned.

    An edge's direction is judged between nodes that count different rows, so a scale or a curve
    that came and went with a few rows would be mistaken for evidence. A resample takes the choices
    of its source, because its repeated rows would be mistaken for evidence too. The result is None
    if `rows` are the observational rows, or if those are too few.
    """
    source = data.source or data
    plain = source.observational_rows
    based = plain is not rows and plain.total >= _FEWEST_BASE_ROWS
    return ChosenBlocks.of(source, plain, columns) if based else None


def _number_blocks(
    data: Dataset, rows: Rows, labels: Mapping[int, LabelBlock], columns: int
) -> dict[int, NumberBlock]:
    """Choose a scale, and then any curves, for each variable that is not a label."""
    if not (nodes := [node for node in range(columns) if node not in labels]):
        return {}
    shares = rows.counts / rows.counts.sum()
    indicators = _indicators(rows, labels)
    conditions, base, scales = conditions_of(rows), _base(data, rows, columns), {}
    known, caution = (base.numbers, 1 + base.rows.total / rows.total) if base else ({}, 1)
    for node in nodes:
        least = known[node].scale.remove if node in known else 0
        scales[node] = scale_of(rows, node, conditions, indicators, least, caution)
    if base:
        scales |= {v: b.scale for v, b in known.items() if isinstance(b.scale, LinearScale)}
    else:
        scales |= linear_scales(rows, scales, conditions, indicators)
    residuals, timeline = given_the_others, data.timeline
    if timeline is not None:
        scales = scales_over_lags(base.rows if base else rows, timeline, scales)
        owners = [*nodes, *(v for v, block in labels.items() for _ in range(block.width))]
        residuals = partial(innovations, timeline, owners)
    straight = {v: straight_block(scales[v], rows.column(v), shares) for v in nodes}
    parts = [block.columns(rows.column(node)) for node, block in straight.items()]
    # Among many levels, one outlying level correlates with every curve of a number, even if the
    # relation has none. So the indicators of such a label cannot admit a curve.
    few = [b.width < MANY_STATES - 1 for b in labels.values() for _ in range(b.width)]
    screen = CurveScreen(
        torch.cat([*parts, indicators], 1),
        torch.tensor([True] * len(parts) + few, device=shares.device),
        rows.counts,
        max(caution, _repeats(data, rows)),
        None if rows.strata is None else rows.strata[rows.kept],
        residuals,
    )
    effects = np.ones(columns)
    if data.design_effects is not None:
        effects[: len(data.nodes)] = data.design_effects.pairs.max(0)
    # A variable's curves persist, so its lags need them too, or others would stand in for those.
    present = dict(enumerate((v for v, _ in timeline.lagged), timeline.nodes)) if timeline else {}
    found: dict[int, NumberBlock] = {}
    for own, (node, block) in enumerate(straight.items()):
        granted = known.get(node, block).waves + found.get(present.get(node, -1), block).waves
        found[node] = screen.curved(block, rows.column(node), own, granted, effects[node])
    return found


def _indicators(rows: Rows, labels: Mapping[int, LabelBlock]) -> torch.Tensor:
    """Make the [rows, columns] indicators of all labels, unless they are too many."""
    widths = {rows.variables[node].name: block.width for node, block in labels.items()}
    if (count := sum(widths.values())) > MAX_COLUMNS:
        raise ValueError(
            f"Beside numbers, labels may have {MAX_COLUMNS:,} states in all, not {count:,}. "
            f"Merge states of {listing(sorted(widths, key=lambda n: -widths[n]), 5)}."
        )
    parts = [block.columns(rows.column(node)) for node, block in labels.items()]
    return torch.cat([rows.counts.new_empty(len(rows.counts), 0), *parts], 1)


def _repeats(data: Dataset, rows: Rows) -> float:
    """Give the ratio of all rows to those of the largest condition, or 1 if nothing may shift.

    Each shifted condition pays for a curve's parameters again, so the curve must show in the rows
    of one condition. The evidence that it needs is multiplied by this ratio.
    """
    if not data.may_differ or not rows.total:
        return 1.0
    return rows.total / float(torch.bincount(data.merged.conditions.codes, rows.weights).max())
