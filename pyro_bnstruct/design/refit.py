"""Information gain the slow way: learn each simulated outcome and see how the posterior moves."""

from __future__ import annotations

from collections.abc import Sequence

from ..infer.bagged import halves
from ..posterior.posterior import GraphPosterior
from .averaging import averaged
from .divergence import CautiousPosterior, TextbookPosterior
from .experiments import Estimate, Experiment, possible_outcome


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
        settings, first = posterior.settings.for_new_rows(), posterior.result.of_method
        problem, draws = settings.problem(posterior.dataset), first.draws
        parts = [(problem, draws)]
        if posterior.method == "bagged":
            own = zip(range(draws.ladders), halves(problem.given, settings.seed), strict=False)
            parts = [(problem.on(half), draws.ladder(i)) for i, half in own]
        self._networks = posterior.fitted.networks
        self._parts = [
            CautiousPosterior(own, settings.seed)
            if problem.cautious
            else TextbookPosterior(own, first.space, graphs)
            for own, graphs in parts
        ]

    def __call__(self, experiment: Experiment, seed: int) -> float:
        present = self._parts[seed % len(self._parts)]
        updated, _ = possible_outcome(present.problem, self._networks, experiment, seed)
        return max(0, present.divergence(updated, seed))
