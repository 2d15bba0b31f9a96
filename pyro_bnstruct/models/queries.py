"""Queries of the form P(nodes | do, given), from the user's labels to a labelled table."""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from ..checks import listing, name_list, node_index, real_number, unknown
from ..seeds import resolve_seed
from ..variables.actions import encode_actions
from ..variables.base import Variable
from ..variables.numbers import Numbers
from .ensemble import Ensemble
from .evidence import cases_of
from .executor.outcomes import outcomes
from .executor.request import Request, Seen
from .worlds import Codes

Labels = Mapping[str, Any] | None
"""The values of some variables, by name, as users write `do` and `given`."""

# Every world holds a probability for each joint state, so this limits a query's memory.
MAX_JOINT_STATES = 10_000
# A built-in mechanism in less than the share `_RARE` of the graphs hardly changes an answer, so its
# extrapolation needs no warning. To save work, the share is estimated from `_GRAPHS` graphs.
_RARE, _GRAPHS = 0.05, 500


def encode_question(
    variables: Sequence[Variable], do: Labels, given: Labels, slices: int | None = None
) -> tuple[Codes, list[tuple[float, Seen]]]:
    """Encode the intervention and the cases of the evidence. Refuse a variable that is in both."""
    setting, cases = encode_actions(variables, do, "do"), cases_of(variables, given, slices)
    if both := [variables[node].name for node in cases[0][1] if node in setting]:
        raise ValueError(f"{listing(both)} cannot be both set (do) and observed (given). Pick one.")
    total = sum(chance for chance, _ in cases)
    return setting, [(chance / total, Seen.one_row(len(variables), own)) for chance, own in cases]


def as_asked(ensemble: Ensemble, nodes: Collection[int]) -> tuple[Variable, ...]:
    """Return the variables, with the ranges that apply to a question about these nodes.

    A numeric variable that affects the nodes only through the user's own mechanisms gets an
    unbounded range. None of its values then warns, since the user has said how those extrapolate.
    """
    if not ensemble.own:
        return ensemble.variables
    draws = ensemble.draws
    parent_sets = draws.set_indices(draws.spread(_GRAPHS))
    used = parent_sets[ensemble.ancestors(parent_sets, nodes, ())]
    children, parents = draws.children[used], draws.parents[used]
    own = torch.isin(children, children.new_tensor(list(ensemble.own)))
    counts = [torch.bincount(parents[o].flatten(), minlength=draws.nodes + 1) for o in (own, ~own)]
    trusted = (counts[0] > 0) & (counts[1] < _RARE * len(parent_sets))
    return tuple(
        replace(v, span=(-math.inf, math.inf)) if trusted[node] and isinstance(v, Numbers) else v
        for node, v in enumerate(ensemble.variables)
    )


def query(
    ensemble: Ensemble,
    nodes: str | Sequence[str],
    do: Labels,
    given: Labels,
    level: float,
    seed: int | None,
) -> pd.DataFrame:
    """Tabulate each joint state's probability, or each numeric node's mean, with intervals."""
    level = real_number("level", level, below=1)
    targets = tuple(position_of(ensemble, node) for node in name_list(nodes))
    variables = [ensemble.variables[target] for target in targets]
    index = _outcome_index(variables)
    setting, cases = encode_question(as_asked(ensemble, targets), do, given)
    # One seed gives every case the same worlds.
    seed = resolve_seed(seed)
    found = [
        (p, outcomes(ensemble, Request(targets, seen, [setting]), seed)[0]) for p, seen in cases
    ]
    mean, by_world, weights = (
        torch.stack([chance * getattr(own, name) for chance, own in found]).sum(0)
        for name in ("mean", "by_world", "weights")
    )
    table = np.vstack([mean.numpy(), interval(by_world, weights, level)])
    columns = ["mean", "lower", "upper"]
    if variables[0].labelled:
        return pd.DataFrame(table.T, index, columns)
    rows = [list(v.in_units(own)) for v, own in zip(variables, table.T, strict=True)]
    return pd.DataFrame(rows, index, columns)


def _outcome_index(variables: list[Variable]) -> pd.Index:
    names = [variable.name for variable in variables]
    if not names or len(set(names)) < len(names):
        raise ValueError(f"A query takes one variable, or a list of different ones, not {names}.")
    if not any(variable.labelled for variable in variables):
        return pd.Index(names)
    if numbers := [variable.name for variable in variables if not variable.labelled]:
        raise ValueError(
            "One table cannot hold both the chances of labels and the means of "
            f"{listing(numbers)}. Ask for the numbers apart, with the labels' states in `given`."
        )
    if (states := math.prod(len(variable.states) for variable in variables)) > MAX_JOINT_STATES:
        raise ValueError(
            f"{listing(names, 10)} have {states:,} joint states, and the limit is "
            f"{MAX_JOINT_STATES:,}. Ask about fewer at once."
        )
    indexes = [variable.state_index().rename(variable.name) for variable in variables]
    return pd.MultiIndex.from_product(indexes) if indexes[1:] else indexes[0]


def position_of(ensemble: Ensemble, node: str) -> int:
    return node_index([variable.name for variable in ensemble.variables], node, "the query")


def quantity_of(variable: Variable, state: Hashable | None) -> tuple[torch.Tensor, str]:
    """Define the quantity that an effect is about, such as `P(sick = yes)` or `E[weight]`.

    Returns:
        The weights that turn the variable's state probabilities, or its mean, into that quantity,
        and the quantity's name.
    """
    if not variable.labelled:
        if state is not None:
            raise ValueError(f"{variable.name!r} is a number and has no states. Leave out `state`.")
        return torch.ones(1, dtype=torch.float64), f"E[{variable.name}]{variable.unit_note}"
    if state is None and variable.levels and len(variable.states) > 2:
        return torch.tensor(variable.levels, dtype=torch.float64), f"E[{variable.name}]"
    if state is None and len(variable.states) > 2:
        raise ValueError(
            f"Say which state of {variable.name!r} the effect is on, with `state`: "
            f"{listing(variable.states)}."
        )
    state = variable.states[-1] if state is None else state
    if not isinstance(state, Hashable) or state not in variable.states:
        raise unknown("state", state, variable.states, f"state for {variable.name!r}")
    chosen = torch.arange(len(variable.states)) == variable.states.index(state)
    return chosen.double(), f"P({variable.name} = {state})"


def interval(values: torch.Tensor, weights: torch.Tensor, level: float) -> np.ndarray:
    """Compute the central interval of each column of weighted [worlds, columns] values."""
    tails = [(1 - level) / 2, (1 + level) / 2]
    return np.quantile(values.numpy(), tails, 0, weights=weights.numpy(), method="inverted_cdf")
