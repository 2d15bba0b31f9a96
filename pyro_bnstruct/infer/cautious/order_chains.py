"""Order MCMC (Friedman and Koller, 2003), for a component that is too large for exact sums."""

from __future__ import annotations

import numpy as np
import torch

from ... import progress
from ...effort import work
from ..mcmc.generator import Generator
from ..mcmc.orders.relocate import relocate
from .components import Component

# Chains cool from this inverse temperature in this many sweeps, which spreads them over the modes.
# Then they burn in for as long again.
_HOTTEST, _COOLING_SWEEPS = 0.05, 30


class OrderChains:
    """One chain of orders for each ladder. A sweep relocates as many nodes as there are.

    `orders` is where the chains stand after their `sweeps`.
    """

    def __init__(self, component: Component, starts: torch.Tensor, generator: Generator) -> None:
        """Anneal from the [ladders, members] places `starts`."""
        self.component, self.orders, self.sweeps = component, component.coded(starts), 0
        for beta in [*np.geomspace(_HOTTEST, 1, _COOLING_SWEEPS), *[1] * _COOLING_SWEEPS]:
            self._sweep(beta, generator)

    def _sweep(self, beta: float, generator: Generator) -> None:
        ladders, nodes = self.orders.shape
        betas = self.component.within.new_full((ladders,), beta)
        self.orders, _ = relocate(generator, self.orders, self.component, betas, nodes)
        self.sweeps += 1
        progress.advance()

    @property
    def work(self) -> float:
        ladders, nodes = self.orders.shape
        return self.sweeps * work(values=ladders * nodes**2, calls=1)

    def draw(self, length: int, thin: int, generator: Generator) -> torch.Tensor:
        """Go on for draws that are `thin` sweeps apart, as [length, ladders, nodes] places."""
        drawn = []
        for _ in range(length):
            for _ in range(thin):
                self._sweep(1, generator)
            drawn.append(self.component.places(self.orders))
        return torch.stack(drawn)
