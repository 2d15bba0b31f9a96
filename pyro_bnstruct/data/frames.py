"""The conversion of a user's frame to checked pandas columns."""

from __future__ import annotations

from typing import Any

import pandas as pd

from ..checks import listing

# Memory and work grow at least with the square of the number of variables.
MAX_VARIABLES = 1000


def as_frame(data: Any) -> pd.DataFrame:
    """Convert a pandas, polars or pyarrow table to a pandas frame without Arrow column types.

    The result is a shallow copy, so replacing its columns leaves the user's table as it is.
    """
    frame = data.to_pandas() if hasattr(type(data), "to_pandas") else data
    if not isinstance(frame, pd.DataFrame):
        raise ValueError(
            f"The data must be a pandas or polars DataFrame, not {type(data).__name__}. "
            "Read a file with pyro_bnstruct.read_csv."
        )
    if frame.columns.has_duplicates:
        twice = frame.columns[frame.columns.duplicated()].unique()
        raise ValueError(f"Duplicate column names: {listing(twice)}. Rename or drop them.")
    frame = frame.copy(deep=False)
    for name, column in list(frame.items()):
        if isinstance(column.dtype, pd.ArrowDtype):
            frame[name] = column.array.__arrow_array__().to_pandas().array
    return frame


def checked_columns(columns: pd.DataFrame) -> pd.DataFrame:
    """Check the names and the number of columns, and turn empty text into missing cells."""
    if odd := [name for name in columns if not isinstance(name, str)]:
        raise ValueError(
            f"Column names must be text, unlike {listing(odd)}. Use data.rename(columns=str)."
        )
    if columns.empty:
        raise ValueError(f"The data have no {'rows' if len(columns) == 0 else 'columns'}.")
    if columns.shape[1] > MAX_VARIABLES:
        raise ValueError(
            f"The data have {columns.shape[1]:,} variables, and the limit is {MAX_VARIABLES:,}. "
            "Select fewer columns."
        )
    columns = columns.copy(deep=False)
    for name, column in list(columns.items()):
        if isinstance(column.dtype, pd.CategoricalDtype):
            empty = [
                state for state in column.cat.categories if isinstance(state, str) and not state
            ]
            columns[name] = column.cat.remove_categories(empty) if empty else column
        elif column.dtype.kind == "O":
            columns[name] = column.mask(column.isin([""]))
    return columns
