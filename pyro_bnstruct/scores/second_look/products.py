"""Triples of variables in which one depends on the product of the other two."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from .dependence import Charge, Dependence
from .regression import Fit, normal_evidence, products, robust_evidence
from .sample import Sample

# The screen uses at most this many rows, and this many multiplications. A wide table's screen
# therefore covers only the pairs of columns whose sizes correlate most.
_SCREENED_ROWS, _MULTIPLICATIONS = 16_000, 2e9
# The screen takes each column given all others if it has this many rows for each, with a ridge that
# keeps a near copy from hiding a product.
_ROWS_PER_COLUMN, _RIDGE = 3, 0.05
# To bound the memory, the screen holds this many products at once.
_CHUNK = 1 << 21
# Each member of a triple is tested given this many of its closest relatives.
_RELATIVES = 4
# A product counts by its evidence beyond this many nats per row, which is about 2% of the variance.
# Slighter ones arise wherever an additive model is only close.
_SLIGHT = 0.01

Members = tuple[int, ...]


def product_gains(
    sample: Sample, dependence: Dependence, relatives: Mapping[int, Sequence[int]], charge: Charge
) -> dict[Members, float]:
    """Give the nats per row that a set gains by holding a triple with a product, or a pair of it.

    The triple's own term is symmetric, and does not say which member is the effect. But the effect
    spreads more where its causes are large, so the pairs gain by the dependence of their sizes.
    """
    if len(relatives) < 3:
        return {}
    multiplicity, gains = math.log(math.comb(len(relatives), 3)), dict[Members, float]()
    screen = _Screen(sample.head(_SCREENED_ROWS), list(relatives))
    triples = screen.nominees(multiplicity + charge(1, 1, sample.total))
    for triple in map(
        tuple, triples[_seem_separated(dependence, triples)][: len(relatives)].tolist()
    ):
        found = math.inf
        for node in triple:
            given = [*relatives[node][:_RELATIVES], *dependence.covariates]
            if (found := min(found, _gain(sample, triple, node, given, charge, multiplicity))) <= 0:
                break
        else:
            gains[triple] = found
            sizes = {pair: _spread(sample, pair, charge) for pair in combinations(triple, 2)}
            for pair, own in sizes.items():
                gains[pair] = max(gains.get(pair, 0.0), own - min(sizes.values()))
    return gains


def _seem_separated(dependence: Dependence, triples: np.ndarray) -> np.ndarray:
    """Mark the triples of which the blocks leave a pair unlinked, given the third.

    In the others a product would add no link, and could only sway directions.
    """
    turns = np.vstack([np.roll(triples, turn, 1) for turn in range(3)])
    gains = dependence.gains(turns[:, 0], turns[:, 1], turns[:, 2:]) if len(turns) else np.empty(0)
    return np.asarray(gains.reshape(3, -1).min(0) < math.log(dependence.padding))


def _gain(
    sample: Sample,
    triple: Members,
    node: int,
    given: list[int],
    charge: Charge,
    multiplicity: float,
) -> float:
    """Give the nats per row by which the product of the other two helps to predict `node`.

    The regression that it is added to has splines of those two, and of the variables `given`.
    """
    factors = [member for member in triple if member != node]
    given = list(dict.fromkeys([*factors, *given]))
    weights = sample.complete_weights([node, *given])
    if (design := sample.additive_design(given, weights)) is None:
        return 0.0
    fit, rows = Fit(design, weights), weights.sum()
    own = fit.residuals(sample.leading_columns(node))
    product = fit.residuals(sample.adjusted(products(*map(sample.leading_columns, factors))))
    needed = multiplicity + charge(own.shape[1], product.shape[1], rows)
    if robust_evidence(own, product, weights) < needed:
        return 0.0
    return (normal_evidence(own, product, weights) - needed) / rows - _SLIGHT


def _spread(sample: Sample, pair: Members, charge: Charge) -> float:
    """Give the nats per row by which two variables' sizes depend, beyond a linear relation."""
    weights, (one, other) = sample.complete_weights(pair), map(sample.leading_columns, pair)
    found = []
    for first, second in ((one, other), (other, one)):
        sizes = [
            np.linalg.norm(own, axis=1) for own in (first, Fit(first, weights).residuals(second))
        ]
        centred = sample.adjusted(np.column_stack(sizes))
        found.append(robust_evidence(centred[:, :1], centred[:, 1:], weights))
    return max(0.0, min(found) - charge(1, 1, weights.sum())) / weights.sum()


class _Screen:
    """The third moments of the variables' leading columns, each given all the others."""

    def __init__(self, sample: Sample, nodes: list[int]) -> None:
        parts = list(map(sample.leading_columns, nodes))
        self._owners = np.repeat(nodes, [part.shape[1] for part in parts])
        self._numeric = np.array([not sample.is_label(node) for node in self._owners])
        self._weights, self._shares = sample.weights, sample.weights / sample.total
        columns = np.hstack(parts)
        if sample.total >= _ROWS_PER_COLUMN * len(self._owners):
            covariance = (columns.T * self._shares) @ columns
            columns = columns @ np.linalg.inv(covariance + _RIDGE * np.eye(len(covariance)))
        self._columns = self._standard(columns)

    def _standard(self, columns: np.ndarray) -> np.ndarray:
        columns = columns - self._shares @ columns
        return columns / np.sqrt(self._shares @ columns**2).clip(min=1e-12)

    def nominees(self, needed: float) -> np.ndarray:
        """List the [triples, 3] variables whose third moment has `needed` nats, strongest first."""
        columns, owners = self._columns.T.astype(np.float32, order="C"), self._owners
        weighted = columns * self._weights.astype(np.float32)
        squares, pairs = weighted * columns, self._pairs()
        triples, strengths = [np.empty((0, 3), int)], [np.empty(0)]
        for part in np.array_split(pairs, 1 + len(pairs) * len(self._weights) // _CHUNK):
            each = columns[part[:, 0]] * columns[part[:, 1]]
            found = (each @ weighted.T) ** 2 / (2 * each**2 @ squares.T + 1e-12)
            found *= (owners[part][:, :, None] != owners).all(1)
            passing = found.max(1) > needed
            triples.append(owners[np.column_stack([part, found.argmax(1)])[passing]])
            strengths.append(found.max(1)[passing])
        ranked = np.sort(np.vstack(triples))[np.argsort(-np.concatenate(strengths))]
        return ranked[np.sort(np.unique(ranked, axis=0, return_index=True)[1])]

    def _pairs(self) -> np.ndarray:
        """List the pairs of columns to screen. Tables find the products of labels alone."""
        apart = (self._owners[:, None] != self._owners) & (self._numeric[:, None] | self._numeric)
        pairs, most = np.argwhere(np.triu(apart)), int(_MULTIPLICATIONS / self._columns.size)
        if len(pairs) <= most:
            return pairs
        sizes = self._standard(abs(self._columns))
        together = ((sizes.T * self._shares) @ sizes)[tuple(pairs.T)]
        return pairs[np.argsort(-together, kind="stable")[:most]]
