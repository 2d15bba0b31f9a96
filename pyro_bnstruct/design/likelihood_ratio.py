"""A heuristic: how much fit the data lose when a target's incoming edges are cut."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from joblib import Parallel, delayed

from .. import progress
from ..checks import unknown, warn_caller, whole_number
from ..data.dataset import Dataset
from ..graph.draws import GraphDraws
from ..infer.result import not_converged
from ..infer.settings import Settings
from ..mechanisms.cpd import CPD
from ..models.fitted import fitted
from ..posterior.posterior import GraphPosterior
from ..scores.penalised import LogLik
from ..scores.shifts.local_models import LocalModel
from ..seeds import child_seed
from ..tensors import groups
from .experiments import Estimate, Experiment

LOSSES = ("log_likelihood", "classification")


def likelihood_ratio(
    posterior: GraphPosterior,
    experiments: Sequence[Experiment],
    seed: int,
    n_jobs: int | None,
    *,
    folds: int | None = None,
    loss: str = "log_likelihood",
) -> list[Estimate]:
    """Estimate the fit that is lost when each experiment's targets are cut from their parents.

    The loss is measured in sample, or over held-out `folds`. The state that is set plays no part.
    """
    data = posterior.dataset
    if loss not in LOSSES:
        raise unknown("loss name", loss, LOSSES, "loss")
    if any(experiment.condition is not None for experiment in experiments):
        raise ValueError(
            "criterion='likelihood_ratio' needs targets. List candidates without a Condition."
        )
    targets = sorted({node for experiment in experiments for node in experiment.codes})
    if loss == "classification":
        if folds is None:
            raise ValueError("loss='classification' is measured out of sample. Pass folds=5.")
        if numeric := [data.nodes[v] for v in targets if not data.variables[v].labelled]:
            raise ValueError(f"{numeric[0]!r} is a number, so it has no classification error.")
    if folds is None:
        units = np.vstack([_in_sample(*pair) for pair in posterior.fitted.complete_tables()])
    else:
        folds = whole_number("folds", folds, least=2, most=data.total)
        units = _out_of_sample(posterior, targets, folds, loss, seed, n_jobs)
    return [Estimate.of_mean(units[:, list(e.codes)].sum(1)) for e in experiments]


def _in_sample(data: Dataset, draws: GraphDraws) -> np.ndarray:
    """Compute each ladder's mean loss of maximised log-likelihood, as [ladders, nodes]."""
    fit = LogLik().adjusted(data, draws.children, draws.parents)
    orphaned = LogLik().adjusted(
        data, torch.arange(draws.nodes), torch.full((draws.nodes, 1), draws.nodes)
    )
    losses = (fit[draws.set_indices()] - orphaned).clamp(min=0)
    ladders = min(draws.ladders, len(draws))
    return np.array([losses[ladder::ladders].mean(0).numpy() for ladder in range(ladders)])


def _out_of_sample(
    posterior: GraphPosterior,
    targets: list[int],
    folds: int,
    loss: str,
    seed: int,
    n_jobs: int | None,
) -> np.ndarray:
    """Cross-validate the loss on all rows, with one estimate per fold, as [folds, nodes]."""
    data, rng = posterior.dataset, np.random.default_rng(seed)
    # Dealing out each experimental condition in turn spreads it over the folds.
    dealt = np.concatenate([rng.permutation(r.numpy()) for _, r in groups(data.experiments())])
    ends = data.counts[dealt].cumsum(0)[np.argsort(dealt)]
    held = [(ends + fold) // folds - (ends - data.counts + fold) // folds for fold in range(folds)]
    tasks = (
        delayed(_fold_losses)(
            data.counted(data.counts - held[fold]),
            data.counted(held[fold]),
            posterior.settings.for_new_rows(child_seed(seed, fold)),
            targets,
            loss,
        )
        for fold in range(folds)
    )
    losses, doubts = zip(*Parallel(n_jobs)(tasks), strict=True)
    if any(doubts):
        warn_caller(not_converged(max(doubts, key=len)))
    counts = (
        (data.counts @ (~data.node_intervened).double()).clamp(min=1).numpy()
        if loss == "classification"
        else 1
    )
    return np.array(losses) * folds / counts


def _fold_losses(
    train: Dataset, test: Dataset, settings: Settings, targets: list[int], loss: str
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Learn on `train`, and return each target's rise in loss on `test`, and the run's `doubts`."""
    with progress.shown(False):
        found = settings.infer(train)
    if found.interrupted:
        raise KeyboardInterrupt
    networks = fitted(train, settings, found).averaged
    ensemble = networks.ensemble()
    losses = np.zeros(len(train.nodes))
    parent_sets = ensemble.draws.set_indices()
    for node in targets:
        own, cut = (
            test.take(~test.intervened[:, node]),
            networks.cpd(LocalModel(node, train.regressors())),
        )
        for parent_set, graphs in groups(parent_sets[:, node]):
            cpd = ensemble.cpd(parent_set)
            # The rows that show the whole parent set stand for all.
            if (seen := own.take(~own.missing[:, [node, *cpd.parents]].any(1))).total:
                rise = (
                    (_total_loss(cut, seen, loss) - _total_loss(cpd, seen, loss))
                    * own.total
                    / seen.total
                )
                losses[node] += rise * len(graphs) / len(parent_sets)
    return losses, found.doubts


def _total_loss(cpd: CPD, rows: Dataset, loss: str) -> float:
    """Sum the loss of predicting a node from its parents, at the CPD's mean parameters."""
    values = rows.values
    predicted = cpd.distribution(cpd.mean(), [values[:, parent] for parent in cpd.parents])
    if loss == "log_likelihood":
        return -float(predicted.log_prob(values[:, cpd.node]) @ rows.counts)
    likeliest = predicted.log_prob(predicted.enumerate_support()).argmax(0)
    return float(rows.counts[likeliest != values[:, cpd.node]].sum())
