"""Candidate experiments: what they set, how many rows they yield, and what they cost."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from ..checks import node_index, real_number, whole_number
from ..data.conditions import NamedConditions
from ..data.dataset import Dataset
from ..data.new_rows import Do, condition_of
from ..mechanisms.rows import Marginal
from ..models.networks import Networks
from ..models.worlds import Worlds
from ..seeds import torch_generator, uniform
from ..space.problem import Problem
from ..variables.actions import Action, Condition, cut_nodes, encode_actions
from ..variables.base import Variable
from ..variables.codes import all_at_nearest_states
from ..variables.numbers import Numbers

# An experiment's rows are simulated in many worlds, so their number is limited to bound the memory.
MAX_ROWS = 100_000
# A number is set to these quantiles by default: far apart, yet within the bulk of the data.
_QUANTILES = (0.1, 0.9)
# Rounding moves a default setting by at most half this share of the distance between the two.
_ROUNDING = 0.25

DoList = Iterable[Do | str] | None
Rows = int | Sequence[int] | Callable[[Do], int]
Costs = Mapping[str | Condition | None, float] | Sequence[float] | Callable[[Do, int], float] | None


@dataclass(frozen=True)
class Experiment:
    """One candidate experiment, with its number of rows and its cost.

    `do` has the user's names and labels, and `codes` has the same actions by node position and
    code. An experiment that repeats a known condition has that condition's index, and no codes.
    """

    do: Do
    codes: dict[int, Action]
    rows: int
    cost: float
    condition: int | None = None


class Estimate(NamedTuple):
    """A criterion's value for one experiment. Only information gain has bounds."""

    gain: float
    se: float
    lower: float = np.nan
    upper: float = np.nan

    @classmethod
    def of_mean(cls, values: Sequence[float] | np.ndarray) -> Estimate:
        """Estimate the mean of independent values, with its standard error."""
        se = np.std(values, ddof=1) / np.sqrt(len(values)) if len(values) > 1 else np.nan
        return cls(float(np.mean(values)), float(se))


def checked_simulations(simulations: int) -> int:
    return whole_number("simulations", simulations, least=2, most=1_000_000)


def list_experiments(
    data: Dataset, candidates: DoList, rows: Rows, costs: Costs
) -> list[Experiment]:
    """Check the user's candidates. A name stands for that variable at each of its values."""
    if data.timeline is not None:
        raise ValueError(
            "Experiments are compared as batches of independent rows, and this posterior is of a "
            "series, learned with `time`. Compare them with `forecast` or `effect(horizon=...)`."
        )
    if isinstance(candidates, str | Mapping | Condition):
        raise ValueError(f"candidates must be a list, such as [{candidates!r}].")
    dos: list[Any] = []
    again = [Condition(name) for name in data.named.names if name in data.conditions.labels]
    for candidate in [*data.nodes, {}, *again] if candidates is None else candidates:
        dos += _settings_of(data, candidate) if isinstance(candidate, str) else [candidate]
    if not dos:
        raise ValueError("candidates is empty. List at least one; {} means only observing.")
    conditions = [
        data.conditions.index(do.label, "candidates") if isinstance(do, Condition) else None
        for do in dos
    ]
    codes = [
        {} if isinstance(do, Condition) else encode_actions(data.node_variables, do, "candidates")
        for do in dos
    ]
    dos = [do if isinstance(do, Condition) else dict(do or {}) for do in dos]
    counts = [rows(do) for do in dos] if callable(rows) else _one_each("rows", rows, len(dos))
    counts = [whole_number("rows", count, most=MAX_ROWS) for count in counts]
    prices = [real_number("A cost", price) for price in _prices(data, dos, counts, costs)]
    return [
        Experiment(*fields) for fields in zip(dos, codes, counts, prices, conditions, strict=True)
    ]


def _settings_of(data: Dataset, name: str) -> list[Do]:
    """List a variable's default interventions: each state, or a low and a high round number."""
    node = node_index(data.nodes, name, "candidates")
    variable = data.variables[node]
    if variable.labelled:
        return [{name: state} for state in variable.states]
    seen = ~data.missing[:, node]
    low, high = map(Marginal.of(data.values[seen, node], data.counts[seen]).quantile, _QUANTILES)
    values = np.unique([low, high] if low == high else _rounded(variable, low, high))
    return [{name: value} for value in variable.decode(values).tolist()]


def _rounded(variable: Variable, low: float, high: float) -> list[float]:
    """Round two values to a step of 1, 2 or 5 times a power of ten, within the data's range.

    The step is the coarsest that is at most the share `_ROUNDING` of their distance.
    """
    assert isinstance(variable, Numbers)
    exponent = math.floor(math.log10(_ROUNDING * (high - low)))
    step = (
        max(s for s in (1, 2, 5) if s * 10.0**exponent <= _ROUNDING * (high - low) * (1 + 1e-9))
        * 10.0**exponent
    )
    step, (least, most) = max(step, 1) if variable.whole else step, variable.span
    counts = np.clip(
        np.round([low / step, high / step]), math.ceil(least / step), math.floor(most / step)
    )
    return [round(count * step, max(0, -exponent)) for count in counts.tolist()]


def _one_each(name: str, values: Any, count: int) -> list[Any]:
    if not isinstance(values, Iterable) or isinstance(values, str):
        return [values] * count
    if len(values := list(values)) != count:
        raise ValueError(
            f"{name} lists {len(values)} values for {count} candidates. Give one each."
        )
    return values


def _prices(data: Dataset, dos: list[Do], counts: list[int], costs: Costs) -> list[float]:
    if callable(costs):
        return [costs(do, count) for do, count in zip(dos, counts, strict=True)]
    if isinstance(costs, pd.Series) and not pd.api.types.is_integer_dtype(costs.index):
        costs = dict(costs.items())
    if not isinstance(costs, Mapping):
        return _one_each("costs", 1 if costs is None else costs, len(dos))
    for name in costs.keys() - {None}:
        if isinstance(name, Condition):
            data.conditions.index(name.label, "costs")
        else:
            node_index(data.nodes, name, "costs")
    parts: list[list[Any]] = [
        [do] if isinstance(do, Condition) else [*do] if do else [None] for do in dos
    ]
    return [sum(costs.get(part, 1) for part in own) for own in parts]


def possible_outcome(
    problem: Problem, networks: Networks, experiment: Experiment, seed: int
) -> tuple[Problem, int]:
    """Simulate one outcome of an experiment, and add its rows to the problem.

    One seed gives every experiment the same graph and parameters.

    Returns:
        The problem on the old rows followed by the new, and the index of the graph that made them.
    """
    data, ensemble = problem.given, networks.ensemble(experiment.condition)
    generator, nodes = torch_generator(seed, ensemble.device), len(data.nodes)
    graph = (uniform(generator, 1) * len(ensemble.draws)).long().cpu()
    worlds = Worlds(ensemble, ensemble.draws.set_indices(graph), generator)
    noise = uniform(generator, worlds.nodes, 1, experiment.rows)
    values = worlds.simulate(noise, experiment.codes)[:, 0]
    values = all_at_nearest_states(ensemble.variables, values).T
    intervened = torch.zeros(values.shape, dtype=torch.bool)
    intervened[:, list(cut_nodes(experiment.codes))] = True
    if experiment.condition is not None:
        intervened[:, :nodes] |= data.conditions.free_rows[experiment.condition].cpu() == 0
    label, shifted = condition_of(experiment.do)
    names = data.named.names + (() if label is None or label in data.named.names else (label,))
    codes = torch.full((experiment.rows,), -1 if label is None else names.index(label))
    rows = values, intervened, torch.ones_like(values[:, 0]), NamedConditions(names, codes)
    both = data.joined(Dataset(data.variables, data.roles, *rows))
    rules = replace(problem.rules, baseline=data.conditions.labels[problem.shifts.baseline])
    return problem.on(both, rules.knowing(both, {label: shifted} if shifted else {})), int(graph)
