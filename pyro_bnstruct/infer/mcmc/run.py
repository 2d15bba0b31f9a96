"""One run: its warm-up, and the draws that it has kept since."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch

from ...space.table import ScoreTable
from .budget import Budget
from .precision import EdgePrecision
from .sampler import Sampler
from .settings import HeatedMCMC
from .warmup import Warmup

EXACT_MOVE = "exact"
_CPU_CHAINS = 160
_GPU_CHAINS, _GPU_ADJACENCY_CELLS = 1024, 1 << 28
_LEAST_DRAWS_PER_LADDER = 40


@dataclass(frozen=True)
class RunRecord:
    """What a run did after warm-up, as arrays. Level 0 is the cold one.

    `traces` is [draws, ladders, levels] and holds scores. `acceptance[move]` is, by level, the
    share of tries that changed the graph. `swap_rates` is by pair of neighbouring levels, and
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
        return EXACT_MOVE in self.acceptance


class Run:
    """A run owns its randomness, so one that is continued equals one that never stopped."""

    def __init__(
        self, table: ScoreTable, settings: HeatedMCMC, start: torch.Tensor | None, seed: int
    ) -> None:
        self.sampler = Sampler(table, settings.moves, seed)
        self.thin = settings.thin
        self.draws: list[tuple[torch.Tensor, torch.Tensor]] = []
        self.warm = False
        self.warmup_sweeps = self.sweeps = 0
        self.scouts: EdgePrecision | None = None
        self._settings, self._start = settings, start
        self.sampler.place(
            table.sparsest_graph()[None] if start is None else start[None], np.ones(1)
        )

    @property
    def ladders(self) -> int:
        return len(self.sampler.ladders.slots)

    @torch.inference_mode()
    def warm_up(self, sweeps: int, seconds: float | None) -> Run:
        """Tune and equilibrate, in at most `sweeps` unless the settings fix their number."""
        if self.warm:
            return self
        settings, sampler = self._settings, self.sampler
        if settings.warmup is not None:
            sweeps = settings.warmup
        budget = Budget(sweeps, seconds)
        chains = _CPU_CHAINS
        if sampler.table.device.type == "cuda":
            chains = min(_GPU_CHAINS, _GPU_ADJACENCY_CELLS // sampler.table.nodes**2)
        warmup = Warmup(sampler, budget, chains, settings.ladders)
        warmup.run(settings.fixed_betas)

        graphs = sampler.graphs()[: settings.ladders or self._ladders_worth_keeping()]
        if self._start is not None:
            # Chains from one start agree whether or not they mix. The annealed ones that did the
            # tuning stay on record as a second opinion.
            self.scouts = warmup.last_round
            graphs = self._start.expand_as(graphs)
            budget = Budget(budget.spent if settings.warmup is None else sweeps, seconds)
        sampler.place(graphs, sampler.betas)
        while (self._start is not None or settings.warmup is not None) and budget.spend():
            sampler.sweep()
        sampler.start_tally(settings.record_steps)
        self.warm, self.warmup_sweeps = True, budget.spent
        return self

    def _ladders_worth_keeping(self) -> int | None:
        """With few draws to make, fewer and longer ladders give an R-hat that means something."""
        draws = self._settings.draws
        return draws and max(8, draws // (self._settings.runs * _LEAST_DRAWS_PER_LADDER))

    @torch.inference_mode()
    def advance(self, length: int, seconds: float | None = None) -> Run:
        """Sweep until every ladder has `length` draws, or the time is up."""
        budget = Budget(length * self.thin - self.sweeps, seconds)
        while len(self.draws) < length and budget.spend():
            self.sampler.sweep()
            self.sweeps += 1
            if self.sweeps % self.thin == 0:
                self.draws.append(self._snapshot())
        return self

    def halve(self) -> None:
        """Keep every second draw, and draw half as often from now on."""
        self.draws, self.thin = self.draws[1::2], 2 * self.thin

    def _snapshot(self) -> tuple[torch.Tensor, torch.Tensor]:
        graphs = self.sampler.graphs()
        return graphs[:, 0].int(), self.sampler.table.scores.take(graphs).sum(2)

    def result(self, length: int) -> tuple[torch.Tensor, RunRecord]:
        """The first `length` draws as [draws, ladders, nodes] table rows, with their record.

        At length 0 the chains' present graphs stand in.
        """
        rows, scores = zip(*(self.draws[:length] or [self._snapshot()]), strict=True)
        tally, levels = self.sampler.tally, len(self.sampler.betas)
        steps = tally.steps or []
        by_step = torch.stack([step[1] for step in steps]) if steps else torch.empty(0, levels)
        record = RunRecord(
            betas=self.sampler.betas,
            traces=torch.stack(scores).cpu().numpy(),
            acceptance={
                move: tally.changed[move].cpu().numpy() / (tried * self.ladders)
                for move, tried in tally.tried.items()
            },
            swap_rates=tally.swap_rates(),
            round_trips=tally.round_trips.cpu().numpy().copy(),
            step_moves=[step[0] for step in steps],
            step_acceptance=by_step.cpu().numpy() / self.ladders,
            warmup_sweeps=self.warmup_sweeps,
            sweeps=self.sweeps,
        )
        return torch.stack(rows), record
