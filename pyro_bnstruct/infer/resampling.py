"""What the methods share that search resampled rows and then report on all rows."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch
from joblib import Parallel

from .. import progress
from ..graph.draws import GraphDraws
from ..space.problem import Problem


def finished(tasks: Iterable[Any], n_jobs: int | None) -> list[Any]:
    """The results of joblib's tasks, in order. An interrupt keeps those so far, if any."""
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
