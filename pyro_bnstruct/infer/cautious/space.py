"""The parent sets of the second stage.

Automatic limits suit the textbook directions. In another order a node needs its children as
parents too, and a limit that forbade that would orient arrows by itself.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import torch

from ...space.constraints import Constraints
from ...space.problem import Problem
from .components import component_ranks

# The capped weights cover this many likeliest parents of each node. Further ones are seldom
# linked to it, and so say little about its place. Each one more doubles the parent sets.
_CANDIDATES = 13
# Another order can join two nodes that share a child, and less often two that share any neighbour.
# They count this much against a link.
_CO_PARENT, _TWO_STEPS = 0.5, 0.1
# A node has room for all the links that it has with this probability, and for so many such joins.
_LIKELY, _SPARE_PARENTS = 0.3, 2
# Limits rise as far as this many units of work can score, and to at most this many parent sets.
_WORK, _MOST_SETS = 2.0, 400_000


def near_space(problem: Problem, first: Constraints, probs: torch.Tensor) -> Constraints:
    """Choose candidates and limits under which every order can express the likely links.

    `first` is the space of the textbook posterior, and `probs` has its edge probabilities. A node
    whose place the constraints fix needs no further parent sets, and gets only its required ones.
    """
    widest, links = problem.widest_space, probs + probs.T
    co_parents, two_steps = (probs @ probs.T).clamp(max=1), (links @ links).clamp(max=1)
    merit = (links + _CO_PARENT * co_parents + _TWO_STEPS * two_steps).numpy()
    allowed = widest.required.copy()
    ranks = component_ranks(widest)
    for node in (torch.bincount(ranks)[ranks] > 1).nonzero()[:, 0].tolist():
        options = widest.optional(node)
        allowed[options[np.argsort(-merit[options, node], kind="stable")[:_CANDIDATES]], node] = (
            True
        )

    wanted = np.minimum(
        (allowed & (links > _LIKELY).numpy()).sum(0) + _SPARE_PARENTS, widest.limits
    )
    budget = problem.effort * _WORK / max(problem.work, _WORK / _MOST_SETS)
    for most in range(wanted.max(), -1, -1):
        space = replace(
            widest, allowed=allowed, limits=np.maximum(first.limits, wanted.clip(max=most))
        )
        if sum(space.set_counts()) <= budget:
            break
    return space
