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
    """An immutable, hashable directed acyclic graph.

    Two DAGs are equal when they have the same nodes and edges, in any order. The examples of the
    methods use the `dag` that is made below.

    Args:
        nodes: the names of the variables, as distinct strings.
        edges: `(parent, child)` pairs. They must not form a cycle.

    Example:
        >>> dag = bns.DAG(["A", "B", "C"], [("A", "C"), ("B", "C")])
        >>> dag
        DAG.from_modelstring('[A][B][C|A:B]')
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
        """Read a model string in bnlearn's notation.

        Args:
            text: a `[node|parent:parent]` term for each node. A backslash makes the next character
                part of a name.

        Example:
            >>> bns.DAG.from_modelstring("[A][B|A][C|A:B]").edges
            (('A', 'B'), ('A', 'C'), ('B', 'C'))
        """
        parent_sets = read_modelstring(text)
        edges = [(parent, node) for node, parents in parent_sets for parent in parents]
        return cls([node for node, _ in parent_sets], edges)

    @classmethod
    def from_adjacency(cls, frame: pd.DataFrame) -> DAG:
        """Read a labelled adjacency matrix.

        Args:
            frame: a DataFrame of 0 and 1, with row = parent and column = child. Its rows and
                columns have the same names, in any order.

        Example:
            >>> frame = pd.DataFrame([[0, 1], [0, 0]], index=["A", "B"], columns=["A", "B"])
            >>> bns.DAG.from_adjacency(frame).edges
            (('A', 'B'),)
        """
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
        """Read a networkx graph.

        Args:
            graph: a directed graph without cycles, whose nodes are strings.

        Example:
            >>> import networkx as nx
            >>> bns.DAG.from_networkx(nx.DiGraph([("A", "B")])).edges
            (('A', 'B'),)
        """
        if not graph.is_directed():
            raise ValueError("The graph is undirected. Give each edge a direction.")
        return cls(graph.nodes, graph.edges())

    @classmethod
    def from_pgmpy(cls, model: Any) -> DAG:
        """Read the structure of a pgmpy model.

        Args:
            model: a pgmpy DAG or Bayesian network. Its parameters are ignored.

        Example:
            >>> bns.DAG.from_pgmpy(dag.to_pgmpy()) == dag
            True
        """
        return cls.from_networkx(model)

    def to_modelstring(self) -> str:
        """Write the graph in bnlearn's notation, with parents before their children.

        Example:
            >>> dag.to_modelstring()
            '[A][B][C|A:B]'
        """
        return write_modelstring((node, self.parents(node)) for node in self.topological_order())

    def to_adjacency(self) -> pd.DataFrame:
        """Convert the graph to a DataFrame of 0 and 1, with row = parent and column = child.

        Example:
            >>> dag.to_adjacency()["C"].to_dict()
            {'A': 1, 'B': 1, 'C': 0}
        """
        names = list(self.nodes)
        return pd.DataFrame(self.matrix(names).astype(int), index=names, columns=names)

    def to_networkx(self) -> nx.DiGraph:
        """Convert the graph to a new `networkx.DiGraph`.

        Example:
            >>> dag.to_networkx().has_edge("A", "C")
            True
        """
        graph = nx.DiGraph()
        graph.add_nodes_from(self.nodes)
        graph.add_edges_from(self.edges)
        return graph

    def to_pgmpy(self) -> Any:
        """Convert the graph to a `pgmpy.base.DAG`. This needs pgmpy to be installed.

        Example:
            >>> sorted(dag.to_pgmpy().get_parents("C"))
            ['A', 'B']
        """
        from pgmpy.base import DAG as PgmpyDAG

        graph = PgmpyDAG()
        graph.add_nodes_from(self.nodes)
        graph.add_edges_from(self.edges)
        return graph

    def to_dot(self) -> str:
        """Write the graph as Graphviz source.

        Example:
            >>> '"A" -> "C";' in dag.to_dot()
            True
        """
        return write_dot(self.nodes, self.edges)

    def matrix(self, nodes: Sequence[str]) -> np.ndarray:
        """Build the boolean [parent, child] matrix, with all the nodes in the given order."""
        for node in self.nodes:
            node_index(nodes, node, "the graph")
        if absent := [node for node in nodes if node not in self._graph]:
            raise ValueError(
                f"The graph lacks the variables {listing(absent)}. Add them, or drop their columns."
            )
        return nx.to_numpy_array(self._graph, list(nodes), dtype=bool)

    def parents(self, node: str) -> tuple[str, ...]:
        """List the parents of a node.

        Args:
            node: the name of a variable.

        Example:
            >>> dag.parents("C")
            ('A', 'B')
        """
        return tuple(self._graph.predecessors(self._known(node)))

    def children(self, node: str) -> tuple[str, ...]:
        """List the children of a node.

        Args:
            node: the name of a variable.

        Example:
            >>> dag.children("A")
            ('C',)
        """
        return tuple(self._graph.successors(self._known(node)))

    def markov_blanket(self, node: str) -> tuple[str, ...]:
        """List a node's parents, its children, and their other parents.

        Args:
            node: the name of a variable.

        Example:
            >>> dag.markov_blanket("A")
            ('B', 'C')
        """
        near = {*self.parents(node), *self.children(node)}
        near.update(parent for child in self.children(node) for parent in self.parents(child))
        return tuple(other for other in self.nodes if other in near and other != node)

    def topological_order(self) -> tuple[str, ...]:
        """List the nodes with parents before their children. Ties follow the order of `nodes`.

        Example:
            >>> dag.topological_order()
            ('A', 'B', 'C')
        """
        return tuple(nx.lexicographical_topological_sort(self._graph, self.nodes.index))

    def describe(self) -> dict[str, Any]:
        """Summarise the graph.

        Returns:
            A dict of the model string, the numbers of nodes and edges, and the mean size of a
            node's Markov blanket, of its neighbourhood, and of its set of children (the branching).

        Example:
            >>> summary = dag.describe()
            >>> summary["edges"], summary["mean Markov blanket"]
            (2, 2.0)
        """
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
    """Build the DAG of a boolean [parent, child] matrix."""
    return DAG(nodes, [(nodes[u], nodes[v]) for u, v in np.argwhere(adjacency)])


def require_dag(dag: Any) -> DAG:
    """Return `dag` if it is a DAG, or else raise an error that says how to make one."""
    if not isinstance(dag, DAG):
        raise ValueError(
            f"Expected a pyro_bnstruct.DAG, not {type(dag).__name__}. Make one with "
            "DAG.from_modelstring, DAG.from_networkx or DAG(nodes, edges)."
        )
    return dag
