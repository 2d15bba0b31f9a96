"""What every method of inference returns."""

from __future__ import annotations

from dataclasses import dataclass, replace

import torch

from ..checks import ConvergenceWarning
from ..graph.draws import GraphDraws
from .mcmc.precision import EdgePrecision
from .mcmc.run import RunRecord


@dataclass(frozen=True, eq=False)
class Inference:
    """Graphs with their `scores`, and the `doubts` that keep them from counting as converged.

    MCMC adds `precision` and `runs`. Exact inference adds `exact_edge_probs` and `log_evidence`,
    the latter under the prior weights divided by exp(`log_prior_total`).
    """

    draws: GraphDraws
    scores: torch.Tensor
    doubts: tuple[str, ...] = ()
    interrupted: bool = False
    pruning_bound: float = 0.0
    exact_edge_probs: torch.Tensor | None = None
    log_evidence: float | None = None
    log_prior_total: float = 0.0
    precision: EdgePrecision | None = None
    runs: tuple[RunRecord, ...] = ()

    def edge_probs(self) -> torch.Tensor:
        """[parent, child]."""
        return self.draws.edge_probs() if self.exact_edge_probs is None else self.exact_edge_probs

    def stopped_by(self, cause: str, interrupted: bool = False) -> Inference:
        doubts = (*self.doubts, f"the run was ended by {cause}")
        return replace(self, doubts=doubts, interrupted=interrupted)


def not_converged(doubts: tuple[str, ...]) -> ConvergenceWarning:
    """The warning for a result with doubts."""
    return ConvergenceWarning(
        f"The run has not converged, so its edge probabilities may be wrong: {'; '.join(doubts)}. "
        "Leave the ladder, warm-up and draws to the defaults, go on with pyro_bnstruct.extend, or "
        "use method='exact' on up to 20 variables."
    )
