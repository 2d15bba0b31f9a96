"""The split of an effect into its natural direct part and its part through some mediators."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch

from ...checks import listing, name_list, node_index, real_number, warn_caller
from ...graph.draws import GraphDraws
from ...graph.paths import ancestors, descendants
from ...seeds import resolve_seed, torch_generator, uniform
from ..effects.contrast import Contrast
from ..effects.fit import Unsuited
from ..effects.questions import EffectQuestion
from ..ensemble import Ensemble
from ..executor.request import Request, Seen
from ..executor.scope import QUESTION_WORK, scope_of
from ..executor.trust import check_finite
from ..queries import interval
from ..worlds import Worlds
from .nested_regressions import Parts, by_regression

# The network is run in so many worlds, on so many antithetic pairs of units in each.
_WORLDS, _PAIRS = 1000, 256
# A single network with fixed parameters is one world, and so can afford this many pairs.
_PAIRS_IF_FIXED = 100_000
# A confounder that the treatment affects is named from this probability on, which is judged on so
# many graphs.
_NAMED_FROM, _GRAPHS = 0.25, 1000


def mediation(
    question: EffectQuestion, through: str | Sequence[str], level: float, seed: int | None
) -> pd.DataFrame:
    """Tabulate the total, the direct and the indirect effect, and say what the split assumes."""
    level, seed = real_number("level", level, below=1), resolve_seed(seed)
    contrast, quantity = question.contrast()
    mediators, study = _checked_mediators(contrast, through), question.study
    try:
        if study is None:
            raise Unsuited("there are no data")
        parts, estimator = by_regression(study, contrast, mediators, seed), "adjustment"
    except Unsuited:
        parts, estimator = _by_network(question.ensemble(), contrast, mediators, seed), "network"
    means, draws = (torch.cat([own.sum(1, keepdim=True), own], 1) for own in parts)
    figures = np.vstack([means.mean(0), interval(draws, torch.ones(len(draws)), level)])
    table = pd.DataFrame(figures.T, ["total", "direct", "indirect"], ["mean", "lower", "upper"])
    graphs = study.draws if study else question.ensemble().draws
    assumptions = _assumptions(graphs, contrast, mediators)
    for sentence in assumptions:
        warn_caller(UserWarning(sentence))
    table.attrs.update(quantity=quantity, level=level, estimator=estimator)
    table.attrs.update(through=name_list(through), assumptions=assumptions)
    return table


def _checked_mediators(contrast: Contrast, through: str | Sequence[str]) -> list[int]:
    names = [variable.name for variable in contrast.variables]
    mediators = sorted({node_index(names, name, "through") for name in name_list(through)})
    if not mediators:
        raise ValueError("through is empty. Name the mediator, or a list of several.")
    if ends := {contrast.outcome, *contrast.treatments}.intersection(mediators):
        raise ValueError(
            f"{listing(names[end] for end in ends)} is the treatment or the outcome, and so cannot "
            "be a mediator."
        )
    if contrast.outcome in contrast.treatments:
        raise ValueError("The outcome itself is acted on, so its change passes no mediator.")
    return mediators


def _by_network(ensemble: Ensemble, contrast: Contrast, mediators: list[int], seed: int) -> Parts:
    """Run each unit under both arms, and under the first with its mediators from the second."""
    nodes, outcome = len(ensemble.variables), contrast.outcome
    request = Request((outcome,), Seen.one_row(nodes, {}), contrast.arms)
    scope, generator = (
        scope_of(ensemble, request, QUESTION_WORK),
        torch_generator(seed, ensemble.device),
    )
    is_fixed = len(scope) == 1 and all(ensemble.cpd(own).is_fixed for own in scope.used)
    places, pairs = (
        (scope.worlds(1), _PAIRS_IF_FIXED) if is_fixed else (scope.worlds(_WORLDS), _PAIRS)
    )
    states, (treated, control), found = len(ensemble.variables[outcome].states), contrast.arms, []
    for part in places.split(max(1, (1 << 22) // (nodes * pairs))):
        parent_sets = ensemble.draws.set_indices(scope.graphs[part])
        worlds = Worlds(ensemble, parent_sets, generator, scope.needed[part])
        # A Latin hypercube leaves far less noise in a world's mean than independent draws do.
        strata = uniform(generator, nodes, 1, pairs).argsort(2)
        noise = (strata + uniform(generator, nodes, len(part), pairs)) / pairs
        noise = torch.cat([noise, (1 - noise).clamp(max=1 - 1e-15)], 2)
        before, after = (worlds.simulate(noise, arm) for arm in (control, treated))
        crossed = worlds.simulate(noise, {**treated, **{v: before[v] for v in mediators}})
        means = [
            worlds.expectations(own, outcome, states).mean(1).cpu() @ contrast.worth
            for own in (before, crossed, after)
        ]
        found.append(torch.stack(means, 1).diff(dim=1))
    check_finite(changes := torch.cat(found))
    return Parts(changes, changes)


def _assumptions(draws: GraphDraws, contrast: Contrast, mediators: list[int]) -> list[str]:
    """Name any likely confounder of mediator and outcome that the treatment affects.

    No graph then identifies the natural effects.
    """
    parents = draws.parents[draws.set_indices(draws.spread(_GRAPHS))]
    treatments, own = (
        [v for v in nodes if v < draws.nodes] for nodes in (contrast.changed, mediators)
    )
    if contrast.outcome >= draws.nodes:
        return []
    around = ancestors(parents, [contrast.outcome], [*own, *treatments])
    is_cause = ancestors(parents, [contrast.outcome], treatments)
    chances = torch.zeros_like(around)
    for mediator in own:
        chances |= ancestors(parents, [mediator], treatments) & is_cause[:, [mediator]]
    shares = (chances & around & descendants(parents, treatments)).double().mean(0)
    shares[[*own, *treatments, contrast.outcome]] = 0
    names = [
        f"{contrast.variables[node].name!r} ({shares[node]:.0%} of the graphs)"
        for node in (shares > _NAMED_FROM).nonzero()[:, 0].tolist()
    ]
    sentence = (
        f"The treatment affects a confounder of mediator and outcome: {listing(names, show=str)}. "
        "The split then rests on more than the graph: it assumes that the confounder and the "
        "mediator do not interact. To be free of that, add the confounder to `through`."
    )
    return [sentence] * bool(names)
