"""A first, rough imputation of every missing cell. It starts the chains and is never evidence."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
import torch

from ..variables.base import Variable
from ..variables.codes import as_numbers
from ..variables.numbers import Numbers
from .dataset import Dataset

# Every repeat of an incomplete row is stored and imputed separately, so this bounds the memory.
MAX_INCOMPLETE_CELLS = 1 << 24
# Chained regressions settle within a few passes.
_PASSES = 4
# A regression has at most so many predictors, which bounds its cost, and needs this many rows for
# each, which limits overfitting.
_MOST_PREDICTORS, _ROWS_PER_PREDICTOR = 30, 10
# A categorical variable enters by indicators of its commonest states, which say enough about it.
_MOST_INDICATORS = 8
# A numeric variable with this share of its rows at one value is imputed only with values that it
# shows, because a continuous imputation would miss that point mass.
_TIED = 0.05
# A missing cell compares at most so many donors. The nearest of more would always be the same few.
_MOST_DONORS = 64
# Distances to donors are computed in batches of about this many values, to bound the memory.
_CHUNK = 1 << 20


def incomplete_first(data: Dataset) -> Dataset:
    """Put the incomplete rows first, with a row for each repeat, and then the others, merged."""
    incomplete = data.missing.any(1)
    if (rows := int(data.counts[incomplete].sum())) * len(data.nodes) > MAX_INCOMPLETE_CELLS:
        raise ValueError(
            f"{rows:,} rows have missing cells, counting repeats, and with {len(data.nodes)} "
            f"variables the limit is {MAX_INCOMPLETE_CELLS // len(data.nodes):,}. Use a random "
            "share of all rows."
        )
    first = data.take(incomplete).repeated
    both = first if incomplete.all() else first.joined(data.take(~incomplete).merged)
    return replace(both, is_merged=True)


def with_cells_of(data: Dataset, completed: Dataset) -> Dataset:
    """Fill the missing cells of `data` from a `completed` copy of `incomplete_first(data)`.

    A repeated row takes the values of its first repeat.
    """
    incomplete, values = data.missing.any(1), data.values.clone()
    counts = data.counts[incomplete].long()
    values[incomplete] = completed.values[counts.cumsum(0) - counts]
    return replace(data, values=values)


def filled_in(data: Dataset) -> Dataset:
    """Impute the missing cells by chained regressions with predictive mean matching.

    Each column in turn is regressed on the others. A missing cell takes the value of a donor row
    with a similar prediction, and an ordered value is then moved by the difference of the two
    predictions. Cells that were set and cells that were not are imputed separately.

    The data alone fix the result. Choices that are made on it become part of the model, so they
    must not depend on the user's seed.
    """
    rng, missing, counts = np.random.default_rng(0), data.missing.numpy(), data.counts.numpy()
    values, was_set = data.values.numpy().copy(), data.intervened.numpy()
    coders = [
        _Coder(v, own[~np.isnan(own)])
        for v, own in zip(data.node_variables, values.T, strict=False)
    ]
    owners = np.repeat(np.arange(len(coders)), [coder.width for coder in coders])
    columns = np.hstack([coder.columns(own) for coder, own in zip(coders, values.T, strict=False)])
    for _ in range(_PASSES):
        for node in np.flatnonzero(missing.any(0)).tolist():
            more = _from_context(data, columns[:, owners == node], counts * ~missing[:, node])
            offered = np.hstack([columns, *more]) if more else columns
            own = np.pad(owners == node, (0, offered.shape[1] - len(owners)))
            for alike in (was_set[:, node], ~was_set[:, node]):
                gaps, seen = (
                    np.flatnonzero(alike & m) for m in (missing[:, node], ~missing[:, node])
                )
                if len(gaps):
                    fitted = _fitted(offered, own, seen, counts[seen])
                    donors = near_donors(fitted, gaps, seen, counts, rng)
                    values[gaps, node] = coders[node].moved(
                        values[donors, node], (fitted[gaps] - fitted[donors])[:, 0]
                    )
            columns[:, owners == node] = coders[node].columns(values[:, node])
    return replace(data, values=torch.from_numpy(values))


def _from_context(data: Dataset, own: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
    """Build further predictors of a variable's `own` columns from the conditions and covariates.

    They are the numeric covariates, and the columns' means in each condition and at each level of a
    labelled covariate. One pseudo-row shrinks each of those means towards 0, the overall mean.
    """
    labels, found = [data.conditions.codes.numpy()] * (len(data.conditions) > 1), []
    for column in data.covariates:
        variable, codes = data.variables[column], data.values[:, column].numpy()
        if variable.labelled:
            labels.append(codes.astype(int))
        else:
            found.append(_Coder(variable, codes).columns(codes))
    for codes in labels:
        sums = np.stack([np.bincount(codes, weights * column) for column in own.T], 1)
        found.append((sums / (1 + np.bincount(codes, weights))[:, None])[codes])
    return found


def near_donors(
    places: np.ndarray,
    rows: np.ndarray,
    seen: np.ndarray,
    counts: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Choose for each of `rows` the nearest donor among a random sample of the `seen` rows.

    `places` is [all rows, dimensions], and the distance is Euclidean. The sample is drawn in
    proportion to `counts`. Its size is the square root of the number of seen rows, counting
    repeats, up to `_MOST_DONORS`.
    """
    totals, donors = counts[seen].cumsum(), []
    tries = min(_MOST_DONORS, math.ceil(totals[-1] ** 0.5))
    for part in np.array_split(rows, 1 + len(rows) * tries * places.shape[1] // _CHUNK):
        drawn = rng.integers(int(totals[-1]), size=(len(part), tries))
        drawn = seen[drawn if totals[-1] == len(seen) else totals.searchsorted(drawn, "right")]
        distances = np.square(places[drawn] - places[part, None]).sum(2)
        donors.append(drawn[np.arange(len(part)), distances.argmin(1)])
    return np.concatenate(donors)


def nearest(known: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Find, for each value, the position of the nearest of the ascending `known` values."""
    return ((known[1:] + known[:-1]) / 2).searchsorted(values)


def _fitted(
    columns: np.ndarray, own: np.ndarray, seen: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Predict the `own` columns in all rows, by a regression on the others in the `seen` rows.

    Only the columns that are most correlated with them serve as predictors. The result is
    [rows, own columns] and omits the intercept, so only differences between rows have meaning.
    """
    centred = columns[seen] - counts @ columns[seen] / counts.sum()
    weighted = centred.T * counts
    products, squares = weighted @ centred[:, own], (weighted.T * centred).sum(0)
    merit = np.square(products).sum(1) / (squares + 1e-9) - own * 1e300
    room = min(_MOST_PREDICTORS, max(1, counts.sum() // _ROWS_PER_PREDICTOR), (~own).sum())
    best = np.argsort(-merit, kind="stable")[: int(room)]
    # A tiny ridge keeps the system solvable when predictors are collinear.
    gram = weighted[best] @ centred[:, best] + 1e-6 * counts.sum() * np.eye(len(best))
    return columns[:, best] @ np.linalg.solve(gram, products[best])


class _Coder:
    """The coding of a variable as standardised regression columns, with 0 for a missing cell.

    An ordered variable has one column, and any other has indicators of its commonest states.
    """

    def __init__(self, variable: Variable, seen: np.ndarray) -> None:
        self._variable = variable
        self._known, counts = np.unique(seen, return_counts=True)
        self._tied = variable.labelled or counts.max() >= _TIED * len(seen)
        self._commonest = self._known[np.argsort(-counts, kind="stable")[:_MOST_INDICATORS]]
        self.width = 1 if variable.ordered else len(self._commonest)
        # Dividing by the range first keeps the squares of extreme units finite.
        self._unit = np.ptp(self._numbers(self._known)) or 1.0
        self._mean = self._raw(seen).mean(0)
        self._deviation = self._raw(seen).std(0).max() or 1.0

    def _numbers(self, codes: np.ndarray) -> np.ndarray:
        return as_numbers(self._variable, torch.from_numpy(codes)).numpy()

    def _raw(self, codes: np.ndarray) -> np.ndarray:
        if self._variable.ordered:
            return self._numbers(codes)[:, None] / self._unit
        return (codes[:, None] == self._commonest).astype(float)

    def columns(self, codes: np.ndarray) -> np.ndarray:
        gaps = np.isnan(codes)
        standard = (self._raw(np.where(gaps, self._known[0], codes)) - self._mean) / self._deviation
        return standard * ~gaps[:, None]

    def moved(self, codes: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Move the donors' values by `steps`, the standardised differences between predictions.

        A linear relation thus continues beyond the observed range. Unordered labels are not moved,
        and ordinal or heavily tied values go to the nearest observed value. If no observed value is
        negative, a move to 0 or below keeps the donor's value.
        """
        if not self._variable.ordered:
            return codes
        moved = self._numbers(codes) + steps * self._deviation * self._unit
        if self._tied:
            return self._known[nearest(self._numbers(self._known), moved)]
        assert isinstance(self._variable, Numbers)
        moved = moved.round() if self._variable.whole else moved
        return np.where((moved <= 0) & (self._known[0] >= 0), codes, moved)
