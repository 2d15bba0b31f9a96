"""Exact draws in the place of a run that has cost more than they do."""

from __future__ import annotations

import numpy as np
import torch

from ...seeds import torch_generator
from ...space.table import ScoreTable
from ..exact.draws import draw_graphs
from ..exact.sums import MAX_VARIABLES, SubsetSums
from .run import EXACT_MOVE, RunRecord

# So many independent draws pin an even edge down to 0.006, and are made at a time.
_LADDERS, _BATCH = 160, 40
# In the nominal seconds of `Sampler.work`: for each of the 3^n terms, and each table row.
_PER_TERM, _PER_ROW = 2.5e-8, 5e-6
# No one minds this long a run, and its chains have more to show than independent draws.
_ALWAYS_ALLOWED = 2.0


def allowance(table: ScoreTable) -> float:
    """The work after which chains give way to exact draws."""
    if table.nodes > MAX_VARIABLES:
        return np.inf
    return max(_ALWAYS_ALLOWED, _PER_TERM * 3**table.nodes + _PER_ROW * len(table.scores))


class ExactRun:
    """It serves as a `Run` whose every sweep draws each ladder's graph afresh."""

    ladders, scouts = _LADDERS, None

    @torch.inference_mode()
    def __init__(self, table: ScoreTable, seed: int, sweeps_before: int) -> None:
        self._sums, self._generator = SubsetSums(table), torch_generator(seed, table.device)
        self._row_probs = self._sums.row_probs()
        self.draws: list[torch.Tensor] = []
        self._spare: list[torch.Tensor] = []
        self.thin, self.warmup_sweeps = 1, sweeps_before

    @property
    def sweeps(self) -> int:
        return len(self.draws)

    def warm_up(self, sweeps: int, seconds: float | None) -> ExactRun:
        return self

    @torch.inference_mode()
    def advance(self, length: int, seconds: float | None = None) -> ExactRun:
        while len(self.draws) < length:
            if not self._spare:
                rows = draw_graphs(self._sums, self._row_probs, _LADDERS * _BATCH, self._generator)
                self._spare = list(rows.view(_BATCH, _LADDERS, -1).int())
            self.draws.append(self._spare.pop())
        return self

    def halve(self) -> None:
        """Independent draws lose by any thinning."""

    def result(self, length: int) -> tuple[torch.Tensor, RunRecord]:
        rows = torch.stack(self.advance(1).draws[: max(1, length)])
        record = RunRecord(
            betas=np.ones(1),
            traces=self._sums.table.scores[rows].sum(2, keepdim=True).cpu().numpy(),
            acceptance={EXACT_MOVE: np.ones(1)},
            swap_rates=np.empty(0),
            round_trips=np.zeros(_LADDERS, int),
            step_moves=[],
            step_acceptance=np.empty((0, 1)),
            warmup_sweeps=self.warmup_sweeps,
            sweeps=len(rows),
        )
        return rows, record
