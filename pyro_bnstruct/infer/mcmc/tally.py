"""The sums of what many steps did."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

from .state import Info


@dataclass(frozen=True, eq=False)
class Tally:
    """Running counts of accepted moves and swaps, which stay on the device until they are read.

    `changed[move]` counts, by level, the chains that the move changed in `tried[move]` steps.
    `swap_chance` is summed over ladders and `swaps` steps. `steps`, unless it is None, has for each
    sweep its steps' moves and their [steps, levels] counts.
    """

    swap_chance: torch.Tensor
    round_trips: torch.Tensor
    swaps: int = 0
    tried: Mapping[str, int] = field(default_factory=dict)
    changed: Mapping[str, torch.Tensor] = field(default_factory=dict)
    steps: tuple[tuple[list[str], torch.Tensor], ...] | None = None

    @classmethod
    def empty(cls, slots: torch.Tensor, by_step: bool = False) -> Tally:
        """Start a tally for ladders with these [ladders, levels] slots."""
        chance = torch.zeros_like(slots[0, 1:], dtype=torch.float64)
        return cls(chance, torch.zeros_like(slots[:, 0]), steps=() if by_step else None)

    def plus(self, infos: Sequence[Info]) -> Tally:
        tried, changed, steps = dict(self.tried), dict(self.changed), self.steps
        for move in dict.fromkeys(info.move for info in infos):
            own = [info.changed for info in infos if info.move == move]
            tried[move] = tried.get(move, 0) + len(own)
            changed[move] = changed.get(move, 0) + torch.cat(own).sum(0)
        chance, trips = self.swap_chance, self.round_trips
        if chances := [info.swap_chance for info in infos if info.swap_chance is not None]:
            returns = [info.returned for info in infos if info.returned is not None]
            chance, trips = chance + torch.cat(chances).sum(0), trips + torch.stack(returns).sum(0)
        if steps is not None:
            counts = torch.stack([self._by_level(info.changed.sum(0)) for info in infos])
            steps = (*steps, ([info.move for info in infos], counts))
        return Tally(chance, trips, self.swaps + len(chances), tried, changed, steps)

    def _by_level(self, counts: torch.Tensor) -> torch.Tensor:
        """Pad the counts with NaN at the levels where the move is not made."""
        untouched = len(self.swap_chance) + 1 - len(counts)
        return torch.nn.functional.pad(counts, (0, untouched), value=torch.nan)

    def acceptance(self) -> dict[str, np.ndarray]:
        ladders = len(self.round_trips)
        return {
            move: self._by_level(self.changed[move]).cpu().numpy() / (tried * ladders)
            for move, tried in self.tried.items()
        }

    def swap_rates(self) -> np.ndarray:
        return self.swap_chance.cpu().numpy() / (max(1, self.swaps) * len(self.round_trips))
