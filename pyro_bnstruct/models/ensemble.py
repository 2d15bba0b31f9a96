"""Drawn graphs with the CPDs of their families."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

import torch

from ..graph.draws import GraphDraws
from ..mechanisms.cpd import CPD
from ..variables.base import Variable


@dataclass(frozen=True, eq=False)
class Ensemble:
    """`make(family)` gives a family's CPD on `device`, and is asked once for each."""

    variables: tuple[Variable, ...]
    draws: GraphDraws
    make: Callable[[int], CPD]
    device: torch.device
    _made: dict[int, CPD] = field(default_factory=dict)

    def cpd(self, family: int) -> CPD:
        """The CPD of a family of `draws`."""
        if family not in self._made:
            self._made[family] = self.make(family)
        return self._made[family]

    def ancestors(
        self, families: torch.Tensor, nodes: Iterable[int], cut: Collection[int]
    ) -> torch.Tensor:
        """[graphs, nodes]: `nodes` and their ancestors, once the edges into `cut` are gone."""
        count = self.draws.nodes
        parents = self.draws.parents[families]
        parents[:, list(cut)] = count
        marked = torch.zeros(len(families), count + 1, dtype=torch.bool)
        marked[:, [*nodes, count]] = True
        while True:
            more = marked.scatter(1, parents.where(marked[:, :-1, None], count).flatten(1), True)
            if torch.equal(more, marked):
                return marked[:, :-1]
            marked = more

    def depths(self, families: torch.Tensor) -> torch.Tensor:
        """[graphs, nodes]: the longest path that ends at each node."""
        parents = self.draws.parents[families]
        depth = torch.zeros_like(families)
        while True:
            padded = torch.nn.functional.pad(depth, (0, 1), value=-1)
            deeper = padded.gather(1, parents.flatten(1)).view_as(parents).amax(2) + 1
            if torch.equal(deeper, depth):
                return depth
            depth = deeper
