"""Labelled answers to questions about interventions."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import torch

from ..checks import listing, node_index, real_number
from ..seeds import resolve_seed
from ..variables.actions import cut_nodes, encode_actions
from ..variables.base import Variable, encode_settings
from .ensemble import Ensemble
from .outcomes import outcomes, world_graphs
from .worlds import Codes

Labels = Mapping[str, Any] | None
"""The values of some variables, by name, as users write `do` and `given`."""


@dataclass(frozen=True, eq=False)
class Effect:
    """How much an intervention changes a state's probability, or a number's mean.

    `draws` holds the change in each drawn graph and set of parameters. It is exactly 0 where the
    graph has no causal path, which has probability `prob_no_path`. `question` has the node, `do`,
    `versus` and the state that were asked about, under the `condition`.
    """

    quantity: str
    draws: np.ndarray = field(repr=False)
    mean: float
    lower: float
    upper: float
    level: float
    prob_no_path: float
    question: tuple[str, Labels, Labels, Hashable | None] = field(repr=False)
    condition: Hashable | None = field(default=None, repr=False)

    def __repr__(self) -> str:
        return (
            f"Change in {self.quantity}: mean {self.mean:.3g}, {self.level:.0%} interval "
            f"[{self.lower:.3g}, {self.upper:.3g}], P(no causal path) = {self.prob_no_path:.2f}"
        )


def encode_question(
    variables: Sequence[Variable], do: Labels, given: Labels
) -> tuple[Codes, Codes]:
    """The codes of an intervention and of evidence."""
    setting, seen = encode_actions(variables, do, "do"), encode_settings(variables, given, "given")
    if both := [variables[node].name for node in setting if node in seen]:
        raise ValueError(f"{listing(both)} cannot be both set (do) and observed (given). Pick one.")
    return setting, seen


def query(
    ensemble: Ensemble, node: str, do: Labels, given: Labels, level: float, seed: int | None
) -> pd.DataFrame:
    """The predictive probability of each state, or the mean of a number, with an interval."""
    position, variable = _variable(ensemble, node)
    level = real_number("level", level, below=1)
    setting, seen = encode_question(ensemble.variables, do, given)
    (outcome,) = outcomes(ensemble, position, [setting], seen, resolve_seed(seed))
    lower, upper = interval(outcome.by_world, outcome.weights, level)
    index = variable.state_index().rename(node) if variable.labelled else pd.Index([node])
    columns = {"mean": outcome.mean.numpy(), "lower": lower, "upper": upper}
    return pd.DataFrame({name: variable.in_units(own) for name, own in columns.items()}, index)


def effect(
    ensemble: Ensemble,
    node: str,
    do: Labels,
    versus: Labels,
    state: Hashable | None,
    level: float,
    seed: int | None,
) -> Effect:
    """The node under `do` less the node under `versus`, world by world."""
    level = real_number("level", level, below=1)
    position, worth, (first, second) = effect_terms(ensemble, node, do, versus, state)
    _, quantity = quantity_of(ensemble.variables[position], state)
    treated, control = outcomes(ensemble, position, [first, second], {}, resolve_seed(seed))
    changed = [v for v in {*first, *second} if first.get(v) != second.get(v)]

    def has_path(graphs: torch.Tensor) -> torch.Tensor:
        families = ensemble.draws.families(graphs)
        return ensemble.ancestors(families, [position], cut_nodes(first) & cut_nodes(second))[
            :, changed
        ].any(1)

    changes = (treated.by_world - control.by_world) @ worth
    changes = changes.where(has_path(world_graphs(ensemble)), 0)
    lower, upper = interval(changes, treated.weights, level).tolist()
    graphs, counts = ensemble.draws.distinct
    no_path = float(counts[~has_path(graphs)].sum()) / len(ensemble.draws)
    mean = float((treated.mean - control.mean) @ worth) if no_path < 1 else 0.0
    question = node, dict(do or {}), dict(versus or {}), state
    return Effect(quantity, changes.numpy(), mean, lower, upper, level, no_path, question)


def effect_terms(
    ensemble: Ensemble, node: str, do: Labels, versus: Labels, state: Hashable | None
) -> tuple[int, torch.Tensor, tuple[Codes, Codes]]:
    """The node's position, what each column of its outcome is worth, and the two interventions."""
    position, variable = _variable(ensemble, node)
    first, second = (
        encode_actions(ensemble.variables, do, "do"),
        encode_actions(ensemble.variables, versus, "versus"),
    )
    return position, quantity_of(variable, state)[0], (first, second)


def _variable(ensemble: Ensemble, node: str) -> tuple[int, Variable]:
    position = node_index([variable.name for variable in ensemble.variables], node, "the query")
    return position, ensemble.variables[position]


def quantity_of(variable: Variable, state: Hashable | None) -> tuple[torch.Tensor, str]:
    """What each column of an outcome adds to the quantity that an effect is about, and its name."""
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
    chosen = torch.arange(len(variable.states)) == variable.code(state, "state")
    return chosen.double(), f"P({variable.name} = {state})"


def interval(values: torch.Tensor, weights: torch.Tensor, level: float) -> np.ndarray:
    """The central interval of each column of weighted [worlds, columns] values."""
    tails = [(1 - level) / 2, (1 + level) / 2]
    return np.quantile(values.numpy(), tails, 0, weights=weights.numpy(), method="inverted_cdf")
