"""Predictions, counterfactuals and log probabilities for each row of a table."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

import pandas as pd
import torch

from ..checks import ConvergenceWarning, real_number, warn_caller
from ..seeds import resolve_seed
from ..tensors import distinct_rows
from ..variables.actions import encode_actions
from ..variables.base import plain
from .asked_rows import MAX_ASKED_VALUES, RoleColumns, asked_frame, by_experiment
from .ensemble import Ensemble
from .executor.by_row import RowAnswers, row_answers
from .executor.request import Request
from .executor.trust import check_finite, check_possible
from .queries import Labels, as_asked, position_of

Ensembles = Callable[[Hashable | None], Ensemble]
"""A function that returns the ensemble of a condition."""

# A row's answer is rough if its effective sample size is under `_FEW_DRAWS`. Real data have a few
# outlying rows, so a warning is given only if the share of rough rows exceeds `_ODD_ROWS`.
_FEW_DRAWS, _ODD_ROWS = 5, 0.05


def predicted(
    ensembles: Ensembles,
    roles: RoleColumns,
    rows: Any,
    node: str,
    do: Labels,
    level: float,
    seed: int,
) -> pd.DataFrame:
    """Predict a node from each row's other cells, or with `do` infer its counterfactual value."""
    level, ensemble = real_number("level", level, below=1), ensembles(None)
    variable = ensemble.variables[target := position_of(ensemble, node)]
    frame = asked_frame(rows, ensemble.variables, roles)
    if len(frame) * len(variable.states) > MAX_ASKED_VALUES:
        raise ValueError(
            f"{len(frame):,} rows are too many at once for the {len(variable.states)} states of "
            f"{node!r}: the limit is {MAX_ASKED_VALUES // len(variable.states):,}. Ask in parts."
        )
    if do is None and node in frame:
        # A value that was set is known, and is its own prediction.
        frame = frame.assign(
            **{node: frame[node].where(roles.were_set(frame, ensemble.variables)[:, target])}
        )
    setting = encode_actions(as_asked(ensemble, [target]), do, "do")
    found = _answers(
        ensembles, roles, frame, (target,), None if do is None else setting, level, seed
    )
    if impossible := (found.log_evidence == -torch.inf).nonzero()[:, 0].tolist():
        check_possible(False, f"Row {plain(frame.index[impossible[0]])!r}")
    check_finite(found.values)
    if variable.labelled:
        return pd.DataFrame(found.values.numpy(), frame.index, variable.state_index().rename(node))
    columns = zip(("mean", "lower", "upper"), found.values.numpy().T, strict=True)
    return pd.DataFrame({name: variable.in_units(own) for name, own in columns}, frame.index)


def log_probs(ensembles: Ensembles, roles: RoleColumns, rows: Any, seed: int) -> pd.Series:
    """Compute the log predictive probability of each row's observed cells."""
    frame = asked_frame(rows, ensembles(None).variables, roles)
    found = _answers(ensembles, roles, frame, (), None, 0.5, seed)
    return pd.Series(found.log_evidence.numpy(), frame.index, name="log_prob")


def _answers(
    ensembles: Ensembles,
    roles: RoleColumns,
    frame: pd.DataFrame,
    targets: tuple[int, ...],
    do: Any,
    level: float,
    seed: int,
) -> RowAnswers:
    """Answer each row under its own experiment, and warn if many answers rest on few draws.

    Equal rows are answered once.
    """
    ensemble, seed = ensembles(None), resolve_seed(seed)
    width = max((len(ensemble.variables[v].states) or 3 for v in targets), default=1)
    values, log_evidence, effective = (
        torch.empty(len(frame), *shape, dtype=torch.float64) for shape in ([width], [], [])
    )
    variables = as_asked(ensemble, targets or range(len(ensemble.variables)))
    for condition, rows, seen in by_experiment(frame, ensemble.variables, roles):
        known = bool(seen.were_set.intersection(targets))
        for node in seen.somewhere:
            variables[node].warn_if_far(seen.values[:, node].numpy(), "the rows")
        first, kinds, _ = distinct_rows(seen.values)
        request = Request(targets, seen.take(first), [do or {}], twin=known or do is not None)
        found = row_answers(ensembles(condition), request, level, seed)
        values[rows], log_evidence[rows] = found.values[kinds], found.log_evidence[kinds]
        effective[rows] = found.effective[kinds]
    if (rough := int((effective < _FEW_DRAWS).sum())) > _ODD_ROWS * len(frame):
        message = (
            f"{rough:,} of the {len(frame):,} rows are so unlikely that few draws count, so their "
            "answers are rough. See whether the model fits, with `check`, raise `effort`, or ask "
            "for fewer at once."
        )
        warn_caller(ConvergenceWarning(message))
    return RowAnswers(values, log_evidence, effective)
