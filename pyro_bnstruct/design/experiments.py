"""Candidate experiments: what they set, how many rows they yield, and what they cost."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from ..checks import node_index, real_number, whole_number
from ..data.dataset import Dataset
from ..mechanisms.rows import Marginal
from ..models.ensemble import Ensemble
from ..models.worlds import Worlds
from ..seeds import torch_generator, uniform
from ..variables.base import encode_settings

MAX_ROWS = 100_000
_QUANTILES = (0.1, 0.9)

Do = dict[str, Any]
DoList = Iterable[Mapping[str, Any] | str] | None
Rows = int | Sequence[int] | Callable[[Do], int]
Costs = Mapping[str | None, float] | Sequence[float] | Callable[[Do, int], float] | None


@dataclass(frozen=True)
class Experiment:
    """`do` is in the user's labels, and `codes` is the same by position and code."""

    do: Do
    codes: dict[int, float]
    rows: int
    cost: float


class Estimate(NamedTuple):
    """A criterion's value for one experiment. Only information gain has bounds."""

    gain: float
    se: float
    lower: float = np.nan
    upper: float = np.nan

    @classmethod
    def of_mean(cls, values: Sequence[float] | np.ndarray) -> Estimate:
        """From independent values."""
        se = np.std(values, ddof=1) / np.sqrt(len(values)) if len(values) > 1 else np.nan
        return cls(float(np.mean(values)), float(se))


def checked_simulations(simulations: int) -> int:
    return whole_number("simulations", simulations, least=2, most=1_000_000)


def list_experiments(
    data: Dataset, candidates: DoList, rows: Rows, costs: Costs
) -> list[Experiment]:
    """Check the user's candidates. A name stands for that variable at each of its values."""
    if isinstance(candidates, str | Mapping):
        raise ValueError(f"candidates must be a list, such as [{candidates!r}].")
    dos: list[Any] = []
    for candidate in [*data.nodes, {}] if candidates is None else candidates:
        dos += _settings_of(data, candidate) if isinstance(candidate, str) else [candidate]
    if not dos:
        raise ValueError("candidates is empty. List at least one; {} means only observing.")
    codes = [encode_settings(data.variables, do, "candidates") for do in dos]
    dos = [dict(do or {}) for do in dos]
    counts = [rows(do) for do in dos] if callable(rows) else _one_each("rows", rows, len(dos))
    counts = [whole_number("rows", count, most=MAX_ROWS) for count in counts]
    prices = [real_number("A cost", price) for price in _prices(data, dos, counts, costs)]
    return [Experiment(*fields) for fields in zip(dos, codes, counts, prices, strict=True)]


def _settings_of(data: Dataset, name: str) -> list[Do]:
    node = node_index(data.nodes, name, "candidates")
    variable = data.variables[node]
    if variable.labelled:
        return [{name: state} for state in variable.states]
    seen = ~data.missing[:, node]
    values = np.unique(
        [*map(Marginal.of(data.values[seen, node], data.counts[seen]).quantile, _QUANTILES)]
    )
    return [{name: value} for value in variable.decode(values).tolist()]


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
        node_index(data.nodes, name, "costs")
    return [sum(costs.get(name, 1) for name in do) if do else costs.get(None, 1) for do in dos]


def possible_outcome(
    data: Dataset, ensemble: Ensemble, experiment: Experiment, seed: int
) -> tuple[Dataset, int]:
    """The old rows followed by one simulated outcome, and the graph that produced it.

    One seed gives every experiment the same graph and parameters.
    """
    generator = torch_generator(seed, ensemble.device)
    graph = (uniform(generator, 1) * len(ensemble.draws)).long().cpu()
    worlds = Worlds(ensemble, ensemble.draws.families(graph), generator)
    noise = uniform(generator, worlds.nodes, 1, experiment.rows)
    values = worlds.simulate(noise, experiment.codes)[:, 0].T
    intervened = torch.zeros_like(values, dtype=torch.bool)
    intervened[:, list(experiment.codes)] = True
    return data.joined(
        Dataset(data.variables, values, intervened, torch.ones_like(values[:, 0]))
    ), int(graph)
