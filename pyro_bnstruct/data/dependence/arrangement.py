"""What the order of a table's rows shows: its sort keys, its runs and its repeated rows."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ...variables.base import Variable

# A column is a sort key if chance would put it in such an order once in exp(this many) tables.
_SORTED_NATS = 10.0
# A key may go back at this share of its changes, and a label may have this many runs too many. A
# series that drifts goes up and down about equally often.
_RESTARTS, _STRAY_RUNS = 0.1, 8
# Columns change together if as many do at once as this share of those that would in shuffled runs.
_TOGETHER = 0.6
# A column comes in runs if it changes between neighbours less than this share as often as it would
# in shuffled rows.
_RUNS = 0.5
# Equal rows are copies if this share of the different rows differ in either half of the columns
# alone, since chance then hardly ever matches both halves. That is judged from so many rows on.
_TOLD_APART, _FEWEST_DIFFERENT = 0.9, 10
# Runs of a measurement are units if they are this long on average, and if the ranks of neighbouring
# runs have a smaller correlation than this, which those of a sort key or a held series do not.
_UNIT_ROWS, _UNRELATED_RUNS = 3, 0.5


def numbered(*columns: np.ndarray) -> np.ndarray:
    """Number the distinct combinations of these columns from 0, in the order of first sight."""
    found = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        codes, values = pd.factorize(column, use_na_sentinel=False)
        found = pd.factorize(found * len(values) + codes)[0]
    return found


def sort_keys(values: np.ndarray, variables: Sequence[Variable], units: np.ndarray) -> list[int]:
    """Find the columns by which the rows of each unit are sorted, the first key first.

    A table is often made of a few sorted parts, or was first sorted by a column that it no longer
    has. So a key may start again now and then. A label counts as sorted if equal values stand
    together, in whatever order.
    """
    keys: list[int] = []
    values, ties = carried(values), np.diff(units) == 0
    changes = np.diff(values, axis=0)
    while True:
        groups = np.append(0, np.cumsum(~ties))
        rises, falls = ((sign * changes[ties] > 0).sum(0) for sign in (1, -1))
        fewer, more = np.minimum(rises, falls), np.maximum(rises, falls)
        in_order = np.array([v.ordered for v in variables]) & (fewer <= _RESTARTS * more)
        # Equal values can stand together only if the changes are about as few as the cells.
        states = np.array([max(2, len(variable.states)) for variable in variables])
        together = (rises + falls <= (states - 1) * (groups[-1] + 1) + _STRAY_RUNS) & ~in_order
        nats = {
            column: _sorted_nats(values[:, column], groups, in_order[column], fewer[column])
            for column in np.flatnonzero((in_order | together) & (more > 0)).tolist()
        }
        if not (found := [column for column, own in nats.items() if own > _SORTED_NATS]):
            return keys
        keys.append(min(found, key=lambda column: (fewer[column] > 0, more[column])))
        ties = ties & (changes[:, keys[-1]] == 0)


def carried(values: np.ndarray) -> np.ndarray:
    """Fill each missing cell with the value above it, so that it ends no run."""
    if not np.isnan(values).any():
        return values
    return pd.DataFrame(values).ffill().bfill().fillna(0).to_numpy()


def _sorted_nats(column: np.ndarray, groups: np.ndarray, in_order: bool, restarts: int) -> float:
    """Give the log of the number of orders within the groups, over those that are this sorted."""
    from scipy.special import gammaln

    cells = numbered(groups, column)
    orders = gammaln(1 + np.bincount(groups)).sum() - gammaln(1 + np.bincount(cells)).sum()
    if in_order:
        return orders - restarts * np.log(len(column))
    if (strays := np.count_nonzero(np.diff(cells)) - cells.max()) > _STRAY_RUNS:
        return 0.0
    firsts = np.unique(cells, return_index=True)[1]
    return orders - gammaln(1 + np.bincount(groups[firsts])).sum() - strays * np.log(len(column))


def comes_in_runs(column: np.ndarray) -> bool:
    """Tell whether a column mostly keeps its value from row to row, as one that is set does."""
    codes = numbered(column[~np.isnan(column)])
    by_chance = 1 - np.square(np.bincount(codes) / len(codes)).sum()
    return np.count_nonzero(np.diff(codes)) < _RUNS * by_chance * (len(codes) - 1)


def uncounted(values: np.ndarray, variables: Sequence[Variable]) -> np.ndarray | None:
    """List one row of each run of equal ones, if they may have been written out from counts.

    That is so for rows of states in which each run is another combination, and then none is listed.
    It is also so if the columns change together from run to run, as series of labels do not.
    """
    if not all(variable.labelled for variable in variables):
        return None
    values = carried(values)
    firsts = np.flatnonzero(np.append(True, np.diff(values, axis=0).any(1)))
    if len(firsts) <= (1 + _RESTARTS) * (numbered(*values[firsts].T).max() + 1) < len(values) / 2:
        return firsts[:0]
    changed = [
        (np.diff(values[rows], axis=0) != 0).sum(1)
        for rows in (firsts, np.random.default_rng(0).permutation(firsts))
    ]
    in_order, shuffled = ((own - 1).clip(0).sum() / max(1, (own > 0).sum()) for own in changed)
    return firsts if in_order >= _TOGETHER * shuffled else None


def unit_runs(values: np.ndarray, variables: Sequence[Variable]) -> np.ndarray | None:
    """Number the runs of a measurement that belongs to unnamed units, as a school's budget does."""
    for column in np.flatnonzero([not variable.labelled for variable in variables]):
        own = carried(values[:, [column]])[:, 0]
        levels = own[starts := np.append(True, np.diff(own) != 0)]
        if _FEWEST_DIFFERENT <= len(levels) <= len(own) / _UNIT_ROWS:
            distinct, ranks = np.unique(levels, return_inverse=True)
            is_distinct = len(distinct) >= _TOLD_APART * len(levels)
            if is_distinct and np.corrcoef(ranks[1:], ranks[:-1])[0, 1] < _UNRELATED_RUNS:
                return np.cumsum(starts) - 1
    return None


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
