"""The draws as a sequence of DAGs, made when they are asked for."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import overload

import torch

from ..entry import entry_point
from ..graph.dag import DAG
from ..graph.draws import GraphDraws


@entry_point
class DAGSequence(Sequence[DAG]):
    """The drawn graphs as a read-only sequence of DAGs. Draw i comes from ladder i % ladders."""

    def __init__(self, nodes: tuple[str, ...], draws: GraphDraws) -> None:
        self._nodes, self._draws = nodes, draws
        self._dag = lru_cache(maxsize=1024)(self._build)

    def _build(self, parent_sets: tuple[int, ...]) -> DAG:
        nodes, sets = self._nodes, self._draws.parent_tuples
        return DAG(
            nodes, [(nodes[p], nodes[v]) for v, f in enumerate(parent_sets) for p in sets[f]]
        )

    def __len__(self) -> int:
        return len(self._draws)

    @overload
    def __getitem__(self, index: int) -> DAG: ...

    @overload
    def __getitem__(self, index: slice) -> list[DAG]: ...

    def __getitem__(self, index: int | slice) -> DAG | list[DAG]:
        if isinstance(index, slice):
            return [self[graph] for graph in range(len(self))[index]]
        graph = torch.tensor([range(len(self))[index]])
        return self._dag(tuple(self._draws.set_indices(graph)[0].tolist()))

    def __eq__(self, other: object) -> bool:
        same_length = isinstance(other, Sequence) and len(self) == len(other)
        return same_length and all(a == b for a, b in zip(self, other, strict=True))  # type: ignore[call-overload]

    def __reduce__(self) -> tuple[type, tuple[tuple[str, ...], GraphDraws]]:
        return DAGSequence, (self._nodes, self._draws)

    def __repr__(self) -> str:
        return f"<{len(self):,} DAGs on {len(self._nodes)} variables>"
