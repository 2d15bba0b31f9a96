"""The interactions between parents that a regression may include."""

from __future__ import annotations

import torch

from ..variables.codes import as_numbers
from .offers import MANY_STATES, Offer, numbers_of, straight_factors
from .rows import Rows
from .stepwise import Stepwise
from .terms import Term, design_matrix

# A table with over twice this many rows is subsampled to about this many for the search. A product
# that they miss is negligible.
_ROWS = 20_000
# These are the relative prior deviations of a product: full size, shrunk, or left out.
_SIZES = (1.0, 0.2, 0.0)


def product_offers(
    rows: Rows, node: int, parents: tuple[int, ...], main_terms: list[Term], multiplies: bool
) -> list[Offer]:
    """Offer the products of parents that stepwise least squares adds to the `main_terms`.

    The search is on the log scale if the predictor `multiplies`. Each mechanism's own evidence then
    decides which products enter. A numeric factor is constant beyond the data's range, so that a
    product stays bounded.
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
    """Code the node as [outputs, rows]: as a number, or as indicators of its commonest states."""
    variable, column = rows.variables[node], rows.column(node)
    if not variable.ordered:
        data = rows.marginal(node)
        states = data.values[data.counts.argsort(descending=True, stable=True)]
        return (column == states[:-1][:MANY_STATES, None]).double()
    data, numbers = numbers_of(rows, node), as_numbers(variable, column)
    if multiplies:
        return (numbers + (data.low <= 0)).log()[None]
    return data.standardised(numbers)[None]
