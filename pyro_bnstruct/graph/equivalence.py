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
    from the parent `limits`.
    """
    linked = adjacency | adjacency.T
    apart = ~linked & ~np.eye(len(linked), dtype=bool)
    directed = adjacency & (pinned | (apart.astype(np.float32) @ adjacency > 0))
    while True:
        loose = linked & ~directed & ~directed.T
        edges = np.argwhere(adjacency & loose)
        if not (forced := [(u, v) for u, v in edges if _meek(u, v, directed, loose, apart)]):
            break
        directed[tuple(np.transpose(forced))] = True
    marks, sizes = directed | loose, adjacency.sum(0)
    # Turning edges only exchanges parent counts between their nodes, so equal limits never bind.
    if len(edges) and limits[edges].min() < sizes[edges].max() and (sizes <= limits).all():
        for u, v in edges:
            turned = directed | loose
            turned[u, v] = False
            marks[v, u] = _orientable(turned, apart, limits)
    return marks


def _orientable(marks: np.ndarray, apart: np.ndarray, limits: np.ndarray) -> bool:
    """Whether a DAG within `limits` has these marks and no new collider: take off sinks in turn."""
    left = np.ones(len(marks), bool)
    while left.any():
        before = left.sum()
        for node in np.flatnonzero(left):
            into, out = marks[:, node] & left, marks[node] & left
            sink = not (out & ~into).any() and not apart[np.ix_(out, into)].any()
            left[node] = not (sink and into.sum() <= limits[node])
        if left.sum() == before:
            return False
    return True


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
