"""Weighted least squares on splines, and two measures of the dependence that it leaves."""

from __future__ import annotations

import numpy as np

# A spline has this many knots times the cube root of the rows, and at most the second number. Its
# error then falls faster than the evidence of a link grows.
_KNOTS, _MOST_KNOTS = 0.8, 32
# The knots lie at the quantiles of evenly spaced normal scores up to this size, so that the tails
# have knots too.
_OUTER_SCORE = 2.0
# This share of each column's sum of squares is added to it, because splines repeat other columns.
_RIDGE = 1e-9


def among_knots(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Place each value among the knots 0, 1, 2... of a spline. With few values, each is a knot."""
    from scipy.special import ndtr

    knots, places = np.unique(values, return_inverse=True)
    count = min(_MOST_KNOTS, round(_KNOTS * weights.sum() ** (1 / 3)))
    if len(knots) > count + 2:
        totals = np.bincount(places, weights).cumsum()
        shares = ndtr(np.linspace(-_OUTER_SCORE, _OUTER_SCORE, count))
        inner = np.searchsorted(totals, shares * totals[-1])
        knots = knots[np.unique([0, *inner, len(knots) - 1])]
    return np.interp(values, knots, np.arange(len(knots)))


def spline(places: np.ndarray) -> np.ndarray:
    """Make the [rows, knots] basis of a linear spline, from the rows' places among its knots."""
    lower, rows = places.astype(int), np.arange(len(places))
    basis = np.zeros((len(places), lower.max() + 2))
    basis[rows, lower], basis[rows, lower + 1] = 1 - (places - lower), places - lower
    return basis[:, :-1]


def products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Multiply each column of one [rows, columns] matrix by each of another."""
    return (first[:, :, None] * second[:, None]).reshape(len(first), -1)


class Fit:
    """The regression on a constant and the [rows, columns] `design`, with weights for the rows."""

    def __init__(self, design: np.ndarray, weights: np.ndarray) -> None:
        self._design, self._weights = np.column_stack([np.ones(len(design)), design]), weights
        rooted = self._design * np.sqrt(weights)[:, None]
        self._gram = _ridged(rooted.T @ rooted)

    def residuals(self, columns: np.ndarray) -> np.ndarray:
        sums = self._design.T @ (columns * self._weights[:, None])
        return columns - self._design @ np.linalg.solve(self._gram, sums)


def normal_evidence(first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> float:
    """Give the log likelihood ratio for dependence between two blocks of normal residuals."""
    both, width = np.hstack([first, second]), first.shape[1]
    gram = _ridged((both.T * weights) @ both)
    apart = np.linalg.slogdet(gram[:width, :width])[1] + np.linalg.slogdet(gram[width:, width:])[1]
    return weights.sum() / 2 * (apart - np.linalg.slogdet(gram)[1])


def robust_evidence(first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> float:
    """Give half the chi-square of the generalised covariance measure of two blocks of residuals.

    Its variance comes from the products themselves, so it holds under any spread and any tails.
    For normal residuals with a weak dependence, it agrees with `normal_evidence`.
    """
    each = products(first, second)
    sums = weights @ each
    return float(sums @ np.linalg.solve(_ridged((each.T * weights) @ each), sums)) / 2


def _ridged(gram: np.ndarray) -> np.ndarray:
    return gram + np.diag(_RIDGE * (gram.diagonal() + 1))
