"""From a variant of a family to its CPD."""

from __future__ import annotations

from collections.abc import Callable

from ..data.dataset import Dataset
from ..mechanisms.cpd import CPD
from ..mechanisms.table import TableCPD, count_cells
from ..scores.shifts.variants import Variant

Fit = Callable[[Dataset, int, tuple[int, ...]], CPD]
"""Gives the CPD of a node with these parents."""


def fit_variant(variant: Variant, data: Dataset, fit: Fit) -> CPD:
    """A label that was set takes just the states that it was set to, as often."""
    rows, node = variant.rows(data), variant.node
    if not (variant.is_cut and (variable := rows.variables[node]).labelled):
        return fit(rows, node, variant.parents)
    counts = count_cells(variable.name, [rows.values[:, node]], [len(variable.states)], rows.counts)
    return TableCPD(rows.variables, node, (), 1.0, counts).fixed_at(counts / counts.sum())


def covariate_variants(data: Dataset) -> list[Variant]:
    """Together they follow their joint distribution in all rows, with the labels first."""
    variables = data.with_covariates.variables
    order = sorted(data.covariate_nodes, key=lambda node: not variables[node].labelled)
    return [
        Variant(node, tuple(sorted(order[: order.index(node)]))) for node in data.covariate_nodes
    ]
