"""Ranking interventions by how far they move an outcome."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from ..checks import node_index, real_number
from ..effort import spending
from ..entry import entry_point
from ..models.effects.adjustment import Adjustment
from ..models.effects.choice import estimator_for, even_worlds
from ..models.effects.contrast import Contrast, Draws, Subgroup
from ..models.executor.outcomes import WORLDS, outcomes
from ..models.executor.request import Request, Seen
from ..models.queries import interval, quantity_of
from ..posterior.posterior import GraphPosterior
from ..seeds import child_seed, resolve_seed
from .experiments import DoList, Experiment, list_experiments

# A variable is a default candidate only if it is at least this likely to be an ancestor of the
# outcome. Setting any other would almost surely change nothing.
_POSSIBLE_CAUSE = 0.01
# Outcomes that are this close, as a share of the largest magnitude, differ by rounding alone.
_TIED = 1e-9
# Conditions are compared in the same graphs. Each must be fitted, so their number is limited.
_SHARED_GRAPHS = 500
# All candidates together get the work of this many calls of `effect`. If that leaves only rough
# estimates, this many of the leading variables are then estimated in full.
_FULL_EFFECTS = 3


@entry_point
def best_interventions(
    posterior: GraphPosterior,
    node: str,
    *,
    state: Hashable | None = None,
    candidates: DoList = None,
    lowest: bool = False,
    level: float = 0.9,
    effort: float = 1.0,
    seed: int | None = None,
) -> pd.DataFrame:
    """Rank interventions by the mean of an outcome, or by its probability of a state.

    The differences between candidates are those that `effect` gives. With many candidates on a
    large table, that holds for those on the three leading variables, and the rest get a quicker
    linear adjustment.

    Args:
        posterior: the posterior to average over.
        node: the outcome.
        state: the state whose probability is compared, for an outcome with labels.
        candidates: the interventions, as `rank_interventions` takes them. The default is the
            outcome's possible causes, and `{}` for doing nothing.
        lowest: whether the lowest outcome is best, instead of the highest.
        level: the probability that the credible intervals cover.
        effort: a factor on the work that the call may spend. What had to be approximated is listed
            in the result's `attrs["approximations"]`.
        seed: fixes the result.

    Returns:
        A table, best first, of `do`, `mean`, the interval's `lower` and `upper`, and `prob_best`:
        the probability, over graphs and parameters, that no other candidate does better. Candidates
        that do equally well share it.

    Example:
        >>> data = bns.datasets.asia().simulate(500, seed=0)[["smoke", "bronc", "dysp"]]
        >>> posterior = bns.learn(data, required=[("bronc", "dysp")], method="exact", seed=0)
        >>> bns.best_interventions(posterior, "dysp", state="no", seed=0)["do"][0]
        {'bronc': 'no'}
    """
    data, level = posterior.dataset, real_number("level", level, below=1)
    position = node_index(data.nodes, node, "best_interventions")
    worth, _ = quantity_of(data.variables[position], state)
    if candidates is None:
        causes = posterior.ancestor_probs()[node]
        candidates = [*causes.index[causes >= _POSSIBLE_CAUSE], {}]
    experiments, seed = list_experiments(data, candidates, 1, None), resolve_seed(seed)
    outcome = Contrast(data.variables, position, worth, ())
    with spending(effort) as account:
        found = _means(posterior, outcome, experiments, lowest, seed)
    by_world = torch.stack([own.values for own in found], 1)
    merits = -by_world if lowest else by_world
    best = (merits >= merits.amax(1, keepdim=True) - _TIED * merits.abs().max()).double()
    lower, upper = interval(by_world, torch.ones(len(by_world)), level)
    means, variable = np.array([own.mean for own in found]), data.variables[position]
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
    return account.noted(
        table.sort_values("mean", ascending=lowest, kind="stable", ignore_index=True)
    )


def _means(
    posterior: GraphPosterior,
    outcome: Contrast,
    experiments: list[Experiment],
    lowest: bool,
    seed: int,
) -> list[Draws]:
    """Estimate the outcome's mean under each experiment, in equally many worlds.

    A world is one draw of a graph and its parameters. Where `effect` would use covariate
    adjustment, the mean is the natural one (without intervention) plus that effect. The other means
    come from the network, which then gives the natural mean too.
    """
    draws, pinned = posterior.fitted.networks.draws, None
    if len({experiment.condition for experiment in experiments}) > 1:
        pinned = even_worlds(draws.spread(_SHARED_GRAPHS), WORLDS)
    changes, natural = _by_adjustment(posterior, outcome, experiments, lowest, seed, pinned)
    idle = Experiment({}, {}, 1, 1)
    others = {i: own for i, own in enumerate([*experiments, idle]) if i not in changes}
    if natural is None or any(own.codes or own.condition is not None for own in others.values()):
        found = _by_network(posterior, outcome, others, seed, pinned)
    else:
        found = dict.fromkeys(others, natural)
    base = found[len(experiments)]
    for place, change in changes.items():
        mean = float(np.clip(base.mean + change.mean, *outcome.bounds))
        found[place] = Draws.equal(mean, (base.values + change.values).clamp(*outcome.bounds))
    return [found[place] for place in range(len(experiments))]


def _by_adjustment(
    posterior: GraphPosterior,
    outcome: Contrast,
    experiments: list[Experiment],
    lowest: bool,
    seed: int,
    pinned: torch.Tensor | None,
) -> tuple[dict[int, Draws], Draws | None]:
    """Estimate the effects that covariate adjustment can give.

    Experiments on the same variables share a regression.

    Returns:
        The effects, keyed by their experiments' positions, and the natural mean if one was found.
    """
    study, everyone = posterior.fitted.study(None), Subgroup()
    worlds = even_worlds(study.draws.spread(WORLDS), WORLDS) if pinned is None else pinned
    alike: dict[frozenset[int], list[int]] = {}
    for place, experiment in enumerate(experiments):
        if experiment.codes:
            alike.setdefault(frozenset(experiment.codes), []).append(place)
    changes: dict[int, Draws] = {}
    naturals: list[Draws] = []
    rough: list[list[int]] = []

    def estimate(places: list[int], share: float) -> None:
        contrast = replace(outcome, arms=[*(experiments[place].codes for place in places), {}])
        ensemble, own_seed = posterior.fitted.networks.ensemble, child_seed(seed, places[0])
        found = estimator_for(study, ensemble, contrast, [everyone], own_seed, worlds, share=share)
        if not isinstance(found, Adjustment):
            return
        if found.parts and not naturals:
            naturals.append(found.natural_mean())
        if found.is_rough:
            rough.append(places)
        for place in places:
            means, values = found.by_world([experiments[place].codes, {}], everyone)
            changes[place] = Draws.equal(float(means.mean()), values)

    def lead(places: list[int]) -> float:
        return max(changes[place].mean * (-1 if lowest else 1) for place in places)

    for places in alike.values():
        estimate(places, min(1, _FULL_EFFECTS / len(alike)))
    for places in sorted(rough, key=lead)[-_FULL_EFFECTS:]:
        estimate(places, 1)
    return changes, naturals[0] if naturals else None


def _by_network(
    posterior: GraphPosterior,
    outcome: Contrast,
    experiments: dict[int, Experiment],
    seed: int,
    pinned: torch.Tensor | None,
) -> dict[int, Draws]:
    """Estimate the outcome's mean under each experiment from the networks' CPDs."""
    found = {}
    for condition in dict.fromkeys(experiment.condition for experiment in experiments.values()):
        places = [place for place, own in experiments.items() if own.condition == condition]
        ensemble = posterior.fitted.networks.ensemble(condition)
        nothing = Seen.one_row(len(ensemble.variables), {})
        request = Request((outcome.outcome,), nothing, [experiments[i].codes for i in places])
        for place, own in zip(
            places, outcomes(ensemble, request, seed, worlds=pinned), strict=True
        ):
            values = even_worlds(own.by_world @ outcome.worth, WORLDS)
            found[place] = Draws.equal(float(own.mean @ outcome.worth), values)
    return found
