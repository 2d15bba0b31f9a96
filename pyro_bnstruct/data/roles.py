"""A table's columns, sorted by the part that each plays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..checks import listing, unknown
from .frames import as_frame, checked_columns
from .targets import Targets, intervention_mask, without_target_column
from .weights import Weights, row_counts


@dataclass(frozen=True)
class Roles:
    """Of the rows that occurred: the `variables`, which of their cells were `intervened` on, the
    `counts`, the columns to adjust for, and the name of each row's condition, if it has one.
    """

    variables: pd.DataFrame
    intervened: np.ndarray
    counts: np.ndarray
    covariates: pd.DataFrame
    conditions: pd.Series

    @classmethod
    def of(
        cls,
        data: Any,
        targets: Targets,
        weights: Weights,
        conditions: str | None,
        adjust: Sequence[str],
        nodes: Sequence[str] | None = None,
    ) -> Roles:
        """Given the `nodes`, a column that the table lacks is missing."""
        frame = as_frame(data)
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
            for name in (name for name in columns if name not in nodes):
                raise unknown("column", name, nodes, "the new rows")
            columns = columns.reindex(columns=list(nodes))
        mask, rows = intervention_mask(frame, targets, list(columns)), counts > 0
        covariates = checked_columns(frame[list(adjust)]) if adjust else frame[[]]
        named = frame[conditions] if conditions else pd.Series(None, frame.index, object)
        named = named.astype(object).mask(named.isin([""]))
        columns = columns if rows.all() else columns[rows]
        return cls(columns, mask[rows], counts[rows], covariates[rows], named[rows])
