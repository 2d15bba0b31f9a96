"""Exact edge probabilities, the log evidence and independent draws."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import torch

from ... import progress
from ...checks import real_number, whole_number
from ...graph.draws import GraphDraws
from ...seeds import child_seed, torch_generator
from ...space.problem import Problem
from ..result import Method, Result
from ..widening import settled_space, with_space_doubts
from .draws import draw_graphs
from .sums import MAX_VARIABLES, SubsetSums

# Independent draws need no ladders, but error bars treat any grouping of them alike.
_GROUPS = 100


@dataclass(frozen=True, eq=False, kw_only=True)
class ExactResult(Result):
    """Exact edge probabilities and the log evidence, beside independent draws.

    `log_evidence` is under the normalised prior: the prior weights divided by
    exp(`log_prior_total`).
    """

    exact_edge_probs: torch.Tensor
    log_evidence: float
    log_prior_total: float

    def edge_probs(self) -> torch.Tensor:
        return self.exact_edge_probs

    def edge_errors(self) -> torch.Tensor:
        return torch.zeros_like(self.exact_edge_probs)

    def method_details(self) -> list[str]:
        return [f"Log evidence: {self.log_evidence:.3f}"]


@dataclass(frozen=True, kw_only=True)
class Exact(Method):
    """A method for `learn` that sums over all DAGs, on up to 20 variables without missing cells.

    It uses dynamic programming over subsets of the nodes (Tian and He, 2009), so each further
    variable triples the time. Cautious directions are then drawn independently, and their edge
    probabilities have a standard error of at most 0.0035.

    Args:
        draws: the number of independent graphs to draw, for queries and joint probabilities.
        tolerance: the largest error, in total variation, that pruning unlikely parent sets may
            cause.

    Example:
        >>> data = bns.datasets.asia().simulate(500, seed=0)[["smoke", "lung", "bronc"]]
        >>> posterior = bns.learn(data, method=bns.Exact(draws=1000), seed=0)
        >>> len(posterior.dags)
        1000
    """

    name = "exact"
    title = "Posterior over DAGs, exact"

    draws: int = 10_000
    tolerance: float = 0.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "draws", whole_number("draws", self.draws, most=5_000_000))
        tolerance = real_number("tolerance", self.tolerance, zero=True, below=1)
        object.__setattr__(self, "tolerance", tolerance)

    @property
    def ladders(self) -> int:
        return min(_GROUPS, self.draws)

    def drawing(self, count: int) -> Exact:
        return replace(self, draws=count)

    def run(self, problem: Problem, seed: int) -> ExactResult:
        problem.given.require_complete(
            "Exact inference",
            "With missing cells the score is no sum over nodes. Use method='mcmc', the default.",
        )
        if problem.nodes > MAX_VARIABLES:
            raise ValueError(
                f"Exact inference handles at most {MAX_VARIABLES} variables, not {problem.nodes}. "
                "Use method='mcmc'."
            )
        space, narrowed = settled_space(problem, child_seed(seed, 0))
        table, prior = problem.table(space, self.tolerance), problem.prior_table(space)
        problem.forget_scores()
        ladders = self.ladders
        count = math.ceil(self.draws / ladders) * ladders
        progress.stage("Summing over graphs", 3 * 3**table.nodes)
        with torch.inference_mode():
            log_prior_total, sums = SubsetSums(prior).log_total, SubsetSums(table)
            row_probs = sums.row_probs()
            progress.stage("Drawing graphs")
            generator = torch_generator(child_seed(seed, 2), table.device)
            rows = draw_graphs(sums, row_probs, count, generator)
        found = ExactResult(
            draws=GraphDraws.from_rows(
                rows.view(-1, ladders, table.nodes), table.parents, self.draws
            ),
            scores=table.scores[rows[: self.draws]].sum(1).cpu(),
            space=space,
            pruning_bound=table.pruning_bound,
            exact_edge_probs=table.edge_sums(row_probs).clamp(max=1).cpu(),
            log_evidence=sums.log_total - log_prior_total,
            log_prior_total=log_prior_total,
        )
        return with_space_doubts(found, [(problem, found.draws)]) if narrowed else found
