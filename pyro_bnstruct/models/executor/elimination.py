"""Variable elimination, in log space throughout so that no amount of evidence underflows."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

import torch

Factor = tuple[tuple[int, ...], torch.Tensor]
"""Sorted nodes, and a log table with an axis for each, then [worlds or 1, rows or 1]."""


@dataclass(frozen=True)
class Elimination:
    """An order in which to sum nodes out, and the size in `cells` of each step's table.

    The last entry of `cells` is the size of the table over the kept nodes.
    """

    order: list[int]
    cells: list[int]

    @classmethod
    def of(
        cls, scopes: Iterable[Collection[int]], states: Sequence[int], kept: Collection[int]
    ) -> Elimination:
        """Order the nodes that are not `kept` greedily, the smallest table first (min-weight)."""
        linked: dict[int, set[int]] = {}
        for scope in scopes:
            for node in scope:
                linked.setdefault(node, set()).update(scope)

        def size(nodes: Iterable[int]) -> int:
            return math.prod([states[node] for node in nodes])

        sizes = {node: size(own) for node, own in linked.items() if node not in kept}
        order, cells = [], []
        while sizes:
            order.append(node := min(sizes, key=sizes.__getitem__))
            cells.append(sizes.pop(node))
            others = linked.pop(node) - {node}
            for other in others:
                linked[other] = (linked[other] | others) - {node}
                if other in sizes:
                    sizes[other] = size(linked[other])
        return cls(order, [*cells, size(kept)])

    def summed(self, factors: Iterable[Factor]) -> Factor:
        """Multiply the factors and sum out all but the kept nodes, by bucket elimination."""
        turns = {node: turn for turn, node in enumerate(self.order)}
        buckets: list[list[Factor]] = [[] for _ in self.cells]

        def file(factor: Factor) -> None:
            last = len(self.order)
            buckets[min([last, *(turns.get(node, last) for node in factor[0])])].append(factor)

        for factor in factors:
            file(factor)
        for node, bucket in zip(self.order, buckets, strict=False):
            nodes, logs = _product(bucket)
            bucket.clear()
            rest = tuple(other for other in nodes if other != node)
            file((rest, reduce(torch.logaddexp, logs.unbind(nodes.index(node)))))
        return _product(buckets[-1])


def _product(factors: list[Factor]) -> Factor:
    nodes = tuple(sorted({node for own, _ in factors for node in own}))
    aligned = (
        logs if own == nodes else logs[tuple(slice(None) if v in own else None for v in nodes)]
        for own, logs in sorted(factors, key=lambda factor: factor[1].numel())
    )
    return nodes, reduce(torch.add, aligned)
