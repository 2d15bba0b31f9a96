"""Ladders of temperatures with non-reversible swaps, after Syed et al. (2022)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch

_NEW, _LEFT_COLD, _LEFT_HOT = 0, 1, 2


@dataclass(frozen=True, eq=False)
class Ladders:
    """The assignment of chains to temperatures.

    `slots[ladder, level]` is the chain at that level, and level 0 is cold. `levels` gives each
    chain's level, and `heading` the end of the ladder that it visited last. `parity` says whether
    the even or the odd pairs of neighbours swap next.
    """

    slots: torch.Tensor
    levels: torch.Tensor
    heading: torch.Tensor
    parity: int = 0

    @classmethod
    def fresh(cls, count: int, levels: int, device: torch.device) -> Ladders:
        """Make `count` ladders, with chain c in ladder c // levels at level c % levels."""
        chains = torch.arange(count * levels, device=device)
        return cls(chains.view(count, -1), chains % levels, torch.full_like(chains, _NEW))

    @property
    def count(self) -> int:
        return len(self.slots)

    def swapped(
        self, betas: torch.Tensor, log_weights: torch.Tensor, noise: torch.Tensor
    ) -> tuple[Ladders, torch.Tensor, torch.Tensor]:
        """Propose that the even or the odd pairs of neighbours swap their temperatures.

        `log_weights` is [chains] and unheated, and `noise` is uniform, [ladders, levels - 1].

        Returns:
            The new ladders, the acceptance probability of every pair, and a mask of the ladders
            that completed a round trip.
        """
        chance = (-betas.diff() * log_weights.take(self.slots).diff(dim=1)).clamp(max=0).exp()
        taken = (noise < chance).long()
        taken[:, 1 - self.parity :: 2] = 0
        stay = torch.arange(len(betas), device=noise.device).expand_as(self.slots)
        shift = torch.nn.functional.pad(taken, (1, 1)).diff(dim=1)
        slots = self.slots.gather(1, stay + shift)
        levels = self.levels.scatter(0, slots.flatten(), stay.flatten())

        returned = self.heading.take(slots[:, 0]) == _LEFT_HOT
        turned = (levels == len(betas) - 1) & (self.heading == _LEFT_COLD)
        heading = self.heading.masked_fill(turned, _LEFT_HOT).masked_fill_(levels == 0, _LEFT_COLD)
        return Ladders(slots, levels, heading, 1 - self.parity), chance, returned


def evenly_spaced(betas: np.ndarray, rejections: np.ndarray, levels: int) -> np.ndarray:
    """Place `levels` inverse temperatures between the same ends, with equal rejection rates.

    `rejections` holds the rate of each pair of neighbours in `betas`.
    """
    barrier = np.concatenate([[0], np.cumsum(rejections + 1e-3)])
    return np.exp(np.interp(np.linspace(0, barrier[-1], levels), barrier, np.log(betas)))
