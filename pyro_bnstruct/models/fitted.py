"""A posterior's graphs with their CPDs, which are fitted only when a question needs them."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cached_property, partial

import numpy as np
import torch

from ..data.dataset import Dataset
from ..data.provisional import with_cells_of
from ..graph.dag import DAG
from ..graph.draws import GraphDraws
from ..infer.mcmc.gaps.tables import CompletedTables
from ..infer.mcmc.gaps.target import GapTarget
from ..infer.mcmc.result import ChainResult
from ..infer.result import Result
from ..infer.settings import Settings
from ..scores.joint import JointScore
from ..scores.mixed import Mixed
from ..scores.shifts.model import ShiftModel, shift_probs
from ..space.constraints import tier_ranks
from ..variables.actions import Condition
from .compiled import CompiledModel, compile_dag
from .completed import CompletedFits
from .effects.study import Study
from .fitting import Fits, TableFits
from .networks import Networks
from .program import CompletedMixtureProgram, MixtureProgram
from .redraw import Gaps


def fitted(data: Dataset, settings: Settings, result: Result) -> Fitted:
    """Build the kind of `Fitted` that suits the data, with or without missing cells."""
    return (Fitted if data.complete else FittedWithGaps)(data, settings, result)


class Fitted:
    """The networks, programs and data that answer a posterior's questions, for complete data."""

    def __init__(self, data: Dataset, settings: Settings, result: Result) -> None:
        self._data, self._settings, self._result = data, settings, result

    def __reduce__(self) -> tuple[type, tuple[Dataset, Settings, Result]]:
        """Leave the cached fits out of a copy or a pickle. They are made again on demand."""
        return type(self), (self._data, self._settings, self._result)

    @property
    def _one_table(self) -> Dataset:
        """One complete table that stands for the data."""
        return self._data

    @cached_property
    def shifts(self) -> ShiftModel:
        return ShiftModel.needed(self._data, self._settings.score, self._settings.shifts)

    @cached_property
    def averaged(self) -> Networks:
        """All the graphs, with their CPDs fitted on one complete table that stands for the data."""
        draws, chances = self._result.draws, self._result.shift_chances
        if chances is None:
            chances = self.shifts.chances(draws.children, draws.parents)
        shifts = partial(getattr, self, "shifts")
        return Networks.on(self._one_table, self._settings, draws, chances, shifts)

    @cached_property
    def networks(self) -> Networks:
        """The graphs and CPDs that answer queries."""
        return self.averaged

    @cached_property
    def program(self) -> MixtureProgram:
        return MixtureProgram(self.averaged.ensemble())

    @cached_property
    def shift_probs(self) -> np.ndarray:
        """The probability of each shift, as [conditions, nodes]."""
        return shift_probs(self._result.draws, self.averaged.chances)

    def imputed(self, seed: int) -> Dataset:
        """Return the data with any missing cells filled by one joint draw from the posterior."""
        return self._data

    def complete_tables(self) -> list[tuple[Dataset, GraphDraws]]:
        """List complete tables that together stand for the data, each with its graphs."""
        return [(self._data, self._result.draws)]

    def compile(self, dag: DAG, cpds: str, condition: Hashable | None) -> CompiledModel:
        return compile_dag(
            dag, self.shifts, self._fits_under, cpds, self.condition_index(condition)
        )

    def _fits_under(self, graph: GraphDraws) -> Fits:
        return TableFits(self.shifts.data, self._settings)

    def study(self, condition: int | None) -> Study:
        """Gather the data and the graphs for effects by adjustment. Queries use the same graphs."""
        settings, nodes, (data, gaps) = self._settings, self._data.nodes, self._rows_to_study()
        labelled = all(variable.labelled for variable in data.node_variables)
        return Study(
            data,
            self._completion,
            gaps,
            self.networks.draws,
            settings.constraints_on(self._data).allowed,
            tier_ranks(nodes, settings.tiers),
            self.shift_probs,
            condition,
            [nodes.index(name) for name in settings.mechanisms.names],
            labelled and not isinstance(settings.score, Mixed),
        )

    def _rows_to_study(self) -> tuple[Dataset, Gaps]:
        data = self._data.to("cpu").merged
        return data, Gaps(data.missing, ())

    def _completion(self, number: int) -> torch.Tensor:
        """Return the values of the rows to study, with this imputation of any missing cells."""
        return self._rows_to_study()[0].values

    def fit_own_mechanisms(self) -> None:
        """Fit each of the user's mechanisms on its node's most frequent parent set.

        A saved file then holds those fits.
        """
        for name in self._settings.mechanisms.models:
            ensemble = self.networks.ensemble()
            parent_sets = ensemble.draws.set_indices()[:, self._data.nodes.index(name)]
            ensemble.cpd(int(parent_sets.mode().values))

    def condition_index(self, condition: Hashable | None) -> int | None:
        label = condition.label if isinstance(condition, Condition) else condition
        return None if label is None else self._data.conditions.index(label, "condition")


class FittedWithGaps(Fitted):
    """The counterpart of `Fitted` for data with missing cells.

    Each graph's CPDs are fitted on the completed table that was drawn with that graph.
    """

    @cached_property
    def _joint(self) -> JointScore:
        joint = self._settings.problem(self._data).joint
        assert joint is not None
        return joint

    @cached_property
    def tables(self) -> CompletedTables:
        """The tables that the MCMC chains completed, or else tables imputed under the graphs."""
        first, draws = self._result.of_method, self._result.draws
        checkpoint = first.checkpoint if isinstance(first, ChainResult) else None
        if checkpoint is None or not isinstance(checkpoint.target, GapTarget):
            return CompletedTables.under(self._data, self._joint, draws)
        if first is self._result:
            return checkpoint.target.tables(checkpoint.runs, self._data)
        return checkpoint.target.tables_of(checkpoint.runs, self._data, draws)

    @cached_property
    def _fits(self) -> CompletedFits:
        return CompletedFits(self.tables, self._settings)

    @property
    def _one_table(self) -> Dataset:
        return self._fits.averaged

    @cached_property
    def shifts(self) -> ShiftModel:
        rules = self._settings.shifts.settled()
        return ShiftModel.needed(self._one_table, self._settings.score, rules)

    @cached_property
    def networks(self) -> Networks:
        draws, tables = self._fits.paired()
        chances = torch.zeros(len(draws.parents), len(self._data.conditions), dtype=torch.float64)
        if self._settings.shifts.settled().apply_to(self._data):
            chances = self.shifts.chances(draws.children, draws.parents)
        data, fits = self.tables[tables[0]], self._fits
        return Networks(data, self._settings, draws, chances, lambda: self.shifts, fits, tables)

    @cached_property
    def program(self) -> MixtureProgram:
        ensemble, keys = self.averaged.expanded(None)
        return CompletedMixtureProgram(ensemble, [model for model, _ in keys], self._fits)

    @cached_property
    def shift_probs(self) -> np.ndarray:
        return self._settings.shifts.held_probs(self._data)

    def imputed(self, seed: int) -> Dataset:
        rng = np.random.default_rng(seed)
        return with_cells_of(
            self._data, self.tables.drawn(int(rng.integers(len(self.tables))), rng)
        )

    def complete_tables(self) -> list[tuple[Dataset, GraphDraws]]:
        return self._fits.pairs()

    def _fits_under(self, graph: GraphDraws) -> Fits:
        return CompletedFits(CompletedTables.under(self._data, self._joint, graph), self._settings)

    def _rows_to_study(self) -> tuple[Dataset, Gaps]:
        return self.tables.arranged, Gaps.of(self.tables)

    def _completion(self, number: int) -> torch.Tensor:
        return self._fits.spread_table(number).values
