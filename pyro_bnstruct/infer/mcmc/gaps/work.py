"""What missing cells add to a chain's work, in the nominal seconds of `mcmc.work`."""

from __future__ import annotations

import numpy as np

from ....scores.joint import JOINT, MASS
from .. import compiled
from .model import GapModel

# How much longer the loops take without a compiler.
_IN_NUMPY = 100
BRIDGING = 1.5
"""How much longer a sweep takes between two graphs."""


def scoring_work(model: GapModel, common: np.ndarray, own: np.ndarray) -> float:
    """Of scoring parent sets that all chains share, and some of one chain's own."""
    rows, total = len(model.layout.counts), 0.0
    for parent_sets, shared in ((common, True), (own, False)):
        terms = model.terms.parent_sets[parent_sets].ravel()
        cells, widths, tabled = _sizes(model, np.unique(terms) if shared else terms)
        counted = 0.15 * rows + 1.4 * cells.sum(1) if shared else 1.0 * rows + 0.5 * cells.sum(1)
        total += (
            tabled * (200 + counted) + (widths > 0) * (100 + widths**2 * (2 + 0.04 * widths))
        ).sum()
    return float(_seconds(total))


def drawing_work(model: GapModel, graph: np.ndarray) -> np.ndarray:
    """[nodes]: of drawing each one's cells once under a graph."""
    layout, terms = model.layout, model.terms.parent_sets[graph].ravel()
    _, widths, tabled = _sizes(model, terms)

    def by_node(values: np.ndarray) -> np.ndarray:
        members = model.terms.members[terms]
        return np.bincount(members.ravel(), values.repeat(members.shape[1]), layout.nodes + 1)[:-1]

    own, tables = np.diff(layout.column_starts), by_node(tabled)
    near = np.minimum(by_node(widths) / 2, layout.width)
    by_cell = (
        20 + 2 * layout.states * tables + own * (50 + near + 0.3 * layout.width) + 0.11 * near**2
    )
    batches = np.bincount(model.batches.nodes, minlength=layout.nodes)
    by_batch = (
        by_node(widths**2 * (6 + 0.08 * widths) + 300 * (widths > 0))
        + 3 * len(terms)
        + 3 * own * layout.width
    )
    counting = 0.3 * len(layout.counts) * tables * (batches > 0)
    return _seconds(np.diff(layout.cell_starts) * by_cell + batches * by_batch + counting)


def _sizes(model: GapModel, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """By term: its members' missing labels, its scatter's columns, and if it has a table."""
    layout, members, coefficients = (
        model.layout,
        model.terms.members[terms],
        model.terms.coefficients[terms],
    )
    cells = np.append(np.diff(layout.cell_starts) * (layout.states > 0), 0)[members]
    widths = 1 + np.append(np.diff(layout.column_starts), 0)[members].sum(1)
    return cells, widths * (coefficients[:, JOINT] != 0), coefficients[:, MASS] > 0


def _seconds(nanoseconds: np.ndarray | float) -> np.ndarray:
    return 1e-9 * np.asarray(nanoseconds) * (_IN_NUMPY if compiled.loops is None else 1)
