"""Scatter matrices of completed data, whose derivatives give the precision matrix of a row."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .layout import Layout
from .terms import APART, JOINT, Terms


@dataclass(frozen=True)
class Scatter:
    """The log determinant G (see `scores/sets.py`) of some `columns` in a `view`.

    The columns are the constant, those of the labels and, from `head` on, those of the numbers.
    """

    view: int
    columns: np.ndarray
    head: int

    @classmethod
    def of(cls, layout: Layout, view: int, members: Sequence[int]) -> Scatter:
        labels, numbers = (
            [
                c
                for m in members
                if (layout.states[m] == 0) == kind
                for c in range(*layout.column_starts[m : m + 2])
            ]
            for kind in (False, True)
        )
        return cls(view, np.array([0, *labels, *numbers]), 1 + len(labels))

    def slope(self, moments: np.ndarray) -> np.ndarray:
        """Give the derivative of G by the products of these columns."""
        own = moments[self.view, self.columns[:, None], self.columns]
        residuals = np.linalg.inv(np.linalg.cholesky(own))[self.head :]
        return residuals.T @ residuals


def scatters(layout: Layout, terms: Terms, term: int) -> Iterator[tuple[float, Scatter]]:
    """Yield each log determinant in a term, after its coefficient."""
    view, (joint, apart) = terms.views[term], terms.coefficients[term, [JOINT, APART]]
    members = [member for member in terms.members[term].tolist() if member < layout.nodes]
    if joint:
        yield joint, Scatter.of(layout, view, members)
    for member in members if apart else ():
        if layout.states[member] == 0:
            yield apart, Scatter.of(layout, view, [member])
