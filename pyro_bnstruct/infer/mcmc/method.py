"""Heated MCMC as a method of inference."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import torch

from ... import compiled
from ...checks import unknown
from ...graph.dag import DAG
from ...seeds import child_seed
from ...space.constraints import Constraints
from ...space.problem import Problem
from ..climb import best_graph
from ..result import Extension, Method, Result
from ..widening import JUDGED_TABLES, settled_space, with_space_doubts
from .driver import Judge, check_draw_count, first_checkpoint, sample
from .gaps.target import GapTarget
from .moves.own import MoveFunction, name_of
from .result import ChainResult, Checkpoint
from .settings import ChainSettings
from .target import Target
from .thresholds import MOST_SWEEPS
from .verdict import imprecise_edges

# start="hill_climb" takes the best of this many climbs, since one may end at a poor local optimum.
_CLIMBS = 8
_SPACE_SEED, _START_SEED, _CHAIN_SEED = range(3)


@dataclass(frozen=True, kw_only=True)
class HeatedMCMC(ChainSettings, Method):
    """The default method of `learn`: MCMC over DAGs, with parallel tempering where it is needed.

    A ladder is one chain for each temperature, and a sweep updates every node about once. On up to
    20 variables without missing cells, exact draws replace chains that would cost more. Changing
    any setting but `draws`, `thin`, `precision` and `tolerance` keeps the chains to the end.

    Args:
        moves: a dict of the moves to mix and their weights. The keys are "block" (Gibbs sampling of
            several parent sets), "edge" (add, delete or reverse an edge), "rev" (new edge
            reversal), "mbr" (Markov blanket resampling) or functions of your own.
        temperatures, heating: "auto" adds a tuned ladder of node orders if annealed chains stay
            trapped. A list gives inverse temperatures of graphs, falling from 1. A count gives that
            many levels, with level j at 1 / (1 + heating * j), so 1 means no heating.
        ladders: the number of independent ladders in a run.
        draws: the number of graphs to keep in all. By default, as many as reach `precision`.
        thin: the number of sweeps between a ladder's draws.
        warmup: the number of sweeps before the first draw. By default, as many as tuning needs.
        start: "random", "hill_climb" (the best of several climbs) or a DAG.
        precision: the largest standard error of an edge probability that counts as converged.
        max_sweeps, time_limit: where to give up, in sweeps or in seconds of warm-up and sampling.
        tolerance: the largest error, in total variation, that pruning unlikely parent sets may
            cause.
        runs, n_jobs: the number of independently tuned runs to pool, and of joblib workers that
            share them.
        record_steps: whether to keep the acceptance rate of every step.

    Example:
        >>> data = bns.datasets.asia().simulate(500, seed=0)[["smoke", "lung", "bronc"]]
        >>> posterior = bns.learn(data, method=bns.HeatedMCMC(precision=0.02), seed=0)
        >>> posterior.converged
        True
    """

    name = "mcmc"
    title = "Posterior over DAGs, by MCMC"

    def run(self, problem: Problem, seed: int) -> ChainResult:
        return self.resumed(problem, self.prepared(problem, seed))

    def drawing(self, count: int) -> HeatedMCMC:
        return replace(self, draws=count, thin=max(2, self.thin), record_steps=False)

    def extended(
        self, problem: Problem, seed: int, result: Result, more: Extension
    ) -> tuple[HeatedMCMC, ChainResult]:
        """Continue the chains where they stopped. A file without chains needs a new warm-up."""
        assert isinstance(result, ChainResult)
        method = self.going_on(problem, result, more)
        return method, method.resumed(problem, result.checkpoint or method.prepared(problem, seed))

    def going_on(self, problem: Problem, result: Result, more: Extension) -> HeatedMCMC:
        """Give the settings under which a result is extended."""
        max_sweeps = more.max_sweeps
        if max_sweeps is None and more.time_limit is None and (self.max_sweeps or self.time_limit):
            # The user's limit ruled out exact draws. Keeping some limit continues to rule them out.
            max_sweeps = math.ceil(problem.effort * MOST_SWEEPS)
        return replace(
            self,
            draws=None if more.draws is None else len(result.draws) + more.draws,
            precision=self.precision if more.precision is None else more.precision,
            max_sweeps=max_sweeps,
            time_limit=more.time_limit,
        )

    def with_own_moves(self, functions: Iterable[MoveFunction]) -> HeatedMCMC:
        """Replace each of the user's own moves by the function of the same name."""
        given, own = (
            {name_of(f): f for f in functions},
            [name_of(move) for move in self.moves if callable(move)],
        )
        if strangers := given.keys() - own:
            raise unknown("move", min(strangers), own, "moves")
        return replace(self, moves={given.get(name_of(m), m): w for m, w in self.moves.items()})

    def prepared(self, problem: Problem, seed: int) -> Checkpoint:
        """Choose the space, score it, and find the start."""
        self.check(problem)
        space, narrowed = settled_space(problem, child_seed(seed, _SPACE_SEED))
        table = problem.final_table(space, self.tolerance, self.needs_subsets)
        target = (
            Target.of(table) if problem.joint is None else GapTarget.under(problem.joint, table)
        )
        return replace(self.started(problem, target, space, seed), narrowed=narrowed)

    def started(
        self, problem: Problem, target: Target, space: Constraints, seed: int
    ) -> Checkpoint:
        """Set up the runs on a target, at the start that the user chose."""
        start: np.ndarray | None = None
        if isinstance(self.start, DAG):
            start = self.start.matrix(problem.data.nodes)
        elif self.start == "hill_climb":
            start = best_graph(problem, _CLIMBS, child_seed(seed, _START_SEED))
        problem.forget_scores()
        rows = None if start is None else target.table.heaviest_subsets(torch.from_numpy(start))
        checkpoint = first_checkpoint(target, space, self, child_seed(seed, _CHAIN_SEED), rows)
        return replace(checkpoint, effort=problem.effort)

    def check(self, problem: Problem) -> None:
        """Refuse a problem that these settings do not suit, before any work is spent on it."""
        check_draw_count(self.draws, problem.nodes)
        if isinstance(self.start, DAG):
            nodes = problem.data.nodes
            if violation := problem.stated.violation(self.start.matrix(nodes), nodes):
                raise ValueError(f"The start breaks a constraint: {violation}. Change one of them.")
        if problem.joint is None:
            return
        if problem.joint.score is not problem.score:
            raise ValueError(
                "The data have missing cells, which are sampled under score='mixed' (the default), "
                "'bdeu', 'k2' or 'bge'. Other scores are no joint density of the cells, so they "
                "need complete rows, or else method='bootstrap'."
            )
        if len(self.fixed_betas or ()) > 1:
            raise ValueError(
                "Missing cells have no distribution when heated, so their chains are not. "
                "Leave out `temperatures`."
            )
        compiled.required()

    def resumed(
        self, problem: Problem, checkpoint: Checkpoint, judge: Judge | None = None
    ) -> ChainResult:
        """Continue sampling under these stopping rules and moves. The checkpoint is not changed."""
        if checkpoint.narrowed:
            # The check of the space needs the score. If that is absent, say so before sampling.
            problem.local(torch.tensor([0]), torch.tensor([[problem.nodes]]))
        found = sample(replace(self._fitted(checkpoint), effort=problem.effort), self, judge)
        found = replace(found, checkpoint=found.checkpoint and self._fitted(found.checkpoint))
        return self.judged(found, problem)

    def judged(self, found: ChainResult, problem: Problem) -> ChainResult:
        """Add the doubts that need the problem: the target's own, and any about its space."""
        checkpoint = found.checkpoint
        assert checkpoint is not None
        target, runs = checkpoint.target, checkpoint.runs
        found = found.doubting(
            *target.doubts(runs, imprecise_edges(found.precision, self), problem)
        )
        if not checkpoint.narrowed:
            return found
        parts = target.complete_problems(runs, found.draws, problem, JUDGED_TABLES)
        return with_space_doubts(found, parts)

    def _fitted(self, checkpoint: Checkpoint) -> Checkpoint:
        """Put these moves into a checkpoint, and drop its large, easily rebuilt order sums."""
        runs = []
        for run in checkpoint.runs:
            sums = run.tuning.order_sums and replace(run.tuning.order_sums)
            runs.append(replace(run, tuning=replace(run.tuning, moves=self.mix, order_sums=sums)))
        return replace(checkpoint, runs=tuple(runs))
