"""The space of parent sets to infer in: widened by pilot runs, and checked against the result."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TypeVar

import numpy as np

from .. import progress
from ..checks import listing
from ..graph.draws import GraphDraws
from ..seeds import child_seed
from ..space.constraints import Constraints
from ..space.pressure import pressure_on
from ..space.problem import Problem
from ..space.restriction import Restriction
from .mcmc.pilot import pilot
from .result import Result

# Each widening costs a pilot run, so there are at most this many at the default effort.
_MOST_WIDENINGS = 6
# All pilot runs together may score this many parent sets, or so many for each node if that is more.
# This bounds their work.
_PILOT_SETS, _PILOT_SETS_PER_NODE = 6_000_000, 25_000
# A pilot run needs only rough probabilities, so its table may be pruned harder.
_PILOT_TOLERANCE = 0.05
# A restriction binds if lifting it would add this much to an edge's probability. A converged run
# stays within this error.
_BINDS_AT = 0.04
# With missing cells, the check averages over this many imputed tables, so that a single outlier
# stays below `_BINDS_AT`.
JUDGED_TABLES = 32

Found = TypeVar("Found", bound=Result)


def settled_space(problem: Problem, seed: int) -> tuple[Constraints, bool]:
    """Widen the space of parent sets until pilot runs ask for no more, or the budget is spent.

    Returns:
        The space, and whether it leaves out any parent sets that the user allows.
    """
    if (listed := problem.listed_space()) is not None:
        return listed, False
    restriction = Restriction(problem)
    sets_left = problem.effort * max(_PILOT_SETS, _PILOT_SETS_PER_NODE * problem.nodes)
    for attempt in range(math.ceil(max(1, problem.effort) * _MOST_WIDENINGS)):
        if not restriction.narrows or sets_left < 0:
            break
        sets_left -= sum(restriction.space.set_counts())
        table = problem.table(restriction.space, _PILOT_TOLERANCE)
        progress.stage("Pilot run")
        if not restriction.widen(pilot(table, child_seed(seed, attempt))):
            break
    return restriction.space, restriction.narrows


def with_space_doubts(found: Found, parts: Iterable[tuple[Problem, GraphDraws]]) -> Found:
    """Add a doubt if lifting the automatic restriction would change an edge's probability.

    `parts` has problems on complete tables, each with its graphs. A user who interrupted is not
    kept waiting for this check.
    """
    if found.interrupted:
        return found
    totals = []
    for problem, draws in parts:
        totals.append(pressure_on(found.space, problem, draws).total)
    pressure = np.mean(totals, 0)
    pressed = [problem.data.nodes[node] for node in np.flatnonzero(pressure.max(0) > _BINDS_AT)]
    if not pressed:
        return found
    return found.doubting(
        f"the automatic parent limit or candidates still bind at {listing(pressed, 8)}, where an "
        f"edge would gain up to {pressure.max():.2f} without them (raise `effort`, or set "
        "max_parents or candidates)"
    )
