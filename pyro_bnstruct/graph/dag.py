"""A directed acyclic graph over named variables."""

from __future__ import annotations

import html
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from ..checks import edge_indices, listing, node_index
from .dot import write_dot
from .modelstring import read_modelstring, write_modelstring

Edge = tuple[str, str]


@dataclass(frozen=True, eq=False, init=False, repr=False)
class DAG:
    """An immutable, hashable graph. Edges are `(parent, child)`.

    Two DAGs are equal when they have the same nodes and edges, in any order.
    """

    nodes: tuple[str, ...]
    edges: tuple[Edge, ...]

    def __init__(self, nodes: Iterable[str], edges: Iterable[Edge] = ()) -> None:
        nodes = tuple(nodes)
        if odd := [node for node in nodes if not isinstance(node, str)]:
            raise ValueError(f"Node names must be text, unlike {listing(odd)}.")
        if len(set(nodes)) < len(nodes):
            twice = dict.fromkeys(node for node in nodes if nodes.count(node) > 1)
            raise ValueError(f"Duplicate nodes: {listing(twice)}. Name each node once.")
        pairs = sorted(set(edge_indices(nodes, edges, "the edges")))
        object.__setattr__(self, "nodes", tuple(map(str, nodes)))
        object.__setattr__(self, "edges", tuple((self.nodes[u], self.nodes[v]) for u, v in pairs))
        if not nx.is_directed_acyclic_graph(self._graph):
            cycle = [edge[0] for edge in nx.find_cycle(self._graph)]
            path = " -> ".join(map(repr, [*cycle, cycle[0]]))
            raise ValueError(f"The graph has a cycle: {path}. Remove one of these edges.")

    @classmethod
    def from_modelstring(cls, text: str) -> DAG:
        """Read bnlearn's notation, such as `[A][B|A][C|A:B]`."""
        parent_sets = read_modelstring(text)
        edges = [(parent, node) for node, parents in parent_sets for parent in parents]
        return cls([node for node, _ in parent_sets], edges)

    @classmethod
    def from_adjacency(cls, frame: pd.DataFrame) -> DAG:
        """Read a labelled frame of 0 and 1, with row = parent and column = child."""
        if not isinstance(frame, pd.DataFrame) or sorted(map(repr, frame.index)) != sorted(
            map(repr, frame.columns)
        ):
            raise ValueError("An adjacency frame needs the same names on its rows and its columns.")
        if not frame.isin([0, 1]).all(axis=None):
            raise ValueError("An adjacency frame holds only 0 and 1. Apply a threshold first.")
        edges = [(frame.index[u], frame.columns[v]) for u, v in np.argwhere(frame.to_numpy(bool))]
        return cls(frame.columns, edges)

    @classmethod
    def from_networkx(cls, graph: nx.DiGraph) -> DAG:
        """Read a directed networkx graph."""
        if not graph.is_directed():
            raise ValueError("The graph is undirected. Give each edge a direction.")
        return cls(graph.nodes, graph.edges())

    @classmethod
    def from_pgmpy(cls, model: Any) -> DAG:
        """Read the structure of a pgmpy DAG or Bayesian network."""
        return cls.from_networkx(model)

    def to_modelstring(self) -> str:
        """bnlearn's notation, with parents before their children."""
        return write_modelstring((node, self.parents(node)) for node in self.topological_order())

    def to_adjacency(self) -> pd.DataFrame:
        """A frame of 0 and 1, with row = parent and column = child."""
        names = list(self.nodes)
        return pd.DataFrame(self.matrix(names).astype(int), index=names, columns=names)

    def to_networkx(self) -> nx.DiGraph:
        graph = nx.DiGraph()
        graph.add_nodes_from(self.nodes)
        graph.add_edges_from(self.edges)
        return graph

    def to_pgmpy(self) -> Any:
        """A `pgmpy.base.DAG`."""
        from pgmpy.base import DAG as PgmpyDAG

        graph = PgmpyDAG()
        graph.add_nodes_from(self.nodes)
        graph.add_edges_from(self.edges)
        return graph

    def to_dot(self) -> str:
        """Graphviz source."""
        return write_dot(self.nodes, self.edges)

    def matrix(self, nodes: Sequence[str]) -> np.ndarray:
        """The boolean adjacency matrix in the order of `nodes`, which must be this graph's."""
        for node in self.nodes:
            node_index(nodes, node, "the graph")
        if absent := [node for node in nodes if node not in self._graph]:
            raise ValueError(
                f"The graph lacks the variables {listing(absent)}. Add them, or drop their columns."
            )
        return nx.to_numpy_array(self._graph, list(nodes), dtype=bool)

    def parents(self, node: str) -> tuple[str, ...]:
        return tuple(self._graph.predecessors(self._known(node)))

    def children(self, node: str) -> tuple[str, ...]:
        return tuple(self._graph.successors(self._known(node)))

    def markov_blanket(self, node: str) -> tuple[str, ...]:
        """The node's parents, its children, and their other parents."""
        near = {*self.parents(node), *self.children(node)}
        near.update(parent for child in self.children(node) for parent in self.parents(child))
        return tuple(other for other in self.nodes if other in near and other != node)

    def topological_order(self) -> tuple[str, ...]:
        return tuple(nx.lexicographical_topological_sort(self._graph, self.nodes.index))

    def describe(self) -> dict[str, Any]:
        """The model string, the sizes, and the mean Markov blanket, neighbourhood and branching."""
        count = max(1, len(self.nodes))
        blanket = sum(len(self.markov_blanket(node)) for node in self.nodes)
        return {
            "model": self.to_modelstring(),
            "nodes": len(self.nodes),
            "edges": len(self.edges),
            "mean Markov blanket": round(blanket / count, 2),
            "mean neighbourhood": round(2 * len(self.edges) / count, 2),
            "mean branching": round(len(self.edges) / count, 2),
        }

    def _known(self, node: str) -> str:
        return self.nodes[node_index(self.nodes, node, "the graph")]

    @cached_property
    def _graph(self) -> nx.DiGraph:
        return self.to_networkx()

    @cached_property
    def _key(self) -> tuple[frozenset[str], frozenset[Edge]]:
        return frozenset(self.nodes), frozenset(self.edges)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DAG) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __repr__(self) -> str:
        return f"DAG.from_modelstring({self.to_modelstring()!r})"

    def __str__(self) -> str:
        return "\n".join(["DAG", *(f"  {k:<21}{v}" for k, v in self.describe().items())])

    def _repr_html_(self) -> str:
        return f"<pre style='white-space: pre-wrap'>{html.escape(str(self))}</pre>"


def dag_from_matrix(nodes: Sequence[str], adjacency: np.ndarray) -> DAG:
    """The DAG of a boolean [parent, child] matrix."""
    return DAG(nodes, [(nodes[u], nodes[v]) for u, v in np.argwhere(adjacency)])


def require_dag(dag: Any) -> DAG:
    """`dag` itself, or an error that says how to make one."""
    if not isinstance(dag, DAG):
        raise ValueError(
            f"Expected a pyro_bnstruct.DAG, not {type(dag).__name__}. Make one with "
            "DAG.from_modelstring, DAG.from_networkx or DAG(nodes, edges)."
        )
    return dag
