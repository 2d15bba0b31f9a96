"""Which terms the regression of an outcome has, and how far each is shrunk."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import combinations

import torch

from ...mechanisms.offers import MANY_STATES, knot_factors, numbers_of, offer, straight_factors
from ...mechanisms.rows import Rows
from ...mechanisms.selection import best_deviations, spline_options
from ...mechanisms.terms import Columns, ColumnSource, Factor, States, Term, Trend
from .contrast import Subgroup
from .least_squares import Design
from .subgroups import Membership, is_in_the_data
from .treatment import is_dose

# With this many rows for each column, keeping every linear term widens an interval by about 5%.
_ROWS_PER_COLUMN = 10
# To bound its work, a search has about this many knots over all its variables, and a number within
# these bounds for each.
_KNOTS, _KNOTS_EACH = 700, (4, 16)
# These are prior standard deviations of coefficients, in standard deviations of the outcome.
# `_VAGUE` only keeps collinear terms apart. `_SELECTED` restrains a selected term of the treatment
# where few rows inform it. `_MODIFIES` bounds the effect in a subgroup that shows only one arm.
_VAGUE, _SELECTED, _MODIFIES = 30.0, 1.0, 2.0
# The marginal likelihood chooses among these sizes for how far the effect varies along all linear
# terms together, in residual standard deviations. None is 0, so that the effect on one row is never
# as certain as the average effect.
_VARIATION = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6)


@dataclass(frozen=True, eq=False)
class Crossed:
    """An interaction: the products of each design column of one term with each of another."""

    first: ColumnSource
    second: ColumnSource

    @property
    def nodes(self) -> tuple[int, ...]:
        return (*self.first.nodes, *self.second.nodes)

    def columns(self, codes: Columns) -> torch.Tensor:
        first, second = self.first.columns(codes), self.second.columns(codes)
        return (first[..., :, None] * second[..., None, :]).flatten(-2)


def straight_term(rows: Rows, node: int) -> Term:
    """Make a variable's linear term: a slope, or an indicator for each state but the first."""
    variable = rows.variables[node]
    if not is_dose(variable):
        return States(node, variable, first=1)
    return Trend(node, variable, numbers_of(rows, node).mean, numbers_of(rows, node).scale)


def straight_terms(rows: Rows, adjusted: Sequence[int], linked: Collection[int]) -> list[Term]:
    """Make the linear terms of the `linked` variables, and of as many others as the rows allow.

    The terms with the fewest columns are taken first. The search can still add those left out.
    """
    terms = [straight_term(rows, node) for node in adjusted]
    kept, room = [], rows.total / _ROWS_PER_COLUMN
    for term in sorted(terms, key=lambda term: (term.nodes[0] not in linked, len(term.sizes))):
        room -= len(term.sizes)
        if term.nodes[0] in linked or room >= 0:
            kept.append(term)
    return kept


def search_factors(rows: Rows, nodes: Sequence[int]) -> list[Factor]:
    """List the factors that the search may multiply: lines, indicators, hinges and steps."""
    knots = min(max(_KNOTS // max(1, len(nodes)), _KNOTS_EACH[0]), _KNOTS_EACH[1])
    return [
        factor
        for node in nodes
        for factor in (*straight_factors(rows, node), *knot_factors(rows, node, knots))
    ]


def treatment_terms(rows: Rows, treatments: Sequence[int]) -> list[ColumnSource]:
    """List the treatments' linear terms, and their pairwise interactions."""
    alone = [straight_term(rows, node) for node in treatments]
    return [*alone, *(Crossed(*pair) for pair in combinations(alone, 2))]


def subgroup_terms(
    rows: Rows, subgroups: Sequence[Subgroup], adjusted: Collection[int]
) -> list[ColumnSource]:
    """List the terms whose products with the treatment give each subgroup an effect of its own.

    A subgroup with enough rows in the data gets an indicator. Any other is interpolated by the
    linear terms of its variables, each with a hinge at the median.
    """
    nodes = tuple(node for node in subgroups[0].given if node in adjusted)
    held = [subgroup for subgroup in subgroups if is_in_the_data(subgroup, rows)]
    terms: list[ColumnSource] = [Membership(held, nodes)] if held and nodes else []
    for node in nodes if len(held) < len(subgroups) else ():
        terms += [straight_term(rows, node), *knot_factors(rows, node, 1)[:1]]
    return terms + [straight_term(rows, v) for v in subgroups[0].modifiers if v in adjusted]


def with_penalties(
    rows: Rows,
    y: torch.Tensor,
    treatments: Sequence[int],
    straight: Sequence[Term],
    kept: Sequence[ColumnSource],
    selected: Sequence[Term],
) -> tuple[list[ColumnSource], torch.Tensor]:
    """Complete the regression of a standardised outcome `y`, and give each column a ridge penalty.

    To the `kept` and the `selected` terms it adds a spline in each numeric treatment, and the
    treatments' products with the `straight` terms. How far those are shrunk is chosen by the
    marginal likelihood (empirical Bayes). It returns all the terms, and the penalties.
    """
    values, weights = rows.values[rows.kept], rows.counts
    one_row = dict(enumerate(values[:1].T))

    def width(terms: Sequence[ColumnSource]) -> int:
        return sum(term.columns(one_row).shape[-1] for term in terms)

    offered = (offer(rows, v, False).spline for v in treatments if is_dose(rows.variables[v]))
    curves = [spline for spline in offered if spline is not None]
    alone, narrow = [straight_term(rows, v) for v in treatments], MANY_STATES - 1
    varying = [
        Crossed(first, second)
        for first in alone
        for second in straight
        if len(first.sizes) < narrow > len(second.sizes)
    ]
    terms = [*kept, *selected, *curves, *varying]
    fixed = [_VAGUE]
    for term in kept:
        fixed += [_MODIFIES if isinstance(term, Crossed) else _VAGUE] * width([term])
    fixed += [_SELECTED if set(term.nodes) & set(treatments) else _VAGUE for term in selected]

    design, size = Design(terms, values), len(fixed)
    gram, sums = design.gram(weights), design.sums(weights * y)
    plain = torch.linalg.solve(gram[:size, :size] + torch.eye(size).to(y) / _VAGUE**2, sums[:size])
    squares = float(y.square() @ weights - plain @ sums[:size])
    variance = max(squares / max(1, rows.total - size), 1e-10)

    options = [spline_options(spline) for spline in curves]
    if columns := width(varying):
        sizes = y.new_tensor(_VARIATION) * math.sqrt(variance / columns)
        options.append((sizes[:, None].expand(-1, columns), torch.zeros_like(sizes)))
    start = torch.cat([y.new_tensor(fixed), *(choices[0].to(y) for choices, _ in options)])
    deviations, _, _ = best_deviations(gram / variance, sums / variance, start, size, options, 1)
    return terms, variance / deviations.square()
