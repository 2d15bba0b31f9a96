"""A result's graphs with their CPDs, made as far as they are asked for."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from ..data.dataset import Dataset
from ..infer.mcmc.gaps.tables import CompletedTables
from ..infer.result import Result
from ..infer.settings import Settings
from ..scores.mixed.score import Mixed
from ..scores.shifts.model import ShiftModel, shift_probs
from ..space.constraints import tier_ranks
from ..variables.actions import Condition
from .completed import CompletedFits
from .effects.study import Study
from .networks import Networks
from .program import CompletedMixtureProgram, MixtureProgram
from .redraw import Gaps


class Fitted:
    def __init__(self, data: Dataset, settings: Settings, result: Result) -> None:
        self._data, self._settings, self._result = data, settings, result
        self._rules = settings.shifts if data.complete else settings.shifts.settled()

    @cached_property
    def tables(self) -> CompletedTables:
        """Of data with missing cells."""
        return self._result.completed_tables(self._data, lambda: self._settings.problem(self._data))

    @cached_property
    def completed(self) -> CompletedFits | None:
        """None unless cells are missing."""
        return None if self._data.complete else CompletedFits(self.tables, self._settings.fit)

    @cached_property
    def shifts(self) -> ShiftModel:
        """On one complete table that stands for the data."""
        data = self.completed.averaged if self.completed else self._data
        return ShiftModel.needed(data, self._settings.score, self._rules)

    @cached_property
    def averaged(self) -> Networks:
        """All the graphs, on that table."""
        data = self.completed.averaged if self.completed else self._data
        draws, chances = self._result.draws, self._result.shift_chances
        if chances is None:
            chances = self.shifts.chances(draws.children, draws.parents)
        return Networks(data, self._settings, draws, chances, lambda: self.shifts)

    @cached_property
    def networks(self) -> Networks:
        """The graphs and CPDs that answer queries."""
        if not (completed := self.completed):
            return self.averaged
        draws, tables = completed.paired()
        chances = torch.zeros(len(draws.parents), len(self._data.conditions), dtype=torch.float64)
        if self._rules.apply_to(self._data):
            chances = self.shifts.chances(draws.children, draws.parents)
        data = completed.table(tables[0])
        return Networks(
            data, self._settings, draws, chances, lambda: self.shifts, completed, tables
        )

    @cached_property
    def program(self) -> MixtureProgram:
        ensemble, parent_sets = self.averaged.expanded(None)
        if self.completed:
            local_models = [local_model for local_model, _ in parent_sets]
            return CompletedMixtureProgram(ensemble, local_models, self.completed)
        return MixtureProgram(ensemble)

    @cached_property
    def shift_probs(self) -> np.ndarray:
        """[conditions, nodes]."""
        if self._data.complete:
            return shift_probs(self._result.draws, self.averaged.chances)
        return self._settings.shifts.held_probs(self._data)

    def study(self, condition: int | None) -> Study:
        """What effects by adjustment are estimated from. Its graphs are those of `networks`."""
        settings, completed, nodes = self._settings, self.completed, self._data.nodes
        data = self.tables.arranged if completed else self._data.to("cpu").merged

        def values(number: int) -> torch.Tensor:
            table = completed.spread_table(number) if completed else data
            return torch.cat([table.values, table.context.values], 1)

        whole = replace(data, is_merged=True).with_covariates
        return Study(
            whole,
            values,
            Gaps.of(self.tables) if completed else Gaps(whole.missing, ()),
            self.networks.draws,
            settings.constraints_on(self._data).allowed,
            tier_ranks(nodes, settings.tiers),
            self.shift_probs,
            condition,
            [nodes.index(name) for name in settings.mechanisms.names],
            not isinstance(settings.score, Mixed) and all(v.labelled for v in self._data.variables),
        )

    def fit_own_mechanisms(self) -> None:
        """For the parent set that each has most often, so that a file holds those fits."""
        for name in self._settings.mechanisms.models:
            ensemble = self.networks.ensemble()
            parent_sets = ensemble.draws.set_indices()[:, self._data.nodes.index(name)]
            ensemble.cpd(int(parent_sets.mode().values))

    def condition_index(self, condition: Hashable | None) -> int | None:
        label = condition.label if isinstance(condition, Condition) else condition
        return None if label is None else self._data.conditions.index(label, "condition")
