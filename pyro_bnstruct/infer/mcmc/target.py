"""What the chains sample, and all that the sampler needs to know about it.

The driver, the warm-up and the step are the same for every target. A target whose chains carry more
than a graph, such as their own missing cells, subclasses `Target`. It then owns that extra state,
the steps that change it, and their tuning.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np
import torch

from ...graph.draws import GraphDraws
from ...space.problem import Problem
from ...space.table import ScoreTable
from . import adaptation, thresholds
from .generator import Generator
from .heated import BandedTable, Heated
from .precision import EdgePrecision
from .state import State
from .tuning import Tuning

if TYPE_CHECKING:
    from .run import ChainRun

OwnStep = Callable[[Generator, State, Tuning], tuple[State, torch.Tensor]]
"""A target's own step. It returns the new state, and each chain's share of accepted tries."""


class Cooling(NamedTuple):
    """Annealing goes from the inverse temperature `hottest` to 1 in so many `sweeps`.

    The shortlists are made afresh after every `interval` sweeps.
    """

    hottest: float
    sweeps: float
    interval: int


@dataclass(frozen=True, eq=False)
class Target:
    """The posterior over the graphs of a score table."""

    banded: BandedTable

    is_tabulated: ClassVar[bool] = True
    """Whether the table holds the true weight of every parent set.

    Only then can chains be heated, ranked by weight, or replaced by sums over orders and graphs.
    """
    rounds: ClassVar[Sequence[int]] = thresholds.COLD_ROUNDS
    """The lengths of the rounds of tuning, in sweeps."""

    @classmethod
    def of(cls, table: ScoreTable) -> Target:
        return cls(BandedTable.of(table))

    @property
    def table(self) -> ScoreTable:
        return self.banded.table

    # Sampling

    def heated(self, state: State, tuning: Tuning) -> Heated:
        """Give the weights of parent sets as each chain sees them."""
        return Heated(self.banded, tuning.device_betas, state.ladders.levels)

    @property
    def own_steps(self) -> Mapping[str, OwnStep]:
        """The steps that change the extra state, by name. The tuning sets their frequency."""
        return {}

    def scores(self, state: State) -> torch.Tensor:
        """Give the scores of all graphs, as [ladders, levels]."""
        return self.table.scores.take(state.graphs).sum(2)

    # Warm-up

    @property
    def stages(self) -> Sequence[Target]:
        """The targets that warm-up settles on in turn. The last is this one."""
        return [self]

    def chains(self) -> int:
        """Say how many chains a run has by default."""
        if self.table.device.type == "cuda":
            return min(thresholds.GPU_CHAINS, thresholds.GPU_ADJACENCY_CELLS // self.table.nodes**2)
        return min(thresholds.CPU_CHAINS, thresholds.CPU_CHAIN_NODES // self.table.nodes)

    def entered(self, state: State, tuning: Tuning) -> tuple[State, Tuning]:
        """Take over chains that are at random graphs, or that have settled on the stage before."""
        return state, tuning

    def cooling(self) -> Cooling:
        hottest, size = adaptation.boiling_point(self.table), self.table.nodes
        pace = thresholds.SWEEPS_PER_COOLING * max(1, size / thresholds.QUICK_NODES) ** 0.5
        return Cooling(hottest, -pace * math.log(hottest), math.ceil(pace))

    def retuned(self, run: ChainRun, found: EdgePrecision, with_jumps: bool) -> Tuning:
        """Learn a better tuning from the draws of a round, whose precision was `found`."""
        tuning = adaptation.retuned(run.tuning, run.state.chains, found)
        if with_jumps:
            return adaptation.with_jumps(tuning, self.table, run.state.chains.rows, found)
        return tuning

    def settled(self, run: ChainRun) -> ChainRun:
        """End the tuning. Any draws that the run still holds count as its first."""
        return run

    # The end of a run

    def most_work(self) -> float:
        """Give the units of work at which a run gives up, before `effort` multiplies them."""
        return max(thresholds.MOST_WORK, thresholds.MOST_WORK_PER_NODE * self.table.nodes)

    def doubts(
        self, runs: Sequence[ChainRun], imprecise: np.ndarray, problem: Problem
    ) -> list[str]:
        """Give any reasons of its own to distrust these runs.

        `imprecise` lists the (parent, child) edges that have not converged, the worst first.
        """
        return []

    def complete_problems(
        self, runs: Sequence[ChainRun], draws: GraphDraws, problem: Problem, most: int
    ) -> Iterator[tuple[Problem, GraphDraws]]:
        """Yield at most `most` problems on complete data, each with the graphs drawn for it."""
        yield problem, draws
