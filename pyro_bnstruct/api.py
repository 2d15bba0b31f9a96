"""The entry points. They wire the layers together and hold no algorithm."""

from __future__ import annotations

import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch

from . import progress as bar
from .checks import warn_caller, whole_number
from .data.dataset import Dataset
from .data.new_rows import Do, ExperimentRows
from .data.places import Key
from .data.series.lags import checked_time, with_lags
from .data.targets import Targets
from .data.weights import Weights
from .entry import entry_point
from .graph.dag import DAG, dag_from_matrix, require_dag
from .graph.parent_sets import pad_sets
from .infer.climb import best_graph
from .infer.held_shifts import with_shifts_held
from .infer.imputation import imputed
from .infer.mcmc.method import HeatedMCMC
from .infer.mcmc.moves.own import MoveFunction
from .infer.result import Extension, Method, Result, not_converged
from .infer.settings import Settings, checked_device
from .mechanisms.own.catalogue import Mechanisms, families_meant
from .models.compiled import CompiledModel, compile_dag
from .models.completed import fits_for
from .posterior.posterior import GraphPosterior
from .posterior.series import SeriesPosterior
from .scores.evidence import Evidence
from .scores.mixed import Mixed
from .scores.registry import ScoreLike
from .scores.shifts.rules import Shifts
from .scores.stored import LocalScores
from .scores.tables import BDeu
from .space.averaged_problem import AveragedProblem
from .space.constraints import Candidates, Edges, ParentLimit, Tiers
from .space.priors import Prior
from .storage import file

Families = Mapping[str, str] | None
Device = str | torch.device | None

_NO_ONE_SCORE = (
    "The score then depends on the values that they hide. Use learn with method='mcmc', the "
    "default, which takes them into account."
)
# With missing cells, `search` climbs on the mean score of this many imputed tables. More would make
# that mean less noisy, but each one has to be scored.
_IMPUTATIONS = 16


@entry_point
def learn(
    data: pd.DataFrame,
    *,
    targets: Targets = None,
    families: Families = None,
    weights: Weights = None,
    conditions: str | None = None,
    shifts: Shifts = "auto",
    baseline: Hashable | None = None,
    adjust: Sequence[str] | str = (),
    unit: Key = None,
    time: Key = None,
    lags: int | None = None,
    mechanisms: Mechanisms = None,
    score: ScoreLike | LocalScores = None,
    prior: Prior = "koivisto",
    max_parents: ParentLimit = None,
    required: Edges = (),
    forbidden: Edges = (),
    tiers: Tiers | None = None,
    candidates: Candidates | None = None,
    directions: str | None = None,
    method: str | Method = "mcmc",
    effort: float = 1.0,
    seed: int | None = None,
    device: Device = None,
    progress: bool = True,
) -> GraphPosterior:
    """Learn the posterior over the DAGs of a table's columns.

    Missing cells are sampled together with the graph, and assumed to be missing at random. The call
    warns with `ConvergenceWarning` if the edge probabilities may be inaccurate.

    Args:
        data: a table with a column for each variable and a row for each observation.
        targets: which variables were set by intervention in each row. Pass a boolean DataFrame, or
            the name of a column whose cells are empty, a name or a list of names.
        families: `{column: family}`, where the inferred one is wrong. "categorical", "ordinal" and
            "numeric" leave the distribution to the data; "binomial", "multinomial", "gaussian",
            "poisson" and "negative_binomial" fix it.
        weights: the name of a column that says how often each row occurred.
        conditions: the column that names each row's experiment. By default, each set of targets is
            one condition.
        shifts: the variables whose mechanism a condition changes while they keep their parents
            (soft interventions). "auto" lets the data decide, False says that there are none, and
            `{condition: variables}` names them all.
        baseline: the condition that queries are about. By default it is the largest without
            targets.
        adjust: columns that may cause any variable and are not nodes, such as sites or batches.
        unit: the column, or level of the index, that says which rows belong together: a school, a
            patient, a country. Evidence and standard errors then go by unit.
        time: the column that orders the rows within each unit, as evenly spaced dates, periods or
            numbers. For the frame's index, pass its name or `data.index`.
        lags: with `time`, how many earlier steps may be parents, by default 1. They are nodes such
            as "rain[t-1]", and have no parents themselves.
        mechanisms: `{variable: function}`. A function gets `{parent: tensor of rows}`, draws its
            parameters with `pyro.sample`, and returns the variable's distribution. It answers
            queries, and under score="evidence" it scores the graph. `ByNUTS(function)` fits it by
            NUTS.
        score: "mixed" (the default, for any columns), "evidence", "bdeu", "k2", "bge", "mlik",
            "bic", "aic", "loglik", "mdl", a `Score` such as `BDeu(ess=10)`, stored `LocalScores`,
            or a function of (child, parents, rows).
        prior: the structure prior: "koivisto", "uniform" or an `EdgePrior`.
        max_parents: a limit for all variables, or a dict of limits for some. Limits that are not
            given are chosen automatically.
        required, forbidden: lists of `(parent, child)` edges that every graph has, or lacks.
        tiers: lists of names, earliest first. No edge points to an earlier tier. Python's `...`
            is the tier of all variables that are not named.
        candidates: `{child: its possible parents}`.
        directions: "cautious" caps what observation alone says about the direction of a link, and
            is the default under the default score. "textbook" gives the plain Bayesian posterior,
            and is the default under any other.
        method: "mcmc", "exact", "bagged", "bootstrap", or a configured `HeatedMCMC`, `Exact`,
            `Bagged` or `Bootstrap`.
        effort: a factor on the work that the call may spend.
        seed: fixes the result on the CPU. By default a fresh one is drawn.
        device: the torch device to compute on, by default the CPU.
        progress: whether to show a progress bar.

    Example:
        >>> data = bns.datasets.asia().simulate(500, seed=0)[["smoke", "bronc", "dysp"]]
        >>> posterior = bns.learn(data, tiers=[["smoke"], ["bronc", "dysp"]], seed=0)
        >>> posterior.prob(present=[("smoke", "bronc")]) > 0.5
        True
    """
    roles = weights, conditions, adjust, unit, checked_time(time, lags)
    dataset = with_lags(_dataset(mechanisms, data, targets, families, *roles), lags)
    settings = Settings.checked(
        dataset,
        score=score,
        prior=prior,
        max_parents=max_parents,
        required=required,
        forbidden=forbidden,
        tiers=tiers,
        candidates=candidates,
        directions=directions,
        method=method,
        effort=effort,
        seed=seed,
        device=device,
        targets=targets,
        weights=weights,
        conditions=conditions,
        shifts=shifts,
        baseline=baseline,
        mechanisms=mechanisms,
    )
    with bar.shown(progress):
        dataset, settings = with_shifts_held(settings.judged(dataset), settings)
        return _posterior(dataset, settings, settings.infer(dataset))


@entry_point
def update(
    posterior: GraphPosterior,
    data: pd.DataFrame,
    *,
    targets: Targets = None,
    do: Do | None = None,
    weights: Weights = None,
    conditions: str | None = None,
    effort: float | None = None,
    seed: int | None = None,
    progress: bool = True,
) -> GraphPosterior:
    """Learn a new posterior from the old rows and new ones together, under the same settings.

    The old data's columns of targets, conditions and weights are used if the new rows have them. A
    variable that the new rows lack counts as missing in them. They need any columns of units and
    times, and their lags reach back into the old rows.

    Args:
        posterior: the posterior of the old rows, which is left unchanged.
        data: the new rows.
        targets, conditions: what was done to the new rows, in the form that `learn` takes.
        do: the intervention, or the `Condition`, that produced all new rows. It replaces `targets`.
        weights: the name of a column that says how often each new row occurred.
        effort: a factor on the work that the call may spend, by default the posterior's own.
        seed: fixes the result on the CPU.
        progress: whether to show a progress bar.

    Example:
        >>> network, do = bns.datasets.asia(), {"smoke": "yes"}
        >>> posterior = bns.learn(network.simulate(500, seed=0), method="exact", seed=0)
        >>> len(bns.update(posterior, network.simulate(50, do=do, seed=1), do=do).data)
        550
    """
    settings, old = posterior.settings.for_new_rows(seed).with_effort(effort), posterior.dataset
    old, lags = old.series or old, old.timeline.lags if old.timeline else None
    columns, shifts = getattr(data, "columns", ()), {}
    if do is not None and targets is not None:
        raise ValueError("Pass either targets or do, not both.")
    if targets is None and settings.target_column in columns:
        targets = settings.target_column
    if weights is None and settings.weight_column in columns:
        weights = settings.weight_column
    if conditions is None and settings.condition_column in columns:
        conditions = settings.condition_column
    if do is not None:
        rows = ExperimentRows.of(data, do, old, settings.target_column, conditions)
        data, targets, conditions, shifts = (
            rows.frame,
            rows.targets,
            rows.condition_column,
            rows.shifts,
        )
    dataset, rules = (
        with_lags(old.extended(data, targets, weights, conditions), lags),
        settings.shifts,
    )
    if old.named.names:
        rules = replace(rules, baseline=posterior.baseline)
    settings = replace(settings, shifts=rules.knowing(dataset, shifts).identified_in(dataset))
    with bar.shown(progress):
        dataset, settings = with_shifts_held(settings.judged(dataset), settings)
        return _posterior(dataset, settings, settings.infer(dataset))


@entry_point
def extend(
    posterior: GraphPosterior,
    *,
    draws: int | None = None,
    precision: float | None = None,
    max_sweeps: int | None = None,
    time_limit: float | None = None,
    effort: float | None = None,
    progress: bool = True,
) -> GraphPosterior:
    """Continue a run of MCMC, bagging or the bootstrap, and return the new posterior.

    Chains go on from where they stopped, and cautious directions are drawn afresh. Bagging and the
    bootstrap add whole resamples, and double their number if neither `draws` nor `precision` is
    given.

    Args:
        posterior: the posterior to continue, which is left unchanged.
        draws: how many graphs to add. Without it, the run goes on until it reaches `precision`.
        precision: the largest standard error that an edge probability may have. MCMC keeps its old
            one by default.
        max_sweeps, time_limit: the most further sweeps and seconds that MCMC may take.
        effort: a factor on the work that the call may spend, by default the posterior's own.
        progress: whether to show a progress bar.

    Example:
        >>> data = bns.datasets.asia().simulate(500, seed=0)[["smoke", "bronc", "dysp"]]
        >>> posterior = bns.learn(data, seed=0)
        >>> len(bns.extend(posterior, draws=1000).dags) - len(posterior.dags)
        1000
    """
    settings = posterior.settings.with_effort(effort)
    draws = None if draws is None else whole_number("draws", draws)
    more = Extension(draws, precision, max_sweeps, time_limit)
    with bar.shown(progress):
        return _posterior(
            posterior.dataset, *settings.extended(posterior.dataset, posterior.result, more)
        )


@entry_point
def load(
    path: str | os.PathLike[str],
    *,
    score: ScoreLike | LocalScores = None,
    moves: Iterable[MoveFunction] = (),
    mechanisms: Mechanisms = None,
    device: Device = None,
) -> GraphPosterior:
    """Read the posterior that `GraphPosterior.save` wrote.

    A file holds no code, so any that you wrote yourself has to be passed again.

    Args:
        path: the file to read.
        score, moves: your own score and MCMC moves, which `update` and `extend` need.
        mechanisms: your own mechanisms, which queries need as well.
        device: the torch device to compute on, by default the CPU.

    Example:
        >>> data = bns.datasets.asia().simulate(500, seed=0)[["smoke", "bronc", "dysp"]]
        >>> bns.learn(data, method="exact", seed=0).save("asia.bns")
        >>> bns.load("asia.bns").nodes
        ('smoke', 'bronc', 'dysp')
    """
    dataset, settings, result = file.read(path, checked_device(device))
    if mechanisms is not None:
        again = Settings.checked(dataset, mechanisms=mechanisms).mechanisms
        settings = replace(settings, mechanisms=settings.mechanisms.with_code(again))
    if score is not None:
        given = Settings.checked(dataset, score=score)
        settings = replace(settings, score=given.score, stored=given.stored)
    if moves := list(moves):
        if not isinstance(settings.method, HeatedMCMC):
            raise ValueError(f"{path} holds no MCMC run, so it takes no moves.")
        settings = replace(settings, method=settings.method.with_own_moves(moves))
    return _kind_of_posterior(dataset)(dataset, settings, result)


@entry_point
def search(
    data: pd.DataFrame,
    *,
    targets: Targets = None,
    families: Families = None,
    weights: Weights = None,
    conditions: str | None = None,
    adjust: Sequence[str] | str = (),
    unit: Key = None,
    time: Key = None,
    lags: int | None = None,
    restarts: int = 10,
    progress: bool = True,
    **model: Any,
) -> DAG:
    """Find one high-scoring DAG by hill climbing with random restarts.

    Missing cells are handled by multiple imputation: the climbs maximise the mean score over
    several completed tables.

    Args:
        data, targets, families, weights, conditions, adjust, unit, time, lags: the table and its
            description, as `learn` takes them.
        restarts: the number of climbs, each from a random graph.
        progress: whether to show a progress bar.
        **model: further arguments of `learn`: shifts, baseline, mechanisms, score, prior,
            max_parents, required, forbidden, tiers, candidates, effort, seed and device.

    Example:
        >>> data = bns.datasets.asia().simulate(2000, seed=0)[["lung", "tub", "either"]]
        >>> sorted(bns.search(data, seed=0).parents("either"))
        ['lung', 'tub']
    """
    roles = weights, conditions, adjust, unit, checked_time(time, lags)
    dataset = with_lags(_dataset(model.get("mechanisms"), data, targets, families, *roles), lags)
    settings = Settings.checked(dataset, method="bootstrap", **model)
    restarts = whole_number("restarts", restarts)
    with bar.shown(progress):
        dataset, settings = with_shifts_held(settings.judged(dataset), settings)
        tables, doubts = imputed(settings.problem(dataset), _IMPUTATIONS, settings.seed)
        problem = tables[0] if len(tables) == 1 else AveragedProblem(tables)
        best = best_graph(problem, restarts, settings.seed)
    if doubts:
        warn_caller(not_converged(doubts))
    return dag_from_matrix(dataset.nodes, best)


@entry_point
def score(
    dag: DAG,
    data: pd.DataFrame,
    score: ScoreLike | LocalScores = None,
    *,
    targets: Targets = None,
    families: Families = None,
    weights: Weights = None,
    conditions: str | None = None,
    shifts: Shifts | None = None,
    adjust: Sequence[str] | str = (),
    by_node: bool = False,
) -> float | pd.Series:
    """Compute the score of a DAG, without the structure prior.

    Args:
        dag: a graph on the table's variables.
        data: a table without missing cells.
        score: any score that `learn` takes, by default "mixed".
        targets, families, weights, conditions, adjust: the table's description, as `learn` takes
            it.
        shifts: the soft interventions to sum over, as `learn` takes them. By default they are
            summed over only if `conditions` is given.
        by_node: whether to return each node's local score.

    Returns:
        The total as a float, or with `by_node` a Series of the local scores.

    Example:
        >>> network = bns.datasets.asia()
        >>> data, empty = network.simulate(500, seed=0), bns.DAG(network.dag.nodes, [])
        >>> bns.score(network.dag, data, "bdeu") > bns.score(empty, data, "bdeu")
        True
    """
    dataset = Dataset.from_frame(data, targets, families, weights, conditions, adjust)
    dataset.require_complete("score", _NO_ONE_SCORE)
    adjacency = require_dag(dag).matrix(dataset.nodes)
    parents = pad_sets([np.flatnonzero(column).tolist() for column in adjacency.T], len(adjacency))
    shifts = conditions is not None if shifts is None else shifts
    problem = Settings.checked(dataset, score=score, shifts=shifts).problem(dataset)
    local = problem.local(torch.arange(len(parents)), parents)
    return pd.Series(local.numpy(), list(dataset.nodes)) if by_node else float(local.sum())


@entry_point
def local_scores(
    data: pd.DataFrame,
    score: ScoreLike | LocalScores = None,
    *,
    max_parents: ParentLimit,
    targets: Targets = None,
    families: Families = None,
    weights: Weights = None,
    candidates: Candidates | None = None,
    device: Device = None,
    progress: bool = True,
) -> LocalScores:
    """Score every parent set once, to reuse as `learn(data, score=...)` or to write as .jkl.

    Args:
        data: a table without missing cells.
        score: any score that `learn` takes, by default "mixed".
        max_parents: the size of the largest parent set, for all variables or as a dict.
        targets, families, weights: the table's description, as `learn` takes it.
        candidates: `{child: its possible parents}`.
        device: the torch device to compute on, by default the CPU.
        progress: whether to show a progress bar.

    Example:
        >>> data = bns.datasets.asia().simulate(500, seed=0)
        >>> scores = bns.local_scores(data, "bdeu", max_parents=2)
        >>> posterior = bns.learn(data, score=scores, method="exact", seed=0)
    """
    dataset = Dataset.from_frame(data, targets, families, weights)
    dataset.require_complete("local_scores", _NO_ONE_SCORE)
    settings = Settings.checked(
        dataset,
        score=score,
        max_parents=max_parents,
        candidates=candidates,
        device=device,
        shifts=False,
    )
    problem = settings.problem(dataset)
    with bar.shown(progress):
        sets, scores = problem.scored_sets(settings.constraints(dataset.nodes))
    parents, scores = [options.members.cpu() for options in sets], [own.cpu() for own in scores]
    fingerprint = dataset.fingerprint
    return LocalScores(dataset.nodes, tuple(parents), tuple(scores), settings.score, fingerprint)


@entry_point
def compile_model(
    dag: DAG,
    data: pd.DataFrame,
    *,
    targets: Targets = None,
    families: Families = None,
    weights: Weights = None,
    mechanisms: Mechanisms = None,
    ess: float = 1.0,
    cpds: str = "posterior",
) -> CompiledModel:
    """Fit the CPDs of a given DAG, and return the network as a Pyro model.

    Args:
        dag: a graph on the table's variables.
        data, targets, families, weights: the table and its description, as `learn` takes them.
        mechanisms: `{variable: function}`, your own Pyro models for some variables, as in `learn`.
        ess: the equivalent sample size of the BDeu prior that tables have.
        cpds: what the CPDs' sample sites hold: their "posterior" given `data`, or their "prior".
            With "mean" there are no such sites, and the CPDs are fixed at their posterior mean.

    Example:
        >>> network = bns.datasets.asia()
        >>> model = bns.compile_model(network.dag, network.simulate(500, seed=0))
        >>> model.simulate(10, do={"smoke": "no"}, seed=0).shape
        (10, 8)
    """
    dataset = _dataset(mechanisms, data, targets, families, weights)
    drawing = BDeu(ess) if not any(v.ordered for v in dataset.variables) else Mixed(ess)
    problem = Settings.checked(dataset, score=drawing, shifts=False).problem(dataset)
    fitting = Settings.checked(dataset, score=Evidence(ess), mechanisms=mechanisms)
    return compile_dag(dag, problem.shifts, partial(fits_for, problem, fitting), cpds)


def _dataset(
    mechanisms: Mechanisms, data: pd.DataFrame, targets: Targets, families: Families, *roles: Any
) -> Dataset:
    """Code the table, with the families that the user's mechanisms imply."""
    dataset = Dataset.from_frame(data, targets, families, *roles)
    if mechanisms and (meant := families_meant(mechanisms, dataset.variables)):
        return Dataset.from_frame(data, targets, {**(families or {}), **meant}, *roles)
    return dataset


def _posterior(dataset: Dataset, settings: Settings, result: Result) -> GraphPosterior:
    if doubts := result.doubts:
        warn_caller(not_converged(doubts))
    return _kind_of_posterior(dataset)(dataset, settings, result)


def _kind_of_posterior(dataset: Dataset) -> type[GraphPosterior]:
    return GraphPosterior if dataset.timeline is None else SeriesPosterior
