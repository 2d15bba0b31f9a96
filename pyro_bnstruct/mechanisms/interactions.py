"""The products of parents that a mechanism is offered."""

from __future__ import annotations

import torch

from ..variables.codes import as_numbers
from .offers import MANY_STATES, Offer, numbers_of, straight_factors
from .rows import Rows
from .stepwise import Stepwise
from .terms import Term, design_matrix

# The search runs on about so many rows at most. A product that they miss is negligible.
_ROWS = 20_000
# A product comes at full size, shrunk, or not at all.
_SIZES = (1.0, 0.2, 0.0)


def product_offers(
    rows: Rows, node: int, parents: tuple[int, ...], main_terms: list[Term], multiplies: bool
) -> list[Offer]:
    """The products that least squares finds beyond the `main_terms`, on the log scale for a
    predictor that `multiplies`. Each mechanism's own evidence then admits them or not.

    A number's factor is level beyond the data, so that a product never runs away.
    """
    if len(parents) < 2 or not rows.total or rows.marginal(node).constant:
        return []
    some = rows.sample(_ROWS) if len(rows.kept) > 2 * _ROWS else rows
    by_parent = [
        straight_factors(rows, parent, bounded=True)
        for parent in parents
        if rows.variables[parent].ordered or len(rows.variables[parent].states) < MANY_STATES
    ]
    if sum(map(bool, by_parent)) < 2:
        return []
    factors = [factor for own in by_parent for factor in own]
    search = Stepwise(factors, some.columns, some.counts)
    design = design_matrix(main_terms, some.columns, some.counts)
    found = search.select(design, _responses(some, node, multiplies), factors)
    return [Offer([product], sizes=_SIZES) for product in found]


def _responses(rows: Rows, node: int, multiplies: bool) -> torch.Tensor:
    """[outputs, rows]: the node as a number, or the indicators of its commonest states."""
    variable, column = rows.variables[node], rows.column(node)
    if not variable.ordered:
        data = rows.marginal(node)
        states = data.values[data.counts.argsort(descending=True, stable=True)]
        return (column == states[:-1][:MANY_STATES, None]).double()
    data, numbers = numbers_of(rows, node), as_numbers(variable, column)
    if multiplies:
        return (numbers + (data.low <= 0)).log()[None]
    return data.standardised(numbers)[None]
