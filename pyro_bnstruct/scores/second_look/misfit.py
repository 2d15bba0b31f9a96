"""The evidence of a link that a flexible regression on other variables explains away."""

from __future__ import annotations

from itertools import combinations
from typing import NamedTuple

import numpy as np

from .dependence import Charge, Dependence
from .graphs import GraphSearch
from .regression import Fit, among_knots, normal_evidence, products, robust_evidence, spline
from .sample import Sample

# A label's effects can give its state away, as a bird's measurements do its species. They then
# screen it off from its other effects too. So a label's links stand if the flexible regression
# leaves less than this share of its variance in some direction.
_GIVEN_AWAY = 0.2
# A link stands if the flexible regression leaves it this many nats more than the score charges.
_STANDS_BY = 1.5
# It also stands if the blocks' first columns alone keep this many more than a line is charged. They
# have more power where the curves only add noise.
_LINE_BY = 3.0
# A part of the sample settles that a link stands if it shows this many times as much.
_CLEARLY = 2.0
# A part with this many rows also settles a clear misfit. It shows a partial correlation of 0.03.
_ENOUGH_ROWS = 16_000
# The misfit is what the blocks show beyond this multiple of what the flexible regression leaves.
# The two differ by chance too, and a weak link that both see must not pay for that.
_AGREEING = 1.5
# A link pays this multiple of its misfit, because a child's further parents sharpen the misfit.
_MARGIN = 3.0
# Two numbers with all their curves have this many products of columns. A pair with more, through a
# label, seldom has the rows for their robust covariance.
_MOST_PRODUCTS = 100
# The search is repeated at most so often, which bounds its work.
_MOST_ROUNDS = 8


def misfits(
    sample: Sample, dependence: Dependence, search: GraphSearch, charge: Charge
) -> dict[tuple[int, int], float]:
    """Give the penalty in nats per row of each pair whose link is misfit.

    Each link of the likely graphs is tested given the child's other parents. Another link may take
    the place of one that pays, so the search is repeated until it finds no further misfit.
    """
    penalties: dict[tuple[int, int], float] = {}
    tested: set[tuple[tuple[int, int], tuple[int, ...]]] = set()
    for _ in range(_MOST_ROUNDS):
        before = dict(penalties)
        for child, parents in search.families({k: v * sample.total for k, v in before.items()}):
            for parent in parents:
                pair = min(parent, child), max(parent, child)
                given = (*(other for other in parents if other != parent), *dependence.covariates)
                if given and (key := (pair, tuple(sorted(given)))) not in tested:
                    tested.add(key)
                    if (penalty := _penalty(sample, *key, charge)) > penalties.get(pair, 0):
                        penalties[pair] = penalty
        if penalties == before:
            break
    return penalties


def _penalty(
    sample: Sample, pair: tuple[int, int], given: tuple[int, ...], charge: Charge
) -> float:
    """Give a link's penalty in nats per row: 0 if it stands, or if the rows cannot say.

    The penalty leaves the pair some of its dependence alone. So of two near copies of a cause, each
    of which screens off the other, one can still be the parent.
    """
    first, second = (sample.blocks[end].width for end in pair)
    if first * second > _MOST_PRODUCTS or all(map(sample.is_label, (*pair, *given))):
        return 0.0
    for part in (*sample.growing, sample):
        if (found := _evidence(part, pair, given)) is None:
            continue
        needed = charge(first, second, sample.total) + _STANDS_BY
        strength = max(found.left / needed, found.lines / (charge(1, 1, sample.total) + _LINE_BY))
        if strength > (1 if part is sample else _CLEARLY):
            return 0.0
        misfit = max(0.0, found.shown - _AGREEING * found.left)
        enough = found.rows >= _ENOUGH_ROWS and misfit > _CLEARLY * needed
        if part is sample or (enough and strength <= 1):
            return min(_MARGIN * misfit, found.shown + found.alone / 2) / found.rows
    return 0.0


class _Evidence(NamedTuple):
    """The nats for a link in some `rows`.

    Attributes:
        alone: what its blocks show by themselves.
        shown: what they show given the other parents' blocks.
        left: what a flexible regression on those parents leaves.
        lines: what that leaves of the blocks' first columns.
    """

    rows: float
    alone: float
    shown: float
    left: float
    lines: float


def _evidence(sample: Sample, pair: tuple[int, int], given: tuple[int, ...]) -> _Evidence | None:
    weights, split = sample.complete_weights((*pair, *given)), sample.blocks[pair[0]].width
    ends = np.hstack([sample.columns[end] for end in pair])
    if (design := _flexible_design(sample, given, ends[:, [0, split]], weights)) is None:
        return None
    plain = Fit(np.hstack([sample.columns[member] for member in given]), weights).residuals(ends)
    first, second = np.hsplit(Fit(design, weights).residuals(ends), [split])
    for end, left in zip(pair, (first, second), strict=True):
        if sample.is_label(end) and _least_share(left, sample.columns[end], weights) < _GIVEN_AWAY:
            return None
    return _Evidence(
        rows=weights.sum(),
        alone=sample.worth * normal_evidence(ends[:, :split], ends[:, split:], weights),
        shown=sample.worth * normal_evidence(plain[:, :split], plain[:, split:], weights),
        left=robust_evidence(first, second, weights),
        lines=robust_evidence(first[:, :1], second[:, :1], weights),
    )


def _least_share(residuals: np.ndarray, columns: np.ndarray, weights: np.ndarray) -> float:
    """Give the least share of the variance of any combination of `columns` that is left."""
    centred = columns - np.average(columns, 0, weights)
    whole, left = ((part.T * weights) @ part for part in (centred, residuals))
    return float(np.linalg.eigvals(np.linalg.pinv(whole) @ left).real.min())


def _flexible_design(
    sample: Sample, given: tuple[int, ...], targets: np.ndarray, weights: np.ndarray
) -> np.ndarray | None:
    """Make a design that can follow most smooth functions of `given`, or None if rows are too few.

    For several variables it adds their products to their splines, and a spline of the fitted value
    of each of the [rows, columns] `targets`, as in a single-index model.
    """
    if (design := sample.additive_design(given, weights)) is None or len(given) == 1:
        return design
    parts = [
        products(first, second)
        for first, second in combinations(map(sample.leading_columns, given), 2)
        if first.shape[1] * second.shape[1] <= _MOST_PRODUCTS
    ]
    design = np.hstack([design, *map(sample.adjusted, parts)])
    fitted = targets - Fit(design, weights).residuals(targets)
    splines = (sample.adjusted(spline(among_knots(own, weights))) for own in fitted.T)
    return np.hstack([design, *splines])
