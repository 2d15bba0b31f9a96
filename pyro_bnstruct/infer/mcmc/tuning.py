"""All that a step reads and never changes, apart from its target."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch

from .generator import Generator
from .orders.sums import OrderSums
from .scan import Scan
from .shortlists import Shortlists
from .thresholds import REACH, RELOCATIONS

# The kinds of step that warm-up adds to the moves that were asked for, as diagnostics name them.
JUMP, ORDER, EXACT = "jump", "order", "exact"
CELLS, ANNEALED_JUMP = "cells", "bridge"


@dataclass(frozen=True, eq=False)
class Tuning:
    """The settings of a step that warm-up learns.

    `moves` maps each name to a move and its weight. `betas` are the inverse temperatures of a
    ladder: of orders if there are `order_sums`, and otherwise of graphs. `jumps` lead between known
    modes. Where the table's weights do not apply, `jump_odds` has the estimated log odds of each
    jump's second end against its first.

    `own_steps` says how often a sweep makes each step that warm-up added, and `own_work` is the
    work that they add to each chain. Where scoring the shortlists is costly, one scoring serves
    `blocks_per_listing` times the usual number of blocks. While the chains are `settling`, every
    proposal for their extra state is accepted.
    """

    moves: Mapping[str, tuple[Callable[..., Any], float]]
    betas: np.ndarray
    scan: Scan
    shortlists: Shortlists
    order_sums: OrderSums | None = None
    jumps: torch.Tensor | None = None
    jump_odds: torch.Tensor | None = None
    own_steps: Mapping[str, float] = field(default_factory=dict)
    own_work: float = 0.0
    blocks_per_listing: int = 1
    settling: bool = False

    @cached_property
    def _tries(self) -> dict[str, float]:
        nodes = len(self.scan.affinity)
        reach = sum(weight * REACH.get(name, 1) for name, (_, weight) in self.moves.items())
        return {name: weight * nodes / reach for name, (_, weight) in self.moves.items()}

    @property
    def blocks_per_step(self) -> int:
        """The number of blocks in one step: a whole sweep's, unless other steps come between."""
        alone = list(self.moves) == ["block"] and (
            len(self.betas) == 1 or self.order_sums is not None
        )
        if self.blocks_per_listing > 1 and "block" in self.moves:
            return math.ceil(self._tries["block"] * self.blocks_per_listing)
        return math.ceil(self._tries["block"]) if alone else 1

    @property
    def relocations(self) -> int:
        return RELOCATIONS * len(self.scan.affinity)

    @cached_property
    def steps(self) -> dict[str, float]:
        """How many steps of each kind a sweep has, on average."""
        steps = dict(self._tries)
        if "block" in steps:
            steps["block"] = 1 if self.blocks_per_step > 1 else steps["block"]
        steps |= self.own_steps
        if self.order_sums is not None:
            steps[ORDER] = 1
        return steps

    @property
    def steps_per_sweep(self) -> int:
        return math.ceil(sum(self.steps.values()) - 1e-9)

    @cached_property
    def _cumulative(self) -> np.ndarray:
        return np.cumsum(list(self.steps.values()))

    def next_step(self, generator: Generator) -> str:
        place = generator.stratified(self.steps_per_sweep) * self._cumulative[-1]
        return list(self.steps)[self._cumulative.searchsorted(place)]

    @cached_property
    def device_betas(self) -> torch.Tensor:
        return torch.tensor(self.betas, device=self.shortlists.boosts.device)
