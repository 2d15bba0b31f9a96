"""The user's table, split into its values and each row's targets, count, condition and keys."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..checks import listing, unknown
from .covariates import require_no_gaps
from .frames import checked_columns
from .places import Key, Keys
from .targets import Targets, intervention_mask, without_target_column
from .weights import Weights, row_counts


@dataclass(frozen=True)
class SplitTable:
    """The rows of a table that occurred at least once.

    `columns` has the nodes and then the `covariates`. `intervened` marks the cells of those columns
    that were set, `counts` says how often each row occurred, and `conditions` has the name of each
    row's condition, if it has one. `keys` has the rows' units and times.
    """

    columns: pd.DataFrame
    covariates: list[str]
    intervened: np.ndarray
    counts: np.ndarray
    conditions: pd.Series
    keys: Keys

    @classmethod
    def of(
        cls,
        data: Any,
        targets: Targets,
        weights: Weights,
        conditions: str | None,
        adjust: Sequence[str],
        unit: Key,
        time: Key,
        nodes: Sequence[str] | None = None,
    ) -> SplitTable:
        """Check and split a table. If `nodes` is given, a node without a column is missing."""
        frame, keys = Keys.taken_from(data, unit, time, [*adjust, conditions])
        counts, columns = row_counts(frame, weights), without_target_column(frame, targets)
        if conditions is not None and (not isinstance(conditions, str) or conditions not in frame):
            raise unknown("column", conditions, frame.columns, "conditions")
        taken = [name for name in (targets, weights, conditions) if isinstance(name, str)]
        for name in adjust:
            if not isinstance(name, str) or name not in frame.columns:
                raise unknown("column", name, frame.columns, "adjust")
        if twice := [name for name in adjust if name in taken]:
            raise ValueError(
                f"{listing(twice)} cannot be in `adjust` and also be the targets, the weights or "
                "the conditions. Choose one."
            )
        columns = checked_columns(columns.drop(columns=[*taken, *adjust], errors="ignore"))
        if nodes is not None:
            if extra := [name for name in columns if name not in nodes]:
                raise unknown("column", extra[0], nodes, "the new rows")
            columns = columns.reindex(columns=list(nodes))
        mask, rows = intervention_mask(frame, targets, list(columns)), counts > 0
        if adjust:
            covariates = checked_columns(frame[list(adjust)])
            require_no_gaps(covariates[rows])
            columns = pd.concat([columns, covariates], axis=1)
            mask = np.pad(mask, ((0, 0), (0, len(adjust))))
        named = frame[conditions] if conditions else pd.Series(None, frame.index, object)
        named = named.astype(object).mask(named.isin([""]))
        columns = columns if rows.all() else columns[rows]
        return cls(columns, list(adjust), mask[rows], counts[rows], named[rows], keys.where(rows))
