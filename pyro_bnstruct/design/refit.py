"""Information gain the slow way: learn each simulated outcome and see how the posterior moves."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch

from ..checks import warn_caller
from ..graph.draws import GraphDraws
from ..infer.exact.sums import SubsetSums
from ..infer.mcmc.driver import first_checkpoint, sample
from ..infer.mcmc.method import HeatedMCMC
from ..infer.mcmc.target import Target
from ..infer.result import not_converged
from ..posterior.posterior import GraphPosterior
from ..seeds import child_seed
from .averaging import averaged
from .experiments import Estimate, Experiment, possible_outcome

_EXACT_UP_TO = 16


def refit(
    posterior: GraphPosterior,
    experiments: Sequence[Experiment],
    seed: int,
    n_jobs: int | None,
    *,
    simulations: int = 50,
) -> list[Estimate]:
    return averaged(Refit(posterior), experiments, simulations, seed, n_jobs)


class Refit:
    """One call gives KL(updated posterior || present posterior) for one simulated outcome."""

    def __init__(self, posterior: GraphPosterior) -> None:
        if posterior.method not in ("mcmc", "exact"):
            raise ValueError("criterion='refit' needs a posterior from method='mcmc' or 'exact'.")
        posterior.dataset.require_complete("criterion='refit'", "criterion='information_gain'")
        self._problem = posterior.settings.for_new_rows().problem(posterior.dataset)
        self._networks, self._space = posterior.fitted.networks, posterior.result.space
        self.exact = self._problem.nodes <= _EXACT_UP_TO
        if self.exact:
            self._table = self._problem.table(self._space, 0)
            self._log_total = SubsetSums(self._table).log_total

    def __call__(self, experiment: Experiment, seed: int) -> float:
        """The divergence is E_updated[change of score] less the change of the log summed weight."""
        updated, _ = possible_outcome(self._problem, self._networks, experiment, seed)
        if self.exact:
            table = updated.table(self._space, 0)
            sums = SubsetSums(table)
            change = table.scores - self._table.scores[self._table.index.find(table.keys)]
            return max(0, float(sums.row_probs() @ change) - (sums.log_total - self._log_total))

        def changes(draws: GraphDraws) -> torch.Tensor:
            old, new = (p.local(draws.children, draws.parents) for p in (self._problem, updated))
            return (new - old).cpu()[draws.set_indices()].sum(1)

        method = HeatedMCMC(precision=0.02)
        table = updated.table(self._space, method.tolerance)
        found = sample(
            first_checkpoint(Target.of(table), self._space, method, child_seed(seed, 1)), method
        )
        if found.interrupted:
            raise KeyboardInterrupt
        if found.doubts:
            warn_caller(not_converged(found.doubts))
        before, after = changes(self._networks.draws), changes(found.draws)
        return max(0, float(after.mean()) - bridge_log_ratio(before, after))


def bridge_log_ratio(before: torch.Tensor, after: torch.Tensor) -> float:
    """Bennett's estimate of log(Z_new / Z_old), from log(new / old) at draws from each."""
    from scipy.optimize import brentq

    shift, both = math.log(len(after) / len(before)), torch.cat([before, after])

    def excess(guess: float) -> float:
        return float(
            (before - guess + shift).sigmoid().sum() - (guess - after - shift).sigmoid().sum()
        )

    return brentq(excess, float(both.min()) - 1, float(both.max()) + 1)
