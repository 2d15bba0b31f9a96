"""A season that the order of the rows shows although no column names it, such as the weekday."""

from __future__ import annotations

import math

import numpy as np

# A season of up to this many whole steps may have a mean for each, as the weeks of a year do.
MOST_SEASONS = 53
# It must come round this often in the rows that are read, which are the first so many.
_FEWEST_TURNS, _ROWS_READ = 4, 5000
# Beyond the price of its means, it needs this many nats in each of two variables. In one alone it
# would fake no link.
_LEAST_NATS = 5.0
# A column that a season explains this well names that season, as the arm of an alternating design
# does. The model then allows for it as for any common cause.
_NAMES_IT = 0.99


def hidden_period(columns: np.ndarray, owners: np.ndarray) -> int:
    """Give the rows after which the means of standardised columns repeat, or 1 if they do not.

    `owners` has the variable of each column.
    """
    columns, firsts = columns[:_ROWS_READ], np.flatnonzero(np.diff(owners, prepend=-1))
    squares, best, most = np.square(columns).cumsum(0), 1, 0.0
    for period in range(2, 1 + min(MOST_SEASONS, len(columns) // _FEWEST_TURNS)):
        turns = len(columns) // period
        rows = turns * period
        means = columns[:rows].reshape(turns, period, -1).mean(0)
        explained = means.var(0) / (squares[rows - 1] / rows - means.mean(0) ** 2).clip(1e-9)
        if explained.max() > _NAMES_IT:
            return 1
        nats = -rows / 2 * np.log1p(-np.maximum.reduceat(explained, firsts))
        nats -= (period - 1) / 2 * (1 + math.log(turns))
        if (nats > _LEAST_NATS).sum() >= 2 and (total := nats.clip(0).sum()) > most:
            best, most = period, total
    return best
