"""Methods that infer graphs on many resamples of the rows, and pool them."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar, Self

import numpy as np
import torch
from joblib import Parallel

from .. import progress
from ..checks import real_number
from ..data.dataset import Dataset
from ..graph.draws import GraphDraws
from ..space.problem import Problem
from .result import Extension, Method, Result


class Resampling(Method):
    """A method that pools the graphs of many resamples.

    Resample i depends only on the seed and on i, and is ladder i of the draws. So an extended
    result equals one that had all its resamples from the start.
    """

    most_resamples: ClassVar[int]
    draws_per_resample: ClassVar[int]

    @abstractmethod
    def with_resamples(self, count: int) -> Self:
        """Give this method with another number of resamples."""

    @abstractmethod
    def continued(self, problem: Problem, seed: int, earlier: Result | None) -> Result:
        """Run the resamples that an `earlier` result lacks, and pool all of them."""

    def run(self, problem: Problem, seed: int) -> Result:
        return self.continued(problem, seed, None)

    def extended(
        self, problem: Problem, seed: int, result: Result, more: Extension
    ) -> tuple[Self, Result]:
        """Add resamples to reach the requested draws or precision, or else double their number."""
        if more.max_sweeps is not None or more.time_limit is not None:
            raise ValueError(
                f"method={self.name!r} grows by whole resamples, and has no sweeps to limit. "
                "Extend it with `draws` or `precision`."
            )
        done = result.draws.ladders
        if more.draws is not None or more.precision is None:
            added = done if more.draws is None else math.ceil(more.draws / self.draws_per_resample)
            method = self.with_resamples(done + added)
            return method, method.continued(problem, seed, result)
        precision = real_number("precision", more.precision, below=1)
        while (error := float(result.edge_errors().max())) > precision:
            if done == self.most_resamples:
                doubt = f"an edge has a standard error of {error:.4f}, above {precision:g}"
                return self.with_resamples(done), result.doubting(doubt)
            count = min(math.ceil(done * (error / precision) ** 2), self.most_resamples)
            result = self.with_resamples(count).continued(problem, seed, result)
            done = result.draws.ladders
            if result.interrupted:
                break
        return self.with_resamples(done), result


def resampled_groups(data: Dataset) -> np.ndarray | None:
    """Number the units or blocks whose rows a resample takes together, if there are any."""
    effects, places = data.design_effects, data.places
    if effects is None or places is None:
        return None
    return effects.clusters(places, float(effects.pairs.max()))


def strata_of(data: Dataset, numbers: np.ndarray) -> list[np.ndarray]:
    """List the groups with these `numbers`, apart for each set of experiments that they hold."""
    held = np.zeros((numbers.max() + 1, int(data.experiments().max()) + 1), bool)
    held[numbers, data.experiments().cpu().numpy()] = True
    kinds = np.unique(held, axis=0, return_inverse=True)[1]
    # The groups that are alone of their kind are resampled among each other.
    kinds = np.where(np.bincount(kinds)[kinds] > 1, kinds, -1)
    return [np.flatnonzero(kinds == kind) for kind in np.unique(kinds)]


def finished(tasks: Iterable[Any], n_jobs: int | None) -> list[Any]:
    """Run joblib's tasks, and list their results in order. An interrupt keeps those finished."""
    results = []
    try:
        for result in Parallel(n_jobs, return_as="generator")(tasks):
            results.append(result)
            progress.advance()
    except KeyboardInterrupt:
        if not results:
            raise
    return results


def scores_on_all_rows(problem: Problem, draws: GraphDraws) -> torch.Tensor:
    with progress.shown(False):
        return problem.local(draws.children, draws.parents).cpu()[draws.set_indices()].sum(1)
