"""Each variable as a few standardised columns, and what other columns leave of those."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...variables.base import Variable
from .arrangement import numbered

# A label is judged by the indicators of this many of its commonest states.
_INDICATORS = 3
# A sort key with up to this many values has a mean for each, and one with more has a curve.
_MOST_LEVELS = 8
# A piece of that curve spans at least this many of the key's values. Narrower ones would follow
# every level of a key that only numbers the groups.
_VALUES_PER_PIECE = 12
# The means of crossed groups are taken out in turn, which settles within this many rounds.
_ROUNDS = 8


def standardised(variable: Variable, codes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Code a variable as [rows, columns]: its rank, or indicators. A missing cell is 0."""
    seen = ~np.isnan(codes)
    if not seen.any():
        return np.zeros((len(codes), 1))
    _, levels = np.unique(codes[seen], return_inverse=True)
    sizes = np.bincount(levels, counts[seen])
    if variable.ordered:
        own = (sizes.cumsum() - sizes / 2)[levels, None]
    else:
        commonest = np.argsort(-sizes, kind="stable")[: max(1, min(_INDICATORS, len(sizes) - 1))]
        own = (levels[:, None] == commonest).astype(float)
    own = own - np.average(own, 0, counts[seen])
    found = np.zeros((len(codes), own.shape[1]))
    found[seen] = own / (np.average(own**2, 0, counts[seen]) ** 0.5 + 1e-12)
    return found


def within(
    columns: np.ndarray, groups: np.ndarray, counts: np.ndarray, slopes: Sequence[np.ndarray] = ()
) -> np.ndarray:
    """Regress [rows, columns] values on a constant and the `slopes`, in each group by itself."""
    from scipy import sparse

    sums = sparse.csr_array((counts, (groups, np.arange(len(groups)))))
    every = np.column_stack([np.ones(len(groups)), *slopes, columns])
    for _ in range(1 + len(slopes)):
        line, every = every[:, :1], every[:, 1:]
        every = every - line * ((sums @ (line * every)) / (sums @ line**2 + 1e-9))[groups]
    return every


def without_means(
    columns: np.ndarray, labels: Sequence[np.ndarray], counts: np.ndarray
) -> np.ndarray:
    """Take out the additive effects of some labels, by alternating projections."""
    for groups in list(labels) * (_ROUNDS if len(labels) > 1 else 1):
        columns = within(columns, groups, counts)
    return columns


def without(columns: np.ndarray, design: np.ndarray) -> np.ndarray:
    """Give the residuals of a least-squares regression on the columns of `design`."""
    if not design.size:
        return columns
    gram = design.T @ design
    gram += (1e-9 * gram.diagonal().max() + 1e-12) * np.eye(len(gram))
    return columns - design @ np.linalg.solve(gram, design.T @ columns)


def without_keys(
    columns: np.ndarray,
    keys: Sequence[tuple[Variable, np.ndarray]],
    counts: np.ndarray,
    pieces: float,
    by_runs: bool,
) -> np.ndarray:
    """Take out what the sort keys explain, each given as a variable with its codes.

    Within each combination of the keys with few values, the others enter by a cubic in their rank.
    It comes in about so many `pieces` along the rows. With `by_runs`, a combination that comes up
    again is fitted apart, as the rows were then first sorted by something that the table lacks.
    """
    cells: list[np.ndarray] = [np.zeros(len(counts))]
    slopes: list[np.ndarray] = []
    for variable, codes in keys:
        if not variable.ordered or (values := numbered(codes).max() + 1) <= _MOST_LEVELS:
            cells.append(codes)
            continue
        if not slopes:
            count = max(1, int(min(pieces, values / _VALUES_PER_PIECE)))
            cells.append(np.arange(len(counts)) * count // len(counts))
        rank = standardised(variable, codes, counts)[:, 0]
        slopes += [rank, rank**2, rank**3]
    groups = numbered(*cells)
    if by_runs:
        groups = np.cumsum(np.diff(groups, prepend=0) != 0)
    return within(columns, groups, counts, slopes)
