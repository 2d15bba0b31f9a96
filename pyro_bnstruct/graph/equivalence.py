"""Equivalence classes: which edges of a DAG the data and the constraints can orient."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .dag import Edge
from .dot import write_dot


@dataclass(frozen=True)
class EquivalenceClass:
    """The DAGs that fit the data equally well. All have the `directed` edges, and each has every
    `undirected` edge in one direction or the other.
    """

    nodes: tuple[str, ...]
    directed: tuple[Edge, ...]
    undirected: tuple[Edge, ...]

    @classmethod
    def from_marks(cls, nodes: Sequence[str], marks: np.ndarray) -> EquivalenceClass:
        """From a [parent, child] matrix that holds an undirected edge both ways."""

        def named(matrix: np.ndarray) -> tuple[Edge, ...]:
            return tuple((nodes[u], nodes[v]) for u, v in np.argwhere(matrix))

        return cls(tuple(nodes), named(marks & ~marks.T), named(np.triu(marks & marks.T)))

    def to_dot(self) -> str:
        """Graphviz source, with the undirected edges dashed."""
        return write_dot(self.nodes, self.directed, self.undirected)


def class_marks(adjacency: np.ndarray, pinned: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """The class of a DAG, as a matrix that holds an undirected edge both ways.

    Colliders and the `pinned` edges are directed. The rest follows from Meek's four rules, and
    from a node that is at its parent limit taking no further parent.
    """
    linked = adjacency | adjacency.T
    apart = ~linked & ~np.eye(len(linked), dtype=bool)
    directed = adjacency & (pinned | (apart.astype(np.float32) @ adjacency > 0))
    while True:
        loose = linked & ~directed & ~directed.T
        forced = [
            (u, v)
            for u, v in np.argwhere(adjacency & loose)
            if directed[:, u].sum() >= limits[u] or _meek(u, v, directed, loose, apart)
        ]
        if not forced:
            return directed | loose
        directed[tuple(np.transpose(forced))] = True


def _meek(u: int, v: int, directed: np.ndarray, loose: np.ndarray, apart: np.ndarray) -> bool:
    """Whether v -> u would make a cycle or a new collider."""
    into_v = directed[:, v]
    return bool(
        (directed[:, u] & apart[v]).any()
        or (directed[u] & into_v).any()
        or apart[np.ix_(loose[u] & into_v, loose[u] & into_v)].any()
        or directed[np.ix_(loose[u] & apart[v], into_v & ~apart[u])].any()
    )


def split_by_conditions(conditions: np.ndarray) -> np.ndarray:
    """[nodes, nodes]: whether some row of [conditions, nodes] sets exactly one of the two."""
    split = conditions.T.astype(np.float32) @ ~conditions > 0
    return split | split.T
