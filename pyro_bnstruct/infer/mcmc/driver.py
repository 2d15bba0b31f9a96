"""Warm up, then sample until the edge probabilities are precise, and say so if they are not."""

from __future__ import annotations

import math
import time
from collections.abc import Callable

import torch
from joblib import Parallel, delayed

from ... import progress
from ...graph.draws import GraphDraws
from ...seeds import child_seed
from ...space.table import ScoreTable
from ..result import Inference
from .exact_run import ExactRun, allowance
from .precision import EdgePrecision
from .run import Run, RunRecord
from .sampler import Overworked
from .settings import HeatedMCMC

MAX_R_HAT = 1.1
MAX_STORED_CELLS = 1 << 27
_MOST_DRAWS = 60_000
_FIRST_LOOK = 40
_HOPELESS_R_HAT = 3.0
_SCOUT_GAP = 0.15
_EXACT_SEED = 1 << 20


class Sampling:
    """Runs that advance in step. It can be continued after it has returned a result."""

    def __init__(
        self, table: ScoreTable, settings: HeatedMCMC, start: torch.Tensor | None, seed: int
    ) -> None:
        check_draw_count(settings.draws, table.nodes)
        self.table, self._seed = table, seed
        self.runs: list[Run | ExactRun] = [
            Run(table, settings, start, child_seed(seed, i)) for i in range(settings.runs)
        ]

    def until(self, settings: HeatedMCMC) -> Inference:
        """Sample until a stopping rule of `settings` holds, or the user interrupts."""
        if isinstance(chains := self.runs[0], Run):
            limited = settings.may_finish_exactly
            chains.sampler.allowance = allowance(self.table) if limited else math.inf
        try:
            try:
                return self._sample(settings)
            except Overworked:
                assert isinstance(chains, Run)
                progress.stage("Summing over graphs", 2 * 3**self.table.nodes)
                seed = child_seed(self._seed, _EXACT_SEED)
                self.runs = [ExactRun(self.table, seed, chains.sampler.sweeps)]
                return self._sample(settings)
        except KeyboardInterrupt:
            return self.assess(settings)[0].stopped_by("an interrupt", interrupted=True)

    def _sample(self, settings: HeatedMCMC) -> Inference:
        check_draw_count(settings.draws, self.table.nodes)
        began = time.monotonic()
        cap = settings.max_sweeps or default_sweep_cap(self.table.nodes)

        def seconds_left(share: float) -> float | None:
            limit = settings.time_limit
            return limit and share * (began + limit - time.monotonic())

        def each_run(work: Callable[..., Run | ExactRun], amount: int, share: float = 1.0) -> None:
            if settings.n_jobs in (None, 1) and len(self.runs) == 1:
                work(self.runs[0], amount, seconds_left(share))
            else:
                tasks = [
                    delayed(work)(run, amount, seconds_left(share / len(self.runs)))
                    for run in self.runs
                ]
                self.runs = Parallel(settings.n_jobs)(tasks)

        progress.stage("Warming up", settings.warmup)
        each_run(type(self.runs[0]).warm_up, cap // 2, share=0.5)
        # A warm-up of stated length comes on top of the default cap.
        free = settings.warmup is not None and settings.max_sweeps is None
        cap += min(run.sweeps or -run.warmup_sweeps * (not free) for run in self.runs)
        progress.stage("Sampling")
        length = self._first_length(settings, cap)
        while True:
            each_run(type(self.runs[0]).advance, length)
            found, shortfall = self.assess(settings)
            if self._length < length:
                return found.stopped_by("the time limit") if found.doubts else found
            if settings.draws is not None or not found.doubts:
                return found
            length = self._next_length(shortfall, found, cap)
            if length <= self._length:
                return found.stopped_by("the limit on sweeps")

    @property
    def _length(self) -> int:
        return min(len(run.draws) for run in self.runs)

    @property
    def _ladders(self) -> int:
        return sum(run.ladders for run in self.runs)

    def _first_length(self, settings: HeatedMCMC, cap: int) -> int:
        if settings.draws is not None:
            return math.ceil(settings.draws / self._ladders)
        return max(1, self._length, min(_FIRST_LOOK, cap // self.runs[0].thin))

    def _next_length(self, shortfall: float, found: Inference, cap: int) -> int:
        """The length at which to look again: no greater than the present one to give up."""
        run = self.runs[0]
        assert found.precision is not None
        if found.precision.largest_r_hat > _HOPELESS_R_HAT and run.sweeps >= max(cap // 4, 400):
            return 0
        if self._length * self._ladders > _MOST_DRAWS and self._length >= 2 * _FIRST_LOOK:
            for each in self.runs:
                each.halve()
        growth = 1.5 if math.isnan(shortfall) else min(2, max(1.15, shortfall))
        return min(math.ceil(self._length * growth), cap // run.thin)

    def assess(self, settings: HeatedMCMC) -> tuple[Inference, float]:
        """The result so far, and how many times longer the runs probably have to be."""
        rows, records = zip(*(run.result(self._length) for run in self.runs), strict=True)
        draws = GraphDraws.from_rows(torch.cat(rows, 1), self.table.parents, settings.draws)
        precision = EdgePrecision.of(draws)
        scores = torch.cat([torch.from_numpy(record.traces[..., 0]) for record in records], 1)
        found = Inference(
            draws,
            scores.flatten()[: len(draws)],
            doubts=self._doubts(precision, records, settings),
            pruning_bound=self.table.pruning_bound,
            precision=precision,
            runs=records,
        )
        for_r_hat = (precision.largest_r_hat**2 - 1) / (MAX_R_HAT**2 - 1)
        return found, max((precision.largest_se / settings.precision) ** 2, min(for_r_hat, 1.4))

    def _doubts(
        self, precision: EdgePrecision, records: tuple[RunRecord, ...], settings: HeatedMCMC
    ) -> tuple[str, ...]:
        if math.isnan(precision.largest_se) or self._ladders < 4:
            return ("too few draws to judge: that takes 4 ladders with 4 draws each",)
        doubts = []
        if precision.largest_se > settings.precision:
            doubts.append(
                f"an edge probability has a standard error of {precision.largest_se:.4f}, "
                f"above {settings.precision:g}"
            )
        if precision.largest_r_hat > MAX_R_HAT:
            doubts.append(
                f"the ladders do not move between the graphs on which they disagree (R-hat "
                f"{precision.largest_r_hat:.2f}, above {MAX_R_HAT})"
            )
        if any(len(r.betas) > 1 and r.round_trips.mean() < 1 for r in records):
            doubts.append("fewer than one graph per ladder went to the hot end and back")
        if not isinstance(settings.start, str) or settings.start != "random":
            doubts += _scout_doubts(precision, [run.scouts for run in self.runs])
        if not doubts and any(r.warmup_sweeps < 10 and not r.exact for r in records):
            doubts.append("the warm-up was too short to spread the chains over the modes")
        return tuple(doubts)


def _scout_doubts(precision: EdgePrecision, scouts: list[EdgePrecision | None]) -> list[str]:
    for scout in scouts:
        if scout is None:
            return ["all chains share one start, and the warm-up was too short to try others"]
        if ((scout.probs - precision.probs).abs() > _SCOUT_GAP + 4 * scout.se).any() or (
            scout.largest_r_hat > _HOPELESS_R_HAT * 2
        ):
            return ["chains from random starts found modes that those from the given start lack"]
    return []


def default_sweep_cap(nodes: int) -> int:
    """Sweeps cost more on larger graphs, so those get fewer."""
    return min(8000, max(400, 250_000 // nodes))


def check_draw_count(draws: int | None, nodes: int) -> None:
    """Refuse more draws than can be stored."""
    if draws is not None and draws * max(nodes, 16) > MAX_STORED_CELLS:
        raise ValueError(
            f"{draws:,} draws of {nodes} variables are too many to store. Ask for at most "
            f"{MAX_STORED_CELLS // max(nodes, 16):,}."
        )
