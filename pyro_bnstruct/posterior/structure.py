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
# The probability above which reports call a direction or a shift sure. It is a convention, which
# the manual shares.
SURE = 0.9
# The consensus never uses a direction that has less than this share of an edge's probability. It
# would rather drop the edge than turn it against nearly all draws.
_CREDIBLE_DIRECTION = 0.01


def ancestor_probs(draws: GraphDraws) -> torch.Tensor:
    """Compute the probability of a directed path, as an [ancestor, descendant] matrix."""
    total = torch.zeros(draws.nodes, draws.nodes, dtype=torch.float64)
    for adjacency, shares in draws.weighted_adjacencies():
        total += torch.tensordot(shares, paths(adjacency).double(), 1)
    return total.clamp(max=1)


def blanket_probs(draws: GraphDraws) -> torch.Tensor:
    """Compute for each pair of nodes the probability that they are adjacent or share a child."""
    total = torch.zeros(draws.nodes, draws.nodes, dtype=torch.float64)
    for adjacency, shares in draws.weighted_adjacencies():
        edges = adjacency.float()
        total += torch.tensordot(shares, (edges + edges.mT + edges @ edges.mT > 0).double(), 1)
    return total.fill_diagonal_(0).clamp(max=1)


def sure_of_direction(probs: np.ndarray) -> np.ndarray:
    """Mark the pairs of nodes whose edge, if there is one, surely points one way."""
    return np.maximum(probs, probs.T) > SURE * (probs + probs.T)


def consensus(
    probs: np.ndarray, draws: GraphDraws, rules: Constraints, threshold: float
) -> np.ndarray:
    """Build the adjacency matrix of the edges whose presence exceeds `threshold`.

    Edges are added strongest first. One that would close a cycle or break a constraint is reversed
    if that direction is credible, and is otherwise left out.

    Directions that are too close to call follow the drawn graph that is nearest to all others.
    Decided one by one, they would invent colliders that no drawn graph has.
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
            credible = (
                probs[parent, child] > _CREDIBLE_DIRECTION * presence[u, v]
                and rules.allowed[parent, child]
            )
            room = graph.in_degree(child) < rules.limits[child]
            if credible and room and not nx.has_path(graph, child, parent):
                graph.add_edge(parent, child)
                break
    return nx.to_numpy_array(graph, range(len(probs)), dtype=bool)


def typical_graph(probs: np.ndarray, draws: GraphDraws) -> np.ndarray:
    """Find the drawn graph with the least expected structural Hamming distance to the posterior."""
    gain = torch.nn.functional.pad(torch.from_numpy(2 * probs + probs.T - 1), (0, 0, 0, 1))
    by_parent_set = gain[draws.parents, draws.children[:, None]].sum(1)
    graphs = draws.distinct[0]
    best = graphs[by_parent_set[draws.set_indices(graphs)].sum(1).argmax()]
    return draws.adjacency(best[None])[0].numpy()
