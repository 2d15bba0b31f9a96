"""A question about the graph, which experiments can aim at in place of the whole graph."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch

from ..checks import edge_indices
from ..graph.dag import Edge
from ..models.ensemble import Ensemble
from ..tensors import distinct_rows


@dataclass(frozen=True)
class Question:
    """The question which of `edges` are present, and which pairs in `causes` a path joins.

    Paths are directed, from the first of a pair to the second.
    """

    edges: list[tuple[int, int]]
    causes: list[tuple[int, int]]

    @classmethod
    def from_names(
        cls,
        nodes: Sequence[str],
        edges: Iterable[Edge] | None,
        causes: Edge | Iterable[Edge] | None,
    ) -> Question | None:
        """Make a question from names, or return None if the aim is the whole graph.

        `causes` is one (cause, effect) pair, or a list of them.
        """
        if edges is None and causes is None:
            return None
        pairs: list = list(causes or ())
        pairs = [tuple(pairs)] if pairs and isinstance(pairs[0], str) else pairs
        question = cls(
            edge_indices(nodes, edges or (), "edges"), edge_indices(nodes, pairs, "causes")
        )
        if not (asked := question.edges + question.causes) or any(u == v for u, v in asked):
            raise ValueError("edges and causes must list pairs of two different variables.")
        return question

    def answers(self, ensemble: Ensemble, graphs: torch.Tensor) -> torch.Tensor:
        """Number the graphs so that two share a number exactly if they give the same answer."""
        parent_sets = ensemble.draws.set_indices(graphs)
        facts = [ensemble.draws.has_edge(*edge)[graphs] for edge in self.edges]
        facts += [ensemble.ancestors(parent_sets, [v], ())[:, u] for u, v in self.causes]
        return distinct_rows(torch.stack(facts, 1))[1]
