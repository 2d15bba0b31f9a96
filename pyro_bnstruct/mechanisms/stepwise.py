"""Stepwise selection of products of factors, by least squares, in the manner of MARS.

Mechanisms use it to find their interactions, and effect estimates to find their curves and
interactions. Each round screens every factor, alone and times each *stem*, against the residuals. A
stem is a term that is in the regression, or a part of one. The most promising candidates are then
tested exactly, and terms that have stopped being significant are dropped.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import combinations

import torch

from .terms import Columns, Factor, Product

# A term has at most so many factors. Tables seldom have the rows to show a longer product.
_MOST_FACTORS = 3
# A round tests this many candidates exactly, from at most this many stems, to bound its work.
_POOL, _MOST_STEMS = 192, 96
# Searches end by themselves within about ten rounds. The limits only bound the work.
_MOST_ROUNDS, _MOST_TERMS = 14, 100
# A candidate is collinear with other terms if they leave less than this share of its sum of
# squares.
_COPY = 1e-7
# Residuals with less than this share of the response's sum of squares are rounding errors.
_EXACT_FIT = 1e-12
# A term is dropped below this share of the bar for adding it, so that none goes in and out for
# ever.
_DROP_BELOW = 0.9

Key = tuple[int, ...]
"""A product, given by the ascending indices of its factors in the list of all factors."""


class Stepwise:
    """A search among the products of `factors`, on rows with these `codes` and `weights`."""

    def __init__(self, factors: Sequence[Factor], codes: Columns, weights: torch.Tensor) -> None:
        self._factors, self._weights, self._roots = list(factors), weights, weights.sqrt()
        self._nodes = [factor.node for factor in factors]
        self._places = {factor: place for place, factor in enumerate(factors)}
        columns = [factor.columns(codes).T for factor in factors]
        # The last row is all ones, and pads a product of fewer factors.
        self._columns = torch.cat([*columns, torch.ones_like(weights)[None]])
        # The screen only ranks candidates, so single precision serves, at twice the speed.
        self._rough = self._columns[:-1].float()
        self._spreads: dict[Key, torch.Tensor] = {}

    def select(
        self, design: torch.Tensor, responses: torch.Tensor, stems: Sequence[Factor] = ()
    ) -> list[Product]:
        """Select the products that improve on `design` in predicting the `responses`.

        `design` is [columns, rows], and `responses` is [outputs, rows]. Every round screens the
        products with these `stems`.

        A term needs a squared t statistic, summed over the outputs, above 2 log(candidates) + 2
        outputs, so that chance admits one in fewer than one search of ten. The statistic uses the
        larger of the usual and the heteroscedasticity-robust variance.
        """
        basis = _orthonormal(design * self._roots)
        targets = _without(basis, responses * self._roots)
        floor = _EXACT_FIT * float((responses.square() @ self._weights).sum()) + 1e-300
        free = float(self._weights.sum()) - len(basis)
        first: list[Key] = [(), *((self._places[stem],) for stem in stems)]
        chosen: list[Key] = []
        held = targets.new_empty(0, targets.shape[1])
        for _ in range(_MOST_ROUNDS if self._factors else 0):
            residuals = _without(_orthonormal(held), targets)
            if free < 2 * (len(chosen) + 1) or residuals.square().sum() < floor:
                break
            every = _stems(first, chosen)
            pool = self._screened(every, residuals, chosen)
            if not pool:
                break
            raw = self._products(pool) * self._roots
            candidates = _without(basis, raw)
            candidates *= (candidates.square().sum(1) > _COPY * raw.square().sum(1))[:, None]
            keys, columns = chosen + pool, torch.cat([held, candidates])
            counts = [
                len(self._factors) * (len(first if key[:1] == key else every)) for key in keys
            ]
            bars = 2 * targets.new_tensor(counts).log() + 2 * len(targets)
            noise = _noise_ratios(columns, len(chosen), residuals, self._weights)
            kept = _swept(columns, targets, len(chosen), bars * noise, free, floor)
            if kept == list(range(len(chosen))):
                break
            chosen, held = [keys[place] for place in kept], columns[kept]
        return [Product(tuple(self._factors[place] for place in key)) for key in chosen]

    def _products(self, keys: Sequence[Key]) -> torch.Tensor:
        width = max(1, *map(len, keys))
        places = torch.tensor([[*key, *[-1] * (width - len(key))] for key in keys])
        found = self._columns[places[:, 0]]
        for own in places.T[1:]:
            found *= self._columns[own]
        return found

    def _screened(self, stems: list[Key], residuals: torch.Tensor, chosen: list[Key]) -> list[Key]:
        """Shortlist the candidates that correlate best with the residuals.

        At most one is kept for each stem and variable. The chosen terms with one knot moved are
        added, because this screen cannot detect them.
        """
        columns, weights = self._products(stems), self._weights
        if new := [place for place, stem in enumerate(stems) if stem not in self._spreads]:
            squares = (columns[new].square() * weights).float()
            sums, totals = squares @ self._rough.T, squares.sum(1, keepdim=True)
            seconds = squares @ self._rough.square().T
            spreads = seconds - sums.square() / totals
            spreads = spreads.where(spreads > 1e-4 * seconds, math.inf)
            self._spreads |= {stems[place]: own for place, own in zip(new, spreads, strict=True)}
        pulls = residuals / residuals.norm() * self._roots
        merits = sum(((columns * own).float() @ self._rough.T).square() for own in pulls)
        merits = merits / torch.stack([self._spreads[stem] for stem in stems])
        owners = torch.tensor(self._nodes).unique(return_inverse=True)[1].to(merits.device)
        owners = owners.expand_as(merits)
        best = torch.zeros_like(merits).scatter_reduce_(1, owners, merits, "amax").gather(1, owners)
        merits = merits.where(merits == best, 0).flatten()
        top = merits.topk(min(_POOL, int((merits > 0).sum()))).indices.tolist()
        pairs = (divmod(place, len(self._factors)) for place in top)
        found = [(*stems[stem], factor) for stem, factor in pairs]
        keys = (tuple(sorted(key)) for key in [*found, *self._neighbours(chosen)])
        return [key for key in dict.fromkeys(keys) if key not in chosen and self._allowed(key)]

    def _neighbours(self, chosen: list[Key]) -> list[Key]:
        """List the chosen terms with one factor replaced by an adjacent one of its variable.

        This moves a knot, because factors of one variable and kind are listed in the order of their
        knots.
        """
        return [
            (*key[:at], other, *key[at + 1 :])
            for key in chosen
            for at, place in enumerate(key)
            for other in (place - 1, place + 1)
            if 0 <= other < len(self._nodes) and self._nodes[other] == self._nodes[place]
        ]

    def _allowed(self, key: Key) -> bool:
        return len({self._nodes[place] for place in key}) == len(key)


def _stems(first: list[Key], chosen: list[Key]) -> list[Key]:
    parts = (
        part
        for size in range(1, _MOST_FACTORS)
        for key in chosen
        for part in combinations(key, size)
    )
    return list(dict.fromkeys([*first, *parts]))[: max(len(first), _MOST_STEMS)]


def _orthonormal(columns: torch.Tensor) -> torch.Tensor:
    """Find an orthonormal basis, as rows, of the span of these [columns, rows] vectors."""
    columns = torch.nn.functional.normalize(columns, dim=1)
    values, axes = torch.linalg.eigh(columns @ columns.T)
    kept = values > _COPY**1.5
    return (axes[:, kept] / values[kept].sqrt()).T @ columns


def _without(basis: torch.Tensor, columns: torch.Tensor) -> torch.Tensor:
    """Project an orthonormal basis out of the columns."""
    return torch.addmm(columns, columns @ basis.T, basis, alpha=-1)


def _noise_ratios(
    columns: torch.Tensor, held: int, residuals: torch.Tensor, weights: torch.Tensor
) -> torch.Tensor:
    """Compute the ratio of each coefficient's robust variance to its usual one, at least 1.

    A candidate that rests on a few outlying rows has large residuals there, and so cannot pass.
    """
    squares = residuals.square().sum(0) / weights
    own = torch.cat([columns[:held], _without(_orthonormal(columns[:held]), columns[held:])]) ** 2
    usual = squares @ weights / weights.sum()
    return (own @ squares / own.sum(1) / usual).nan_to_num(1).clamp(min=1)


def _swept(
    columns: torch.Tensor,
    targets: torch.Tensor,
    held: int,
    bars: torch.Tensor,
    free: float,
    floor: float,
) -> list[int]:
    """Add and drop columns by their squared t statistics, and list those that remain.

    The search starts from the first `held` columns. It ends when no column that is out exceeds its
    bar, and none that is in falls clearly below its own. Goodnight's sweep operator does the
    algebra.
    """
    both = torch.cat([torch.nn.functional.normalize(columns, dim=1), targets])
    gram, count = (both @ both.T).cpu(), len(columns)
    inside, bars = torch.zeros(count, dtype=torch.bool), bars.cpu()

    def sweep(place: int) -> None:
        pivot, row = float(gram[place, place]), gram[place].clone()
        gram.addr_(row, row, alpha=-1 / pivot)
        gram[place] = gram[:, place] = row / abs(pivot)
        gram[place, place] = -1 / pivot
        inside[place] = ~inside[place]

    for place in range(held):
        sweep(place)
    for _ in range(2 * count):
        pivots, size = gram.diagonal()[:count].abs(), int(inside.sum())
        variance = max(floor, float(gram.diagonal()[count:].sum())) / (free - size) / len(targets)
        merits = gram[count:, :count].square().sum(0) / pivots / variance / bars
        weakest = merits.where(inside, math.inf).min(0)
        best = merits.where(~inside & (pivots > _COPY), 0).max(0)
        if weakest.values < _DROP_BELOW:
            sweep(int(weakest.indices))
        elif best.values > 1 and size + 1 < min(_MOST_TERMS, free / 2):
            sweep(int(best.indices))
        else:
            break
    return inside.nonzero()[:, 0].tolist()
