"""The differences between modes that warm-up found, as changes that a chain can make at once."""

from __future__ import annotations

from collections import Counter

import numpy as np
import torch

from ...space.table import ScoreTable
from .thresholds import LARGEST_JUMP, MOST_JUMPS

Jump = tuple[tuple[int, ...], ...]


def jumps_between(
    table: ScoreTable, graphs: torch.Tensor, stuck: torch.Tensor, known: torch.Tensor | None
) -> torch.Tensor | None:
    """[jumps, 2, size]: the table rows of some nodes at a jump's two ends. A smaller jump repeats
    its first node.

    Each of [chains, nodes] graphs is compared with the heaviest. The nodes in which they differ
    fall into connected parts, and a part with a `stuck` node is a jump. The commonest join the
    `known` ones, which stay: a mode that all chains have left must remain within reach.
    """
    rows, parents = graphs.cpu().numpy(), table.parents.cpu().numpy()
    best, found = rows[int(table.log_weights[graphs].sum(1).argmax())], Counter[Jump]()
    for own in rows:
        for part in _connected_parts(parents, own, best):
            if 1 < len(part) <= LARGEST_JUMP and stuck[part].any():
                padded = part + part[:1] * (LARGEST_JUMP - len(part))
                found[tuple(sorted(tuple(end[padded].tolist()) for end in (own, best)))] += 1
    old = [] if known is None else [tuple(map(tuple, jump)) for jump in known.tolist()]
    kept = list(dict.fromkeys([*old, *(jump for jump, _ in found.most_common(MOST_JUMPS // 4))]))
    return graphs.new_tensor(kept[-MOST_JUMPS:]) if kept else None


def _connected_parts(parents: np.ndarray, first: np.ndarray, second: np.ndarray) -> list[list[int]]:
    """Of the nodes whose rows differ, linked by the edges that only one of the graphs has."""
    differing = np.flatnonzero(first != second).tolist()
    parts = {node: {node} for node in differing}
    for node in differing:
        for other in {*parents[first[node]].tolist()} ^ {*parents[second[node]].tolist()}:
            if other in parts and parts[other] is not parts[node]:
                joined = parts[node] | parts[other]
                parts.update(dict.fromkeys(joined, joined))
    return [sorted(part) for node, part in parts.items() if node == min(part)]
