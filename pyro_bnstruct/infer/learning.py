"""From data and settings to graphs: choose the space, score it, and run the method."""

from __future__ import annotations

import copy
from dataclasses import dataclass, replace

import numpy as np
import torch

from .. import progress
from ..checks import listing
from ..data.dataset import Dataset
from ..graph.dag import DAG
from ..scores.stored import LocalScores
from ..seeds import child_seed
from ..space.constraints import Constraints
from ..space.problem import Problem
from ..space.restriction import Restriction
from ..space.table import ScoreTable
from .bootstrap import Bootstrap, bootstrap
from .climb import best_graph
from .exact.method import Exact, check_exact_size, solve
from .mcmc.driver import Sampling, check_draw_count
from .mcmc.pilot import pilot
from .mcmc.settings import HeatedMCMC
from .result import Inference
from .settings import Settings

_MOST_WIDENINGS = 6
_PILOT_TOLERANCE = 0.05
_BINDS_AT = 0.04
_CLIMBS = 8
_SPACE_SEED, _START_SEED, _METHOD_SEED = range(3)


@dataclass(frozen=True, eq=False)
class Learned:
    """A result, and the `space` of parent sets that it holds for.

    Until it is saved, it has the `restriction` that chose its space, and any live `sampling`.
    """

    inference: Inference
    space: Constraints
    restriction: Restriction | None = None
    sampling: Sampling | None = None

    def continued(self, method: HeatedMCMC) -> Learned:
        """The result of sampling on under new stopping rules. This one stays as it is."""
        assert self.sampling is not None and self.restriction is not None
        sampling = copy.deepcopy(self.sampling, {id(self.sampling.table): self.sampling.table})
        found = _checked(sampling.until(method), self.restriction)
        return replace(self, inference=found, sampling=sampling)


def learn_graphs(data: Dataset, settings: Settings) -> Learned:
    """Run the method of `settings`."""
    method, problem = settings.method, settings.problem(data)
    seed = child_seed(settings.seed, _METHOD_SEED)
    if isinstance(method, Bootstrap):
        return Learned(bootstrap(problem, method, seed), problem.constraints)
    sampling = None
    if isinstance(method, Exact):
        check_exact_size(problem.nodes)
        restriction = settle_space(problem, settings)
        table = problem.table(restriction.space, method.tolerance)
        found = solve(table, problem.prior_table(restriction.space), method, seed)
    else:
        restriction, table, start = prepare_sampler(problem, settings, method)
        sampling = Sampling(table, method, start, seed)
        found = sampling.until(method)
    space = restriction.space
    if isinstance(problem.score, LocalScores):
        space = _listed_space(problem, space)
    problem.forget_scores()
    return Learned(_checked(found, restriction), space, restriction, sampling)


def _checked(found: Inference, restriction: Restriction) -> Inference:
    """With any doubt about the restriction. A user who interrupted is not kept waiting for that."""
    doubts = () if found.interrupted else restriction_doubts(restriction, found)
    return replace(found, doubts=found.doubts + doubts)


def settle_space(problem: Problem, settings: Settings) -> Restriction:
    """Widen the first space while short pilot runs press against it."""
    restriction = Restriction(problem, settings.stated_limits(problem.data.nodes))
    for attempt in range(_MOST_WIDENINGS):
        if not restriction.narrows:
            break
        table = problem.table(restriction.space, _PILOT_TOLERANCE)
        progress.stage("Pilot run")
        if not restriction.widen(pilot(table, child_seed(settings.seed, _SPACE_SEED, attempt))):
            break
    return restriction


def prepare_sampler(
    problem: Problem, settings: Settings, method: HeatedMCMC
) -> tuple[Restriction, ScoreTable, torch.Tensor | None]:
    """The space, its table, and the table rows of the start, unless that is random."""
    check_draw_count(method.draws, problem.nodes)
    start: np.ndarray | None = None
    if isinstance(method.start, DAG):
        start = method.start.matrix(problem.data.nodes)
        rules = settings.constraints(problem.data.nodes)
        if violation := rules.violation(start, problem.data.nodes):
            raise ValueError(f"The start breaks a constraint: {violation}. Change one of them.")
    restriction = settle_space(problem, settings)
    table = problem.table(restriction.space, method.tolerance, closed="block" not in method.moves)
    if method.start == "hill_climb":
        start = best_graph(problem, _CLIMBS, child_seed(settings.seed, _START_SEED))
    rows = None if start is None else table.heaviest_subsets(torch.from_numpy(start))
    return restriction, table, rows


def restriction_doubts(restriction: Restriction, found: Inference) -> tuple[str, ...]:
    if not restriction.narrows:
        return ()
    pressure = restriction.pressure(found.draws).total
    pressed = [restriction.names[node] for node in np.flatnonzero(pressure.max(0) > _BINDS_AT)]
    if not pressed:
        return ()
    return (
        f"the automatic parent limit or candidates still bind at {listing(pressed, 8)}, where an "
        f"edge would gain up to {pressure.max():.2f} without them (set max_parents or candidates)",
    )


def _listed_space(problem: Problem, space: Constraints) -> Constraints:
    """`space`, narrowed to the parents and set sizes that stored scores list."""
    allowed, limits = np.zeros((problem.nodes + 1, problem.nodes), bool), space.limits.copy()
    for node, sets in enumerate(problem.scored_sets(space)[0]):
        members = sets.members.cpu().numpy()
        allowed[members, node], limits[node] = True, (members < problem.nodes).sum(1).max()
    return replace(space, allowed=allowed[:-1], limits=limits)
