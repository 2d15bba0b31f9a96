"""Complete tables for the methods that cannot sample missing cells themselves."""

from __future__ import annotations

from .. import progress
from ..seeds import child_seed
from ..space.problem import Problem
from .mcmc.method import HeatedMCMC

# The tables need only be typical of the posterior, which this precision makes sure of.
_SAMPLER = HeatedMCMC(precision=0.03)
_IMPUTATION_SEED = 1 << 21


def imputed(problem: Problem, count: int, seed: int) -> tuple[list[Problem], tuple[str, ...]]:
    """Restate the problem on at most `count` imputed tables, and give any doubts about those.

    This is multiple imputation: each table is a draw from the joint posterior of the graph and the
    missing cells. A problem without missing cells is returned alone and unchanged.
    """
    if (sampled := problem.for_imputation()) is None:
        return [problem], ()
    with progress.shown(False):
        found = _SAMPLER.run(sampled, child_seed(seed, _IMPUTATION_SEED))
    if found.interrupted:
        raise KeyboardInterrupt
    assert found.checkpoint is not None
    target, runs = found.checkpoint.target, found.checkpoint.runs
    problems = [own for own, _ in target.complete_problems(runs, found.draws, problem, count)]
    return problems, tuple(f"in drawing the missing cells, {doubt}" for doubt in found.doubts)
