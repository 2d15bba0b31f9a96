"""The values of terms under each chain's cells. compiled/cell_terms.c is the fast twin."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from ....scores.joint import APART, CONSTANT, JOINT, MASS
from .batches import Batches
from .completions import Completions
from .layout import Layout
from .terms import Terms


def term_values(
    layout: Layout, batches: Batches, terms: Terms, completions: Completions, asked: np.ndarray
) -> np.ndarray:
    """[chains, count], of the same [count] terms for all chains, or of their own. -1 gives 0."""
    asked = np.broadcast_to(asked, (len(completions), asked.shape[-1]))
    values = terms.coefficients[asked, CONSTANT] * (asked >= 0)
    for chain, moments in enumerate(completions.moments):
        codes = layout.codes.copy()
        codes[layout.cell_nodes, layout.cell_rows] = completions.cells[chain]
        for place in np.flatnonzero(asked[chain] >= 0).tolist():
            if terms.coefficients[term := asked[chain, place], MASS]:
                values[chain, place] += Table(layout, terms, term, codes).evidence()
            for coefficient, scatter in scatters(layout, terms, term):
                values[chain, place] += coefficient * scatter.value(moments)
    return values


class Table:
    """A term's `counts` and `prior` by cell, and the cell of each row in `index`."""

    def __init__(self, layout: Layout, terms: Terms, term: int, codes: np.ndarray) -> None:
        self.strides: dict[int, int] = {}
        self.index, self.prior = np.zeros(len(layout.counts), int), terms.coefficients[term, [MASS]]
        for node in terms.members[term].tolist():
            if node < layout.nodes and layout.states[node]:
                self.strides[node] = len(self.prior)
                self.index += len(self.prior) * codes[node].astype(int)
                self.prior = np.outer(
                    layout.shares[node, : layout.states[node]], self.prior
                ).ravel()
        self.counts = np.bincount(
            self.index, layout.view_counts(terms.views[term]), len(self.prior)
        )

    def evidence(self) -> float:
        used = self.counts > 0
        return (gammaln(self.counts[used] + self.prior[used]) - gammaln(self.prior[used])).sum()


@dataclass(frozen=True)
class Scatter:
    """G of some `columns` in a `view`: the 1 and the labels', and from `head` on the numbers'."""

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

    def _factor(self, moments: np.ndarray, without: np.ndarray | float = 0.0) -> np.ndarray:
        own = moments[self.view]
        return np.linalg.cholesky(own[self.columns[:, None], self.columns] - without)

    def value(self, moments: np.ndarray) -> float:
        return 2 * np.log(self._factor(moments).diagonal()[self.head :]).sum()

    def add_slope(
        self, total: np.ndarray, weight: float, moments: np.ndarray, rows: np.ndarray
    ) -> None:
        """Add to a matrix the derivative by the moments, as they are without these rows."""
        own = rows[:, self.columns]
        residuals = np.linalg.inv(self._factor(moments, own.T @ own))[self.head :]
        weight *= 1 - len(rows) / moments[self.view, 0, 0]
        total[self.columns[:, None], self.columns] += weight * residuals.T @ residuals


def scatters(layout: Layout, terms: Terms, term: int) -> Iterator[tuple[float, Scatter]]:
    """Those of a term, with their coefficients."""
    view, (joint, apart) = terms.views[term], terms.coefficients[term, [JOINT, APART]]
    members = [member for member in terms.members[term].tolist() if member < layout.nodes]
    if joint:
        yield joint, Scatter.of(layout, view, members)
    for member in members if apart else ():
        if layout.states[member] == 0:
            yield apart, Scatter.of(layout, view, [member])
