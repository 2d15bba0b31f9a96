"""Which experiment next?"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from .. import progress as bar
from ..checks import ConvergenceWarning, warn_caller, whole_number
from ..devices import own_devices
from ..effort import spending
from ..graph.dag import Edge
from ..models.effects.effect import Effect
from ..posterior.posterior import GraphPosterior
from ..seeds import resolve_seed
from .criteria import Criterion, resolve_criterion
from .experiments import Costs, DoList, Estimate, Experiment, Rows, list_experiments
from .gain import gain_about


@own_devices
def rank_interventions(
    posterior: GraphPosterior,
    rows: Rows,
    *,
    candidates: DoList = None,
    criterion: str | Criterion = "information_gain",
    costs: Costs = None,
    edges: Iterable[Edge] | None = None,
    causes: Edge | Iterable[Edge] | None = None,
    effect: Effect | None = None,
    simulations: int | None = None,
    graphs: int | None = None,
    folds: int | None = None,
    loss: str | None = None,
    effort: float = 1.0,
    seed: int | None = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Candidates, best first: `do`, `rows`, `gain`, `se`, and the bounds `lower` and `upper`.

    rows: the size of an experiment: a number, one for each candidate, or a function of `do`.
    candidates: dicts as for `do` (`{}` only observes); `Condition(label)`, which runs an experiment
        again; or names, which stand for each state of a variable, or for round numbers near its 10%
        and 90% quantiles. By default all names, `{}`, and all named conditions.
    criterion: "information_gain", in nats; "refit", a slow check of it; one of the heuristics
        "likelihood_ratio" and "score_change"; or a function of (posterior, experiments, seed,
        n_jobs) that returns a (gain, se) for each experiment.
    costs: `{variable: cost}` (1 if not listed; None is observing), one for each candidate, or a
        function of `do` and rows. The ranking is then by `gain_per_cost`.
    edges, causes: aim at whether these edges exist, or these (cause, effect) paths.
    effect: aim at the size of what `posterior.effect` returned.
    simulations, graphs: simulated outcomes per candidate, and graphs to weigh them against.
    folds, loss: measure the likelihood ratio out of sample; "classification" is the other loss.
    """
    options = {"edges": edges, "causes": causes, "simulations": simulations, "graphs": graphs}
    judge = resolve_criterion(criterion, folds=folds, loss=loss, effect=effect, **options)
    experiments = list_experiments(posterior.dataset, candidates, rows, costs)
    _warn_if_unconverged(posterior)
    with bar.shown(progress), spending(effort) as account:
        found = list(judge(posterior, experiments, resolve_seed(seed), n_jobs))
    if len(found) != len(experiments) or any(np.ndim(estimate) != 1 for estimate in found):
        raise ValueError(f"The criterion must return {len(experiments)} pairs of (gain, se).")
    table = _table(experiments, found, costs is not None)
    by = "gain" if costs is None else "gain_per_cost"
    return account.noted(table.sort_values(by, ascending=False, kind="stable", ignore_index=True))


@own_devices
def choose_batch(
    posterior: GraphPosterior,
    rows: Rows,
    size: int,
    *,
    candidates: DoList = None,
    costs: Costs = None,
    edges: Iterable[Edge] | None = None,
    causes: Edge | Iterable[Edge] | None = None,
    effect: Effect | None = None,
    simulations: int | None = None,
    graphs: int | None = None,
    effort: float = 1.0,
    seed: int | None = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """`size` different experiments to run at once, each adding the most to those before it.

    `gain`, `se` and the bounds are joint, of an experiment with all before it; `added` is its own
    part. The other arguments are those of `rank_interventions`.
    """
    left = list_experiments(posterior.dataset, candidates, rows, costs)
    size = whole_number("size", size, most=len(left))
    _warn_if_unconverged(posterior)
    chosen: list[Experiment] = []
    joint: list[Estimate] = []
    with bar.shown(progress), spending(effort) as account:
        aim = edges, causes, effect
        gain = gain_about(posterior, *aim, simulations, graphs, resolve_seed(seed), n_jobs)
        for _ in range(size):
            found = gain.estimates([[*chosen, experiment] for experiment in left])
            so_far = joint[-1].gain if joint else 0
            merits = [(f.gain - so_far) / e.cost for f, e in zip(found, left, strict=True)]
            best = int(np.argmax(merits))
            chosen.append(left.pop(best))
            joint.append(found[best])
    table = _table(chosen, joint, costs is not None).drop(columns="gain_per_cost", errors="ignore")
    return account.noted(table.assign(added=np.diff(table["gain"], prepend=0)))


def _warn_if_unconverged(posterior: GraphPosterior) -> None:
    if not posterior.converged:
        warn_caller(
            ConvergenceWarning(
                "The posterior has not converged, so the gains that follow from it may be wrong. "
                "See posterior.diagnostics.doubts."
            )
        )


def _table(
    experiments: Sequence[Experiment], found: Sequence[tuple[float, ...]], priced: bool
) -> pd.DataFrame:
    records: list[dict[str, Any]] = []
    for experiment, numbers in zip(experiments, found, strict=True):
        estimate = Estimate(*numbers)
        price = {"cost": experiment.cost, "gain_per_cost": estimate.gain / experiment.cost}
        records.append({"do": experiment.do, "rows": experiment.rows, **estimate._asdict()})
        records[-1] |= price if priced else {}
    return pd.DataFrame(records)
