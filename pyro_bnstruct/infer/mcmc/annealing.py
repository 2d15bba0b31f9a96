"""Annealing, with which every warm-up begins: chains cool slowly, and so spread over the modes."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ...space.table import ScoreTable
from . import adaptation, thresholds
from .run import ChainRun, Limits, advance
from .state import State
from .target import Target


def at_random_graphs(run: ChainRun, table: ScoreTable, ladders: int, betas: np.ndarray) -> ChainRun:
    """Start so many ladders afresh, with a random graph at each of these inverse temperatures."""
    graphs = table.random_graphs(ladders * len(betas), run.spare_generator().uniform)
    state = State.at(table, graphs.view(ladders, len(betas), -1))
    return run.restarted(state, replace(run.tuning, betas=betas))


def annealed(run: ChainRun, target: Target, limits: Limits) -> ChainRun:
    """Heat the chains, and cool them down again to the inverse temperatures of their tuning."""
    table, betas, cooling = target.table, run.tuning.betas, target.cooling()
    sweeps = math.ceil(min(cooling.sweeps, limits.sweeps / thresholds.ANNEALING_DIVISOR))
    for number in range(sweeps):
        beta = cooling.hottest ** ((1 - number / sweeps) ** thresholds.COOLING_POWER)
        tuning = run.tuning
        if number % cooling.interval == 0:
            tuning = adaptation.with_shortlists_for(tuning, table, run.state.chains, beta)
        tuning = replace(tuning, betas=betas.clip(max=beta))
        run = advance(run.restarted(tuning=tuning), target, 1, limits)
        if limits.reached(run):
            break
        run = replace(run, tuning=adaptation.looking_at_edges(tuning, table, run.state.chains))
    tuning = adaptation.with_shortlists_for(run.tuning, table, run.state.chains, 1)
    return run.restarted(tuning=replace(tuning, betas=betas))
