"""Forecasts and simulated continuations of a series."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch

from ...checks import real_number, whole_number
from ...data.coding import decode_rows, encoded
from ...effort import allowed, approximated
from ...seeds import resolve_seed, torch_generator
from ...variables.actions import encode_actions
from ...variables.base import Variable, by_position
from ...variables.codes import as_numbers
from ..ensemble import Ensemble
from ..executor.trust import check_finite
from ..queries import Labels
from ..worlds import Codes
from .history import History
from .rollout import Dynamics, Rollout, Row

# A forecast runs this many worlds, with so many pairs of paths in each. Each tail of a 90% interval
# then holds 200 paths.
_WORLDS, _PAIRS = 1000, 2
# A large panel gets fewer worlds, so that a step has about this many values, but no fewer than so
# many. Its units are run in parts of that size.
_VALUES, _FEWEST_WORLDS = 1 << 23, 100
# This limits the memory of a result.
MAX_FORECAST_VALUES = 1 << 24


def forecast(
    dynamics: Dynamics,
    ensemble: Ensemble,
    history: History,
    steps: int,
    do: Labels,
    level: float,
    seed: int | None,
) -> pd.DataFrame:
    """Tabulate each variable's mean and interval at each of the next steps, for each unit."""
    level, units = real_number("level", level, below=1), len(history.ends.units)
    dos, size = _by_step(ensemble, history, steps, do), 2 * _PAIRS * len(ensemble.variables)
    count = int(max(_FEWEST_WORLDS, min(allowed(_WORLDS), allowed(_VALUES) / size / units)))
    if count < _WORLDS:
        approximated(f"The intervals rest on {count:,} draws of graph and parameters")
    generator = torch_generator(resolve_seed(seed), ensemble.device)
    rollout = Rollout(dynamics, ensemble, count, generator)
    rollout.worlds.warn_if_unlearned(set.intersection(*map(set, dos)))
    parts, each = [], max(1, _VALUES // (size * count))
    for first in range(0, units, each):
        rows = rollout.after(history.of_units(slice(first, first + each)), dos, _PAIRS)
        parts.append(
            torch.stack([_summary(rollout, *own, level) for own in zip(rows, dos, strict=True)], 1)
        )
    check_finite(figures := torch.cat(parts))

    names = [name for v in dynamics.timeline.varying for name in _names(ensemble.variables[v])]
    levels: dict[Any, Any] = {"step": range(1, len(dos) + 1), "variable": names}
    if (labels := history.ends.keys.units) is not None:
        levels = {labels.name: labels} | levels
    codes = np.indices([len(own) for own in levels.values()]).reshape(len(levels), -1)
    index = pd.MultiIndex(list(levels.values()), codes, names=list(levels))
    table = pd.DataFrame(figures.view(-1, 3).cpu().numpy(), index, ["mean", "lower", "upper"])
    table.attrs["level"] = level
    return table


def continuation(
    dynamics: Dynamics,
    ensemble: Ensemble,
    history: History,
    steps: int,
    do: Labels,
    seed: int | None,
) -> pd.DataFrame:
    """Simulate the next steps of each unit in one world, in the form of the user's table."""
    dos, ends = _by_step(ensemble, history, steps, do), history.ends
    rollout = Rollout(dynamics, ensemble, 1, torch_generator(resolve_seed(seed), ensemble.device))
    rollout.worlds.warn_if_unlearned(set.intersection(*map(set, dos)))
    columns = dynamics.of_series
    rows = [torch.stack([row[v][0] for v in columns], 1) for row in rollout.after(history, dos, 0)]
    check_finite(values := torch.stack(rows, 1).flatten(0, 1))
    table = decode_rows([ensemble.variables[column] for column in columns], values)
    keys = ends.following(len(dos)).keys
    own = pd.DataFrame({key.name: key for key in (keys.units, keys.times) if key is not None})
    return pd.concat([own, table.drop(columns=keys.names, errors="ignore")], axis=1)


def _by_step(ensemble: Ensemble, history: History, steps: int, do: Labels) -> list[Codes]:
    """Encode the intervention of each step. A list has a value for each, or None to set none."""
    variables = ensemble.variables
    most = MAX_FORECAST_VALUES // (len(variables) * len(history.ends.units))
    steps, plans = whole_number("steps", steps, most=most), {}
    for node, plan in by_position(variables, do, "do").items():
        is_list = isinstance(plan, list | np.ndarray | pd.Series | range)
        if is_list and len(plan) > steps:
            raise ValueError(
                f"do gives {variables[node].name!r} {len(plan)} values for {steps} steps."
            )
        plans[variables[node].name] = list(plan) if is_list else [plan] * steps
    return [encode_actions(variables, _at(plans, step), "do") for step in range(steps)]


def _at(plans: Mapping[str, list[Any]], step: int) -> dict[str, Any]:
    values = {name: plan[step] for name, plan in plans.items() if step < len(plan)}
    return {name: value for name, value in values.items() if pd.isna(value) is not True}


def _is_amount(variable: Variable) -> bool:
    return not variable.labelled or (variable.levels is not None and len(variable.states) > 2)


def _names(variable: Variable) -> list[str]:
    """Name a variable's rows in a forecast. The mean of 0 and 1 is the last state's probability."""
    if _is_amount(variable) or variable.states == (0, 1):
        return [variable.name]
    return [f"{variable.name}={state}" for state in variable.states]


def as_forecast(variables: Sequence[Variable], rows: pd.DataFrame, name: str) -> np.ndarray:
    """Give the values that these rows have of what a forecast lists under this name."""
    variable = next(own for own in variables if name in _names(own))
    codes = torch.from_numpy(encoded(variable, rows[variable.name]))
    if _is_amount(variable):
        values = as_numbers(variable, codes.nan_to_num(0))
    else:
        values = (codes == len(variable.states) - 1 - _names(variable)[::-1].index(name)).double()
    return values.where(~codes.isnan(), torch.nan).numpy()


def _summary(rollout: Rollout, row: Row, do: Codes, level: float) -> torch.Tensor:
    """Give the [units, names, 3] means and intervals of one step."""
    parts = []
    for node in rollout.dynamics.timeline.varying:
        if _is_amount(variable := rollout.worlds.variables[node]):
            parts.append(as_numbers(variable, row[node])[..., None])
        else:
            parts.append(rollout.chances(row, node, do)[..., -len(_names(variable)) :])
    paths = torch.cat(parts, 2).unflatten(1, (2 * _PAIRS, -1)).flatten(0, 1)
    places = [min(len(paths) - 1, int(tail / 2 * len(paths))) for tail in (1 - level, 1 + level)]
    return torch.stack([paths.mean(0), *paths.sort(0).values[places]], -1)
