"""Exact sums to check the chains, and exact draws to replace chains that fail or are slow."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
import torch

from ... import progress
from ...seeds import child_seed, torch_generator
from ...space.table import ScoreTable
from ..exact.draws import draw_graphs
from ..exact.sums import SubsetSums
from . import thresholds
from .record import RunRecord
from .result import ChainResult, Checkpoint
from .settings import ChainSettings
from .tuning import EXACT

_EXACT_SEED = 1 << 20


@torch.inference_mode()
def checked(found: ChainResult, table: ScoreTable) -> ChainResult:
    """Compare a small, converged run with exact sums, and add a doubt if it missed a mode."""
    if found.doubts or table.nodes > thresholds.CHECKED_NODES:
        return found
    gaps = (table.edge_sums(SubsetSums(table).row_probs()).cpu() - found.precision.probs).abs()
    if (gaps <= thresholds.CHECK_GAP + thresholds.CHECK_ERRORS * found.precision.se).all():
        return found
    return found.doubting(f"the chains missed a mode, and an edge is off by {gaps.max():.2f}")


@torch.inference_mode()
def finish_exactly(checkpoint: Checkpoint, settings: ChainSettings) -> ChainResult:
    """Replace the chains' draws by exact, independent ones.

    The draws come in batches with a seed each, so a longer result begins with a shorter one.
    """
    table = checkpoint.target.table
    ladders, batch = (
        thresholds.CPU_CHAINS,
        thresholds.CPU_CHAINS * thresholds.LEAST_DRAWS_PER_LADDER,
    )
    # An edge's variance is at most a quarter. Twice the draws leave a margin for its estimated
    # error.
    precise = min(2 * 0.25 / settings.precision**2, ladders * thresholds.MOST_SWEEPS)
    wanted = settings.draws or max(precise, batch, checkpoint.exact_draws)
    ladders = max(1, min(ladders, int(wanted) // thresholds.LEAST_TO_JUDGE))
    length = math.ceil(wanted / ladders)
    progress.stage("Summing over graphs", 2 * 3**table.nodes)
    sums = SubsetSums(table)
    row_probs, parts = sums.row_probs(), []
    for number in range(math.ceil(length * ladders / batch)):
        generator = torch_generator(child_seed(checkpoint.seed, _EXACT_SEED, number), table.device)
        parts.append(draw_graphs(sums, row_probs, batch, generator).int())
    rows = torch.cat(parts)[: length * ladders].view(length, ladders, table.nodes)
    record = RunRecord(
        betas=np.ones(1),
        traces=table.scores[rows].sum(2, keepdim=True).cpu().numpy(),
        acceptance={EXACT: np.ones(1)},
        swap_rates=np.empty(0),
        round_trips=np.zeros(ladders, int),
        step_moves=[],
        step_acceptance=np.empty((0, 1)),
        warmup_sweeps=checkpoint.runs[0].sweeps,
        sweeps=length,
    )
    return ChainResult.of(
        replace(checkpoint, exact_draws=length * ladders), [(rows, record)], settings
    )
