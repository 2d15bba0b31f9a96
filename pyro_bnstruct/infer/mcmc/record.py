"""What a run did after its warm-up."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch

from .run import ChainRun
from .target import Target
from .tuning import EXACT


@dataclass(frozen=True)
class RunRecord:
    """The diagnostics of one run. Level 0 is the cold one.

    `traces` is [draws, ladders, levels] and holds scores. `acceptance[move]` is, by level, the
    share of tries that changed the chain. `swap_rates` is by pair of neighbouring levels, and
    `round_trips` by ladder. `step_acceptance` is [steps, levels], for the moves in `step_moves`.
    """

    betas: np.ndarray
    traces: np.ndarray
    acceptance: dict[str, np.ndarray]
    swap_rates: np.ndarray
    round_trips: np.ndarray
    step_moves: list[str]
    step_acceptance: np.ndarray
    warmup_sweeps: int
    sweeps: int

    @property
    def exact(self) -> bool:
        """Whether its chains gave way to exact, independent draws."""
        return EXACT in self.acceptance


def recorded(run: ChainRun, target: Target, length: int) -> tuple[torch.Tensor, RunRecord]:
    """Give the first `length` draws as [draws, ladders, nodes] table rows, and the run's record.

    If `length` is 0, the chains' present graphs serve as the only draws.
    """
    rows, scores = zip(*(run.draws[:length] or [run.snapshot(target)]), strict=True)
    tally, betas, steps = run.tally, run.tuning.betas, run.tally.steps or ()
    by_step = np.vstack([np.empty((0, len(betas))), *(counts.cpu() for _, counts in steps)])
    return torch.stack(rows), RunRecord(
        betas=betas,
        traces=torch.stack(scores).cpu().numpy(),
        acceptance=tally.acceptance(),
        swap_rates=tally.swap_rates(),
        round_trips=tally.round_trips.cpu().numpy(),
        step_moves=[move for moves, _ in steps for move in moves],
        step_acceptance=by_step / run.state.ladders.count,
        warmup_sweeps=run.began,
        sweeps=run.sweeps - run.began,
    )
