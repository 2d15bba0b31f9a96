"""The joint posterior of a graph and the missing cells, as a target of the sampler."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import torch

from ....checks import listing
from ....data.dataset import Dataset
from ....graph.draws import GraphDraws
from ....scores.joint import JointScore
from ....space.problem import Problem
from ....space.table import ScoreTable
from .. import adaptation, thresholds
from ..chains import Chains
from ..generator import Generator
from ..heated import BandedTable
from ..kept import KeptDraw
from ..moves.base import Proposal
from ..moves.jump import jump
from ..precision import EdgePrecision
from ..run import ChainRun
from ..shortlists import Shortlists
from ..state import State
from ..target import Cooling, OwnStep, Target
from ..tuning import ANNEALED_JUMP, CELLS, Tuning
from .annealed_jumps import jumps_across_slow_edges, odds_and_tries
from .completions import Completions, bytes_each
from .heated import CompletedWeights
from .model import GapModel
from .tables import CompletedTables, drawn_under
from .work import drawing_work, scoring_work


@dataclass(frozen=True, eq=False)
class GapTarget(Target):
    """A target whose chains each carry their own `Completions`, and so have their own scores.

    The table supplies the parent sets and their prior. Its scores are those of provisional cells.
    """

    model: GapModel

    is_tabulated: ClassVar[bool] = False
    rounds: ClassVar[Sequence[int]] = thresholds.GAP_ROUNDS

    @classmethod
    def under(cls, score: JointScore, table: ScoreTable) -> GapTarget:
        return cls(BandedTable.of(table), GapModel.of(score, table.children, table.parents))

    # Sampling

    def heated(self, state: State, tuning: Tuning) -> CompletedWeights:
        betas, levels = tuning.device_betas, state.ladders.levels
        return CompletedWeights(self.banded, betas, levels, self.model, _completions(state))

    @property
    def own_steps(self) -> Mapping[str, OwnStep]:
        return {CELLS: self._redraw_cells, ANNEALED_JUMP: self._annealed_jump}

    def _redraw_cells(
        self, generator: Generator, state: State, tuning: Tuning
    ) -> tuple[State, torch.Tensor]:
        """Draw every cell once, given the present graphs."""
        rows, once = state.chains.rows.numpy(), np.ones(len(state.chains), np.int64)
        completions, _, accepted = self.model.redrawn(
            _completions(state), rows, rows, once, generator.shared, tuning.settling
        )
        return replace(state, extra=completions), torch.from_numpy(accepted)

    def _annealed_jump(
        self, generator: Generator, state: State, tuning: Tuning
    ) -> tuple[State, torch.Tensor]:
        proposal = jump(generator, state.chains, self.heated(state, tuning), tuning)
        return self.accept_annealed(generator, state, proposal)

    def accept_annealed(
        self, generator: Generator, state: State, proposal: Proposal
    ) -> tuple[State, torch.Tensor]:
        """Anneal the cells towards the proposed graphs, and accept or reject both together."""
        assert proposal.nodes is None and proposal.log_hastings is not None
        possible, table, old = proposal.log_hastings > -torch.inf, self.table, state.chains.rows
        new, sweeps = proposal.rows.where(possible[:, None], old), thresholds.ANNEALED_SWEEPS
        completions, log_ratio, _ = self.model.redrawn(
            _completions(state),
            old.numpy(),
            new.numpy(),
            sweeps * possible.numpy(),
            generator.shared,
        )
        of_priors = (table.log_priors(new) - table.log_priors(old)).sum(1)
        log_acceptance = torch.from_numpy(log_ratio) + of_priors + proposal.log_hastings
        taken = generator.uniform(len(old)).log() < log_acceptance
        chains = Chains(table, new.where(taken[:, None], old))
        completions = completions.where(taken.numpy(), _completions(state))
        return replace(state, chains=chains, extra=completions), taken.double()

    def scores(self, state: State) -> torch.Tensor:
        if state.extra is None:
            # The run was interrupted before its chains had cells of their own.
            return super().scores(state)
        return torch.from_numpy(self.model.scores(_completions(state), state.graphs.numpy())).sum(2)

    # Warm-up

    @property
    def stages(self) -> Sequence[Target]:
        """The chains first find their modes on the provisional cells, which is far cheaper."""
        return [Target(self.banded), self]

    def chains(self) -> int:
        return thresholds.LEAST_LADDERS

    def entered(self, state: State, tuning: Tuning) -> tuple[State, Tuning]:
        graphs, chances = state.graphs[:, :1], tuning.shortlists.chances
        tuning = Tuning(
            tuning.moves,
            np.ones(1),
            tuning.scan,
            Shortlists.of(self.table, chances, thresholds.GAP_SHORTLIST_LENGTH),
            blocks_per_listing=thresholds.BLOCKS_PER_SCORING,
            settling=True,
        )
        cells = Completions.provisional(self.model.layout, len(graphs))
        state = replace(State.at(self.table, graphs), extra=cells)
        return state, self._scheduled(tuning, graphs[:, 0])

    def cooling(self) -> Cooling:
        return Cooling(*thresholds.CELL_COOLING)

    def retuned(self, run: ChainRun, found: EdgePrecision, with_jumps: bool) -> Tuning:
        """Retune after a round, and look for jumps whatever `with_jumps` says.

        Jumps are always needed, because cells hold a graph in place even where there is only one
        mode. The cells have settled after the first round, and are drawn exactly from then on.
        """
        graphs, rng = run.cold_graphs().long(), run.spare_generator().shared
        jumps = jumps_across_slow_edges(self.table, graphs, found, run.tuning.jumps, rng)
        tuning = adaptation.retuned(run.tuning, Chains(self.table, graphs.flatten(0, 1)), found)
        return self._scheduled(replace(tuning, jumps=jumps, settling=False), graphs.flatten(0, 1))

    def settled(self, run: ChainRun) -> ChainRun:
        """Tune once more, and discard the last round's draws as burn-in for the cells."""
        enough = len(run.draws) >= thresholds.LEAST_TO_JUDGE
        tuning = self.retuned(run, run.precision(), True) if enough else run.tuning
        return run.restarted(tuning=replace(tuning, settling=False))

    def _scheduled(self, tuning: Tuning, graphs: torch.Tensor) -> Tuning:
        """Schedule as many annealed jumps as their share of the work allows, and at most one a
        sweep.

        `graphs` is [count, nodes], and stands for where the chains will be.
        """
        table, graph = self.table, graphs[-1].numpy()
        drawing = drawing_work(self.model, graph)[: table.nodes]
        plain = float(drawing.sum()) + scoring_work(self.model, tuning.shortlists.listed.numpy())
        if tuning.jumps is None:
            return replace(tuning, own_steps={CELLS: 1}, own_work=plain)
        log_odds, tries = odds_and_tries(table, graphs, tuning.jumps)
        members = torch.cat([table.parents[tuning.jumps], table.children[tuning.jumps, None]], 3)
        involved = tries.new_zeros(len(tries), table.nodes + 1).scatter_(1, members.flatten(1), 1)
        # On the way, a cell is weighed under the graphs at both ends.
        each = 2 * thresholds.ANNEALED_SWEEPS * float((tries @ involved)[:-1].numpy() @ drawing)
        rate = 1 / max(1, round(each / (thresholds.JUMP_WORK * plain)))
        steps = {CELLS: 1, ANNEALED_JUMP: rate}
        return replace(tuning, own_steps=steps, own_work=plain + rate * each, jump_odds=log_odds)

    # The end of a run

    def most_work(self) -> float:
        least, most = thresholds.GAP_WORK
        return min(max(least, thresholds.GAP_WORK_PER_NODE * self.table.nodes), most)

    def doubts(
        self, runs: Sequence[ChainRun], imprecise: np.ndarray, problem: Problem
    ) -> list[str]:
        nodes, doubts = problem.data.nodes, []
        if len(imprecise):
            edges = listing((f"{nodes[u]!r} -> {nodes[v]!r}" for u, v in imprecise), 10, show=str)
            doubts.append(f"independent completions of the missing cells disagree on {edges}")
        if stuck := sorted({nodes[node] for run in runs for node in self._stuck_numbers(run)}):
            doubts.append(f"some missing cells of {listing(stuck, 10)} hardly ever moved")
        return doubts

    def _stuck_numbers(self, run: ChainRun) -> list[int]:
        """Find the numeric variables with a missing cell that hardly ever moved.

        R-hat would miss these, because the chains would agree on the provisional values.
        """
        kept = run.kept.draws
        if (len(kept) - 1) * run.kept.every < thresholds.LEAST_DRAWS_PER_LADDER / 2:
            return []
        still = np.flatnonzero((kept[0][-1] == kept[-1][-1]).mean(0) > thresholds.STUCK_SHARE)
        return np.unique(self.model.layout.latent_starts.searchsorted(still, "right") - 1).tolist()

    def _kept_by_time(self, runs: Sequence[ChainRun]) -> list[KeptDraw]:
        """Join the draws that the runs kept. A run that kept none draws some for its graphs."""
        kept = [
            run.kept.draws or drawn_under(self.model, run.state.chains.rows.numpy(), run.seed)
            for run in runs
        ]
        return [_joined(own) for own in zip(*kept, strict=False)]

    def _kept_for_orders(self, runs: Sequence[ChainRun]) -> list[KeptDraw]:
        kept = self._kept_by_time(runs)
        size = len(kept) * len(kept[0][0]) * bytes_each(self.model.layout)
        return kept[:: math.ceil(size / thresholds.KEPT_BYTES[1])]

    def completions_for_orders(self, runs: Sequence[ChainRun]) -> Completions:
        """Restore as many kept completions as memory allows. The chains take turns among them."""
        _, cells, latent = _joined(self._kept_for_orders(runs))
        return Completions.restored(self.model.layout, cells, latent)

    def tables(self, runs: Sequence[ChainRun], data: Dataset) -> CompletedTables:
        """Gather the tables that the runs kept, each with the graph of its chain."""
        return CompletedTables.of(data, self.model, self.table.parents, self._kept_by_time(runs))

    def tables_of(
        self, runs: Sequence[ChainRun], data: Dataset, draws: GraphDraws
    ) -> CompletedTables:
        """Gather the `completions_for_orders` on which `draws` were made, each with a graph."""
        kept = _joined(self._kept_for_orders(runs))
        turns = turns_among(len(kept[0]), draws.ladders, draws.choices[..., 0].numel())
        used, graphs = np.unique(turns[: len(draws)], return_index=True)
        own = [tuple(part[used] for part in kept)]
        tables = CompletedTables.of(data, self.model, self.table.parents, own)
        rows = draws.set_indices(torch.from_numpy(graphs))
        ladders = draws.ladders if len(rows) % draws.ladders == 0 else 1
        return replace(
            tables, draws=GraphDraws.from_rows(rows.view(-1, ladders, draws.nodes), draws.parents)
        )

    def complete_problems(
        self, runs: Sequence[ChainRun], draws: GraphDraws, problem: Problem, most: int
    ) -> Iterator[tuple[Problem, GraphDraws]]:
        tables = self.tables(runs, problem.given)
        for number in tables.draws.spread(most).tolist():
            table = tables.drawn(number, np.random.default_rng(number))
            yield problem.on(replace(table, source=problem.data)), tables.graph(number)


def turns_among(completions: int, chains: int, orders: int) -> torch.Tensor:
    """Give each order a completion. Both go forwards in time, and the chains take turns."""
    times = torch.arange(orders // chains) * (completions // chains) // (orders // chains)
    return (times[:, None] * chains + torch.arange(chains)).flatten()


def _joined(draws: Sequence[KeptDraw]) -> KeptDraw:
    return tuple(map(np.concatenate, zip(*draws, strict=True)))


def _completions(state: State) -> Completions:
    assert isinstance(state.extra, Completions)
    return state.extra
