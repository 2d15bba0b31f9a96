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
        for part in connected_parts(parents, own, best):
            if 1 < len(part) <= LARGEST_JUMP and stuck[part].any():
                found[as_jump(part, own, best)] += 1
    old = [] if known is None else [tuple(map(tuple, jump)) for jump in known.tolist()]
    kept = list(dict.fromkeys([*old, *(jump for jump, _ in found.most_common(MOST_JUMPS // 4))]))
    return graphs.new_tensor(kept[-MOST_JUMPS:]) if kept else None


def as_jump(nodes: list[int], first: np.ndarray, second: np.ndarray) -> Jump:
    """The change of these nodes between two graphs' rows."""
    padded = nodes + nodes[:1] * (LARGEST_JUMP - len(nodes))
    return tuple(sorted(tuple(end[padded].tolist()) for end in (first, second)))


def unpadded(jumps: torch.Tensor) -> torch.Tensor:
    """A mask of the places of [..., size] ends that are no repeats."""
    return torch.nn.functional.pad(jumps[..., 1:] != jumps[..., :1], (1, 0), value=True)


def standing_at(table: ScoreTable, graphs: torch.Tensor, jumps: torch.Tensor) -> torch.Tensor:
    """[graphs, 2 * jumps]: which of [graphs, nodes] rows hold each end of each jump."""
    ends = jumps.flatten(0, 1)
    which, place = unpadded(ends).nonzero().unbind(1)
    rows = ends[which, place]
    unlike = graphs.T.contiguous().index_select(0, table.children[rows]) != rows[:, None]
    return ~unlike.new_zeros(len(ends), len(graphs)).index_add_(0, which, unlike).T


def connected_parts(parents: np.ndarray, first: np.ndarray, second: np.ndarray) -> list[list[int]]:
    """Of the nodes whose rows differ, linked by the edges that only one of the graphs has."""
    differing = np.flatnonzero(first != second).tolist()
    parts = {node: {node} for node in differing}
    for node in differing:
        for other in {*parents[first[node]].tolist()} ^ {*parents[second[node]].tolist()}:
            if other in parts and parts[other] is not parts[node]:
                joined = parts[node] | parts[other]
                parts.update(dict.fromkeys(joined, joined))
    return [sorted(part) for node, part in parts.items() if node == min(part)]
