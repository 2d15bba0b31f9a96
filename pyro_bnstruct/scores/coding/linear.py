"""The numeric variables that keep their raw scale although they are not normal.

Ranks and logarithms bend linear relations, such as that between uniformly drawn settings and a
sensor that adds them up. The bends would be mistaken for further links, or for shifts.
"""

from __future__ import annotations

import numpy as np
import torch

from ...mechanisms.rows import Rows
from .scales import LinearScale, Scale

# A raw scale is considered only below this kurtosis, so that a few extreme rows cannot decide.
_LIGHT_TAILS = 6.0
# Variables that correlate this much change their scale together. A relation between a raw and a
# ranked one would be bent, even if it is linear on both scales.
_RELATED = 0.3
# Raw scales must add this many nats to the fit for each variable, which chance seldom does.
_GAIN = 3.0
# With fewer rows for each column, the fits that are compared are too noisy.
_ROWS_PER_COLUMN = 10
# This ridge keeps the log determinant of exact copies finite.
_RIDGE = 1e-6


def linear_scales(
    rows: Rows, scales: dict[int, Scale], conditions: torch.Tensor, indicators: torch.Tensor
) -> dict[int, Scale]:
    """Choose the variables whose raw values fit linear relations better than their `scales` do.

    The fit is the total correlation of all numbers and the labels' `indicators`, under a normal law
    and in the largest condition.
    """
    largest = conditions == torch.bincount(conditions, rows.counts).argmax()
    weights, count = rows.counts[largest], len(scales) + indicators.shape[1]
    if weights.sum() < _ROWS_PER_COLUMN * count:
        return {}
    shares = weights / weights.sum()

    def standard(columns: torch.Tensor) -> torch.Tensor:
        columns = columns - shares @ columns
        return columns / (shares @ columns.square()).sqrt().clamp(min=1e-12)

    def column(node: int, scale: Scale) -> torch.Tensor:
        return standard(scale.score(rows.column(node)[largest, None]))

    raw = {v: LinearScale(s.variable, s.natural) for v, s in scales.items() if s.remove}
    raw = {v: s for v, s in raw.items() if shares @ column(v, s) ** 4 < _LIGHT_TAILS}
    if not raw:
        return {}
    parts = [column(v, scales[v]) for v in (*raw, *(v for v in scales if v not in raw))]
    parts += [standard(indicators[largest]), *(column(v, scale) for v, scale in raw.items())]
    columns = torch.cat(parts, 1)
    correlations = ((columns.T * shares) @ columns).cpu().numpy()
    wins = _winners(correlations + _RIDGE * np.eye(len(correlations)), count, float(weights.sum()))
    return {node: scale for (node, scale), won in zip(raw.items(), wins, strict=True) if won}


def _winners(correlations: np.ndarray, count: int, rows: float) -> np.ndarray:
    """Mark the raw columns that belong to a related group which gains by being raw.

    The rows of `correlations` beyond `count` are the raw alternatives to the first ones.
    """
    from scipy.sparse.csgraph import connected_components

    _, groups = connected_components(abs(correlations[count:, count:]) > _RELATED)
    precision, wins = np.linalg.inv(correlations[:count, :count]), np.zeros(len(groups), bool)
    for group in np.unique(groups):
        own = np.flatnonzero(groups == group)
        # Both forms of the group are compared by their covariance given all other columns.
        usual, across = (
            np.linalg.inv(precision[np.ix_(own, own)]),
            correlations[:count, count + own],
        )
        slopes = precision @ across
        explained = across.T @ slopes - slopes[own].T @ usual @ slopes[own]
        raw = correlations[np.ix_(count + own, count + own)] - explained
        gain = rows / 2 * (np.linalg.slogdet(usual)[1] - np.linalg.slogdet(raw)[1])
        wins[own] = gain > _GAIN * len(own)
    return wins
