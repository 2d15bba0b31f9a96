"""Equivalence classes: which edges of a DAG the data and the constraints can orient."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .dag import Edge
from .dot import write_dot


@dataclass(frozen=True)
class EquivalenceClass:
    """A set of DAGs that fit the data equally well, as a partially directed graph.

    Without interventions or constraints, this is the CPDAG of a Markov equivalence class. The
    example of `to_dot` uses the `cpdag` that is made below.

    Attributes:
        nodes: the names of the variables.
        directed: the edges that all DAGs of the class have.
        undirected: the edges that each DAG has in one direction or the other.

    Example:
        >>> data = bns.datasets.asia().simulate(500, seed=0)[["smoke", "bronc"]]
        >>> cpdag = bns.learn(data, method="exact", seed=0).equivalence_class()
        >>> cpdag.directed, cpdag.undirected
        ((), (('smoke', 'bronc'),))
    """

    nodes: tuple[str, ...]
    directed: tuple[Edge, ...]
    undirected: tuple[Edge, ...]

    @classmethod
    def from_marks(cls, nodes: Sequence[str], marks: np.ndarray) -> EquivalenceClass:
        """Read a boolean [parent, child] matrix that holds each undirected edge both ways."""

        def named(matrix: np.ndarray) -> tuple[Edge, ...]:
            return tuple((nodes[u], nodes[v]) for u, v in np.argwhere(matrix))

        return cls(tuple(nodes), named(marks & ~marks.T), named(np.triu(marks & marks.T)))

    def to_dot(self) -> str:
        """Write the class as Graphviz source, with the undirected edges dashed.

        Example:
            >>> '"smoke" -> "bronc" [dir=none, style=dashed];' in cpdag.to_dot()
            True
        """
        return write_dot(self.nodes, self.directed, self.undirected)


def class_marks(adjacency: np.ndarray, pinned: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Find a DAG's equivalence class, as a matrix that holds each undirected edge both ways.

    The edges of v-structures and the `pinned` edges are directed. Further directions follow from
    Meek's four rules, and from the `limits` on each node's number of parents.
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
    # Reversing edges within a class only exchanges parent counts between their nodes, so the limits
    # can bind only if one of them is below the largest of those counts.
    if len(edges) and limits[edges].min() < sizes[edges].max() and (sizes <= limits).all():
        for u, v in edges:
            turned = directed | loose
            turned[u, v] = False
            marks[v, u] = _orientable(turned, apart, limits)
    return marks


def _orientable(marks: np.ndarray, apart: np.ndarray, limits: np.ndarray) -> bool:
    """Say whether the undirected edges can be oriented into a DAG within the parent `limits`.

    The DAG must have no new v-structure. Sinks are removed in turn, as in Dor and Tarsi's
    algorithm. `apart` marks the pairs of nodes that are not adjacent.
    """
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
    """Say whether one of Meek's rules forces u -> v.

    Each rule finds that v -> u would lead to a cycle or a new v-structure. `loose` marks the
    undirected edges, and `apart` the pairs of nodes that are not adjacent.
    """
    into_v = directed[:, v]
    return bool(
        (directed[:, u] & apart[v]).any()
        or (directed[u] & into_v).any()
        or apart[np.ix_(loose[u] & into_v, loose[u] & into_v)].any()
        or directed[np.ix_(loose[u] & apart[v], into_v & ~apart[u])].any()
    )


def split_by_conditions(conditions: np.ndarray) -> np.ndarray:
    """Mark the pairs of nodes of which some condition sets exactly one.

    `conditions` is boolean [conditions, nodes], and the result is [nodes, nodes]. Such an
    intervention orients an edge between the two nodes.
    """
    split = conditions.T.astype(np.float32) @ ~conditions > 0
    return split | split.T
