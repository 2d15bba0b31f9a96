"""The jumps that chains with missing cells need, and how often to try each."""

from __future__ import annotations

from collections import Counter

import numpy as np
import torch

from ....space.table import ScoreTable
from .. import thresholds
from ..jumps import Jump, as_jump, connected_parts, standing_at
from ..precision import EdgePrecision


def jumps_across_slow_edges(
    table: ScoreTable,
    graphs: torch.Tensor,
    found: EdgePrecision,
    known: torch.Tensor | None,
    rng: np.random.Generator,
) -> torch.Tensor | None:
    """Find jumps across the edges that seldom change, in the format of `jumps_between`.

    They are the differences between random pairs of the [draws, ladders, nodes] `graphs`. A change
    of a single node counts too. Jumps across the least precise edges come first.
    """
    draws, rows, parents = (
        graphs[..., 0].numel(),
        graphs.flatten(0, 1).numpy(),
        table.parents.numpy(),
    )
    slow = found.ess * thresholds.SLOW_SWEEPS < draws
    need, merits = np.pad((found.se**2).where(slow, 0).numpy(), ((0, 1), (0, 0))), Counter[Jump]()
    for first, second in rows[
        rng.integers(draws, size=(thresholds.JUMP_PAIRS if slow.any() else 0, 2))
    ]:
        for part in connected_parts(parents, first, second):
            merit = max(
                need[list({*parents[first[v]]} ^ {*parents[second[v]]}), v].max() for v in part
            )
            if merit and len(part) <= thresholds.LARGEST_JUMP:
                merits[as_jump(part, first, second)] += merit
    old = [] if known is None else [tuple(map(tuple, jump)) for jump in known.tolist()]
    new = (jump for jump, _ in merits.most_common(thresholds.MOST_JUMPS // 2))
    kept = list(dict.fromkeys([*new, *old]))[: thresholds.MOST_JUMPS]
    return graphs.new_tensor(kept) if kept else None


def odds_and_tries(
    table: ScoreTable, graphs: torch.Tensor, jumps: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Estimate each jump's log odds, and the probability that a chain tries it in one step.

    The odds are those of its second end against its first, among the [count, nodes] `graphs`. A
    jump towards a rare end is seldom tried, because it is seldom worth its cost.
    """
    standing = standing_at(table, graphs, jumps).double()
    log_odds = (standing.sum(0).view(-1, 2) + 1).log().diff()[:, 0]
    merits = standing * torch.stack([log_odds, -log_odds], 1).flatten().clamp(max=0).exp()
    return log_odds, (merits / (1 + merits.sum(1, keepdim=True))).mean(0).view(-1, 2).sum(1)
