"""The encoding and decoding of columns that may have missing cells."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch

from ..variables.base import Variable
from .columns import with_new_rows


def encoded(variable: Variable, column: pd.Series) -> np.ndarray:
    """Encode a column, with NaN in each missing cell."""
    codes, seen = np.full(len(column), np.nan), column.notna().to_numpy()
    if seen.any():
        codes[seen] = variable.encode(column[seen])
    return codes


def decoded(variable: Variable, codes: np.ndarray) -> pd.Series:
    """Decode a column, with a missing cell for each NaN."""
    seen, index = np.flatnonzero(~np.isnan(codes)), pd.RangeIndex(len(codes))
    column = pd.Series(variable.decode(codes[seen]), seen, name=variable.name)
    return column.reindex(index).set_axis(index)


def decode_rows(variables: Sequence[Variable], values: torch.Tensor) -> pd.DataFrame:
    """Decode [rows, variables] codes into a frame of labels and numbers."""
    codes = values.cpu().numpy()
    return pd.DataFrame({v.name: decoded(v, codes[:, i]) for i, v in enumerate(variables)})


def with_column(
    old: Variable, codes: np.ndarray, new: pd.Series, was_set: np.ndarray
) -> tuple[Variable, np.ndarray]:
    """Append a `new` column to the old `codes`, and return the updated variable and all codes.

    The old rows are recoded if the states change. `was_set` covers the old and the new rows.
    """
    seen = ~np.isnan(codes)
    variable = with_new_rows(old, codes[seen], new.dropna(), was_set[np.append(seen, new.notna())])
    if variable.states != old.states:
        codes = encoded(variable, decoded(old, codes))
    return variable, np.concatenate([codes, encoded(variable, new)])
