"""The parent sets that both stages list. The second stage also reaches those that are left out."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...space.constraints import Constraints
from ...space.problem import Problem
from ..mcmc.thresholds import FEW_CANDIDATES
from .links import WHOLE_TABLE, Links, usual_limit, whole_space

# Another order can join two nodes that share a child, and less often two that share any neighbour.
# They count this much against a link.
_CO_PARENT, _TWO_STEPS = 0.5, 0.1
# A node keeps room for all the links that it has with this probability, and for so many such joins.
_LIKELY, _SPARE_PARENTS = 0.3, 2
# The lists are as long as this many units of work can score, and hold at most this many sets.
_WORK, _MOST_SETS = 4.0, 400_000


def near_space(problem: Problem, links: Links) -> Constraints:
    """Choose candidates and limits under which every order can express the likely links.

    Each node gets the sets of its likeliest parents. Where those are too many to score, it first
    gives up the candidates that it is unlikely to need, and then the largest sets.
    """
    if problem.nodes <= WHOLE_TABLE:
        return whole_space(problem)
    widest, probs = problem.widest_space, links.probs
    linked = probs + probs.T
    co_parents, two_steps = (probs @ probs.T).clamp(max=1), (linked @ linked).clamp(max=1)
    merit = (linked + _CO_PARENT * co_parents + _TWO_STEPS * two_steps).numpy()
    optional = widest.allowed & ~widest.required
    ranks = _descending_ranks(np.where(optional, merit, -1))
    needed = (optional & (merit > _LIKELY)).sum(0) + _SPARE_PARENTS

    limits = np.maximum(usual_limit(problem), needed + widest.required.sum(0))
    widest = replace(widest, limits=np.minimum(widest.limits, limits))

    budget = problem.effort * _WORK / max(problem.work, _WORK / _MOST_SETS)
    for least in range(FEW_CANDIDATES, -1, -1):
        counts = needed.clip(least, FEW_CANDIDATES)
        space = replace(widest, allowed=widest.required | (optional & (ranks < counts)))
        if sum(space.set_counts()) <= budget:
            return space
    for room in range(FEW_CANDIDATES, 0, -1):
        space = replace(space, limits=np.minimum(space.limits, widest.required.sum(0) + room))
        if sum(space.set_counts()) <= budget:
            break
    return space


def _descending_ranks(merit: np.ndarray) -> np.ndarray:
    return np.argsort(-merit, axis=0, kind="stable").argsort(0)
