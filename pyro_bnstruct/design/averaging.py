"""The mean of a measure over simulated outcomes."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from joblib import Parallel, delayed

from .. import progress
from ..seeds import child_seed
from .experiments import Estimate, Experiment, checked_simulations

Measure = Callable[[Experiment, int], float]
"""A function that simulates one outcome of an experiment from a seed, and returns its value."""


def averaged(
    measure: Measure,
    experiments: Sequence[Experiment],
    simulations: int,
    seed: int,
    n_jobs: int | None,
) -> list[Estimate]:
    """Average a measure over each experiment's simulated outcomes, with the same seeds for all."""
    seeds = [child_seed(seed, number) for number in range(checked_simulations(simulations))]
    progress.stage("Relearning simulated outcomes", len(experiments) * len(seeds))
    tasks = (delayed(_quietly)(measure, e, each) for e in experiments for each in seeds)
    values = []
    for value in Parallel(n_jobs, return_as="generator")(tasks):
        values.append(value)
        progress.advance()
    return [Estimate.of_mean(row) for row in np.reshape(values, (len(experiments), -1))]


def _quietly(measure: Measure, experiment: Experiment, seed: int) -> float:
    with progress.shown(False):
        return measure(experiment, seed)
