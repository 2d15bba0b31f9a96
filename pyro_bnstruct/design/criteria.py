"""What a criterion is, the built-in ones, and the options that each takes."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ..checks import unknown
from ..posterior.posterior import GraphPosterior
from .experiments import Experiment
from .gain import information_gain
from .likelihood_ratio import likelihood_ratio
from .refit import refit
from .score_change import score_change

Criterion = Callable[
    [GraphPosterior, Sequence[Experiment], int, int | None], Sequence[tuple[float, ...]]
]
"""A function of (posterior, experiments, seed, n_jobs) that rates experiments.

It returns an `Estimate`, or (gain, se), for each. Its keyword-only parameters are its options.
"""

CRITERIA: dict[str, Criterion] = {
    criterion.__name__: criterion
    for criterion in (information_gain, refit, likelihood_ratio, score_change)
}


def resolve_criterion(criterion: str | Criterion, **options: Any) -> Criterion:
    """Look up a criterion if it is named, and bind the options that are not None to it."""
    if not callable(criterion) and (not isinstance(criterion, str) or criterion not in CRITERIA):
        raise unknown("criterion name", criterion, CRITERIA, "criterion")
    function = CRITERIA[criterion] if isinstance(criterion, str) else criterion
    options = {name: value for name, value in options.items() if value is not None}
    if wrong := options.keys() - inspect.signature(function).parameters.keys():
        raise ValueError(f"`{min(wrong)}` does not apply to criterion={criterion!r}. Leave it out.")
    return partial(function, **options)
