"""The choice between covariate adjustment and the network, for a question about an effect."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

import torch

from ..ensemble import Ensemble
from .adjustment import Adjustment
from .contrast import Contrast, Estimator, Subgroup
from .fit import Unsuited
from .network import Network
from .sets import AdjustmentSets
from .study import Study

# A world is one graph with one draw of its parameters. With this many, the share of the graphs that
# rule an effect out has a Monte Carlo error below 0.01.
_ADJUSTED_WORLDS = 4000


def even_worlds(items: torch.Tensor, count: int = _ADJUSTED_WORLDS) -> torch.Tensor:
    """Assign one of the items, such as graphs, to each of `count` worlds, in equal shares."""
    return items[torch.arange(count) * len(items) // count]


def estimator_for(
    study: Study | None,
    ensemble: Callable[[], Ensemble],
    contrast: Contrast,
    subgroups: Sequence[Subgroup],
    seed: int,
    worlds: torch.Tensor | None = None,
    modifiers: Collection[int] = (),
    share: float = 1.0,
) -> Estimator:
    """Choose covariate adjustment where it can answer, and otherwise the network's mechanisms.

    A model without data has no `study`, and always uses the network. `worlds` lists the graph of
    each world, for a caller that needs to know it. The `modifiers` are variables that may change
    the size of the effect, besides those that define the subgroups. Adjustment may spend this
    `share` of the question's work.
    """
    if study is None:
        return Network(ensemble(), contrast, seed)
    try:
        return adjustment_for(study, contrast, subgroups, seed, worlds, modifiers, share)
    except Unsuited as unsuited:
        return Network(ensemble(), contrast, seed, str(unsuited), unsuited.overlap)


def adjustment_for(
    study: Study,
    contrast: Contrast,
    subgroups: Sequence[Subgroup],
    seed: int,
    worlds: torch.Tensor | None = None,
    modifiers: Collection[int] = (),
    share: float = 1.0,
) -> Adjustment:
    """Set up covariate adjustment as `estimator_for` does, or raise `Unsuited`."""
    worlds = even_worlds(study.draws.spread(_ADJUSTED_WORLDS)) if worlds is None else worlds
    check_question(study, contrast)
    sets = AdjustmentSets.of(study, worlds, contrast, {*subgroups[0].given, *modifiers})
    check_graphs(study, contrast, sets, subgroups[0])
    return Adjustment(study, contrast, sets, subgroups, seed, share)


def check_question(study: Study, contrast: Contrast) -> None:
    """Raise `Unsuited` if adjustment cannot answer this question under any graph."""
    if study.as_scored:
        raise Unsuited("the named score's tables are the model of these labels")
    if contrast.outcome in contrast.treatments:
        raise Unsuited("the outcome itself is acted on")
    if not contrast.changed:
        raise Unsuited("both arms are the same")
    if contrast.treatments[-1] >= study.draws.nodes or contrast.outcome >= study.draws.nodes:
        raise Unsuited("a column in `adjust` is the treatment or the outcome")


def check_graphs(study: Study, contrast: Contrast, sets: AdjustmentSets, group: Subgroup) -> None:
    """Raise `Unsuited` if one obstacle to adjustment holds in most graphs that allow an effect."""
    open_ = ~sets.ruled_out

    def mostly(marks: torch.Tensor) -> bool:
        return bool(2 * marks[open_].sum() > open_.sum())

    if mostly(sets.between[:, list(study.own)].any(1)):
        raise Unsuited("the effect passes through a mechanism of your own")
    if mostly(sets.in_sequence):
        raise Unsuited("one treatment lies upstream of another")
    picking = [node for node in group.given if node not in contrast.treatments]
    if mostly((sets.downstream | sets.after)[:, picking].any(1)) or contrast.outcome in picking:
        raise Unsuited("the subgroup is picked by a variable that the treatment can change")
