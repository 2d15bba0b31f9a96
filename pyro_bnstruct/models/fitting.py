"""From a local model of a parent set to its CPD."""

from __future__ import annotations

from collections.abc import Callable

from ..data.dataset import Dataset
from ..mechanisms.base import ROWS_TO_CHOOSE
from ..mechanisms.cpd import CPD
from ..mechanisms.own.catalogue import OwnMechanisms
from ..mechanisms.registry import FAMILIES, takes_table
from ..mechanisms.table import TableCPD, count_cells
from ..scores.shifts.local_models import LocalModel

Fit = Callable[[Dataset, int, tuple[int, ...]], CPD]
"""Gives the CPD of a node with these parents."""

# Seconds, measured on real tables: of a table and each row that it counts, and of a regression.
_TABLE, _TABLE_ROW, _FIT, _FIT_ROW = 4e-4, 3e-8, 4.4e-3, 8e-7


def fit_local_model(local_model: LocalModel, data: Dataset, fit: Fit) -> CPD:
    """A label that was set takes just the states that it was set to, as often."""
    rows, node = local_model.rows(data), local_model.node
    if not (local_model.is_cut and (variable := rows.variables[node]).labelled):
        return fit(rows, node, local_model.parents)
    counts = count_cells(variable.name, [rows.values[:, node]], [len(variable.states)], rows.counts)
    return TableCPD(rows.variables, node, (), 1.0, counts).fixed_at(counts / counts.sum())


def fit_work(local_model: LocalModel, data: Dataset, own: OwnMechanisms) -> tuple[float, float]:
    """The nominal seconds of its first fit, and of one more on other rows."""
    variable, rows = data.variables[local_model.node], len(data)
    parents = [data.variables[parent] for parent in local_model.parents]
    if variable.name in own.names:
        return own.work(variable.name), own.work(variable.name)
    if takes_table(variable, parents) and not (
        parents and any(v.ordered for v in (variable, *parents))
    ):
        return _TABLE + _TABLE_ROW * rows, _TABLE + _TABLE_ROW * rows
    one = (
        (1 + len(parents) / 2) * (_FIT + _FIT_ROW * rows) * min(3, max(1, len(variable.states) - 1))
    )
    choices = len(FAMILIES[variable.family].mechanisms) if not variable.labelled else 1
    return one * (1 + (choices - 1) * min(1, ROWS_TO_CHOOSE / rows)), one / 2


def covariate_local_models(data: Dataset) -> list[LocalModel]:
    """Together they follow their joint distribution in all rows, with the labels first."""
    variables = data.with_covariates.variables
    order = sorted(data.covariate_nodes, key=lambda node: not variables[node].labelled)
    return [
        LocalModel(node, tuple(sorted(order[: order.index(node)]))) for node in data.covariate_nodes
    ]
