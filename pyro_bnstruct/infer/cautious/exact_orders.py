"""Exact sums over the orders of a component, by Koivisto and Sood's (2004) dynamic programme.

A set of nodes is an integer with one bit for each. An order is a path from the empty set to the
full one, and adding the node v to the set U weighs as much as v's parent sets within U.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import torch

from ...seeds import pick
from ...space.table import ScoreTable
from ...tensors import groups, log_sums_over_subsets
from ..mcmc.generator import Generator
from .components import Component, set_codes, sums_within


class ExactOrders:
    """The distribution of a component's orders. `forwards[U]` sums the orders of the set U."""

    def __init__(self, component: Component) -> None:
        self.component, count = component, len(component.members)
        self._bits = 1 << torch.arange(count, device=component.members.device)
        self._steps = torch.stack([self._steps_of(node) for node in range(count)])
        self._forwards = torch.zeros_like(self._steps[0])
        for sets, last in self._layers():
            rest = sets[:, None] ^ self._bits[last]
            self._forwards[sets] = (self._forwards[rest] + self._steps[last, rest]).logsumexp(1)

    def _steps_of(self, node: int) -> torch.Tensor:
        codes = self._bits.new_tensor([node << self.component.size])
        for bit in self.component.bits[:-1, node]:
            codes = torch.cat([codes, codes | bit])
        return self.component.look_up(codes)

    def _layers(self) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        """Yield the non-empty sets by rising size, with their [sets, size] members."""
        sizes = self._bits.new_zeros(1)
        for _ in self._bits:
            sizes = torch.cat([sizes, sizes + 1])
        for size, sets in groups(sizes):
            if size:
                yield sets, (sets[:, None] & self._bits).nonzero()[:, 1].view(-1, size)

    @property
    def log_total(self) -> float:
        return float(self._forwards[-1])

    def draw(self, length: int, ladders: int, generator: Generator) -> torch.Tensor:
        """Draw independent orders, last node first, as [length, ladders, nodes] places."""
        count, nodes = len(self._bits), torch.arange(len(self._bits), device=self._bits.device)
        left = self._bits.sum().repeat(length * ladders, 1)
        places = left.new_empty(len(left), count)
        for place in reversed(range(count)):
            rest = left & ~self._bits
            logits = (self._forwards[rest] + self._steps[nodes, rest]).where(
                rest != left, -math.inf
            )
            last = pick(logits.softmax(1), generator.uniform(len(left), 1))
            places.scatter_(1, last, place)
            left = rest.gather(1, last)
        return places.view(length, ladders, count)

    def row_probs(self, table: ScoreTable) -> Iterator[tuple[int, torch.Tensor]]:
        """Yield each member with the probabilities of its parent sets in another table.

        Given the order, a node draws a set among its predecessors by that table's weights.
        """
        everyone, members = len(self._forwards) - 1, self.component.members
        backwards = torch.zeros_like(self._forwards)
        for later, first in self._layers():
            before = everyone ^ later
            steps = self._steps[first, before[:, None]]
            backwards[before] = (steps + backwards[before[:, None] | self._bits[first]]).logsumexp(
                1
            )
        sets = torch.arange(everyone + 1, device=members.device)
        for node, bit, steps in zip(members.tolist(), self._bits, self._steps, strict=True):
            chances = self._forwards + steps + backwards[sets | bit] - self.log_total
            possible = (sets & bit == 0) & (chances > -math.inf)
            scaled = (chances - sums_within(table, node, members)).where(possible, -math.inf)
            log_sums_over_subsets(scaled, range(len(members)), supersets=True)
            weights = table.log_weights[table.rows(node)]
            yield node, (scaled[set_codes(table, node, members)] + weights).exp()
