"""The differences between a learned graph and a known one."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .dag import DAG, Edge, require_dag


@dataclass(frozen=True)
class Comparison:
    """The edges of an estimated graph, sorted by how they agree with the true graph.

    Attributes:
        correct: the edges that both graphs have, in the same direction.
        false: the estimate's edges between nodes that are not adjacent in the true graph.
        missing: the true edges between nodes that are not adjacent in the estimate.
        reversed: the edges that point the wrong way, listed as the estimate has them.
        shd: the structural Hamming distance, which counts each false, missing and reversed edge
            once.
        expected_shd: the posterior mean of that distance. Only a posterior's comparison has it.
        class_shd: the distance between the two equivalence classes, which forgives a direction that
            the data cannot tell. Only a posterior's comparison has it.

    Example:
        >>> truth = bns.DAG.from_modelstring("[A][B|A][C|B]")
        >>> found = bns.compare(bns.DAG.from_modelstring("[A][B|A][C|A]"), truth)
        >>> found.false, found.missing, found.shd
        ((('A', 'C'),), (('B', 'C'),), 2)
    """

    correct: tuple[Edge, ...]
    false: tuple[Edge, ...]
    missing: tuple[Edge, ...]
    reversed: tuple[Edge, ...]
    shd: int
    expected_shd: float | None = None
    class_shd: int | None = None


def compare(estimate: DAG, truth: DAG) -> Comparison:
    """Compare two DAGs over the same variables.

    Args:
        estimate: the learned DAG. For a posterior, use `GraphPosterior.compare`.
        truth: the known DAG.

    Returns:
        The correct, false, missing and reversed edges, and the structural Hamming distance.

    Example:
        >>> truth = bns.DAG.from_modelstring("[A][B|A][C|B]")
        >>> found = bns.compare(bns.DAG.from_modelstring("[B][A|B][C|B]"), truth)
        >>> found.reversed, found.shd
        ((('B', 'A'),), 1)
    """
    nodes = require_dag(estimate).nodes
    found, known = estimate.matrix(nodes), require_dag(truth).matrix(nodes)
    kinds = (found & known, found & ~known & ~known.T, known & ~found & ~found.T, found & known.T)
    correct, false, missing, turned = (
        tuple((nodes[u], nodes[v]) for u, v in np.argwhere(kind)) for kind in kinds
    )
    return Comparison(correct, false, missing, turned, hamming_distance(found, known))


def hamming_distance(first: np.ndarray, second: np.ndarray) -> int:
    """Count the node pairs that two [parent, child] matrices link differently."""
    differs = first != second
    return int(np.triu(differs | differs.T).sum())


def expected_distance(edge_probs: np.ndarray, truth: np.ndarray) -> float:
    """Compute the mean structural Hamming distance from `truth`, given the edge probabilities."""
    return float((1 - edge_probs)[truth].sum() + edge_probs[~truth & ~truth.T].sum())
