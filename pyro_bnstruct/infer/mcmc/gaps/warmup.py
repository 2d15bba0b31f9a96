"""From chains that have settled on provisional cells to chains that draw their own."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import torch

from ....space.table import ScoreTable
from .. import adaptation, thresholds
from ..chains import Chains
from ..run import ChainRun, Limits, advance
from ..shortlists import Shortlists
from ..state import State
from ..target import Target
from ..tuning import GapTuning, Tuning
from .annealed_jumps import bridges_between, odds_and_tries
from .completions import Completions
from .model import GapModel
from .work import BRIDGING, drawing_work, scoring_work


def with_own_cells(run: ChainRun, target: Target, limits: Limits) -> ChainRun:
    """Cool the graphs again while the cells are drawn, and then tune in rounds."""
    table, model, graphs = target.table, target.gaps, run.state.graphs[:, :1]
    assert model is not None
    state = replace(
        State.at(table, graphs), completions=Completions.provisional(model.layout, len(graphs))
    )
    shortlists = Shortlists.of(
        table, run.tuning.shortlists.chances, thresholds.GAP_SHORTLIST_LENGTH
    )
    tuning = _costed(
        replace(run.tuning, betas=np.ones(1), shortlists=shortlists, order_sums=None, jumps=None),
        table,
        model,
        graphs[:, 0],
    )
    assert tuning.gaps is not None
    run = run.restarted(state, replace(tuning, gaps=replace(tuning.gaps, settling=True)))
    for beta in np.geomspace(thresholds.CELL_HEAT, 1, thresholds.CELL_STAGES).tolist():
        heated = run.restarted(tuning=replace(run.tuning, betas=np.array([beta])))
        run = advance(heated, target, thresholds.CELL_STAGE_SWEEPS, limits)
        if run.draws:
            visited = Chains(table, run.cold_graphs().flatten(0, 1).long())
            run = replace(
                run, tuning=adaptation.with_shortlists_for(run.tuning, table, visited, beta)
            )
    for sweeps in thresholds.GAP_ROUNDS:
        if len((run := advance(run.restarted(), target, sweeps, limits)).draws) < sweeps:
            break
        run = retuned(run, target)
    assert run.tuning.gaps is not None
    return replace(run, tuning=replace(run.tuning, gaps=replace(run.tuning.gaps, settling=False)))


def retuned(run: ChainRun, target: Target) -> ChainRun:
    """With the scan, the shortlists and the bridges turned to what its draws leave in doubt."""
    assert target.gaps is not None
    table, found, graphs = target.table, run.precision(), run.cold_graphs().long()
    jumps = bridges_between(table, graphs, found, run.tuning.jumps, run.spare_generator().shared)
    graphs = graphs.flatten(0, 1)
    tuning = replace(adaptation.retuned(run.tuning, Chains(table, graphs), found), jumps=jumps)
    return replace(run, tuning=_costed(tuning, table, target.gaps, graphs))


def _costed(tuning: Tuning, table: ScoreTable, model: GapModel, graphs: torch.Tensor) -> Tuning:
    """With as many bridges as their share of the work allows, among [count, nodes] such graphs."""
    listed, graph = tuning.shortlists.listed.numpy(), graphs[-1].numpy()
    drawing = drawing_work(model, graph)[: table.nodes]
    plain = drawing.sum() + scoring_work(model, listed, graph.repeat(1 + thresholds.DRAWN_PLACES))
    if tuning.jumps is None:
        return replace(tuning, gaps=GapTuning(float(plain)))
    log_odds, tries = odds_and_tries(table, graphs, tuning.jumps)
    members = torch.cat(
        [table.parents[tuning.jumps], table.children[tuning.jumps, None]], 3
    ).flatten(1)
    involved = torch.zeros(len(members), table.nodes + 1, dtype=torch.float64).scatter_(
        1, members, 1
    )
    bridging = (
        thresholds.BRIDGE_SWEEPS * BRIDGING * float((tries @ involved)[:-1].numpy() @ drawing)
    )
    bridges = 1 / max(1, round(bridging / (thresholds.BRIDGE_WORK * plain)))
    return replace(tuning, gaps=GapTuning(float(plain + bridges * bridging), bridges, log_odds))
