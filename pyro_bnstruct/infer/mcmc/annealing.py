"""The first part of every warm-up."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from . import adaptation, thresholds
from .run import ChainRun, Limits, advance
from .state import State
from .target import Target


def annealed(
    run: ChainRun, target: Target, limits: Limits, ladders: int, betas: np.ndarray
) -> ChainRun:
    """Cool random graphs down to `betas`, so that the chains spread over the modes."""
    table, hottest = target.table, adaptation.boiling_point(target.table)
    graphs = table.random_graphs(ladders * len(betas), run.spare_generator().uniform)
    run = run.restarted(State.at(table, graphs.view(ladders, len(betas), -1)))
    pace = thresholds.SWEEPS_PER_COOLING * max(1, table.nodes / thresholds.QUICK_NODES) ** 0.5
    sweeps = math.ceil(min(-pace * math.log(hottest), limits.sweeps / 3))
    for number in range(sweeps):
        # Chains choose their modes late, so most of the time goes to the cool end.
        beta, tuning = hottest ** ((1 - number / sweeps) ** 1.5), run.tuning
        if number % math.ceil(pace) == 0:
            tuning = adaptation.with_shortlists_for(tuning, table, run.state.chains, beta)
        tuning = replace(tuning, betas=betas.clip(max=beta))
        run = advance(run.restarted(tuning=tuning), target, 1, limits)
        if limits.reached(run):
            break
        run = replace(run, tuning=adaptation.looking_at_edges(tuning, table, run.state.chains))
    tuning = adaptation.with_shortlists_for(run.tuning, table, run.state.chains, 1)
    return run.restarted(tuning=replace(tuning, betas=betas))
