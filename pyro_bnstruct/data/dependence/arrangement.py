"""What the order of a table's rows shows: its sort keys, its runs and its repeated rows."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ...variables.base import Variable

# A column is a sort key if chance would put it in such an order once in exp(this many) tables.
_SORTED_NATS = 10.0
# A column comes in runs if it changes between neighbours less than this share as often as it would
# in shuffled rows.
_RUNS = 0.5
# Equal rows are copies if this share of the different rows differ in either half of the columns
# alone, since chance then hardly ever matches both halves. That is judged from so many rows on.
_TOLD_APART, _FEWEST_DIFFERENT = 0.9, 10


def numbered(*columns: np.ndarray) -> np.ndarray:
    """Number the distinct combinations of these columns from 0, in the order of first sight."""
    found = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        codes, values = pd.factorize(column, use_na_sentinel=False)
        found = pd.factorize(found * len(values) + codes)[0]
    return found


def sort_keys(values: np.ndarray, variables: Sequence[Variable], units: np.ndarray) -> list[int]:
    """Find the columns by which the rows of each unit are sorted, the first key first.

    A label counts as sorted if equal values stand together, in whatever order.
    """
    keys: list[int] = []
    changes = np.diff(values, axis=0)
    ties = np.diff(units) == 0
    while True:
        rises, falls = ((sign * changes[ties] > 0).any(0) for sign in (1, -1))
        groups = np.append(0, np.cumsum(~ties))
        found = (
            column
            for column, variable in enumerate(variables)
            if rises[column] != falls[column] or (rises[column] and not variable.ordered)
            if _is_sorted(values[:, column], groups, rises[column] != falls[column])
        )
        if (key := next(found, None)) is None:
            return keys
        keys.append(key)
        ties = ties & (np.diff(numbered(values[:, key])) == 0)


def _is_sorted(column: np.ndarray, groups: np.ndarray, is_monotone: bool) -> bool:
    from scipy.special import gammaln

    cells = numbered(groups, column)
    if not is_monotone and np.count_nonzero(np.diff(cells)) > cells.max():
        return False
    orders = gammaln(1 + np.bincount(groups)).sum() - gammaln(1 + np.bincount(cells)).sum()
    if not is_monotone:
        firsts = np.unique(cells, return_index=True)[1]
        orders -= gammaln(1 + np.bincount(groups[firsts])).sum()
    return orders > _SORTED_NATS


def comes_in_runs(column: np.ndarray) -> bool:
    """Tell whether a column mostly keeps its value from row to row, as one that is set does."""
    codes = numbered(column[~np.isnan(column)])
    by_chance = 1 - np.square(np.bincount(codes) / len(codes)).sum()
    return np.count_nonzero(np.diff(codes)) < _RUNS * by_chance * (len(codes) - 1)


def is_expanded(values: np.ndarray, variables: Sequence[Variable]) -> bool:
    """Tell whether these are rows of states that were written out from a table of counts."""
    if not all(variable.labelled for variable in variables):
        return False
    rows = numbered(*values.T)
    return np.count_nonzero(np.diff(rows)) == rows.max()


def copies(values: np.ndarray, variables: Sequence[Variable]) -> np.ndarray | None:
    """Number the different rows of a table of measurements, if some are copies of others."""
    numbers = np.flatnonzero([not variable.labelled for variable in variables])
    if len(numbers) < 2:
        return None
    rows = numbered(*values.T)
    if not _FEWEST_DIFFERENT <= (count := rows.max() + 1) < len(rows):
        return None
    halves = (numbered(*values.T[numbers[first::2]]) for first in (0, 1))
    return rows if all(half.max() + 1 >= _TOLD_APART * count for half in halves) else None
