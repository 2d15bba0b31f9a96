"""How a learned graph differs from a known one."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .dag import DAG, Edge, require_dag


@dataclass(frozen=True)
class Comparison:
    """The edges of an estimate against the truth.

    `reversed` edges are listed as the estimate has them. The structural Hamming distance `shd`
    counts each false, missing and reversed edge once. A posterior's comparison also gives
    `expected_shd`, the mean distance of its graphs, and `class_shd`, the distance between the
    equivalence classes, which forgives a direction that the data cannot tell.
    """

    correct: tuple[Edge, ...]
    false: tuple[Edge, ...]
    missing: tuple[Edge, ...]
    reversed: tuple[Edge, ...]
    shd: int
    expected_shd: float | None = None
    class_shd: int | None = None


def compare(estimate: DAG, truth: DAG) -> Comparison:
    """Compare two DAGs over the same variables."""
    nodes = require_dag(estimate).nodes
    found, known = estimate.matrix(nodes), require_dag(truth).matrix(nodes)
    kinds = (found & known, found & ~known & ~known.T, known & ~found & ~found.T, found & known.T)
    correct, false, missing, turned = (
        tuple((nodes[u], nodes[v]) for u, v in np.argwhere(kind)) for kind in kinds
    )
    return Comparison(correct, false, missing, turned, hamming_distance(found, known))


def hamming_distance(first: np.ndarray, second: np.ndarray) -> int:
    """The number of node pairs that two [parent, child] matrices link differently."""
    differs = first != second
    return int(np.triu(differs | differs.T).sum())


def expected_distance(edge_probs: np.ndarray, truth: np.ndarray) -> float:
    """The mean structural Hamming distance from `truth`. It needs only edge probabilities."""
    return float((1 - edge_probs)[truth].sum() + edge_probs[~truth & ~truth.T].sum())
