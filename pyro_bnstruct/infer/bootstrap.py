"""Hill climbs on resampled rows. Their graphs measure stability, and are not posterior draws."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import torch
from joblib import delayed

from .. import progress
from ..checks import whole_number
from ..data.dataset import Dataset
from ..graph.draws import GraphDraws
from ..seeds import child_seed
from ..space.problem import Problem
from ..tensors import groups
from .climb import Climber
from .imputation import imputed
from .resampling import Resampling, finished, resampled_groups, scores_on_all_rows, strata_of
from .result import Result

# With fewer replicates, a single one moves an edge's frequency by more than 0.1.
_FEWEST_REPLICATES = 10
# With missing cells, the replicates cycle through at most this many imputed tables.
_IMPUTATIONS = 64


@dataclass(frozen=True, kw_only=True)
class Bootstrap(Resampling):
    """A method for `learn` that hill-climbs from a random DAG on each bootstrap resample.

    An edge's frequency measures its stability, and is not a posterior probability. Missing cells
    are handled by multiple imputation.

    Args:
        replicates: the number of resamples, each of which gives one graph.
        n_jobs: the number of joblib workers that share the replicates.

    Example:
        >>> data = bns.datasets.asia().simulate(500, seed=0)[["smoke", "lung", "bronc"]]
        >>> posterior = bns.learn(data, method=bns.Bootstrap(replicates=10), seed=0)
        >>> len(posterior.dags)
        10
    """

    name = "bootstrap"
    title = "Bootstrap of hill climbs (stability, not posterior probability)"
    most_resamples = 1_000_000
    draws_per_resample = 1

    replicates: int = 200
    n_jobs: int | None = None

    def __post_init__(self) -> None:
        count = whole_number("replicates", self.replicates, most=self.most_resamples)
        object.__setattr__(self, "replicates", count)

    def with_resamples(self, count: int) -> Bootstrap:
        return replace(self, replicates=count)

    def continued(self, problem: Problem, seed: int, earlier: Result | None) -> Result:
        """Run the replicates that `earlier` lacks, and score all graphs on the original rows."""
        tables, doubts = imputed(problem, _IMPUTATIONS, seed)
        graphs = []
        if earlier is not None:
            graphs = list(earlier.draws.adjacency(torch.arange(len(earlier.draws))).numpy())
        progress.stage("Bootstrapping", self.replicates - len(graphs))
        tasks = (
            delayed(climb_on_resample)(tables[i % len(tables)], child_seed(seed, i))
            for i in range(len(graphs), self.replicates)
        )
        graphs = graphs + finished(tasks, self.n_jobs)
        if len(graphs) < _FEWEST_REPLICATES:
            remedy = f"use {_FEWEST_REPLICATES} or more"
            doubts += (f"{len(graphs)} replicates are too few for frequencies ({remedy})",)
        draws = GraphDraws.from_matrices(graphs)
        scores = scores_on_all_rows(problem, draws)
        found = Result(draws=draws, scores=scores, space=problem.constraints, doubts=doubts)
        return found if len(graphs) == self.replicates else found.stopped_by("an interrupt", True)


def resample(data: Dataset, seed: int) -> Dataset:
    """Draw rows with replacement within each experimental condition.

    Units, and blocks of rows that depend on each other, are drawn whole.
    """
    rng, counts = np.random.default_rng(seed), data.counts.cpu().numpy()
    if (numbers := resampled_groups(data)) is None:
        strata = [stratum.cpu().numpy() for _, stratum in groups(data.experiments())]
        counts = _redrawn(counts, strata, rng)
    else:
        once = np.ones(numbers.max() + 1)
        counts = counts * _redrawn(once, strata_of(data, numbers), rng)[numbers]
    return replace(data.counted(data.counts.new_tensor(counts)), source=data)


def _redrawn(counts: np.ndarray, strata: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    counts = counts.copy()
    for rows in strata:
        if (total := counts[rows].sum()) > len(rows):
            counts[rows] = rng.multinomial(total, counts[rows] / total)
        else:
            counts[rows] = np.bincount(rng.choice(len(rows), len(rows)), minlength=len(rows))
    return counts


def climb_on_resample(problem: Problem, seed: int) -> np.ndarray:
    """Climb on one resample, and return the adjacency matrix of the graph that is found."""
    with progress.shown(False):
        resampled = problem.on(resample(problem.data, child_seed(seed, 0)))
        return Climber(resampled).climb(child_seed(seed, 1))[0]
