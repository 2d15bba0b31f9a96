"""How often each row of a table occurred."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from ..checks import unknown
from ..variables.base import plain

Weights: TypeAlias = str | pd.Series | np.ndarray | Sequence[float] | None

# Contingency tables hold their counts as 32-bit integers.
MAX_ROWS = 2**31 - 1


def row_counts(frame: pd.DataFrame, weights: Weights) -> np.ndarray:
    """Read how often each row occurred, as float64 [rows].

    `weights` is a column's name, a Series on the frame's index, a list, or None for 1 each.
    """
    if weights is None:
        return np.ones(len(frame))
    if isinstance(weights, str):
        if weights not in frame.columns:
            raise unknown("column", weights, frame.columns, "weights")
        column = frame[weights]
    elif np.shape(weights) != (len(frame),):
        raise ValueError(f"weights must be a column's name, or {len(frame):,} row counts.")
    elif isinstance(weights, pd.Series) and not weights.index.equals(frame.index):
        raise ValueError("weights has another index than the data. Make it a column of the data.")
    else:
        column = pd.Series(np.asarray(weights), frame.index)
    counts = pd.to_numeric(column.astype(object), errors="coerce").to_numpy(float)
    if (wrong := ~(counts >= 0) | (counts != np.floor(counts))).any():
        row = wrong.argmax()
        raise ValueError(
            f"weights holds {plain(column.iloc[row])!r} in row {plain(column.index[row])!r}. It "
            "takes how often each row occurred: whole numbers from 0 up, and no sampling weights."
        )
    if len(counts) and not counts.any():
        raise ValueError("The data have no rows: all their weights are 0.")
    check_total(counts.sum())
    return counts


def check_total(rows: float) -> None:
    """Refuse more rows, counting repeats, than `MAX_ROWS`."""
    if rows > MAX_ROWS:
        raise ValueError(f"weights add up to {rows:,.0f} rows, and the limit is {MAX_ROWS:,}.")
