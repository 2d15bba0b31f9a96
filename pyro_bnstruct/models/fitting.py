"""Fitting a CPD to a local model, which is a node with its parents and the rows that count."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from .. import progress
from ..data.dataset import Dataset
from ..infer.settings import Settings
from ..mechanisms.cpd import CPD
from ..mechanisms.table import TableCPD, count_cells
from ..mechanisms.work import choice_work, refit_work
from ..scores.shifts.local_models import LocalModel

Fit = Callable[[Dataset, int, tuple[int, ...]], CPD]
"""A function that fits the CPD of a node to a dataset, given its parents."""
FitKey = tuple[LocalModel, int]
"""A local model, and the number of the complete table that it is fitted on."""


class Fits(ABC):
    """A source of CPDs, which are fitted on one or more complete tables that stand for `data`."""

    def __init__(self, data: Dataset, settings: Settings) -> None:
        self._data, self._settings = data, settings

    def on(self, model: LocalModel, table: int) -> CPD:
        """Fit a local model on one of the tables."""
        return self._widened(self._on(model, table), model)

    def pooled(self, model: LocalModel) -> CPD:
        """Pool a local model's fits on the tables into one CPD with their mean and spread."""
        return self._widened(self._pooled(model), model)

    def _widened(self, cpd: CPD, model: LocalModel) -> CPD:
        """Allow for rows that depend on each other, by their design effects."""
        if (effects := self._data.design_effects) is None or cpd.is_fixed:
            return cpd
        node, parents = model.node, model.parents
        if (level := effects.of_mean(node, parents)) == 1:
            return cpd
        return cpd.widened(level, {own: effects.of_slope(own, node, parents) for own in parents})

    @abstractmethod
    def _on(self, model: LocalModel, table: int) -> CPD: ...

    @abstractmethod
    def _pooled(self, model: LocalModel) -> CPD: ...

    @abstractmethod
    def work(self, keys: Sequence[FitKey], chosen: bool) -> float:
        """Count the work of these fits, whether or not they have been made.

        With `chosen`, the mechanisms may be chosen first, which makes the count more accurate.
        """

    def _choice_and_refit_work(self, model: LocalModel) -> tuple[float, float]:
        variables, own = self._data.variables, self._settings.mechanisms
        if (name := variables[model.node].name) in own.names:
            return own.fit_work(name), own.fit_work(name)
        arguments = variables[model.node], [variables[p] for p in model.parents], len(self._data)
        return choice_work(*arguments), refit_work(*arguments)


class TableFits(Fits):
    """The fits on a single table without missing cells."""

    def _on(self, model: LocalModel, table: int) -> CPD:
        return self._pooled(model)

    def _pooled(self, model: LocalModel) -> CPD:
        return fit_local_model(model, self._data, self._settings.fit)

    def work(self, keys: Sequence[FitKey], chosen: bool) -> float:
        return sum(self._choice_and_refit_work(model)[0] for model, _ in keys)


def fit_local_model(model: LocalModel, data: Dataset, fit: Fit) -> CPD:
    """Fit the CPD of a local model.

    If the model describes how an experimenter set a labelled variable, its CPD is fixed at the
    observed frequencies of the states that were set.
    """
    progress.still_working("Fitting mechanisms")
    rows, node = model.rows(data), model.node
    if not (model.is_cut and (variable := rows.variables[node]).labelled):
        return fit(rows, node, model.parents)
    counts = count_cells(variable.name, [rows.values[:, node]], [len(variable.states)], rows.counts)
    return TableCPD(rows.variables, node, (), 1.0, counts).fixed_at(counts / counts.sum())
