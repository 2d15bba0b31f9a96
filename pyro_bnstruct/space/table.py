"""The table that inference works on: each node's parent sets with their log weights."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import torch

from ..graph.parent_sets import edge_sums, parent_set_keys, stack_sets
from ..seeds import pick
from ..tensors import KeyIndex
from .priors import PriorWeights
from .pruning import ParentSets

# A random graph draws on this many of each node's heaviest parent sets, so that graphs differ but
# all fit the data fairly well.
_HEAVY_SETS = 16


@dataclass(frozen=True, eq=False)
class ScoreTable:
    """The parent sets of all nodes, one in each row, with their scores and log weights.

    A graph is a choice of one row for each node, and its weight is the product of theirs.

    The rows of node v are `starts[v]:starts[v + 1]`, heaviest first. `parents` is int64 of shape
    [rows, width], padded with the number of nodes. `log_weights` is `scores` plus the log prior.
    The posterior over these rows is within `pruning_bound` of the unpruned one in total variation.
    """

    starts: tuple[int, ...]
    parents: torch.Tensor
    scores: torch.Tensor
    log_weights: torch.Tensor
    pruning_bound: float

    @classmethod
    def build(
        cls,
        sets: Sequence[ParentSets],
        scores: Sequence[torch.Tensor],
        prior: PriorWeights,
        tolerance: float = 0.0,
        closed: bool = False,
    ) -> ScoreTable:
        """Weigh and prune each node's scored sets. `closed` keeps the subsets of all kept sets."""
        nodes, bound = len(sets), 0.0
        parents, kept_scores, kept_weights = [], [], []
        for child, (options, score) in enumerate(zip(sets, scores, strict=True)):
            weights = score + prior.log_weights(torch.tensor(child), options.members)
            # The tolerance that one node does not use passes to the nodes after it.
            kept, spent = options.prune(weights, max(0, tolerance - bound) / (nodes - child))
            if closed:
                kept = options.closure(kept) & (weights > -math.inf)
            rows = kept.nonzero()[:, 0]
            rows = rows[weights[rows].argsort(descending=True, stable=True)]
            bound += spent
            parents.append(options.members[rows])
            kept_scores.append(score[rows])
            kept_weights.append(weights[rows])
        members = stack_sets(parents, nodes).long()
        width = max(1, int((members < nodes).sum(1).max()))
        starts = tuple(accumulate(map(len, parents), initial=0))
        members = members[:, :width].contiguous()
        return cls(starts, members, torch.cat(kept_scores), torch.cat(kept_weights), bound)

    @classmethod
    def of_rows(
        cls,
        children: torch.Tensor,
        parents: torch.Tensor,
        scores: torch.Tensor,
        weights: torch.Tensor,
        bound: float,
    ) -> ScoreTable:
        """Make a table of rows that come in any order."""
        order = weights.argsort(descending=True, stable=True)
        order = order[children[order].argsort(stable=True)]
        starts = tuple(accumulate(torch.bincount(children).tolist(), initial=0))
        return cls(starts, parents[order], scores[order], weights[order], bound)

    def rescored(self, scores: torch.Tensor) -> ScoreTable:
        """Give a table of the same parent sets and prior, with other scores.

        No pruning bound is known for those scores, and the result reports 0.
        """
        weights = self.log_weights - self.scores + scores
        return ScoreTable.of_rows(self.children, self.parents, scores, weights, 0.0)

    def log_priors(self, rows: torch.Tensor) -> torch.Tensor:
        return self.log_weights.take(rows) - self.scores.take(rows)

    @cached_property
    def short_parents(self) -> torch.Tensor:
        return self.parents.short()

    @property
    def nodes(self) -> int:
        return len(self.starts) - 1

    @property
    def device(self) -> torch.device:
        return self.parents.device

    def rows(self, child: int) -> slice:
        return slice(self.starts[child], self.starts[child + 1])

    @cached_property
    def children(self) -> torch.Tensor:
        """The node that each row belongs to."""
        return torch.repeat_interleave(torch.tensor(self.starts, device=self.device).diff())

    @cached_property
    def sizes(self) -> torch.Tensor:
        """The number of parents in each row."""
        return (self.parents < self.nodes).sum(1)

    @cached_property
    def keys(self) -> torch.Tensor:
        return parent_set_keys(self.children, self.parents, self.nodes)

    @cached_property
    def index(self) -> KeyIndex:
        return KeyIndex(self.keys)

    def sparsest_graph(self) -> torch.Tensor:
        """Find the rows of the graph of required edges alone, which pruning never removes."""
        return torch.stack(
            [self.sizes[self.rows(v)].argmin() + self.starts[v] for v in range(self.nodes)]
        )

    def random_graphs(self, count: int, uniform: Callable[..., torch.Tensor]) -> torch.Tensor:
        """Draw random graphs, as rows of this table with the shape [count, nodes].

        Each graph takes a random order that agrees with the required edges. Each node then takes a
        random one of its heaviest sets that agree with the order, or its required parents alone.
        `uniform(*shape)` supplies the randomness.
        """
        sparsest = self.sparsest_graph()
        rank = torch.nn.functional.pad(uniform(count, self.nodes), (0, 1), value=-math.inf)
        required = self.parents[sparsest]
        for _ in range(self.nodes if self.sizes[sparsest].any() else 0):
            rank[:, :-1] = rank[:, :-1].maximum(rank[:, required].amax(2) + 1e-6)
        graphs = []
        for node, start in enumerate(self.starts[:-1]):
            heavy = torch.arange(
                start, min(start + _HEAVY_SETS, self.starts[node + 1]), device=self.device
            )
            options = torch.cat([heavy, sparsest[node, None]])
            fits = rank[:, self.parents[options]].amax(2) < rank[:, node, None]
            graphs.append(options[pick(fits.double(), uniform(count, 1))])
        return torch.cat(graphs, 1)

    def heaviest_subsets(self, adjacency: torch.Tensor) -> torch.Tensor:
        """Find a graph's rows, replacing any pruned parent set by its heaviest listed subset."""
        present = torch.nn.functional.pad(adjacency.to(self.device), (0, 0, 0, 1), value=True)
        inside = present[self.parents, self.children[:, None]].all(1)
        equal = inside & (self.sizes == present[:-1].sum(0)[self.children])
        rank = inside.int() + equal.int()
        return torch.stack(
            [rank[self.rows(v)].argmax() + self.starts[v] for v in range(self.nodes)]
        )

    def edge_shares(self, graphs: torch.Tensor) -> torch.Tensor:
        """Give each edge's frequency among some graphs, given as rows of shape [graphs, nodes]."""
        rows = graphs.flatten()
        shares = self.scores.new_full(rows.shape, 1 / len(graphs))
        return edge_sums(self.children[rows], self.parents[rows], shares, self.nodes)

    def edge_sums(self, row_weights: torch.Tensor) -> torch.Tensor:
        """Add each row's weight to its edges, giving a [nodes, nodes] matrix with row = parent."""
        return edge_sums(self.children, self.parents, row_weights, self.nodes)
