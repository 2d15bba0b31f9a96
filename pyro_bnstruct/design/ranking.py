"""Ranking experiments, and choosing batches of them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from .. import progress as bar
from ..checks import ConvergenceWarning, warn_caller, whole_number
from ..effort import spending
from ..entry import entry_point
from ..graph.dag import Edge
from ..models.effects.effect import Effect
from ..posterior.posterior import GraphPosterior
from ..seeds import resolve_seed
from .criteria import Criterion, resolve_criterion
from .experiments import Costs, DoList, Estimate, Experiment, Rows, list_experiments
from .gain import gain_about


@entry_point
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
    """Rank candidate experiments by how much they are expected to teach.

    Args:
        posterior: what is known so far.
        rows: the size of an experiment: a number, one for each candidate, or a function of `do`.
        candidates: a list of dicts as for `do` (`{}` only observes); of `Condition(label)`, which
            runs an experiment again; or of names, which stand for each state of a variable, or for
            round numbers near its 10% and 90% quantiles. The default is all names, `{}`, and all
            named conditions.
        criterion: "information_gain", in nats; "refit", a slow check of it; one of the heuristics
            "likelihood_ratio" and "score_change"; or a function of (posterior, experiments, seed,
            n_jobs) that returns a (gain, se) for each experiment.
        costs: `{variable: cost}` (1 if not listed; the key None is observing), one cost for each
            candidate, or a function of `do` and rows. The ranking is then by `gain_per_cost`.
        edges, causes: aim at whether these edges exist, or directed paths between these (cause,
            effect) pairs, instead of at the whole graph.
        effect: aim at the size of this effect, which `posterior.effect` returned.
        simulations, graphs: the number of simulated outcomes for each candidate, and of graphs to
            weigh them against. By default they follow from the work that is allowed.
        folds: the number of folds in which to cross-validate the likelihood ratio.
        loss: what those folds measure: "log_likelihood" (the default) or "classification".
        effort: a factor on the work that the call may spend. What had to be approximated is listed
            in the result's `attrs["approximations"]`.
        seed: fixes the result on the CPU.
        n_jobs: the number of joblib workers.
        progress: whether to show a progress bar.

    Returns:
        A table, best first, of `do`, `rows`, `gain`, its standard error `se`, and its bounds
        `lower` and `upper`, which are NaN where the criterion gives none.

    Example:
        >>> data = bns.datasets.asia().simulate(500, seed=0)[["smoke", "bronc", "dysp"]]
        >>> posterior = bns.learn(data, method="exact", seed=0)
        >>> table = bns.rank_interventions(posterior, rows=50, simulations=100, seed=0)
        >>> table.columns.tolist()
        ['do', 'rows', 'gain', 'se', 'lower', 'upper']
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


@entry_point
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
    """Choose several different experiments to run at once.

    The choice is greedy: each experiment adds the most information, for its cost, to those before
    it.

    Args:
        posterior: what is known so far.
        rows, candidates, costs: the experiments to choose from, as `rank_interventions` takes them.
        size: the number of experiments to choose.
        edges, causes, effect: what to aim at instead of the whole graph, as in
            `rank_interventions`.
        simulations, graphs: the number of simulated outcomes for each candidate, and of graphs to
            weigh them against.
        effort: a factor on the work that the call may spend. What had to be approximated is listed
            in the result's `attrs["approximations"]`.
        seed: fixes the result on the CPU.
        n_jobs: the number of joblib workers.
        progress: whether to show a progress bar.

    Returns:
        A table in the order of choice. `gain`, `se` and the bounds are those of an experiment
        together with all before it, and `added` is its own part of that gain.

    Example:
        >>> data = bns.datasets.asia().simulate(500, seed=0)[["smoke", "bronc", "dysp"]]
        >>> posterior = bns.learn(data, method="exact", seed=0)
        >>> len(bns.choose_batch(posterior, rows=50, size=2, simulations=100, seed=0))
        2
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
