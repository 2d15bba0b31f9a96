"""A short run that shows which parents the posterior favours, before the space is settled."""

from __future__ import annotations

import numpy as np
import torch

from ...graph.draws import GraphDraws
from ...space.table import ScoreTable
from .annealing import annealed, at_random_graphs
from .run import Limits, advance
from .settings import ChainSettings
from .stragglers import contenders
from .target import Target
from .thresholds import LEAST_LADDERS, PILOT_SWEEPS
from .warmup import first_run


@torch.inference_mode()
def pilot(table: ScoreTable, seed: int) -> GraphDraws:
    """Draw graphs from a few annealed chains."""
    target, run = Target.of(table), first_run(table, ChainSettings(), seed)
    run = annealed(at_random_graphs(run, table, LEAST_LADDERS, np.ones(1)), target, Limits())
    if (run := advance(run, target, PILOT_SWEEPS, Limits())).interrupted:
        raise KeyboardInterrupt
    graphs = run.cold_graphs()
    # A chain that froze in a poor mode asks for parents that the posterior has no use for.
    return GraphDraws.from_rows(
        graphs[len(graphs) // 2 :, contenders(table, graphs)], table.parents
    )
