"""The judgement of whether a table's rows depend on each other, and how much."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from ..dataset import Dataset
from ..places import Places
from .arrangement import carried, comes_in_runs, copies, numbered, sort_keys, uncounted, unit_runs
from .design_effects import NEGLIGIBLE, DesignEffects, Source, noticeable
from .residuals import standardised, without, without_keys, without_means
from .season import hidden_period
from .spectra import Bands

# Where no unit is named, a spectrum needs this many nats of evidence against a flat one. Fewer than
# one independent column in a thousand has as many.
_UNDECLARED_NATS = 10.0
# Fewer rows than this show nothing of their order.
_FEWEST_ROWS = 20
# A long table is judged in full only if these first rows show any dependence.
_FIRST_ROWS = 20_000
# Columns are regressed on each other only if there are this many rows for each.
_ROWS_PER_COLUMN = 4
# A link is evident in the prewhitened columns if it has this many nats beyond the log of the number
# of nodes, as a sure link between independent rows about has.
_EVIDENT_NATS = 5.0


def with_design_effects(data: Dataset, divides_evidence: bool) -> Dataset:
    """Attach the design effects to a table, if its rows depend on each other.

    `divides_evidence` says whether the score can take a common factor out of all its evidence.
    """
    source, places = _source_and_places(data)
    if source is None or places is None:
        return data
    placed = replace(data, places=places)
    if source is Source.ORDER and _is_cleared(placed):
        return data
    judgement = _Judgement(placed, source)
    if len(places.labels) == 1 and source is not Source.COPIES and not judgement.finds_dependence:
        return data
    effects = judgement.design_effects()
    links = ~np.eye(len(data.nodes), dtype=bool)
    links[np.ix_(data.parentless, data.parentless)] = False
    links[data.constant] = links[:, data.constant] = False
    # Missing cells would be drawn under the divided evidence too, and come out as noise.
    if divides_evidence and data.complete and links.any():
        effects = replace(effects, common=float(effects.pairs[links].min()))
    return replace(placed, design_effects=effects)


def _is_cleared(data: Dataset) -> bool:
    """Tell whether some of the rows show that their order need not be judged in full.

    Those are the first of a long table, and one of each run that may stand for a count.
    """
    rows = uncounted(data.values.numpy(), data.variables)
    rows = np.arange(len(data)) if rows is None else rows
    if len(rows) < _FEWEST_ROWS:
        return True
    rows = rows[:_FIRST_ROWS] if len(rows) > 2 * _FIRST_ROWS else rows
    if len(rows) == len(data):
        return False
    return not _Judgement(data.take(torch.from_numpy(rows)), Source.ORDER).finds_dependence


def _source_and_places(data: Dataset) -> tuple[Source | None, Places | None]:
    if data.places is not None:
        return Source.STEPS if data.places.calendar else Source.UNITS, data.places
    values, places = data.values.numpy(), Places.in_order(len(data))
    if len(data) < _FEWEST_ROWS or data.total > len(data):
        return None, None
    rows = copies(values, data.variables)
    if rows is not None and np.bincount(rows)[rows].mean() >= NEGLIGIBLE:
        return Source.COPIES, replace(places, units=rows)
    if (runs := unit_runs(values, data.variables)) is not None:
        return Source.UNITS, replace(places, units=runs)
    return Source.ORDER, places


class _Judgement:
    """The spectra of a table's variables, along its rows.

    Some columns *arrange* the rows: conditions, covariates, sort keys, lagged values, and columns
    that come in runs. The dependence that they explain is in the model and costs no evidence, so
    the other columns are judged by their residuals.
    """

    def __init__(self, data: Dataset, source: Source) -> None:
        assert data.places is not None
        order, self._source, self._nodes = data.places.order, source, len(data.nodes)
        self._variables, self._units = data.variables, data.places.units[order]
        self._values, self._counts = data.values.numpy()[order], data.counts.numpy()[order]
        self._experiments = data.experiments().numpy()[order]
        self._least_evidence = -math.inf if source is Source.UNITS else _UNDECLARED_NATS
        parts = [
            standardised(variable, codes, self._counts)
            for variable, codes in zip(data.variables, self._values.T, strict=True)
        ]
        self._columns = np.hstack(parts)
        self._owners = np.repeat(np.arange(len(parts)), [part.shape[1] for part in parts])
        self._given = np.flatnonzero(data.is_given).tolist()
        self._covariates, self._keys, self._runs = data.covariates, [], []
        if source in (Source.ORDER, Source.UNITS) and self._counts.max() == 1:
            self._keys = sort_keys(self._values, data.variables, self._units)
        if source is Source.ORDER:
            free = (node for node in range(self._nodes) if node not in self._keys)
            self._runs = [node for node in free if comes_in_runs(self._values[:, node])]
        self._period = hidden_period(self._columns, self._owners) if source is Source.ORDER else 1
        self.bands, self._marginal = self._transformed(self._columns)

    def _transformed(self, columns: np.ndarray) -> tuple[Bands, np.ndarray]:
        if self._period > 1:
            return Bands.with_season(columns, self._period)
        return Bands.of(columns, self._units, self._counts)

    def _of(self, variables: list[int] | tuple[int, ...]) -> np.ndarray:
        """Mark the columns of these variables."""
        return np.isin(self._owners, variables)

    def _adjusted(self, pieces: float) -> np.ndarray:
        """Give the coefficients of what the conditions, covariates and sort keys leave."""
        labels = [self._experiments] * int(self._experiments.max() > 0)
        labels += [numbered(self._values[:, v]) for v in self._covariates if self._is_label(v)]
        numbers = self._columns[:, self._of([v for v in self._covariates if not self._is_label(v)])]
        if not (labels or numbers.size or self._keys):
            return self._marginal
        columns = np.hstack([self._columns, numbers, numbers**2, numbers**3])
        columns = without_means(columns, labels or [self._experiments], self._counts)
        if self._keys:
            keys = [(self._variables[v], carried(self._values[:, [v]])[:, 0]) for v in self._keys]
            columns = without_keys(
                columns, keys, self._counts, pieces, self._source is Source.ORDER
            )
        found, width = self._transformed(columns)[1], len(self._owners)
        found = without(found[:, :width], found[:, width:])
        return found * ~self._of([*self._keys, *self._covariates])

    def _is_label(self, column: int) -> bool:
        return not self._variables[column].ordered

    def _residuals(self, adjusted: np.ndarray) -> np.ndarray:
        """Also take the lagged values and the runs out of the other columns."""
        arranging = self._of([*self._given, *self._runs])
        if _ROWS_PER_COLUMN * arranging.sum() > len(adjusted):
            return adjusted * (self._source is not Source.STEPS)
        return np.where(self._of(self._runs), adjusted, without(adjusted, adjusted[:, arranging]))

    def _spectra(self, coefficients: np.ndarray) -> np.ndarray:
        """Fit each variable's spectrum, which is flat unless the rows show otherwise."""
        starts = np.flatnonzero(np.diff(self._owners, prepend=-1))
        sums = np.add.reduceat(self.bands.periodograms(coefficients), starts, 1)
        spectra = self.bands.falling(sums / np.bincount(self._owners))[:, : self._nodes]
        return np.where(self.bands.evidence(spectra) > self._least_evidence, spectra, 1)

    def _alone_and_given_all(self, coefficients: np.ndarray) -> list[np.ndarray]:
        """Fit the spectra of the columns, and those of each one's residual on the others."""
        return [self._spectra(own) for own in (coefficients, _given_the_rest(coefficients))]

    @cached_property
    def _is_dependent(self) -> np.ndarray:
        """A mask of the nodes that depend on their neighbours, however closely the keys are fit."""
        pieces = len(self._counts) ** (1 / 3) if self._source is Source.ORDER else 1
        spectra = self._alone_and_given_all(self._residuals(self._adjusted(pieces)))
        return np.any([(own != 1).any(0) for own in spectra], 0)

    @property
    def finds_dependence(self) -> bool:
        if not self._is_dependent.any():
            return False
        return max((self.bands.shares @ own**2).max() for own in self._own_spectra) >= NEGLIGIBLE

    @cached_property
    def _stiffly_adjusted(self) -> np.ndarray:
        """The adjusted columns, with only as flexible a curve in the keys as the score has."""
        return self._adjusted(1)

    @cached_property
    def _outcomes(self) -> np.ndarray:
        dependent = np.pad(self._is_dependent, (0, len(self._covariates)))[self._owners]
        found = self._residuals(self._stiffly_adjusted)
        # The lowest frequencies of the others hold only what that curve has missed.
        return found * dependent if self._keys else found

    @cached_property
    def _own_spectra(self) -> list[np.ndarray]:
        return self._alone_and_given_all(self._outcomes)

    def design_effects(self) -> DesignEffects:
        bands, nodes = self.bands, self._nodes
        arranging = np.isin(np.arange(nodes), [*self._keys, *self._given])
        causes = np.where(self._of(self._keys), self._marginal, self._stiffly_adjusted)
        pairs = np.ones((nodes, nodes))
        for spectra in self._own_spectra:
            both = np.where(arranging, self._spectra(causes), spectra)
            pairs = np.maximum(pairs, bands.pair_effects(both, spectra))
        pairs = np.minimum(np.maximum(pairs, pairs.T), self._borne_out())
        np.fill_diagonal(pairs, 1)

        conditions = self._experiments[:, None] == np.arange(self._experiments.max() + 1)
        conditions = conditions - np.average(conditions, 0, self._counts)
        of_conditions = bands.falling(bands.periodograms(self._transformed(conditions)[1]))
        shifts = [bands.pair_effects(of_conditions, own).max(0) for own in self._own_spectra]
        ends = np.flatnonzero(np.diff(self._owners)) + 1
        return DesignEffects(
            self._source,
            noticeable(pairs),
            noticeable(np.max(shifts, 0)),
            1.0,
            bands,
            self._least_evidence,
            frozenset({*self._keys, *self._runs}),
            np.split(self._outcomes, ends, 1),
            np.split(causes, ends, 1),
        )

    def _borne_out(self) -> np.ndarray:
        """Bound the design effect of each link that is evident after prewhitening.

        Neither drift nor units can fake such a link. Its bound leaves it the evidence that the
        prewhitened columns show. It must be evident both alone and given all other columns, since
        either test passes some pairs that have no link.
        """
        bands, nodes = self.bands, self._nodes
        raw = self._stiffly_adjusted[:, np.flatnonzero(np.diff(self._owners, prepend=-1))[:nodes]]
        white = bands.filtered(raw, self._own_spectra[0].mean(1))

        def evidence(columns: np.ndarray) -> np.ndarray:
            unit = columns / (np.linalg.norm(columns, axis=0) + 1e-12)
            return -bands.sizes.sum() / 2 * np.log((1 - (unit.T @ unit) ** 2).clip(1e-12))

        def discounted(columns: np.ndarray) -> np.ndarray:
            spectra = bands.periodograms(columns)
            return evidence(columns) / bands.pair_effects(spectra, spectra).clip(1)

        alone, given = discounted(white), discounted(_given_the_rest(white))
        is_evident = np.minimum(alone, given) > _EVIDENT_NATS + math.log(nodes)
        return np.where(is_evident, evidence(_given_the_rest(raw)) / (given + 1e-12), np.inf)


def _given_the_rest(columns: np.ndarray) -> np.ndarray:
    """Replace each column by its residual on all others, if the rows are enough for that."""
    if _ROWS_PER_COLUMN * columns.shape[1] > len(columns):
        return columns
    gram = columns.T @ columns
    precision = np.linalg.inv(gram + (1e-6 * gram.diagonal().max() + 1e-12) * np.eye(len(gram)))
    return columns @ (precision / precision.diagonal())
