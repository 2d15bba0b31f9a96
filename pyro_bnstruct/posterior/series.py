"""The result of `learn` on rows in time."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cached_property
from typing import Any, NoReturn

import pandas as pd

from ..effort import spending
from ..entry import entry_point
from ..graph.dag import DAG, require_dag
from ..models.answers import Given
from ..models.effects.questions import EffectQuestion
from ..models.ensemble import Ensemble
from ..models.queries import Labels
from ..models.series.forecast import continuation, forecast
from ..models.series.history import History, lagged_rows
from ..models.series.horizon import HorizonQuestion
from ..models.series.rollout import Dynamics
from ..models.series.unrolled import UnrolledModel
from .posterior import GraphPosterior


@entry_point
class SeriesPosterior(GraphPosterior):
    """A posterior over dynamic networks. `GraphPosterior` documents its methods."""

    @cached_property
    def _dynamics(self) -> Dynamics:
        return Dynamics(self.dataset)

    def _forecast(
        self,
        ensemble: Ensemble,
        steps: int,
        history: pd.DataFrame | None,
        do: Labels,
        level: float,
        seed: int | None,
    ) -> pd.DataFrame:
        past = History.of(self.dataset, history, self._roles)
        return forecast(self._dynamics, ensemble, past, steps, do, level, seed)

    def _at_horizon(self, question: EffectQuestion, horizon: int) -> EffectQuestion:
        return HorizonQuestion.of(question, self._dynamics, horizon)

    def _as_rows(self, rows: Any) -> Any:
        return lagged_rows(self.dataset, rows)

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
        """Continue each unit for `rows` steps, in one world. `do` is as in `forecast`."""
        if given is not None:
            raise ValueError("A series is simulated on from its end, and takes no `given`.")
        past, ensemble = History.of(self.dataset, None, self._roles), self._ensemble(condition)
        with spending(effort) as account:
            return account.noted(continuation(self._dynamics, ensemble, past, rows, do, seed))

    def compile(  # type: ignore[override]
        self, dag: DAG, *, cpds: str = "posterior", condition: Hashable | None = None
    ) -> UnrolledModel:
        """Fit the CPDs of one graph, and return it as a Pyro model that is unrolled over steps."""
        for parent, child in require_dag(dag).edges:
            if child in self.nodes and self.nodes.index(child) not in self._dynamics.drawn:
                raise ValueError(
                    f"The edge {parent!r} -> {child!r} points to an earlier value, or to one that "
                    "never changes. Those have no parents."
                )
        return UnrolledModel(self.fitted.compile(dag, cpds, condition), self._dynamics, self._roles)

    @property
    def model(self) -> NoReturn:
        raise _no_independent_rows("`model`")

    def distribution(self, *arguments: Any, **options: Any) -> NoReturn:
        raise _no_independent_rows("`distribution`")


def _no_independent_rows(call: str) -> ValueError:
    return ValueError(
        f"{call} is a model of independent rows, and these are a series. For a Pyro model over "
        "steps, compile one of the posterior's `dags`, or its `consensus()`."
    )
