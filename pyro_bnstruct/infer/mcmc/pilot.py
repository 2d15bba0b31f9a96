"""A short run that shows where the posterior leans, before the space is settled."""

from __future__ import annotations

import torch

from ...graph.draws import GraphDraws
from ...space.table import ScoreTable
from .budget import Budget
from .sampler import Sampler
from .warmup import SHARP, Warmup, annealing_sweeps, boiling_point, contenders

_CHAINS, _WARMUP_SWEEPS, _DRAWS = 32, 75, 8


@torch.inference_mode()
def pilot(table: ScoreTable, seed: int) -> GraphDraws:
    """Graphs from a few briefly annealed chains."""
    sweeps = _WARMUP_SWEEPS
    if boiling_point(table) < SHARP:
        # Annealing may take a third of the budget.
        sweeps = 3 * annealing_sweeps(table)
    sampler = Sampler(table, {"block": 1.0}, seed)
    Warmup(sampler, Budget(sweeps), _CHAINS, None).run([1.0])
    rows = []
    for _ in range(_DRAWS):
        sampler.sweep()
        rows.append(sampler.chains.rows)
    graphs = torch.stack(rows)
    # A chain that froze in a poor mode asks for parents that the posterior has no use for.
    return GraphDraws.from_rows(graphs[:, contenders(table, graphs)], table.parents)
