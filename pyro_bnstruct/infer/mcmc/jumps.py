"""The differences between modes that warm-up found, as changes that a chain can make at once."""

from __future__ import annotations

from collections import Counter

import numpy as np
import torch

from ...space.table import ScoreTable
from .thresholds import LARGEST_JUMP, MOST_JUMPS, MOST_NEW_JUMPS

Jump = tuple[tuple[int, ...], ...]


def jumps_between(
    table: ScoreTable, graphs: torch.Tensor, stuck: torch.Tensor, known: torch.Tensor | None
) -> torch.Tensor | None:
    """Find jumps between the modes that the [chains, nodes] `graphs` are in.

    Each graph is compared with the one of highest weight. The nodes in which they differ fall into
    connected parts, and a part with a `stuck` node is a jump. The commonest are added to the
    `known` jumps, which stay because a mode that all chains have left must remain within reach.

    Returns:
        The table rows at the two ends of each jump, as [jumps, 2, size], or None if there are no
        jumps. A smaller jump is padded by repeating its first node.
    """
    rows, parents = graphs.cpu().numpy(), table.parents.cpu().numpy()
    best, found = rows[int(table.log_weights[graphs].sum(1).argmax())], Counter[Jump]()
    for own in rows:
        for part in connected_parts(parents, own, best):
            if 1 < len(part) <= LARGEST_JUMP and stuck[part].any():
                found[as_jump(part, own, best)] += 1
    old = [] if known is None else [tuple(map(tuple, jump)) for jump in known.tolist()]
    kept = list(dict.fromkeys([*old, *(jump for jump, _ in found.most_common(MOST_NEW_JUMPS))]))
    return graphs.new_tensor(kept[-MOST_JUMPS:]) if kept else None


def as_jump(nodes: list[int], first: np.ndarray, second: np.ndarray) -> Jump:
    """Build the jump that changes these nodes from one graph's parent sets to the other's."""
    padded = nodes + nodes[:1] * (LARGEST_JUMP - len(nodes))
    return tuple(sorted(tuple(end[padded].tolist()) for end in (first, second)))


def unpadded(jumps: torch.Tensor) -> torch.Tensor:
    """Mark the entries of [..., size] jump ends that are not padding."""
    return torch.nn.functional.pad(jumps[..., 1:] != jumps[..., :1], (1, 0), value=True)


def standing_at(table: ScoreTable, graphs: torch.Tensor, jumps: torch.Tensor) -> torch.Tensor:
    """Mark which ends of the jumps each of the [graphs, nodes] matches, as [graphs, 2 * jumps]."""
    ends = jumps.flatten(0, 1)
    which, place = unpadded(ends).nonzero().unbind(1)
    rows = ends[which, place]
    unlike = graphs.T.contiguous().index_select(0, table.children[rows]) != rows[:, None]
    return ~unlike.new_zeros(len(ends), len(graphs)).index_add_(0, which, unlike).T


def connected_parts(parents: np.ndarray, first: np.ndarray, second: np.ndarray) -> list[list[int]]:
    """Group the nodes whose parents differ, linking them by the edges that only one graph has."""
    differing = np.flatnonzero(first != second).tolist()
    parts = {node: {node} for node in differing}
    for node in differing:
        for other in {*parents[first[node]].tolist()} ^ {*parents[second[node]].tolist()}:
            if other in parts and parts[other] is not parts[node]:
                joined = parts[node] | parts[other]
                parts.update(dict.fromkeys(joined, joined))
    return [sorted(part) for node, part in parts.items() if node == min(part)]
