"""One step of the heated sampler. Warm-up, sampling and the Pyro kernel all take this step."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import torch

from ...space.table import ScoreTable
from .chains import Chains
from .ladder import Ladders
from .moves import MOVES
from .moves.base import Noise, accept
from .scan import Scan
from .target import Target

# About how many nodes a move stirs. A sweep is as many steps as stir each node once.
_REACH = {"edge": 0.5, "rev": 1.0, "mbr": 1.0, "block": 4.0}
# The nominal seconds of a step: of its dispatch, and for each chain and parent set on offer.
_PER_STEP, _PER_OFFER = 7e-4, 1.2e-8


class Overworked(Exception):
    """The sampler has used up its allowance of work."""


@dataclass
class Tally:
    """What happened since it was made. The tensors stay on the device until they are read.

    `changed[move]` counts, by level, the chains whose graph the move changed. `steps`, where it is
    not None, lists each step's move with those counts.
    """

    swap_chance: torch.Tensor
    round_trips: torch.Tensor
    steps: list[tuple[str, torch.Tensor]] | None = None
    tried: dict[str, int] = field(default_factory=dict)
    changed: dict[str, torch.Tensor] = field(default_factory=dict)

    def swap_rates(self) -> np.ndarray:
        return (self.swap_chance.mean(0) / max(1, sum(self.tried.values()))).cpu().numpy()


class Sampler:
    """Chains on ladders, with the mix of moves that advances them.

    `work` is in nominal seconds, counted without a clock so that a seed fixes where it runs out.
    """

    def __init__(self, table: ScoreTable, moves: Mapping[str, float], seed: int) -> None:
        self.table = table
        self.scan = Scan.initial(table)
        self.noise = Noise(seed, table.device)
        self._names = list(moves)
        shares = np.array(list(moves.values())) / sum(moves.values())
        self._thresholds = shares.cumsum()[:-1]
        self.steps_per_sweep = math.ceil(table.nodes / (shares @ [_REACH[m] for m in moves]))
        self._parity = 0
        self.sweeps, self.work, self.allowance = 0, 0.0, math.inf

    def place(self, rows: torch.Tensor, betas: np.ndarray) -> None:
        """Start from the graphs in `rows`, [..., nodes], which go ladder by ladder."""
        chains = Chains.at(self.table, rows.flatten(0, -2).contiguous())
        on_device = torch.tensor(betas, device=self.table.device)
        ladders = Ladders.fresh(on_device, len(chains) // len(betas))
        self.chains, self.ladders, self.betas = chains, ladders, betas
        self.start_tally()

    def start_tally(self, by_step: bool = False) -> None:
        slots = self.ladders.slots
        swap_chance = torch.zeros_like(slots[:, 1:], dtype=torch.float64)
        self.tally = Tally(swap_chance, torch.zeros_like(slots[:, 0]), [] if by_step else None)

    def graphs(self) -> torch.Tensor:
        """The table rows of every chain's graph, [ladders, levels, nodes]."""
        return self.chains.rows[self.ladders.slots]

    def sweep(self) -> None:
        if self.work > self.allowance:
            raise Overworked
        offers = len(self.chains) * self.scan.offers_per_sweep
        self.work += _PER_STEP * self.steps_per_sweep + _PER_OFFER * offers
        self.sweeps += 1
        for _ in range(self.steps_per_sweep):
            self.step()

    def step(self) -> None:
        """Make one move in every chain, then swap temperatures."""
        name = self._names[self._thresholds.searchsorted(self.noise.shared.random())]
        changed = self._explore(name)[self.ladders.slots].sum(0)
        tally = self.tally
        tally.changed[name] = tally.changed.get(name, 0) + changed
        tally.tried[name] = tally.tried.get(name, 0) + 1
        if tally.steps is not None:
            tally.steps.append((name, changed))
        if len(self.ladders.betas) > 1:
            self._swap()

    def _explore(self, name: str) -> torch.Tensor:
        if self.table.nodes == 1:
            return torch.zeros_like(self.ladders.levels, dtype=torch.bool)
        target = Target(self.table, self.ladders.betas, self.ladders.levels)
        proposal = MOVES[name](target, self.chains, self.scan, self.noise)
        self.chains, changed = accept(target, self.chains, proposal, self.noise)
        return changed

    def _swap(self) -> None:
        log_weights = self.table.log_weights.take(self.chains.rows).sum(1)
        noise = self.noise.uniform(*self.tally.swap_chance.shape)
        self.ladders, chance, returned = self.ladders.swapped(log_weights, self._parity, noise)
        self._parity = 1 - self._parity
        self.tally.swap_chance += chance
        self.tally.round_trips += returned
