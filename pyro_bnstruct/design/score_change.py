"""A heuristic: how the score changes when a simulated outcome is added and the graph relearned."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from ..graph.draws import GraphDraws
from ..infer.bootstrap import climb_on_resample
from ..posterior.posterior import GraphPosterior
from ..seeds import child_seed
from .averaging import averaged
from .experiments import Estimate, Experiment, possible_outcome


def score_change(
    posterior: GraphPosterior,
    experiments: Sequence[Experiment],
    seed: int,
    n_jobs: int | None,
    *,
    simulations: int = 20,
) -> list[Estimate]:
    """Estimate each experiment's mean change of score per row, over its simulated outcomes."""
    return averaged(ScoreChange(posterior), experiments, simulations, seed, n_jobs)


class ScoreChange:
    """A measure that gives the change of score per row for one simulated outcome.

    A graph is relearned by hill climbing on a bootstrap resample of the old and the new rows. The
    measure is its score on all rows, less the score on the old rows of the graph that produced the
    outcome, divided by the number of all rows.
    """

    def __init__(self, posterior: GraphPosterior) -> None:
        posterior.dataset.require_complete(
            "criterion='score_change'",
            "With missing cells a graph has no one score. Use criterion='information_gain'.",
        )
        self._problem = posterior.settings.for_new_rows().problem(posterior.dataset)
        self._networks, self._old_scores = posterior.fitted.networks, posterior.scores

    def __call__(self, experiment: Experiment, seed: int) -> float:
        updated, graph = possible_outcome(self._problem, self._networks, experiment, seed)
        relearned = GraphDraws.from_matrices([climb_on_resample(updated, child_seed(seed, 1))])
        new_score = float(torch.sum(updated.local(relearned.children, relearned.parents)))
        return (new_score - self._old_scores[graph]) / updated.data.total
