"""Bagging: the pooled posteriors of random halves of the rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import islice

import numpy as np
import torch
from joblib import delayed

from .. import progress
from ..checks import whole_number
from ..data.dataset import Dataset
from ..graph.draws import GraphDraws
from ..seeds import child_seed
from ..space.constraints import Constraints
from ..space.problem import Problem
from ..tensors import groups
from .cautious.stage import inferred
from .mcmc.method import HeatedMCMC
from .resampling import Resampling, finished, resampled_groups, scores_on_all_rows, strata_of
from .result import Result

# Halves differ by far more than the Monte Carlo error of this precision and these draws.
_EACH, _DRAWS = HeatedMCMC(precision=0.03), 256
# Fewer halves give too rough a standard error, and fewer rows leave a half with a single row.
_FEWEST_HALVES, _FEWEST_ROWS = 4, 4


@dataclass(frozen=True, eq=False, kw_only=True)
class BaggedResult(Result):
    """The pooled draws, with one ladder for each half, and their scores on all rows.

    `failures` has the first doubt of each half that did not converge.
    """

    failures: tuple[str, ...] = ()

    def edge_errors(self) -> torch.Tensor:
        by_half = self.draws.edge_frequencies()
        spread = by_half.std(0, correction=int(len(by_half) > 1))
        return self.draws.edge_matrix(spread / len(by_half) ** 0.5)

    def verdict(self) -> list[str]:
        return super().verdict() or [f"Converged on each of {self.draws.ladders} halves."]


@dataclass(frozen=True, kw_only=True)
class Bagged(Resampling):
    """A method for `learn` that runs MCMC on random halves of the rows and pools the draws.

    An edge that rests on a small misfit of the model seldom appears in every half. So the
    probabilities are less extreme than those of one posterior on all rows.

    Args:
        resamples: the number of halves. They come in complementary pairs.
        n_jobs: the number of joblib workers that share the halves.

    Example:
        >>> data = bns.datasets.asia().simulate(500, seed=0)[["smoke", "lung", "bronc"]]
        >>> posterior = bns.learn(data, method=bns.Bagged(resamples=4), seed=0)
        >>> posterior.edge_probs().shape
        (3, 3)
    """

    name = "bagged"
    title = "Bagged posterior over DAGs, from random halves of the rows"
    most_resamples = 1000
    draws_per_resample = _DRAWS

    resamples: int = 16
    n_jobs: int | None = None

    def __post_init__(self) -> None:
        count = whole_number("resamples", self.resamples, least=2, most=self.most_resamples)
        object.__setattr__(self, "resamples", count)

    def with_resamples(self, count: int) -> Bagged:
        return replace(self, resamples=count)

    def continued(self, problem: Problem, seed: int, earlier: Result | None) -> BaggedResult:
        if problem.given.total < _FEWEST_ROWS:
            raise ValueError(f"Bagging halves the rows, and needs at least {_FEWEST_ROWS}.")
        parts = [earlier] if isinstance(earlier, BaggedResult) else []
        done = sum(part.draws.ladders for part in parts)
        progress.stage("Bagging", self.resamples - done)
        tasks = (
            delayed(_on_half)(problem, half, child_seed(seed, 1, number))
            for number, half in islice(enumerate(halves(problem.given, seed)), done, self.resamples)
        )
        found = _pooled(problem, parts + finished(tasks, self.n_jobs))
        is_whole = found.draws.ladders == self.resamples
        return found if is_whole else found.stopped_by("an interrupt", True)


def halves(data: Dataset, seed: int) -> Iterator[Dataset]:
    """Yield a random half of each experiment's rows, then the other half, and so on without end.

    Units, and blocks of rows that depend on each other, stay whole. A half keeps at least one row
    of every experiment. It also keeps at least one observed and one set value of each variable,
    where the data have them.
    """
    counts = data.counts.cpu().numpy().astype(np.int64)
    shown = (
        (~data.missing & ~data.intervened).cpu().numpy(),
        (~data.missing & data.intervened).cpu().numpy(),
    )
    strata = [rows.cpu().numpy() for _, rows in groups(data.experiments())]
    rng = np.random.default_rng(child_seed(seed, 0))
    if (numbers := resampled_groups(data)) is not None:
        of_groups, once = strata_of(data, numbers), np.ones(numbers.max() + 1, np.int64)
    while True:
        if numbers is None:
            first = _half(counts, strata, rng)
        else:
            first = counts * _half(once, of_groups, rng)[numbers]
        for own in (first.copy(), counts - first):
            for rows in [*strata, *(np.flatnonzero(c) for part in shown for c in part.T)]:
                if len(rows) and not own[rows].any():
                    own[rng.choice(rows)] = 1
            yield data.counted(data.counts.new_tensor(own))


def _half(counts: np.ndarray, strata: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """Draw half of the counts in each stratum, without replacement."""
    first = np.zeros_like(counts)
    for rows in strata:
        total = counts[rows].sum()
        draw = rng.multivariate_hypergeometric if total < 10**9 else None
        first[rows] = draw(counts[rows], total // 2) if draw else rng.binomial(counts[rows], 0.5)
    return first


def _on_half(problem: Problem, half: Dataset, seed: int) -> BaggedResult:
    with progress.shown(False):
        problem = problem.on(half)
        found = inferred(problem, _EACH, seed)
    if found.interrupted:
        raise KeyboardInterrupt
    graphs = found.draws.spread(_DRAWS)
    graphs = graphs[torch.arange(_DRAWS) % len(graphs)]
    parent_sets = found.draws.set_indices(graphs)
    draws = GraphDraws.from_rows(parent_sets[:, None], found.draws.parents)
    return BaggedResult(
        draws=draws,
        scores=found.scores[:0],
        space=found.space,
        places=None if found.places is None else found.places[graphs],
        failures=found.doubts[:1],
        pruning_bound=found.pruning_bound,
    )


def _pooled(problem: Problem, parts: list[BaggedResult]) -> BaggedResult:
    draws = GraphDraws.joined([part.draws for part in parts], dim=1)
    scores = scores_on_all_rows(problem, draws)
    orders = [p.places.view(_DRAWS, -1, problem.nodes) for p in parts if p.places is not None]
    space = reduce(Constraints.joined, (part.space for part in parts))
    failures, count, doubts = sum((part.failures for part in parts), ()), draws.ladders, []
    if failures:
        doubts.append(f"{len(failures)} of {count} halves did not converge ({failures[0]})")
    if count < _FEWEST_HALVES:
        doubts.append(f"{count} halves are too few to pool (use {_FEWEST_HALVES} or more)")
    return BaggedResult(
        draws=draws,
        scores=scores,
        space=space,
        doubts=tuple(doubts),
        pruning_bound=max(part.pruning_bound for part in parts),
        places=torch.cat(orders, 1).flatten(0, 1) if orders else None,
        failures=failures,
    )
