"""The questions that a posterior and a compiled model both answer."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias, overload

import numpy as np
import pandas as pd

from ..checks import name_list
from ..effort import spending
from ..entry import entry_point
from ..variables.base import plain
from . import prediction, queries
from .asked_rows import RoleColumns, asked_frame
from .distribution import TableDistribution
from .effects.contrast import Contrast
from .effects.effect import Effect
from .effects.questions import EffectQuestion, by_horizon
from .effects.study import Study
from .ensemble import Ensemble
from .explanations.mediation import mediation
from .explanations.root_causes import root_causes
from .queries import Labels
from .simulation import simulate

Given: TypeAlias = Labels | pd.Series | pd.DataFrame
"""Evidence, as a dict or as one row of a table."""


@entry_point
class Answers(ABC):
    """The queries, effects and predictions of a posterior or of a compiled model.

    Each answer accounts for the uncertainty about the graph and its parameters. `do` maps a
    variable to a value, a `Shift`, a `Scale` or a Pyro distribution. `given` maps it to a value, or
    to a Pyro distribution if the evidence is uncertain (Jeffrey's rule). What a question had to
    approximate within its `effort` is listed in the result's `attrs["approximations"]`, or in
    `.approximations` of an `Effect` or a distribution.

    The examples of the methods use the `data` and the `posterior` of this one.

    Example:
        >>> data = bns.datasets.asia().simulate(500, seed=0)[["smoke", "lung", "bronc", "dysp"]]
        >>> posterior = bns.learn(data, method="exact", seed=0)
    """

    _roles = RoleColumns()

    @abstractmethod
    def _ensemble(self, condition: Hashable | None) -> Ensemble:
        """Return the graphs and their CPDs under a condition, or for None under the baseline."""

    def _study(self, condition: Hashable | None) -> Study | None:
        """Return the data that effects can be estimated from by adjustment, if there are any."""
        return None

    def _best_question(self, study: Study, contrast: Contrast, adjusts: bool) -> str | None:
        """Ask for the order that would do most to settle an effect, if it hangs on one."""
        return None

    def _at_horizon(self, question: EffectQuestion, horizon: int) -> EffectQuestion:
        """Move the outcome of a question so many steps on."""
        raise ValueError("`horizon` needs a posterior that was learned with `time`.")

    def _as_rows(self, rows: Any) -> Any:
        """Add to a user's rows any columns that follow from them."""
        return rows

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
        """Compute P(node | do, given), with a credible interval.

        Args:
            node: the variable to ask about, or a list of variables that are all labelled or all
                numeric.
            do: the intervention, as `{variable: value}`.
            given: the evidence, as `{variable: value}` or as one row of a table. A row's missing
                cells are ignored, as are its cells of the variables in `node` and `do`.
            condition: the condition whose mechanisms are used. The default is the condition that
                `given` names, or else the baseline.
            level: the probability of the interval.
            effort: multiplies the work that the call may spend.
            seed: fixes the random draws.

        Returns:
            A DataFrame of `mean`, `lower` and `upper`, with a row for the probability of each
            state, or of each joint state of a list. A numeric variable has one row, which holds its
            expected value and the interval of that expectation.

        Example:
            >>> table = posterior.query("dysp", do={"bronc": "yes"}, given={"smoke": "no"}, seed=0)
            >>> list(table.columns)
            ['mean', 'lower', 'upper']
            >>> bool(table.loc["yes", "mean"] > 0.5)
            True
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
        horizon: int | None = None,
        state: Hashable | None = None,
        condition: Hashable | None = None,
        level: float = 0.9,
        effort: float = 1.0,
        seed: int | None = None,
    ) -> Effect: ...

    @overload
    def effect(self, node: str, *, do: Labels, by: str, **options: Any) -> pd.DataFrame: ...

    @overload
    def effect(
        self, node: str, *, do: Labels, horizon: Iterable[int], **options: Any
    ) -> pd.DataFrame: ...

    def effect(  # type: ignore[misc]
        self,
        node: str,
        *,
        do: Labels,
        versus: Labels = None,
        given: Given = None,
        by: str | None = None,
        horizon: int | Iterable[int] | None = None,
        state: Hashable | None = None,
        condition: Hashable | None = None,
        level: float = 0.9,
        effort: float = 1.0,
        seed: int | None = None,
    ) -> Effect | pd.DataFrame:
        """Estimate the causal effect on `node` of the intervention `do`, compared with `versus`.

        Each drawn graph says what to adjust for, and a flexible regression estimates the size of
        the effect. Where the network's mechanisms are the better estimator, they are used instead,
        and the result says so.

        Args:
            node: the outcome.
            do, versus: the two interventions. By default, `versus` sets nothing.
            given: restricts the effect to the units that would show these values without an
                intervention. If it includes the treatment, the result is the effect on the treated.
            by: a variable whose states, or quartiles, each get an effect of their own.
            horizon: in a series, how many steps after the intervention the outcome is taken. The
                intervention lasts for one step. A list or a range gives the effect at each.
            state: the state of `node` whose probability is compared. By default the effect is on
                the second of two states, or on the mean of a numeric variable or of ordinal
                numbers.
            condition: the condition whose mechanisms are used, in place of the baseline's.
            level: the probability of the interval.
            effort: multiplies the work that the call may spend.
            seed: fixes the random draws.

        Returns:
            An `Effect`. With `by`, it is a DataFrame of `mean`, `lower` and `upper`, which has a
            row for each group and then rows for their differences. With several horizons, it has a
            row for each.

        Example:
            >>> effect = posterior.effect(
            ...     "dysp", state="yes", do={"bronc": "yes"}, versus={"bronc": "no"}, seed=0
            ... )
            >>> effect.quantity
            'P(dysp = yes)'
        """
        if by is not None and by == self._roles.conditions:
            raise ValueError(f"{by!r} names the conditions. Ask about each with condition=.")
        given, condition = self._evidence(given, condition, [node, by], do, versus)
        question = self._about_effect(node, do, versus, state, condition)
        asked = given, condition, level, seed, self._best_question
        with spending(effort) as account:
            if isinstance(horizon, Iterable):
                if by is not None:
                    raise ValueError("`by` takes one horizon at a time.")
                effects = {k: self._at_horizon(question, k).effect(*asked) for k in horizon}
                return account.noted(by_horizon(effects, node))
            question = question if horizon is None else self._at_horizon(question, horizon)
            if by is None:
                return question.effect(*asked)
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
        """Estimate the conditional average treatment effect among the units like each row.

        Only a row's pre-treatment cells are used, and any of them may be missing. Its outcome and
        its mediators play no part; `counterfactual` is the call that uses those.

        Args:
            rows: the units to estimate the effect for.
            node: the outcome.
            do, versus: the two interventions. By default, `versus` sets nothing.
            state: the state of `node` whose probability is compared, as in `effect`.
            condition: the condition whose mechanisms are used for all rows. By default, each row is
                judged under its own condition.
            level: the probability of the interval.
            effort: multiplies the work that the call may spend.
            seed: fixes the random draws.

        Returns:
            A DataFrame of the effect's `mean`, `lower` and `upper`, on the index of `rows`.

        Example:
            >>> arms = {"do": {"bronc": "yes"}, "versus": {"bronc": "no"}}
            >>> posterior.row_effects(data.head(5), "dysp", state="yes", **arms).shape
            (5, 3)
        """
        about = partial(self._about_effect, node, do, versus, state)
        frame = asked_frame(self._as_rows(rows), about(None).variables, roles := self._roles)
        with spending(effort) as account:
            if condition is not None or roles.conditions not in frame or frame.empty:
                return account.noted(about(condition).by_row(frame, roles, level, seed))
            labels, parts = frame[roles.conditions].reset_index(drop=True), []
            for label, own in labels.groupby(labels, dropna=False, observed=True, sort=False):
                question = about(None if _is_blank(label) else plain(label))
                found = question.by_row(frame.iloc[own.index], roles, level, seed)
                parts.append(found.set_axis(own.index))
            return account.noted(pd.concat(parts).sort_index().set_axis(frame.index))

    def mediation(
        self,
        node: str,
        *,
        do: Labels,
        versus: Labels = None,
        through: str | Sequence[str],
        state: Hashable | None = None,
        condition: Hashable | None = None,
        level: float = 0.9,
        effort: float = 1.0,
        seed: int | None = None,
    ) -> pd.DataFrame:
        """Split an effect into its natural direct part, and the part through some mediators.

        The direct part is the effect with each unit's mediators held at the values that they would
        have under `versus`. The indirect part is the rest. If the treatment affects a confounder of
        mediator and outcome, the call warns, and says so in the result's `attrs["assumptions"]`.

        Args:
            node: the outcome.
            do, versus: the two interventions. By default, `versus` sets nothing.
            through: the mediator, or a list of several, which count together.
            state: the state of `node` whose probability is compared, as in `effect`.
            condition: the condition whose mechanisms are used, in place of the baseline's.
            level: the probability of the intervals.
            effort: multiplies the work that the call may spend.
            seed: fixes the random draws.

        Returns:
            A DataFrame of `mean`, `lower` and `upper`, with the rows `total`, `direct` and
            `indirect`.

        Example:
            >>> arms = {"do": {"smoke": "yes"}, "versus": {"smoke": "no"}}
            >>> posterior.mediation("dysp", **arms, through="bronc", seed=0).index.tolist()
            ['total', 'direct', 'indirect']
        """
        question = self._about_effect(node, do, versus, state, condition)
        with spending(effort) as account:
            return account.noted(mediation(question, through, level, seed))

    def root_causes(
        self,
        rows: pd.DataFrame,
        node: str,
        *,
        condition: Hashable | None = None,
        effort: float = 1.0,
        seed: int = 0,
    ) -> pd.DataFrame:
        """Tell, for each row, which variables' own noise made `node` unusual.

        A variable is blamed only for what its parents do not explain of it, and only as far as that
        reaches the node. So neither a symptom of the node nor a variable that passes a fault on is.

        Args:
            rows: the unusual rows. Cells and whole columns may be missing.
            node: the variable that is unusual in them.
            condition: the condition whose mechanisms are the usual ones, by default the baseline.
            effort: multiplies the work that the call may spend.
            seed: fixes the random draws.

        Returns:
            A DataFrame on the index of `rows`, with a column for each variable. It holds that
            variable's share of the node's distance from its mean, or for a label of the chance of
            the state that it has. A row sums to 1, or is NaN if it lacks the node.

        Example:
            >>> shares = posterior.root_causes(data.head(5), "dysp")
            >>> shares.shape, shares.sum(axis=1).round(6).unique().tolist()
            ((5, 4), [1.0])
        """
        ensemble, rows = self._ensemble(condition), self._as_rows(rows)
        with spending(effort) as account:
            return account.noted(root_causes(ensemble, self._roles, rows, node, seed))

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
        """Simulate one possible experiment, whose rows share one draw of graph and parameters.

        Args:
            rows: the number of rows.
            do: the intervention, as `{variable: value}`.
            given: the evidence, as `{variable: value}` or as one row of a table. Both the draw of
                graph and parameters and every row are conditioned on it.
            condition: the condition whose mechanisms are used, in place of the baseline's.
            effort: multiplies the work that the call may spend.
            seed: fixes the random draws.

        Returns:
            A DataFrame with a column for each variable, in the labels and units of the data.

        Example:
            >>> rows = posterior.simulate(100, do={"smoke": "no"}, seed=0)
            >>> rows.shape, set(rows["smoke"])
            ((100, 4), {'no'})
        """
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
        """Predict `node` in each row from the row's other cells.

        Args:
            rows: the rows to predict for. Cells and whole columns may be missing. Their own values
                of `node` are ignored, unless an intervention set them.
            node: the variable to predict.
            level: the probability of a numeric variable's prediction interval.
            effort: multiplies the work that the call may spend.
            seed: fixes the random draws.

        Returns:
            A DataFrame on the index of `rows`. It has a column for the probability of each state,
            or for a numeric variable the `mean`, `lower` and `upper` of a new value.

        Example:
            >>> probs = posterior.predict(data[["smoke", "dysp"]].head(5), "bronc")
            >>> probs.shape, sorted(probs.columns)
            ((5, 2), ['no', 'yes'])
        """
        with spending(effort) as account:
            return account.noted(
                prediction.predicted(
                    self._ensemble, self._roles, self._as_rows(rows), node, None, level, seed
                )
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
        """Infer what `node` would have been in these same units under an intervention.

        It follows Pearl's three steps of abduction, action and prediction. It assumes rank
        preservation: a unit keeps its quantile in each variable's conditional distribution.

        Args:
            rows: the units as they were observed. Cells and whole columns may be missing.
            node: the variable to ask about.
            do: the intervention, as `{variable: value}`.
            level: the probability of a numeric variable's interval.
            effort: multiplies the work that the call may spend.
            seed: fixes the random draws.

        Returns:
            A DataFrame on the index of `rows`. It has a column for the probability of each state,
            or for a numeric variable its `mean`, `lower` and `upper`.

        Example:
            >>> smokers = data[data["smoke"] == "yes"].head(3)
            >>> posterior.counterfactual(smokers, "bronc", do={"smoke": "no"}).shape
            (3, 2)
        """
        do = {} if do is None else do
        with spending(effort) as account:
            return account.noted(
                prediction.predicted(
                    self._ensemble, self._roles, self._as_rows(rows), node, do, level, seed
                )
            )

    def log_prob(self, rows: pd.DataFrame, *, effort: float = 1.0, seed: int = 0) -> pd.Series:
        """Compute the log predictive probability of each row's observed cells.

        Args:
            rows: the rows to evaluate. Missing cells and columns are integrated out. A cell that an
                intervention set informs its descendants, but adds no term of its own.
            effort: multiplies the work that the call may spend.
            seed: fixes the random draws.

        Returns:
            A Series on the index of `rows`.

        Example:
            >>> log_probs = posterior.log_prob(data.head(5))
            >>> bool((log_probs < 0).all())
            True
        """
        with spending(effort) as account:
            return account.noted(
                prediction.log_probs(self._ensemble, self._roles, self._as_rows(rows), seed)
            )

    def distribution(
        self,
        rows: int,
        *,
        do: Labels = None,
        condition: Hashable | None = None,
        effort: float = 1.0,
    ) -> TableDistribution:
        """Build the Pyro distribution of a table whose rows share one graph and its parameters.

        Args:
            rows: the number of rows in a table.
            do: the intervention, as `{variable: value}`. Tensors in it keep their gradients, and
                their broadcast shape is the distribution's batch shape.
            condition: the condition whose mechanisms are used, in place of the baseline's.
            effort: multiplies the work that the call may spend.

        Returns:
            A distribution with the event shape [rows, variables]. Its `variables` name the columns,
            and a labelled column holds integer codes that index its `states`.

        Example:
            >>> tables = posterior.distribution(10, do={"smoke": torch.tensor([0, 1])})
            >>> sample = tables.sample()
            >>> sample.shape, tables.log_prob(sample).shape
            (torch.Size([2, 10, 4]), torch.Size([2]))
        """
        return TableDistribution.of(self._ensemble(condition), rows, do, effort)

    def _evidence(
        self, given: Given, condition: Hashable | None, *asked: Any
    ) -> tuple[Labels, Hashable | None]:
        """Turn `given` into a dict of evidence, and find the condition of the question.

        A row stands for its observed cells, apart from those of the `asked` variables, which the
        question is about or sets. The row's own condition is used unless the caller names one.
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
