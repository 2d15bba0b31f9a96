"""Which action moves an outcome most?"""

from __future__ import annotations

from collections.abc import Hashable

import pandas as pd
import torch

from ..checks import node_index, real_number
from ..devices import own_devices
from ..models.executor.outcomes import WORLDS, Outcome, outcomes
from ..models.executor.request import Request, Seen
from ..models.queries import interval, quantity_of
from ..posterior.posterior import GraphPosterior
from ..seeds import resolve_seed
from .experiments import DoList, list_experiments

# A variable that is less likely to be a cause of the outcome is no default candidate.
_POSSIBLE_CAUSE = 0.01
# Outcomes that are this close, as a share of their range, differ by rounding alone.
_TIED = 1e-9
# Conditions are compared in the same graphs, all of which must then be fitted.
_SHARED_GRAPHS = 500


@own_devices
def best_interventions(
    posterior: GraphPosterior,
    node: str,
    *,
    state: Hashable | None = None,
    candidates: DoList = None,
    lowest: bool = False,
    level: float = 0.9,
    seed: int | None = None,
) -> pd.DataFrame:
    """Candidates by the mean of `node` or its chance of `state`, the highest first unless `lowest`.

    Columns are `do`, `mean`, `lower`, `upper`, and `prob_best`: the probability, over graphs and
    parameters, that no other does better. Candidates that do equally well share it.
    `candidates` are as for `rank_interventions`; by default the possible causes and `{}`.
    """
    data, level = posterior.dataset, real_number("level", level, below=1)
    position = node_index(data.nodes, node, "best_interventions")
    worth, _ = quantity_of(data.variables[position], state)
    if candidates is None:
        causes = posterior.ancestor_probs()[node]
        candidates = [*causes.index[causes >= _POSSIBLE_CAUSE], {}]
    experiments, seed = list_experiments(data, candidates, 1, None), resolve_seed(seed)
    found: dict[int, Outcome] = {}
    conditions, worlds = list(dict.fromkeys(e.condition for e in experiments)), None
    if len(conditions) > 1:
        graphs = posterior.fitted.networks.draws.spread(_SHARED_GRAPHS)
        worlds = graphs.repeat(WORLDS // len(graphs))
    for condition in conditions:
        places = [i for i, e in enumerate(experiments) if e.condition == condition]
        ensemble = posterior.fitted.networks.ensemble(condition)
        nothing = Seen.one_row(len(ensemble.variables), {})
        request = Request((position,), nothing, [experiments[i].codes for i in places])
        found |= zip(places, outcomes(ensemble, request, seed, worlds=worlds), strict=True)
    ordered = [found[place] for place in range(len(experiments))]
    by_world = torch.stack([outcome.by_world @ worth for outcome in ordered], 1)
    merits = -by_world if lowest else by_world
    best = (merits >= merits.amax(1, keepdim=True) - _TIED * merits.abs().max()).double()
    lower, upper = interval(by_world, torch.ones(len(by_world)), level)
    means, variable = (
        torch.stack([outcome.mean @ worth for outcome in ordered]).numpy(),
        data.variables[position],
    )
    table = pd.DataFrame(
        {"do": pd.Series([experiment.do for experiment in experiments], dtype=object)}
    )
    table = table.assign(
        **{
            k: variable.in_units(v)
            for k, v in {"mean": means, "lower": lower, "upper": upper}.items()
        }
    )
    table["prob_best"] = (best / best.sum(1, keepdim=True)).mean(0).numpy()
    return table.sort_values("mean", ascending=lowest, kind="stable", ignore_index=True)
