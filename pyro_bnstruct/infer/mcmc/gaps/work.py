"""What missing cells add to the work of one chain, in the units of `effort.py`."""

from __future__ import annotations

import numpy as np

from ....effort import work
from .model import GapModel
from .terms import JOINT, MASS


def scoring_work(model: GapModel, listed: np.ndarray) -> float:
    """Count the work of scoring the `listed` parent sets on one chain's cells."""
    terms = np.unique(model.terms.parent_sets[listed])
    columns, tabled = _sizes(model, terms)
    rows = len(model.layout.counts) * tabled.sum()
    return float(work(parent_sets=listed.size, counted_rows=rows, values=(columns**2).sum()))


def drawing_work(model: GapModel, graph: np.ndarray) -> np.ndarray:
    """Count, for each variable, the work of drawing its cells once under a graph.

    A cell reads each of its states in each table, and each column of each scatter that it is in.
    Each batch of cells factors those scatters, and the tables are counted once.
    """
    layout, terms = model.layout, model.terms.parent_sets[graph].ravel()
    (columns, tabled), members = _sizes(model, terms), model.terms.members[terms]

    def by_variable(values: np.ndarray) -> np.ndarray:
        return np.bincount(members.ravel(), values.repeat(members.shape[1]), layout.nodes + 1)[:-1]

    cells, tables = np.diff(layout.cell_starts), by_variable(tabled)
    by_cell = layout.states * tables + np.diff(layout.column_starts) * by_variable(columns)
    batches = np.bincount(model.batches.nodes, minlength=layout.nodes)
    values = cells * by_cell + batches * by_variable(columns**2)
    counted = len(layout.counts) * tables * (cells > 0)
    return values * work(values=1) + counted * work(counted_rows=1) + batches * work(parent_sets=1)


def _sizes(model: GapModel, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the columns of each term's scatter, and whether it has a table."""
    members, coefficients = model.terms.members[terms], model.terms.coefficients[terms]
    columns = 1 + np.append(np.diff(model.layout.column_starts), 0)[members].sum(1)
    return columns * (coefficients[:, JOINT] != 0), coefficients[:, MASS] > 0
