"""Exact edge probabilities, the log evidence and independent draws."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch

from ... import progress
from ...checks import real_number, whole_number
from ...graph.draws import GraphDraws
from ...seeds import torch_generator
from ...space.table import ScoreTable
from ..result import Inference
from .draws import draw_graphs
from .sums import MAX_VARIABLES, SubsetSums

# Independent draws need no ladders, but error bars treat any grouping of them alike.
_GROUPS = 100


@dataclass(frozen=True, kw_only=True)
class Exact:
    """Sums over all DAGs on up to 20 variables. Each further variable triples the time.

    draws: how many independent graphs to draw, for queries and joint probabilities.
    tolerance: the total variation that pruning the score table may cost.
    """

    draws: int = 10_000
    tolerance: float = 0.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "draws", whole_number("draws", self.draws, most=5_000_000))
        tolerance = real_number("tolerance", self.tolerance, zero=True, below=1)
        object.__setattr__(self, "tolerance", tolerance)


def check_exact_size(nodes: int) -> None:
    if nodes > MAX_VARIABLES:
        raise ValueError(
            f"Exact inference handles at most {MAX_VARIABLES} variables, not {nodes}. "
            "Use method='mcmc'."
        )


@torch.inference_mode()
def solve(table: ScoreTable, prior: ScoreTable, settings: Exact, seed: int) -> Inference:
    """`prior` holds the prior weights alone, whose sum normalises the evidence."""
    progress.stage("Summing over graphs", 3 * 3**table.nodes)
    log_prior_total, sums = SubsetSums(prior).log_total, SubsetSums(table)
    row_probs = sums.row_probs()
    ladders = min(_GROUPS, settings.draws)
    count = math.ceil(settings.draws / ladders) * ladders
    progress.stage("Drawing graphs")
    rows = draw_graphs(sums, row_probs, count, torch_generator(seed, table.device))
    return Inference(
        GraphDraws.from_rows(rows.view(-1, ladders, table.nodes), table.parents, settings.draws),
        table.scores[rows[: settings.draws]].sum(1).cpu(),
        pruning_bound=table.pruning_bound,
        exact_edge_probs=table.edge_sums(row_probs).clamp(max=1).cpu(),
        log_evidence=sums.log_total - log_prior_total,
        log_prior_total=log_prior_total,
    )
