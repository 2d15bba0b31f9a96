"""Which parent sets each node may have."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from types import EllipsisType

import networkx as nx
import numpy as np

from ..checks import edge_indices, name_list, node_index, whole_number
from ..data.dataset import Dataset

Edges = Iterable[tuple[str, str]]
Tiers = Sequence[Sequence[str | EllipsisType] | str | EllipsisType]
ParentLimit = int | Mapping[str, int] | None
Candidates = Mapping[str, Iterable[str]]


@dataclass(frozen=True, eq=False)
class Constraints:
    """The edges that are `required` and `allowed`, and the `limits` on each node's parent count.

    The matrices are boolean, of shape [nodes, nodes] with row = parent. `limits` has one entry for
    each node.
    """

    required: np.ndarray
    allowed: np.ndarray
    limits: np.ndarray

    @classmethod
    def from_names(
        cls,
        nodes: Sequence[str],
        required: Edges = (),
        forbidden: Edges = (),
        tiers: Tiers | None = None,
        max_parents: ParentLimit = None,
        candidates: Candidates | None = None,
    ) -> Constraints:
        """Check the user's constraints, one by one and against each other."""
        needed = _edge_matrix(nodes, required, "required")
        ranks = tier_ranks(nodes, tiers)
        bans = {
            "is a loop": np.eye(len(nodes), dtype=bool),
            "is also forbidden": _edge_matrix(nodes, forbidden, "forbidden"),
            "points from a later tier to an earlier one": ranks[:, None] > ranks,
            "is not among the candidates": _outside_candidates(nodes, candidates),
        }
        for reason, banned in bans.items():
            if (needed & banned).any():
                parent, child = np.argwhere(needed & banned)[0]
                raise ValueError(
                    f"The required edge {nodes[parent]!r} -> {nodes[child]!r} {reason}. "
                    "Remove one of the contradictory constraints."
                )
        graph = nx.DiGraph(np.argwhere(needed).tolist())
        if cycle := next(nx.simple_cycles(graph), None):
            path = " -> ".join(repr(nodes[node]) for node in [*cycle, cycle[0]])
            raise ValueError(f"The required edges form a cycle: {path}. Remove one of them.")
        limits = _limits(nodes, max_parents)
        if crowded := np.flatnonzero(needed.sum(0) > limits).tolist():
            child = crowded[0]
            raise ValueError(
                f"{nodes[child]!r} has {needed[:, child].sum()} required parents, but max_parents "
                f"allows {limits[child]}. Raise the limit or require fewer."
            )
        return cls(needed, ~np.any(list(bans.values()), axis=0), limits)

    def check_roles(self, data: Dataset) -> None:
        """Refuse a required edge into a node whose role allows it no parents."""
        for parent, child in np.argwhere(self.required):
            if data.is_given[child]:
                raise ValueError(
                    f"The required edge {data.nodes[parent]!r} -> {data.nodes[child]!r} points to "
                    "an earlier value, or to one that never changes. Those have no parents."
                )

    def on(self, data: Dataset) -> Constraints:
        """Add the constraints that the data imply.

        Unless it is required, no edge touches a constant, and none points into a variable that can
        have no parents, such as one that was set in every row.
        """
        allowed = self.allowed.copy()
        allowed[data.constant, :] = allowed[:, data.constant + data.parentless] = False
        return replace(self, allowed=allowed | self.required)

    def limited(self, limit: int, fixed: np.ndarray) -> Constraints:
        """Lower the parent limits to `limit`, except those of the `fixed` nodes.

        A limit is never lowered so far that the required parents leave no room for another.
        """
        automatic = np.minimum(self.limits, np.maximum(limit, self.required.sum(0) + 1))
        return replace(self, limits=np.where(fixed, self.limits, automatic))

    def joined(self, other: Constraints) -> Constraints:
        """Allow the edges and the numbers of parents that either allows."""
        limits = np.maximum(self.limits, other.limits)
        return replace(self, allowed=self.allowed | other.allowed, limits=limits)

    def optional(self, child: int) -> np.ndarray:
        """List the nodes that may, but need not, be parents of `child`."""
        return np.flatnonzero(self.allowed[:, child] & ~self.required[:, child])

    def room(self, child: int) -> int:
        """Count how many optional parents `child` can have at once."""
        spare = self.limits[child] - self.required[:, child].sum()
        return int(min(spare, len(self.optional(child))))

    def set_counts(self) -> list[int]:
        """Count the parent sets of each node."""
        return [count_sets(len(self.optional(v)), self.room(v)) for v in range(len(self.limits))]

    def violation(self, adjacency: np.ndarray, nodes: Sequence[str]) -> str | None:
        """Describe one way in which a graph breaks these constraints, or give None."""
        for parent, child in np.argwhere(adjacency & ~self.allowed):
            return f"its edge {nodes[parent]!r} -> {nodes[child]!r} is not allowed"
        for parent, child in np.argwhere(self.required & ~adjacency):
            return f"it lacks the required edge {nodes[parent]!r} -> {nodes[child]!r}"
        for child in np.flatnonzero(adjacency.sum(0) > self.limits).tolist():
            return f"{nodes[child]!r} has more than {self.limits[child]} parents"
        return None


def count_sets(options: int, room: int) -> int:
    """Count the ways to choose at most `room` out of `options` items."""
    return sum(math.comb(options, size) for size in range(room + 1))


def _edge_matrix(nodes: Sequence[str], edges: Edges, where: str) -> np.ndarray:
    matrix = np.zeros((len(nodes), len(nodes)), bool)
    for pair in edge_indices(nodes, edges, where):
        matrix[pair] = True
    return matrix


def named_tiers(
    nodes: Sequence[str], tiers: Tiers | None, present: int | None = None
) -> tuple[tuple[str, ...], ...] | None:
    """Write each tier as a tuple of names, with `...` replaced by all nodes that are not named.

    If only so many first nodes are of the `present` step, it leaves out the lagged ones after them.
    """
    if tiers is None:
        return None
    if not isinstance(tiers, list | tuple):
        raise ValueError(f"tiers must be a list of lists of names, earliest first, not {tiers!r}.")
    listed = [name_list(tier) for tier in tiers]
    if sum(name is ... for tier in listed for name in tier) > 1:
        raise ValueError("tiers has `...` more than once. All other variables form one tier.")
    named = {node_index(nodes, n, "tiers") for tier in listed for n in tier if n is not ...}
    others = [name for node, name in enumerate(nodes[:present]) if node not in named]
    return tuple(
        tuple(own for name in tier for own in (others if name is ... else [name]))
        for tier in listed
    )


def tier_ranks(nodes: Sequence[str], tiers: Tiers | None) -> np.ndarray:
    """Give the position of each node's tier, or NaN for a node in no tier."""
    rank = np.full(len(nodes), np.nan)
    for position, tier in enumerate(named_tiers(nodes, tiers) or ()):
        for name in tier:
            node = node_index(nodes, name, "tiers")
            if rank[node] < position:
                raise ValueError(f"{name!r} stands in two tiers. Keep it in one.")
            rank[node] = position
    return rank


def _outside_candidates(nodes: Sequence[str], candidates: Candidates | None) -> np.ndarray:
    if candidates is not None and not isinstance(candidates, Mapping):
        raise ValueError("candidates must be a dict of child: list of possible parents.")
    outside = np.zeros((len(nodes), len(nodes)), bool)
    for child, parents in (candidates or {}).items():
        column = outside[:, node_index(nodes, child, "candidates")]
        column[:] = True
        column[[node_index(nodes, name, "candidates") for name in name_list(parents)]] = False
    return outside


def _limits(nodes: Sequence[str], max_parents: ParentLimit) -> np.ndarray:
    limits = np.full(len(nodes), len(nodes) - 1)
    if max_parents is not None and not isinstance(max_parents, Mapping):
        max_parents = dict.fromkeys(nodes, max_parents)
    for name, limit in (max_parents or {}).items():
        limit = whole_number("max_parents", limit, least=0)
        limits[node_index(nodes, name, "max_parents")] = min(limit, len(nodes) - 1)
    return limits
