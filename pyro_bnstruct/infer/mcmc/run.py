"""One run: its chains, their tuning, and what they have drawn. A run is never changed in place."""

from __future__ import annotations

import math
import time
from dataclasses import astuple, dataclass, field, replace

import torch

from ... import progress
from ...graph.draws import GraphDraws
from ...seeds import child_seed
from .generator import Generator
from .kept import KeptDraws
from .precision import EdgePrecision
from .state import State
from .step import step
from .tally import Tally
from .target import Target
from .tuning import Tuning
from .work import sweep_work

Draw = tuple[torch.Tensor, torch.Tensor]
"""The cold graphs' [ladders, nodes] table rows, and the [ladders, levels] scores."""


@dataclass(frozen=True, eq=False)
class ChainRun:
    """A set of ladders that are tuned together, with their draws so far.

    `seed` and `sweeps` fix all further randomness, so a continued run equals one that never
    stopped. `tally` and `draws` count from sweep `began`. `work` is in the units of `effort.py`.

    If the user gave a start, `scouts` has the edge probabilities that chains from random starts
    found. `kept` has a few draws together with the chains' extra state.
    """

    seed: int
    state: State
    tuning: Tuning
    tally: Tally
    draws: tuple[Draw, ...] = ()
    thin: int = 1
    began: int = 0
    sweeps: int = 0
    work: float = 0.0
    warm: bool = False
    interrupted: bool = False
    scouts: EdgePrecision | None = None
    kept: KeptDraws = field(default_factory=KeptDraws)

    def restarted(
        self, state: State | None = None, tuning: Tuning | None = None, by_step: bool = False
    ) -> ChainRun:
        """Clear the draws and the tally, and take another state or tuning if one is given."""
        state, tuning = state or self.state, tuning or self.tuning
        tally = Tally.empty(state.ladders.slots, by_step)
        return replace(
            self,
            state=state,
            tuning=tuning,
            tally=tally,
            draws=(),
            kept=KeptDraws(),
            began=self.sweeps,
        )

    def halved(self) -> ChainRun:
        """Keep every second draw, and double the thinning."""
        return replace(self, draws=self.draws[1::2], thin=2 * self.thin)

    def cold_graphs(self) -> torch.Tensor:
        """Stack the draws' table rows, as [draws, ladders, nodes]."""
        return torch.stack([rows for rows, _ in self.draws])

    def precision(self) -> EdgePrecision:
        parents = self.state.chains.table.parents
        return EdgePrecision.of(GraphDraws.from_rows(self.cold_graphs(), parents))

    def spare_generator(self) -> Generator:
        """Make a generator for random choices between sweeps, separate from the sweeps' own."""
        return Generator(child_seed(self.seed), self.sweeps, self.state.chains.rows.device)

    def snapshot(self, target: Target) -> Draw:
        """Record the cold graphs and every level's score."""
        return self.state.graphs[:, 0].int(), target.scores(self.state)


@dataclass(frozen=True)
class Limits:
    """Where a run stops: at a count of sweeps, an amount of work, or a `time.monotonic()`."""

    sweeps: float = math.inf
    work: float = math.inf
    deadline: float = math.inf

    def share_used(self, run: ChainRun) -> float:
        return max(run.sweeps / self.sweeps, run.work / self.work)

    def halfway(self, run: ChainRun) -> Limits:
        """Give the limits that leave the run half of what it has left under these."""
        now = (run.sweeps, run.work, time.monotonic())
        return Limits(*((start + end) / 2 for start, end in zip(now, astuple(self), strict=True)))

    def reached(self, run: ChainRun) -> str | None:
        """Name the cause for which the run must stop, or return None if it may go on."""
        causes = {
            "an interrupt": run.interrupted,
            "the time limit": time.monotonic() >= self.deadline,
            "the limit on sweeps": run.sweeps >= self.sweeps,
            "the limit on work, which more `effort` would raise": run.work >= self.work,
        }
        return next((cause for cause, holds in causes.items() if holds), None)


def sweep(run: ChainRun, target: Target) -> ChainRun:
    """Make as many steps as update each node about once, and record a draw if one is due."""
    generator, state, infos = Generator(run.seed, run.sweeps, target.table.device), run.state, []
    for _ in range(run.tuning.steps_per_sweep):
        state, info = step(generator, state, target, run.tuning)
        infos.append(info)
    work = run.work + sweep_work(state, run.tuning)
    run = replace(run, state=state, tally=run.tally.plus(infos), sweeps=run.sweeps + 1, work=work)
    if state.extra is not None:
        kept = run.kept.offered(run.sweeps - run.began, state.chains.rows.numpy(), state.extra)
        run = replace(run, kept=kept)
    if (run.sweeps - run.began) % run.thin:
        return run
    return replace(run, draws=(*run.draws, run.snapshot(target)))


@torch.inference_mode()
def advance(run: ChainRun, target: Target, length: float, limits: Limits) -> ChainRun:
    """Sweep until every ladder has `length` draws, a limit is reached, or the user interrupts."""
    try:
        while len(run.draws) < length and not limits.reached(run):
            run = sweep(run, target)
            progress.advance()
    except KeyboardInterrupt:
        return replace(run, interrupted=True)
    return run
