"""The space of parent sets to infer in: widened by pilot runs, and checked against the result."""

from __future__ import annotations

from dataclasses import replace
from typing import TypeVar

import numpy as np

from .. import progress
from ..checks import listing
from ..seeds import child_seed
from ..space.constraints import Constraints
from ..space.pressure import pressure_on
from ..space.problem import Problem
from ..space.restriction import Restriction
from .mcmc.pilot import pilot
from .mcmc.result import ChainResult
from .result import Result

_MOST_WIDENINGS = 6
# All pilots together may have this many parent sets, or so many for each node: about a minute.
_PILOT_SETS, _PILOT_SETS_PER_NODE = 6_000_000, 25_000
# A pilot shows only where the posterior leans, so its table may be pruned harder.
_PILOT_TOLERANCE = 0.05
# The error in an edge probability that a converged run stays within.
_BINDS_AT = 0.04
# Among so many completed tables, one stray stays below that.
_COMPLETIONS = 32

Found = TypeVar("Found", bound=Result)


def settled_space(problem: Problem, seed: int) -> tuple[Constraints, bool]:
    """A space on which short pilot runs press no more, and whether it leaves anything out."""
    if (listed := problem.listed_space()) is not None:
        return listed, False
    restriction = Restriction(problem)
    sets_left = max(_PILOT_SETS, _PILOT_SETS_PER_NODE * problem.nodes)
    for attempt in range(_MOST_WIDENINGS):
        if not restriction.narrows or sets_left < 0:
            break
        sets_left -= sum(restriction.space.set_counts())
        table = problem.table(restriction.space, _PILOT_TOLERANCE)
        progress.stage("Pilot run")
        if not restriction.widen(pilot(table, child_seed(seed, attempt))):
            break
    return restriction.space, restriction.narrows


def with_space_doubts(found: Found, problem: Problem) -> Found:
    """With any doubt about an automatic space. A user who interrupted is not kept waiting."""
    if found.interrupted:
        return found
    pressure = _pressure(found, problem)
    pressed = [problem.data.nodes[node] for node in np.flatnonzero(pressure.max(0) > _BINDS_AT)]
    if not pressed:
        return found
    return found.doubting(
        f"the automatic parent limit or candidates still bind at {listing(pressed, 8)}, where an "
        f"edge would gain up to {pressure.max():.2f} without them (set max_parents or candidates)"
    )


def _pressure(found: Result, problem: Problem) -> np.ndarray:
    """With missing cells, each of some graphs is judged on its own completed table."""
    if not (isinstance(found, ChainResult) and problem.joint):
        return pressure_on(found.space, problem, found.draws).total
    tables, parts = found.completed_tables(problem.given, lambda: problem), []
    for number in tables.draws.spread(_COMPLETIONS).tolist():
        own = problem.on(
            replace(tables.drawn(number, np.random.default_rng(number)), source=problem.data)
        )
        parts.append(pressure_on(found.space, own, tables.graph(number)).total)
    return np.mean(parts, 0)
