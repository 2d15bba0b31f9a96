"""Warm-up: anneal, learn where the moves should look, and add as much heat as mixing needs."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import torch

from ...graph.draws import GraphDraws
from ...space.table import ScoreTable
from .budget import Budget
from .ladder import evenly_spaced
from .precision import EdgePrecision
from .sampler import Sampler
from .scan import Scan

_LEAST_LADDERS = 16
_ANNEALING_SWEEPS = 24
# Below this boiling point, the parent sets that hot chains visit are not those that cold ones
# need, and short menus freeze every chain in a mode of its own. So fewer chains anneal on full
# menus, with this many sweeps for each factor of e in temperature.
SHARP, _SHARP_SCOUTS, _SWEEPS_PER_COOLING = 2e-3, 48, 7
_COLD_ROUNDS = (10, 15, 20, 30, 45, 70)
_MELTING_SWEEPS = 16
_FIRST_HEATED_ROUND = 24
# A round's R-hat up to which its chains count as mixing, and from which as trapped.
_MIXING, _TRAPPED = 1.6, 4.0
_MELTED, _AGREEING = 2.0, 1.15
_SWAP_REJECTION = 0.4
_MOST_LEVELS = 40
_OUTCLASSED_NATS = 12.0
_LEAST_CONTENDERS = 0.1
_RECENT_SWEEPS = 8


@dataclass
class Warmup:
    """Brings `sampler` to equilibrium with about `chains` chains, in `ladders` ladders if given."""

    sampler: Sampler
    budget: Budget
    chains: int
    ladders: int | None

    def __post_init__(self) -> None:
        self._table = self.sampler.table
        self._visits = torch.zeros_like(self._table.sizes)
        self.last_round: EdgePrecision | None = None

    def run(self, fixed_betas: list[float] | None) -> None:
        self._anneal(np.array(fixed_betas or [1.0]))
        if len(self.sampler.betas) > 1:
            self._settle_heated(adapt=False)
        elif fixed_betas is not None:
            self._settle_cold(recall=False)
        elif not self._settle_cold(recall=True) and self._build_ladder():
            self._settle_heated(adapt=True)

    def _ladder_count(self, levels: int) -> int:
        return self.ladders or max(_LEAST_LADDERS, self.chains // levels)

    def _anneal(self, betas: np.ndarray) -> None:
        """Cool random graphs, so that the chains spread over the modes."""
        sampler, table = self.sampler, self._table
        count = self._ladder_count(len(betas))
        if len(betas) == 1:
            count = max(count, self.chains)
        hottest, sweeps = boiling_point(table), annealing_sweeps(table)
        sharp = hottest < SHARP
        scouts = min(count, _SHARP_SCOUTS) if sharp else count
        sampler.place(table.random_graphs(scouts * len(betas), sampler.noise.uniform), betas)
        for sweep in range(sweeps):
            cooled = max(sweep / sweeps, 3 * self.budget.share_used)
            if cooled >= 1 or not self.budget.spend():
                break
            # Chains choose their modes late, so most of the time goes to the cool end.
            sampler.place(sampler.graphs(), betas.clip(max=hottest ** ((1 - cooled) ** 1.5)))
            sampler.sweep()
            sampler.scan = sampler.scan.along(self._present_edges(), memory=0.5)
            self._visits += self._present_rows() * (not sharp or cooled > 0.5)
            if sweep % 8 == 3 and not sharp:
                sampler.scan = sampler.scan.shortened(table, self._visits)
        if sharp:
            sampler.scan = sampler.scan.shortened(table, self._visits)
        self._visits //= 4
        sampler.place(sampler.graphs()[torch.arange(count) % scouts], betas)

    def _present_rows(self) -> torch.Tensor:
        return torch.bincount(self.sampler.chains.rows.flatten(), minlength=len(self._visits))

    def _present_edges(self) -> torch.Tensor:
        """The share of all chains, hot and cold, that have each edge now."""
        return self._table.edge_sums(self._present_rows().double()).cpu() / len(self.sampler.chains)

    def _round(self, sweeps: int) -> tuple[EdgePrecision, float] | None:
        """Sweep on. Returns how the coldest level did and how much a chain's log weight varies
        there, or None if the budget ran out.
        """
        sampler, kept = self.sampler, []
        sampler.start_tally()
        for _ in range(sweeps):
            if not self.budget.spend():
                return None
            sampler.sweep()
            kept.append(sampler.graphs()[:, 0].int())
            self._visits += self._present_rows()
        self._recent = rows = torch.stack(kept)
        spread = float(self._table.log_weights[rows[sweeps // 3 :]].sum(2).std(0).median())
        return EdgePrecision.of(GraphDraws.from_rows(rows, self._table.parents)), spread

    def _tuning_round(self, sweeps: int) -> EdgePrecision | None:
        """A round, after which the scan turns to the edges that the ladders disagree on."""
        if (outcome := self._round(sweeps)) is None:
            return None
        self.last_round = found = outcome[0]
        variance = found.se.nan_to_num(0) ** 2
        need = variance / (variance.max() + 1e-12) + 0.5 * found.dissent.nan_to_num(0) ** 8
        # A graph travels along a ladder only as fast as all of its nodes are stirred.
        need += self._present_edges() * (0.03 if len(self.sampler.betas) == 1 else 2)
        scan = self.sampler.scan.along(need, memory=0.35)
        self.sampler.scan = scan.shortened(self._table, self._visits)
        return found

    def _settle_cold(self, recall: bool) -> bool:
        """Tune without heat, and say whether every chain then moves between all the modes."""
        for number, sweeps in enumerate(_COLD_ROUNDS):
            if (found := self._tuning_round(sweeps)) is None:
                return False
            if number == 0:
                continue
            # In a short round, a chain often sits in a rare state without being trapped.
            r_hat = found.r_hat[(found.probs - 0.5).abs() < 0.45]
            if (r_hat < _MIXING).all() and (found.dissent < 0.95).all():
                return True
            if recall and self._recall_stragglers():
                continue
            if number >= 2 and (r_hat > _TRAPPED).any():
                return False
        return False

    def _recall_stragglers(self) -> bool:
        """Restart the chains in modes of negligible weight from copies of the others.

        That takes many chains which found the best mode on their own. If few did, a better one may
        be unfound, and it is left to heat to look for it.
        """
        contending = contenders(self._table, self._recent[-_RECENT_SWEEPS:])
        if not _LEAST_CONTENDERS <= contending.double().mean() < 1:
            return False
        graphs = self.sampler.graphs()
        models = graphs[contending]
        graphs[~contending] = models[torch.arange(len(graphs) - len(models)) % len(models)]
        self.sampler.place(graphs, self.sampler.betas)
        return True

    def _build_ladder(self) -> bool:
        """Heat until the trapped nodes move freely, and lay a ladder from there down to 1.

        Where the ladder would be too long to carry graphs between its ends, the chains stay cold.
        """
        sampler = self.sampler
        if self.last_round is None:
            return False
        stuck = self.last_round.telling_r_hat > _MIXING
        trapped = stuck.any(0) | stuck.any(1)
        betas, stages = [1.0], [sampler.graphs()]
        rejections: list[float] = []
        cold_scan, sampler.scan, melted = sampler.scan, Scan.initial(self._table), False
        while not melted and sum(rejections) < _SWAP_REJECTION * _MOST_LEVELS:
            betas.append(betas[-1] / 2)
            sampler.place(sampler.graphs(), np.array(betas[-1:]))
            sampler.scan = sampler.scan.along(self._present_edges(), memory=0.3)
            if (outcome := self._round(_MELTING_SWEEPS)) is None:
                break
            # Normal log weights of deviation s reject s / sqrt(pi) swaps per unit of beta, and
            # s grows about as 1 / beta.
            rejections.append(math.log(2) * betas[-1] * outcome[1] / math.sqrt(math.pi))
            stages.append(sampler.graphs())
            melted = bool((outcome[0].telling_r_hat[:, trapped] < _MELTED).all())
            melted |= betas[-1] < boiling_point(self._table) / 8
        if not melted:
            sampler.scan = cold_scan
            sampler.place(stages[0], np.ones(1))
            return False
        self._lay_ladder(np.array(betas), np.array(rejections), torch.cat(stages, 1))
        return True

    def _lay_ladder(self, betas: np.ndarray, rejections: np.ndarray, graphs: torch.Tensor) -> None:
        """Space levels by `rejections`, each with graphs from the nearest of the old levels."""
        levels = min(_MOST_LEVELS, 1 + math.ceil(rejections.sum() / _SWAP_REJECTION))
        spaced = evenly_spaced(betas, rejections, max(2, levels))
        nearest = np.abs(np.log(spaced)[:, None] - np.log(betas)).argmin(1)
        slots = np.arange(self._ladder_count(len(spaced)) * len(spaced)).reshape(len(spaced), -1)
        self.sampler.place(graphs[slots.T % len(graphs), nearest], spaced)

    def _settle_heated(self, adapt: bool) -> None:
        """Run rounds of growing length until graphs travel the ladders and the ladders agree."""
        sampler, sweeps, number = self.sampler, _FIRST_HEATED_ROUND, 0
        while (found := self._tuning_round(sweeps)) is not None:
            betas, rejections = sampler.betas, 1 - sampler.tally.swap_rates()
            travelled = float(sampler.tally.round_trips.double().mean()) >= 1
            if number >= 2 and travelled and not found.largest_r_hat > _AGREEING:
                return
            if adapt and number >= 2 and travelled and len(betas) < _MOST_LEVELS:
                # Graphs reach the hot end and come back in the mode that they left in.
                hotter = np.append(betas, betas[-1] / 3)
                graphs = sampler.graphs()[:, [*range(len(betas)), -1]]
                self._lay_ladder(hotter, np.append(rejections, 2 * _SWAP_REJECTION), graphs)
            elif adapt and rejections.mean() > 1.25 * _SWAP_REJECTION:
                self._lay_ladder(betas, rejections, sampler.graphs())
            elif adapt:
                sampler.place(sampler.graphs(), evenly_spaced(betas, rejections, len(betas)))
            sweeps, number = sweeps * 3 // 2, number + 1


def boiling_point(table: ScoreTable) -> float:
    """An inverse temperature at which the strongest parent sets gain only a few nats."""
    best = table.log_weights[list(table.starts[:-1])]
    gains = best - table.log_weights[table.sparsest_graph()]
    return min(0.25, 4 / (1e-9 + float(gains.quantile(0.75))))


def annealing_sweeps(table: ScoreTable) -> int:
    hottest = boiling_point(table)
    for_heat = -_SWEEPS_PER_COOLING * math.log(hottest) if hottest < SHARP else 0
    return max(_ANNEALING_SWEEPS, table.nodes // 2, round(for_heat))


def contenders(table: ScoreTable, graphs: torch.Tensor) -> torch.Tensor:
    """A mask of the chains of [draws, chains, nodes] whose mode is not far below the best."""
    log_weights = table.log_weights[graphs].sum(2)
    heights = log_weights.mean(0)
    return heights >= heights.max() - _OUTCLASSED_NATS - 3 * log_weights.std(0).median()
