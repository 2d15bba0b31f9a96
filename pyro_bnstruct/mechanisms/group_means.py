"""Mundlak's correction for a label whose levels are shrunk together.

Shrinking leaves part of the differences between levels unexplained. A parent that differs between
the levels would take the credit, and its slope would be confounded by the very label that was
adjusted for. So the levels are shrunk towards a regression on their means of the other parents.
"""

from __future__ import annotations

import torch

from .offers import MANY_STATES, Offer, straight_factors
from .rows import Rows
from .terms import GroupMean

# A parent with less than this share of its variance within the levels is nearly its own group mean,
# so the two slopes cannot be told apart.
_LEAST_WITHIN = 0.01
# Group means whose variance is under this multiple of what chance gives are taken to confound
# nothing.
_LEAST_F_RATIO = 2.0


def group_mean_offers(rows: Rows, parents: tuple[int, ...]) -> list[Offer]:
    """Offer the other parents' means at each level of each label whose levels are shrunk.

    The evidence then decides whether each one enters the regression.
    """
    shrunk = [
        parent
        for parent in parents
        if not rows.variables[parent].ordered and len(rows.variables[parent].states) >= MANY_STATES
    ]
    if not shrunk or not rows.total:
        return []
    factors = [f for other in parents if other not in shrunk for f in straight_factors(rows, other)]
    offers = []
    for label in shrunk:
        variable, levels = rows.variables[label], rows.column(label).long()
        sizes = torch.bincount(levels, rows.counts, len(variable.states))
        by_chance = int((sizes > 0).sum()) / rows.total
        for factor in factors:
            column = factor.columns(rows.columns)[:, 0]
            column = column - column @ rows.counts / rows.total
            means = torch.bincount(levels, rows.counts * column, len(sizes)) / sizes.clamp(min=1)
            between = float(means.square() @ sizes / (column.square() @ rows.counts))
            if _LEAST_F_RATIO * by_chance < between < 1 - _LEAST_WITHIN:
                name = f"standardised mean of {factor.variable.name} by {variable.name}"
                offers.append(Offer([GroupMean(label, variable, name, means)], sizes=(1.0, 0.0)))
    return offers
