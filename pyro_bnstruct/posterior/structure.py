"""Summaries of drawn graphs, as matrices."""

from __future__ import annotations

import networkx as nx
import numpy as np
import torch

from ..graph.draws import GraphDraws
from ..graph.paths import paths
from ..space.constraints import Constraints

# Below this share of an edge's probability, a direction is too close to call on its own.
_CLEAR_DIRECTION = 0.6
# What the manual calls sure.
SURE = 0.9


def ancestor_probs(draws: GraphDraws) -> torch.Tensor:
    """[ancestor, descendant]."""
    total = torch.zeros(draws.nodes, draws.nodes, dtype=torch.float64)
    for adjacency, shares in draws.weighted_adjacencies():
        total += torch.tensordot(shares, paths(adjacency).double(), 1)
    return total.clamp(max=1)


def blanket_probs(draws: GraphDraws) -> torch.Tensor:
    """[node, node]: the probability of being parent, child or co-parent."""
    total = torch.zeros(draws.nodes, draws.nodes, dtype=torch.float64)
    for adjacency, shares in draws.weighted_adjacencies():
        edges = adjacency.float()
        total += torch.tensordot(shares, (edges + edges.mT + edges @ edges.mT > 0).double(), 1)
    return total.fill_diagonal_(0).clamp(max=1)


def sure_of_direction(probs: np.ndarray) -> np.ndarray:
    """[node, node]: the pairs whose link, if there is one, surely points one way."""
    return np.maximum(probs, probs.T) > SURE * (probs + probs.T)


def consensus(
    probs: np.ndarray, draws: GraphDraws, rules: Constraints, threshold: float
) -> np.ndarray:
    """The adjacency of the edges whose presence exceeds `threshold`, strongest first, leaving out
    those that would close a cycle or break a constraint.

    Directions that are too close to call follow the drawn graph that is nearest to all others.
    Called one by one, they would invent colliders that no drawn graph has.
    """
    presence = probs + probs.T
    typical = typical_graph(probs, draws)
    clear = np.maximum(probs, probs.T) >= _CLEAR_DIRECTION * presence
    leaning = np.where(clear | ~(typical | typical.T), probs, typical)
    graph = nx.from_numpy_array(rules.required, create_using=nx.DiGraph)
    pairs = np.argwhere(np.triu(presence > threshold) & ~rules.required & ~rules.required.T)
    for u, v in sorted(pairs.tolist(), key=lambda pair: -presence[tuple(pair)]):
        first, second = ((u, v), (v, u)) if leaning[u, v] >= leaning[v, u] else ((v, u), (u, v))
        for parent, child in (first, second):
            credible = probs[parent, child] > 0.01 * presence[u, v] and rules.allowed[parent, child]
            room = graph.in_degree(child) < rules.limits[child]
            if credible and room and not nx.has_path(graph, child, parent):
                graph.add_edge(parent, child)
                break
    return nx.to_numpy_array(graph, range(len(probs)), dtype=bool)


def typical_graph(probs: np.ndarray, draws: GraphDraws) -> np.ndarray:
    """The drawn graph with the least expected structural Hamming distance."""
    gain = torch.nn.functional.pad(torch.from_numpy(2 * probs + probs.T - 1), (0, 0, 0, 1))
    by_parent_set = gain[draws.parents, draws.children[:, None]].sum(1)
    graphs = draws.distinct[0]
    best = graphs[by_parent_set[draws.set_indices(graphs)].sum(1).argmax()]
    return draws.adjacency(best[None])[0].numpy()
