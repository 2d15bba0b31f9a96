"""From the frames that users hold to checked pandas columns."""

from __future__ import annotations

from typing import Any

import pandas as pd

from ..checks import listing

MAX_VARIABLES = 1000


def as_frame(data: Any) -> pd.DataFrame:
    """A pandas frame, also from a polars frame or a pyarrow table, without Arrow's own types."""
    frame = data.to_pandas() if hasattr(data, "to_pandas") else data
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


def check_columns(columns: pd.DataFrame) -> None:
    """Refuse variables that are badly named, too many, or incomplete."""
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
    missing = columns.isna()
    for name in (name for name, column in columns.items() if column.dtype.kind == "O"):
        missing[name] |= columns[name].isin([""])
    if missing.any(axis=None):
        rows = missing.any(axis=1)
        raise ValueError(
            f"Missing cells in {int(rows.sum())} of {len(rows)} rows (the first is row "
            f"{rows.index[rows].tolist()[0]!r}), in the columns "
            f"{listing(missing.columns[missing.any()])}. Rows must be complete: drop them "
            "(data.dropna(subset=...)), impute them, or give the gap a label of its own. "
            "If a column names the variables that were set, pass it as `targets`."
        )
