"""Heated MCMC as a method of inference."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import torch

from ...checks import unknown
from ...graph.dag import DAG
from ...seeds import child_seed
from ...space.problem import Problem
from ..climb import best_graph
from ..result import Method
from ..widening import settled_space, with_space_doubts
from .driver import check_draw_count, first_checkpoint, sample
from .gaps.model import GapModel
from .moves.own import MoveFunction, name_of
from .result import ChainResult, Checkpoint
from .settings import ChainSettings
from .target import Target
from .thresholds import MOST_SWEEPS
from .verdict import doubts_about_cells

_CLIMBS = 8
_SPACE_SEED, _START_SEED, _CHAIN_SEED = range(3)


@dataclass(frozen=True, kw_only=True)
class HeatedMCMC(ChainSettings, Method):
    """MCMC over DAGs, heated where it must be. A sweep stirs every node about once.

    moves: the weight in the mix of "edge", "rev", "mbr", "block", and of functions of your own.
    temperatures: "auto" adds a tuned ladder of node orders where annealed chains stay trapped. A
        list gives inverse temperatures of graphs, falling from 1. A count gives that many levels,
        at 1 / (1 + heating * j); so 1 is unheated.
    ladders: the number of independent ladders in a run.
    draws: how many graphs to keep in all. By default, as many as reach `precision`.
    thin: sweeps between a ladder's draws.
    warmup: sweeps before the first draw. By default, as many as tuning needs.
    start: "random", "hill_climb" (the best of several climbs) or a DAG.
    precision: the largest standard error of an edge probability that counts as converged.
    max_sweeps, time_limit: where to give up, in sweeps or in seconds of warm-up and sampling.
    tolerance: the total variation that pruning the score table may cost.
    runs, n_jobs: independently tuned runs to pool, and the joblib workers that they spread over.
    record_steps: also keep the acceptance of every step.

    Up to 20 variables, chains that would cost more than exact draws give way to those. Any setting
    but draws, thin, precision and tolerance keeps the chains to the end.
    """

    name = "mcmc"
    title = "Posterior over DAGs, by MCMC"

    def run(self, problem: Problem, seed: int) -> ChainResult:
        return self.resumed(problem, self.prepared(problem, seed))

    def drawing(self, count: int) -> HeatedMCMC:
        return replace(self, draws=count, thin=max(2, self.thin), record_steps=False)

    def going_on(
        self,
        draws: int | None,
        precision: float | None,
        max_sweeps: int | None,
        time_limit: float | None,
    ) -> HeatedMCMC:
        """With new stopping rules. Chains that a limit kept to the end stay so."""
        if max_sweeps is None and time_limit is None and (self.max_sweeps or self.time_limit):
            max_sweeps = MOST_SWEEPS
        precision = self.precision if precision is None else precision
        return replace(
            self, draws=draws, precision=precision, max_sweeps=max_sweeps, time_limit=time_limit
        )

    def with_own_moves(self, functions: Iterable[MoveFunction]) -> HeatedMCMC:
        """With these functions for its own moves of the same names."""
        given, own = (
            {name_of(f): f for f in functions},
            [name_of(move) for move in self.moves if callable(move)],
        )
        for name in given.keys() - own:
            raise unknown("move", name, own, "moves")
        return replace(self, moves={given.get(name_of(m), m): w for m, w in self.moves.items()})

    def prepared(self, problem: Problem, seed: int) -> Checkpoint:
        """Choose the space, score it, and find the start."""
        check_draw_count(self.draws, problem.nodes)
        if problem.joint and len(self.fixed_betas or ()) > 1:
            raise ValueError(
                "Missing cells have no distribution when heated, so their chains are not. "
                "Leave out `temperatures`."
            )
        start: np.ndarray | None = None
        if isinstance(self.start, DAG):
            start = self.start.matrix(problem.data.nodes)
            if violation := problem.stated.violation(start, problem.data.nodes):
                raise ValueError(f"The start breaks a constraint: {violation}. Change one of them.")
        space, narrowed = settled_space(problem, child_seed(seed, _SPACE_SEED))
        table = problem.final_table(space, self.tolerance, closed="block" not in self.moves)
        gaps = GapModel.of(problem.joint, table.children, table.parents) if problem.joint else None
        if self.start == "hill_climb":
            start = best_graph(problem, _CLIMBS, child_seed(seed, _START_SEED))
        problem.forget_scores()
        rows = None if start is None else table.heaviest_subsets(torch.from_numpy(start))
        return first_checkpoint(
            Target.of(table, gaps), space, self, child_seed(seed, _CHAIN_SEED), narrowed, rows
        )

    def resumed(self, problem: Problem, checkpoint: Checkpoint) -> ChainResult:
        """Sample on under these stopping rules and moves. The checkpoint stays as it is."""
        if checkpoint.narrowed:
            # The check of the space needs the score. If that is absent, say so before sampling.
            problem.local(torch.tensor([0]), torch.tensor([[problem.nodes]]))
        found = sample(self._fitted(checkpoint), self)
        found = replace(found, checkpoint=found.checkpoint and self._fitted(found.checkpoint))
        return self.judged(found, problem)

    def judged(self, found: ChainResult, problem: Problem) -> ChainResult:
        """With the doubts that need the problem: about missing cells, and an automatic space."""
        checkpoint, names = found.checkpoint, problem.data.nodes
        assert checkpoint is not None
        if gaps := checkpoint.target.gaps:
            held = {names[v] for run in checkpoint.runs for v in run.cells.held_fast(gaps.layout)}
            found = found.doubting(*doubts_about_cells(found.precision, self, names, sorted(held)))
        return with_space_doubts(found, problem) if checkpoint.narrowed else found

    def _fitted(self, checkpoint: Checkpoint) -> Checkpoint:
        """With these moves, and without the sums of orders, which are large and soon made again."""
        runs = []
        for run in checkpoint.runs:
            sums = run.tuning.order_sums and replace(run.tuning.order_sums)
            runs.append(replace(run, tuning=replace(run.tuning, moves=self.mix, order_sums=sums)))
        return replace(checkpoint, runs=tuple(runs))
