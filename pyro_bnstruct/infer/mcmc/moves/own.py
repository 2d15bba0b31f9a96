"""A move of the user's own, which deals in adjacency matrices and may propose anything."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import torch

from ....graph.parent_sets import node_keys
from ....graph.paths import paths
from ..chains import Chains
from ..generator import Generator
from ..heated import Heated
from ..tuning import Tuning
from .base import Proposal

LogWeight = Callable[[torch.Tensor], torch.Tensor]
MoveFunction = Callable[
    [torch.Generator, torch.Tensor, LogWeight], tuple[torch.Tensor, torch.Tensor | float]
]


def name_of(function: str | MoveFunction) -> str:
    if isinstance(function, str):
        return function
    return getattr(function, "__name__", type(function).__name__)


@dataclass(frozen=True)
class OwnMove:
    """The adapter that turns a user's function into a move.

    `function(generator, graphs, log_weight)` returns the proposed graphs and their log Hastings
    ratio. Graphs are boolean [chains, parent, child]. A graph is rejected if it has a cycle, or a
    parent set that is not in the table.
    """

    function: MoveFunction

    def __call__(
        self, generator: Generator, chains: Chains, heated: Heated, tuning: Tuning
    ) -> Proposal:
        table, name = heated.table, name_of(self.function)
        as_member, as_child = node_keys(table.nodes, table.device)[:, :-1]

        def look_up(graphs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
            """Find each graph's rows, and give 0 if it is possible and minus infinity if not."""
            shape = (len(chains), table.nodes, table.nodes)
            if not isinstance(graphs, torch.Tensor) or graphs.shape != shape:
                raise ValueError(f"The move {name!r} must give graphs as a tensor of {shape}.")
            graphs = graphs.bool()
            rows = table.index.find((graphs * as_member[:, None]).sum(1) + as_child)
            possible = (rows >= 0).all(1) & ~paths(graphs).diagonal(dim1=1, dim2=2).any(1)
            return rows.where(possible[:, None], chains.rows), possible.double().log()

        def log_weight(graphs: torch.Tensor) -> torch.Tensor:
            rows, log_possible = look_up(graphs)
            return heated.log_weights(rows).sum(1) + log_possible

        result = self.function(generator.own, chains.adjacency(), log_weight)
        if not isinstance(result, tuple) or len(result) != 2:
            raise ValueError(f"The move {name!r} must return (graphs, log Hastings ratio).")
        rows, log_possible = look_up(result[0])
        log_hastings = torch.as_tensor(result[1]).to(log_possible)
        if log_hastings.shape not in ((), (len(chains),)):
            raise ValueError(f"The move {name!r} must give one log Hastings ratio for each chain.")
        return Proposal(None, rows, log_hastings + log_possible)


@dataclass(frozen=True)
class UnsavedMove:
    """A placeholder for a user's own move in a loaded posterior, since a file holds no code."""

    __name__: str

    def __call__(self, *_: object) -> tuple[torch.Tensor, float]:
        raise ValueError(
            f"This posterior was sampled with your own move {self.__name__!r}, which its file "
            "cannot hold. Pass it again: load(path, moves=[...])."
        )
