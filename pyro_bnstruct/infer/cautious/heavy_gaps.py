"""MCMC under cautious directions, for a table in which some column is largely missing."""

from __future__ import annotations

from functools import cached_property

import torch

from ...seeds import child_seed
from ...space.problem import Problem
from ..mcmc.driver import sample_table
from ..mcmc.gaps.target import GapTarget, turns_among
from ..mcmc.generator import Generator
from ..mcmc.method import HeatedMCMC
from ..mcmc.precision import EdgePrecision
from ..mcmc.result import ChainResult
from ..mcmc.target import Target
from ..result import Result
from .result import CautiousResult
from .sampling import CautiousSampler, sweeps_of
from .weighing import FixedTables, Weighing

_ORDER_SEED = (1 << 22) + 2
# While no column lacks more than this share of its cells, every pair is often seen together. The
# cells then forget their provisional values within a few sweeps, and hold no edge in place.
_LIGHT_GAPS = 0.35
# With heavier gaps the orders come from a run of their own. It aims at this share of the standard
# error, and leaves the rest to the cells.
_ORDERS_SHARE = 0.8
# Such chains make this many sweeps before a second stage is tried, unless they converge by then. An
# earlier one seldom has enough different tables.
_FIRST_LOOK = 240


def has_heavy_gaps(problem: Problem) -> bool:
    if (joint := problem.joint) is None:
        return False
    return bool((joint.rows.counts @ joint.missing.double()).max() > _LIGHT_GAPS * joint.rows.total)


class HeavyGapSampler(CautiousSampler):
    """The user's method on the textbook graph and the missing cells, which then need its long run.

    Its completed tables serve the second stage, and the orders come from a run of their own.
    """

    def _target(self, tolerance: float, closed: bool) -> Target:
        assert self._problem.joint is not None
        table = self._problem.final_table(self._capped.space, tolerance, closed)
        return GapTarget.under(self._problem.joint, table)

    def _concluded(self, found: ChainResult) -> Result:
        if found.interrupted:
            return found.doubting("the directions are the textbook ones, because of that interrupt")
        result = super()._concluded(found)
        return result.doubting(*(f"among the orders, {doubt}" for doubt in self._orders.doubts))

    @cached_property
    def _orders(self) -> ChainResult:
        capped, method = self._capped, self._method
        sampler = HeatedMCMC(
            precision=_ORDERS_SHARE * method.precision, time_limit=method.time_limit
        )
        table, seed = capped.table(method.tolerance), child_seed(self._seed, _ORDER_SEED)
        return sample_table(table, capped.space, sampler, seed, self._problem.effort)

    def _judged(self, found: ChainResult) -> EdgePrecision:
        """Judge the final edges alone, since the chains' graphs serve only to draw the cells."""
        if found.doubts and sweeps_of(found) < _FIRST_LOOK and not self._count:
            return found.precision
        return self._second_stage(found).precision

    def _continues(self, earlier: CautiousResult, found: ChainResult) -> bool:
        """They do not, because a longer run keeps other completed tables."""
        return False

    def _inputs(
        self, found: ChainResult, count: int, generator: Generator, since: float
    ) -> tuple[torch.Tensor, Weighing]:
        assert found.checkpoint is not None
        target = found.checkpoint.target
        assert isinstance(target, GapTarget)
        completions = target.completions_for_orders(found.checkpoint.runs)
        turns = turns_among(len(completions), found.draws.ladders, count)
        places = self._capped.places_of(self._orders.draws, count, generator)[:count]
        return places, FixedTables(self._problem, target.model, completions, turns)
