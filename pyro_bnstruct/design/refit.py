"""Information gain the slow way: learn each simulated outcome and see how the posterior moves."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch

from ..checks import warn_caller
from ..graph.draws import GraphDraws
from ..infer.bagged import halves
from ..infer.exact.sums import SubsetSums
from ..infer.mcmc.driver import first_checkpoint, sample
from ..infer.mcmc.method import HeatedMCMC
from ..infer.mcmc.target import Target
from ..infer.result import not_converged
from ..posterior.posterior import GraphPosterior
from ..seeds import child_seed
from ..space.constraints import Constraints
from ..space.problem import Problem
from ..space.table import ScoreTable
from .averaging import averaged
from .experiments import Estimate, Experiment, possible_outcome

# Up to this many variables the divergence is summed exactly. That work doubles with each variable,
# and is repeated for every simulated outcome.
_EXACT_UP_TO = 16
# With more variables, each outcome's MCMC runs until its edge probabilities have at most this
# standard error. It can be loose, because the divergences of many outcomes are averaged.
_PRECISION = 0.02


def refit(
    posterior: GraphPosterior,
    experiments: Sequence[Experiment],
    seed: int,
    n_jobs: int | None,
    *,
    simulations: int = 50,
) -> list[Estimate]:
    """Estimate each experiment's information gain by relearning on its simulated outcomes."""
    return averaged(Refit(posterior), experiments, simulations, seed, n_jobs)


class Refit:
    """A measure that gives KL(updated posterior || present posterior) for one simulated outcome.

    A bagged posterior pools the posteriors of many halves of the rows. Each call then updates one
    of them.
    """

    def __init__(self, posterior: GraphPosterior) -> None:
        if posterior.method == "bootstrap":
            raise ValueError(
                "criterion='refit' compares posteriors, and the bootstrap's frequencies are none. "
                "Use another criterion, or another method."
            )
        posterior.dataset.require_complete(
            "criterion='refit'",
            "With missing cells the evidence of a posterior is unknown, and so is its divergence "
            "from another. Use criterion='information_gain'.",
        )
        settings, draws = posterior.settings.for_new_rows(), posterior.draws
        problem, space = settings.problem(posterior.dataset), posterior.result.space
        self._networks, self._parts = posterior.fitted.networks, [_Posterior(problem, space, draws)]
        if posterior.method == "bagged":
            own = zip(range(draws.ladders), halves(problem.given, settings.seed), strict=False)
            self._parts = [_Posterior(problem.on(half), space, draws.ladder(i)) for i, half in own]

    def __call__(self, experiment: Experiment, seed: int) -> float:
        present = self._parts[seed % len(self._parts)]
        updated, _ = possible_outcome(present.problem, self._networks, experiment, seed)
        exact = updated.nodes <= _EXACT_UP_TO
        return max(0, present.summed(updated) if exact else present.sampled(updated, seed))


@dataclass(frozen=True, eq=False)
class _Posterior:
    """The posterior of a problem within a space of graphs, with draws from it.

    The KL divergence of an updated posterior from it is the mean change of score under the updated
    one, less the change of the log evidence.
    """

    problem: Problem
    space: Constraints
    draws: GraphDraws

    @cached_property
    def _table_and_log_total(self) -> tuple[ScoreTable, float]:
        table = self.problem.table(self.space, 0)
        self.problem.forget_scores()
        return table, SubsetSums(table).log_total

    def summed(self, updated: Problem) -> float:
        """Find the divergence by exact sums."""
        (before, log_total), table = self._table_and_log_total, updated.table(self.space, 0)
        sums = SubsetSums(table)
        change = table.scores - before.scores[before.index.find(table.keys)]
        return float(sums.row_probs() @ change) - (sums.log_total - log_total)

    def sampled(self, updated: Problem, seed: int) -> float:
        """Estimate the divergence by MCMC and bridge sampling."""

        def changes(draws: GraphDraws) -> torch.Tensor:
            old, new = (p.local(draws.children, draws.parents) for p in (self.problem, updated))
            return (new - old).cpu()[draws.set_indices()].sum(1)

        method = HeatedMCMC(precision=_PRECISION)
        target = Target.of(updated.table(self.space, method.tolerance))
        start = first_checkpoint(target, self.space, method, child_seed(seed, 1))
        found = sample(replace(start, effort=updated.effort), method)
        if found.interrupted:
            raise KeyboardInterrupt
        if found.doubts:
            warn_caller(not_converged(found.doubts))
        before, after = changes(self.draws), changes(found.draws)
        return float(after.mean()) - bridge_log_ratio(before, after)


def bridge_log_ratio(before: torch.Tensor, after: torch.Tensor) -> float:
    """Estimate log(Z_new / Z_old) by bridge sampling (Bennett's acceptance ratio).

    `before` and `after` hold the log ratio of the unnormalised densities, new over old, at draws
    from the old and from the new distribution.
    """
    from scipy.optimize import brentq

    shift, both = math.log(len(after) / len(before)), torch.cat([before, after])

    def excess(guess: float) -> float:
        return float(
            (before - guess + shift).sigmoid().sum() - (guess - after - shift).sigmoid().sum()
        )

    return brentq(excess, float(both.min()) - 1, float(both.max()) + 1)
