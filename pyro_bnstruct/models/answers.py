"""The questions that a posterior and a compiled model both answer."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias, overload

import numpy as np
import pandas as pd

from ..checks import name_list
from ..devices import own_devices
from ..effort import spending
from ..variables.base import plain
from . import prediction, queries
from .asked_rows import RoleColumns, asked_frame
from .distribution import TableDistribution
from .effects.effect import Effect
from .effects.questions import EffectQuestion
from .effects.study import Study
from .ensemble import Ensemble
from .queries import Labels
from .simulation import simulate

Given: TypeAlias = Labels | pd.Series | pd.DataFrame
"""Evidence: a dict, or one row of a table."""


@own_devices
class Answers(ABC):
    """Each answer is an average over graphs and parameters. `condition` asks under a condition's
    own mechanisms, in place of the baseline's. `do` takes values, `Shift`, `Scale` and
    distributions.
    """

    _roles = RoleColumns()

    @abstractmethod
    def _ensemble(self, condition: Hashable | None) -> Ensemble: ...

    def _study(self, condition: Hashable | None) -> Study | None:
        """The data behind the networks, where there are any."""
        return None

    def query(
        self,
        node: str | Sequence[str],
        *,
        do: Labels = None,
        given: Given = None,
        condition: Hashable | None = None,
        level: float = 0.9,
        effort: float = 1.0,
        seed: int | None = None,
    ) -> pd.DataFrame:
        """P(node | do, given): `mean`, `lower` and `upper` by state, or by joint state of a list.

        A number has one row: its expected value, and the interval of that value.
        """
        given, condition = self._evidence(given, condition, name_list(node), do)
        with spending(effort) as account:
            return account.noted(
                queries.query(self._ensemble(condition), node, do, given, level, seed)
            )

    @overload
    def effect(
        self,
        node: str,
        *,
        do: Labels,
        versus: Labels = None,
        given: Given = None,
        by: None = None,
        state: Hashable | None = None,
        condition: Hashable | None = None,
        level: float = 0.9,
        effort: float = 1.0,
        seed: int | None = None,
    ) -> Effect: ...

    @overload
    def effect(self, node: str, *, do: Labels, by: str, **options: Any) -> pd.DataFrame: ...

    def effect(  # type: ignore[misc]
        self,
        node: str,
        *,
        do: Labels,
        versus: Labels = None,
        given: Given = None,
        by: str | None = None,
        state: Hashable | None = None,
        condition: Hashable | None = None,
        level: float = 0.9,
        effort: float = 1.0,
        seed: int | None = None,
    ) -> Effect | pd.DataFrame:
        """How `node` differs under `do` from under `versus`.

        Each drawn graph says what to adjust for, and a flexible regression gives the size. Where
        the network's mechanisms are the better estimator they are used, and the result says so.

        Args:
            node: the outcome.
            do, versus: the two interventions. By default, `versus` sets nothing.
            given: picks the units that would show these values if left alone. With the treatment
                in it, the effect is that on the treated.
            by: a variable whose states, or quartiles, each get an effect of their own.
            state: the effect is on the probability of this state. Without one it is on the mean
                of a number, also of an ordinal one, or on the second of two states.
            condition: the condition whose mechanisms are meant, in place of the baseline's.
            level: the probability of the interval.
            effort: multiplies the work that may be spent.
            seed: fixes the draws.

        Returns:
            An `Effect`. With `by`, a DataFrame of `mean`, `lower` and `upper`, which has a row for
            each group and then rows for their differences.
        """
        if by is not None and by == self._roles.conditions:
            raise ValueError(f"{by!r} names the conditions. Ask about each with condition=.")
        given, condition = self._evidence(given, condition, [node, by], do, versus)
        question = self._about_effect(node, do, versus, state, condition)
        with spending(effort) as account:
            if by is None:
                return question.effect(given, condition, level, seed)
            return account.noted(question.by_group(by, given, level, seed))

    def row_effects(
        self,
        rows: pd.DataFrame,
        node: str,
        *,
        do: Labels,
        versus: Labels = None,
        state: Hashable | None = None,
        condition: Hashable | None = None,
        level: float = 0.9,
        effort: float = 1.0,
        seed: int = 0,
    ) -> pd.DataFrame:
        """The effect among the units that are like each row: its `mean`, `lower` and `upper`.

        A row counts by the cells that come before the treatment, any of which may be missing. Its
        outcome and its mediators play no part; `counterfactual` is the call that uses those. A
        row is judged under its own condition, unless you name one. The other arguments are those of
        `effect`.
        """
        about = partial(self._about_effect, node, do, versus, state)
        frame = asked_frame(rows, about(None).variables, roles := self._roles)
        with spending(effort) as account:
            if condition is not None or roles.conditions not in frame or frame.empty:
                return account.noted(about(condition).by_row(frame, roles, level, seed))
            labels, parts = frame[roles.conditions].reset_index(drop=True), []
            for label, own in labels.groupby(labels, dropna=False, observed=True, sort=False):
                question = about(None if _is_blank(label) else plain(label))
                found = question.by_row(frame.iloc[own.index], roles, level, seed)
                parts.append(found.set_axis(own.index))
            return account.noted(pd.concat(parts).sort_index().set_axis(frame.index))

    def _about_effect(
        self,
        node: str,
        do: Labels,
        versus: Labels,
        state: Hashable | None,
        condition: Hashable | None,
    ) -> EffectQuestion:
        ensemble = partial(self._ensemble, condition)
        return EffectQuestion(self._study(condition), ensemble, node, do, versus, state)

    def simulate(
        self,
        rows: int,
        *,
        do: Labels = None,
        given: Given = None,
        condition: Hashable | None = None,
        effort: float = 1.0,
        seed: int | None = None,
    ) -> pd.DataFrame:
        """One possible experiment: one draw of graph and parameters, and rows from them."""
        given, condition = self._evidence(given, condition, do)
        with spending(effort) as account:
            return account.noted(simulate(self._ensemble(condition), rows, do, given, seed))

    def predict(
        self,
        rows: pd.DataFrame,
        node: str,
        *,
        level: float = 0.9,
        effort: float = 1.0,
        seed: int = 0,
    ) -> pd.DataFrame:
        """`node` in each row, from the row's other cells: a column for each state, or the `mean`,
        `lower` and `upper` of a new value. Cells and columns may be missing.
        """
        with spending(effort) as account:
            return account.noted(
                prediction.predicted(self._ensemble, self._roles, rows, node, None, level, seed)
            )

    def counterfactual(
        self,
        rows: pd.DataFrame,
        node: str,
        *,
        do: Labels,
        level: float = 0.9,
        effort: float = 1.0,
        seed: int = 0,
    ) -> pd.DataFrame:
        """What `node` would have been in these same units under `do`, laid out as by `predict`."""
        do = {} if do is None else do
        with spending(effort) as account:
            return account.noted(
                prediction.predicted(self._ensemble, self._roles, rows, node, do, level, seed)
            )

    def log_prob(self, rows: pd.DataFrame, *, effort: float = 1.0, seed: int = 0) -> pd.Series:
        """The log predictive probability of each row's observed cells, apart from set ones."""
        with spending(effort) as account:
            return account.noted(prediction.log_probs(self._ensemble, self._roles, rows, seed))

    def distribution(
        self,
        rows: int,
        *,
        do: Labels = None,
        condition: Hashable | None = None,
        effort: float = 1.0,
    ) -> TableDistribution:
        """The Pyro distribution of a table of codes, [rows, variables], that one draw of graph and
        parameters produces. Tensors in `do` keep their gradients, and their shape is the batch.
        """
        return TableDistribution.of(self._ensemble(condition), rows, do, effort)

    def _evidence(
        self, given: Given, condition: Hashable | None, *asked: Any
    ) -> tuple[Labels, Hashable | None]:
        """A row stands for its seen cells, without those of the variables asked about or set. Its
        condition is the question's, unless the caller names one.
        """
        roles = self._roles
        if isinstance(given, pd.Series | pd.DataFrame):
            if len(frame := asked_frame(given, self._ensemble(None).variables, roles)) != 1:
                raise ValueError(f"given takes one row, not {len(frame)}. For many, use `predict`.")
            left_out = [
                name for names in asked if isinstance(names, list | Mapping) for name in names
            ]
            cells = {name: column.iloc[0] for name, column in frame.items() if name not in left_out}
            given = {n: cell for n, cell in cells.items() if np.size(cell) and not _is_blank(cell)}
        if not isinstance(given, Mapping):
            return given, condition
        if roles.targets in given:
            raise ValueError(
                f"The row in `given` is from an experiment, as its {roles.targets!r} says. Drop "
                "that cell, and put what was set in `do`."
            )
        if condition is None and roles.conditions is not None:
            condition = given.get(roles.conditions)
        return {name: cell for name, cell in given.items() if name not in roles.names}, condition


def _is_blank(cell: Any) -> bool:
    return pd.isna(cell) is True or (isinstance(cell, str) and not cell)
