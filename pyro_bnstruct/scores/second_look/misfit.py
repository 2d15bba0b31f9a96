"""The evidence of a link that a flexible regression on other variables explains away."""

from __future__ import annotations

from itertools import combinations

import numpy as np

from .dependence import Charge, Dependence
from .graphs import GraphSearch
from .regression import Fit, among_knots, normal_evidence, products, robust_evidence, spline
from .sample import Sample

# A link stands if the flexible regression leaves it this many nats more than the score charges.
_STANDS_BY = 1.5
# A part of the sample settles that a link stands if it shows this many times as much.
_CLEARLY = 2.0
# The misfit is what the blocks show beyond this multiple of what the flexible regression leaves.
# The two differ by chance too, and a weak link that both see must not pay for that.
_AGREEING = 1.5
# A link pays this multiple of its misfit, because a child's further parents sharpen the misfit.
_MARGIN = 3.0
# A pair with more products of columns than this has too few rows for their robust covariance.
_MOST_PRODUCTS = 81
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
    """Give a link's penalty in nats per row: 0 if it stands, or if the rows are too few to say.

    The penalty leaves the pair some of its dependence alone. So of two near copies of a cause, each
    of which screens off the other, one can still be the parent.
    """
    first, second = (sample.blocks[end].width for end in pair)
    if first * second > _MOST_PRODUCTS or all(map(sample.is_label, (*pair, *given))):
        return 0.0
    for part in (*sample.growing, sample):
        weights = part.complete_weights((*pair, *given))
        ends = np.hstack([part.columns[end] for end in pair])
        if (design := _flexible_design(part, given, ends[:, [0, first]], weights)) is None:
            left = np.inf
            continue
        left = robust_evidence(*np.hsplit(Fit(design, weights).residuals(ends), [first]), weights)
        if left > _CLEARLY * (charge(first, second, sample.total) + _STANDS_BY):
            return 0.0
    if left > charge(first, second, weights.sum()) + _STANDS_BY:
        return 0.0
    plain = Fit(np.hstack([sample.columns[member] for member in given]), weights).residuals(ends)
    shown = sample.worth * normal_evidence(*np.hsplit(plain, [first]), weights)
    alone = sample.worth * normal_evidence(*np.hsplit(ends, [first]), weights)
    return min(_MARGIN * max(0.0, shown - _AGREEING * left), shown + alone / 2) / weights.sum()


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
