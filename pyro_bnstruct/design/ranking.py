"""Which experiment next?"""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from .. import progress as bar
from ..checks import ConvergenceWarning, unknown, whole_number
from ..graph.dag import Edge
from ..posterior.posterior import GraphPosterior
from ..seeds import child_seed, resolve_seed
from .experiments import Costs, DoList, Estimate, Experiment, Rows, list_experiments
from .gain import InformationGain
from .likelihood_ratio import likelihood_ratios
from .question import Question
from .refit import Refit
from .score_change import ScoreChange

# Each criterion, with the options that apply to it.
CRITERIA = {
    "information_gain": ("edges", "causes", "simulations", "graphs"),
    "refit": ("simulations",),
    "likelihood_ratio": ("folds", "loss"),
    "score_change": ("simulations",),
}


def rank_interventions(
    posterior: GraphPosterior,
    rows: Rows,
    *,
    candidates: DoList = None,
    criterion: str = "information_gain",
    costs: Costs = None,
    edges: Iterable[Edge] | None = None,
    causes: Edge | Iterable[Edge] | None = None,
    simulations: int | None = None,
    graphs: int | None = None,
    folds: int | None = None,
    loss: str | None = None,
    seed: int | None = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Candidates, best first: `do`, `rows`, `gain`, `se`, and the bounds `lower` and `upper`.

    rows: the size of an experiment: a number, one for each candidate, or a function of `do`.
    candidates: dicts of variable: value (`{}` only observes), or names, which stand for each state
        of a variable or for a number's 10% and 90% quantiles. By default all names, and `{}`.
    criterion: "information_gain", in nats; "refit", a slow check of it; or one of the heuristics
        "likelihood_ratio" and "score_change".
    costs: `{variable: cost}` (1 if not listed; None is observing), one for each candidate, or a
        function of `do` and rows. The ranking is then by `gain_per_cost`.
    edges, causes: aim at whether these edges exist, or these (cause, effect) paths.
    simulations, graphs: simulated outcomes per candidate, and graphs to weigh them against.
    folds, loss: measure the likelihood ratio out of sample; "classification" is the other loss.
    """
    if not isinstance(criterion, str) or criterion not in CRITERIA:
        raise unknown("criterion name", criterion, CRITERIA, "criterion")
    options = {"edges": edges, "causes": causes, "simulations": simulations, "graphs": graphs}
    for name, value in {**options, "folds": folds, "loss": loss}.items():
        if value is not None and name not in CRITERIA[criterion]:
            raise ValueError(f"`{name}` does not apply to criterion={criterion!r}. Leave it out.")
    experiments = list_experiments(posterior.dataset, candidates, rows, costs)
    seed, simulations = resolve_seed(seed), _checked_simulations(simulations)
    _warn_if_unconverged(posterior)
    with bar.shown(progress):
        if criterion == "information_gain":
            question = Question.from_names(posterior.nodes, edges, causes)
            gain = InformationGain(posterior, question, simulations, graphs, seed, n_jobs)
            found = gain.estimates([[experiment] for experiment in experiments])
        elif criterion == "likelihood_ratio":
            loss = loss or "log_likelihood"
            found = likelihood_ratios(posterior, experiments, folds, loss, seed, n_jobs)
        else:
            measure = Refit(posterior) if criterion == "refit" else ScoreChange(posterior)
            found = _averaged(
                measure, experiments, simulations or measure.simulations, seed, n_jobs
            )
    table = _table(experiments, found, costs is not None)
    by = "gain" if costs is None else "gain_per_cost"
    return table.sort_values(by, ascending=False, kind="stable", ignore_index=True)


def choose_batch(
    posterior: GraphPosterior,
    rows: Rows,
    size: int,
    *,
    candidates: DoList = None,
    costs: Costs = None,
    edges: Iterable[Edge] | None = None,
    causes: Edge | Iterable[Edge] | None = None,
    simulations: int | None = None,
    graphs: int | None = None,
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
    question = Question.from_names(posterior.nodes, edges, causes)
    simulations = _checked_simulations(simulations)
    _warn_if_unconverged(posterior)
    gain = InformationGain(posterior, question, simulations, graphs, resolve_seed(seed), n_jobs)
    chosen: list[Experiment] = []
    joint: list[Estimate] = []
    with bar.shown(progress):
        for _ in range(size):
            found = gain.estimates([[*chosen, experiment] for experiment in left])
            so_far = joint[-1].gain if joint else 0
            merits = [(f.gain - so_far) / e.cost for f, e in zip(found, left, strict=True)]
            best = int(np.argmax(merits))
            chosen.append(left.pop(best))
            joint.append(found[best])
    table = _table(chosen, joint, costs is not None).drop(columns="gain_per_cost", errors="ignore")
    return table.assign(added=np.diff(table["gain"], prepend=0))


def _warn_if_unconverged(posterior: GraphPosterior) -> None:
    if not posterior.converged:
        warnings.warn(
            "The posterior has not converged, so the gains that follow from it may be wrong. "
            "See posterior.diagnostics.doubts.",
            ConvergenceWarning,
            stacklevel=3,
        )


def _checked_simulations(simulations: int | None) -> int | None:
    return None if simulations is None else whole_number("simulations", simulations, 2, 1_000_000)


def _averaged(
    measure: Refit | ScoreChange,
    experiments: Sequence[Experiment],
    simulations: int,
    seed: int,
    n_jobs: int | None,
) -> list[Estimate]:
    """The mean of a measure over simulated outcomes, with the same seeds for all experiments."""
    seeds = [child_seed(seed, simulation) for simulation in range(simulations)]
    bar.stage("Relearning simulated outcomes", len(experiments) * simulations)
    tasks = (delayed(_quietly)(measure, e, each) for e in experiments for each in seeds)
    values = []
    for value in Parallel(n_jobs, return_as="generator")(tasks):
        values.append(value)
        bar.advance()
    return [Estimate.of_mean(row) for row in np.reshape(values, (len(experiments), simulations))]


def _quietly(measure: Refit | ScoreChange, experiment: Experiment, seed: int) -> float:
    with bar.shown(False):
        return measure(experiment, seed)


def _table(
    experiments: Sequence[Experiment], found: Sequence[Estimate], priced: bool
) -> pd.DataFrame:
    records: list[dict[str, Any]] = []
    for experiment, estimate in zip(experiments, found, strict=True):
        price = {"cost": experiment.cost, "gain_per_cost": estimate.gain / experiment.cost}
        records.append({"do": experiment.do, "rows": experiment.rows, **asdict(estimate)})
        records[-1] |= price if priced else {}
    return pd.DataFrame(records)
