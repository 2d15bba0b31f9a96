"""Hill climbs on resampled rows. Their graphs measure stability; they are no posterior draws."""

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
from .resampling import Resampling, finished, scores_on_all_rows
from .result import Result

_FEWEST_REPLICATES = 10
# With missing cells, the replicates take turns on so many completed tables.
_IMPUTATIONS = 64


@dataclass(frozen=True, kw_only=True)
class Bootstrap(Resampling):
    """One climb from a random DAG on each of `replicates` resamples, over `n_jobs` workers."""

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
        """The result's scores are those of its graphs on the original rows."""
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
    """Rows drawn with replacement within each experimental condition."""
    rng, counts = np.random.default_rng(seed), data.counts.cpu().numpy().copy()
    for rows in (stratum.cpu().numpy() for _, stratum in groups(data.experiments())):
        if (total := counts[rows].sum()) > len(rows):
            counts[rows] = rng.multinomial(total, counts[rows] / total)
        else:
            counts[rows] = np.bincount(rng.choice(len(rows), len(rows)), minlength=len(rows))
    return replace(data.counted(data.counts.new_tensor(counts)), source=data)


def climb_on_resample(problem: Problem, seed: int) -> np.ndarray:
    """The adjacency matrix of one replicate."""
    with progress.shown(False):
        resampled = problem.on(resample(problem.data, child_seed(seed, 0)))
        return Climber(resampled).climb(child_seed(seed, 1))[0]
