"""Compact storage for many graphs, which between them use few distinct parent sets."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np
import torch

from ..tensors import distinct_rows
from ..threads import in_parallel
from .parent_sets import distinct_by_node, edge_sums, pad_sets, stack_sets

# Graphs are processed in batches of about this many entries, to bound the memory.
_CHUNK = 1 << 22
# The parent sets of ladders are counted in batches of this many, which stay in the cache.
_COUNTED = 1 << 18


@dataclass(frozen=True, eq=False)
class GraphDraws:
    """A sample of graphs from independent ladders, stored on the CPU.

    A ladder is one independent series of draws, such as the cold chain of a set of tempered chains.
    Graph i is draw `i // ladders` of ladder `i % ladders`.

    Attributes:
        choices: the [draws, ladders, nodes] parent set of each node v, as an offset from
            `starts[v]`. It has the smallest integer type that fits, which is mostly one byte.
        starts: where each node's parent sets begin. Those of node v are the rows
            `starts[v]:starts[v + 1]` of `parents`.
        parents: the [sets, width] parent sets in use, padded with the number of nodes.
        count: the number of graphs in the sample, which may end within the last draw.
    """

    choices: torch.Tensor
    starts: tuple[int, ...]
    parents: torch.Tensor
    count: int

    @classmethod
    def from_rows(
        cls, rows: torch.Tensor, parents: torch.Tensor, count: int | None = None
    ) -> GraphDraws:
        """Store graphs that are given as positions in a list of padded parent sets.

        `rows` is [draws, ladders, nodes] and indexes `parents`, of which only the sets in use are
        kept. `count` limits the sample to its first graphs.
        """
        rows, parents = rows.cpu(), parents.cpu()
        # Counting from each node's lowest position keeps the work to its own part of the list.
        lows = rows.flatten(0, 1).amin(0)
        columns = zip((rows - lows).flatten(0, 1).T.contiguous(), lows, strict=True)
        used = [torch.bincount(column).nonzero()[:, 0] + low for column, low in columns]
        most = max(map(len, used))
        dtype = torch.uint8 if most <= 2**8 else torch.int16 if most <= 2**15 else torch.int32
        choices = torch.empty(rows.shape, dtype=dtype)
        position = torch.empty(len(parents), dtype=dtype)
        for node, parent_sets in enumerate(used):
            position[parent_sets] = torch.arange(len(parent_sets)).to(dtype)
            choices[..., node] = position[rows[..., node]]
        starts = tuple(accumulate(map(len, used), initial=0))
        count = min(count or rows.numel(), rows[..., 0].numel())
        return cls(choices, starts, parents[torch.cat(used)].long(), count)

    @classmethod
    def from_matrices(cls, graphs: Sequence[np.ndarray]) -> GraphDraws:
        """Store independent graphs' [parent, child] matrices, as one draw with a ladder each."""
        numbers: dict[tuple[int, ...], int] = {}
        rows = [
            [numbers.setdefault(tuple(np.flatnonzero(c).tolist()), len(numbers)) for c in graph.T]
            for graph in graphs
        ]
        return cls.from_rows(torch.tensor([rows]), pad_sets(list(numbers), len(graphs[0])))

    @classmethod
    def joined(cls, parts: Sequence[GraphDraws], dim: int) -> GraphDraws:
        """Join whole samples: in sequence if `dim` is 0, and as further ladders if it is 1."""
        nodes, children = parts[0].nodes, torch.cat([part.children for part in parts])
        parents = stack_sets([part.parents for part in parts], nodes)
        first, numbers = distinct_by_node(children, parents, nodes)
        by_part = zip(parts, numbers.split([len(part.parents) for part in parts]), strict=True)
        rows = [own[part.set_indices()].view(part.choices.shape) for part, own in by_part]
        return cls.from_rows(torch.cat(rows, dim), parents[first])

    def __len__(self) -> int:
        return self.count

    @property
    def _graphs(self) -> torch.Tensor:
        return self.choices.flatten(0, 1)[: self.count]

    @property
    def ladders(self) -> int:
        return self.choices.shape[1]

    @property
    def nodes(self) -> int:
        return self.choices.shape[2]

    @cached_property
    def children(self) -> torch.Tensor:
        """The node that each row of `parents` belongs to."""
        return torch.repeat_interleave(torch.tensor(self.starts).diff())

    @cached_property
    def parent_tuples(self) -> list[tuple[int, ...]]:
        """The parents of each parent set, without padding."""
        return [tuple(p for p in row if p < self.nodes) for row in self.parents.tolist()]

    def set_indices(self, graphs: torch.Tensor | slice = slice(None)) -> torch.Tensor:
        """Give each node's row in `parents` for these graphs, as [graphs, nodes]."""
        return self._graphs[graphs].long() + torch.tensor(self.starts[:-1])

    def ladder(self, number: int) -> GraphDraws:
        """Take the graphs of one ladder alone."""
        rows = self.set_indices(slice(number, None, self.ladders))
        return GraphDraws.from_rows(rows[:, None], self.parents)

    def first(self, count: int) -> GraphDraws:
        """Take at most the first `count` graphs."""
        rows = self.choices[: -(-count // self.ladders)].long() + torch.tensor(self.starts[:-1])
        return GraphDraws.from_rows(rows, self.parents, min(count, len(self)))

    def spread(self, count: int) -> torch.Tensor:
        """Choose the indices of at most `count` graphs, evenly spaced within each ladder."""
        if count >= len(self):
            return torch.arange(len(self))
        ladders = min(count, self.ladders)
        draws = count // ladders
        times = (torch.arange(draws) + 1) * max(1, len(self) // self.ladders) // draws - 1
        return (times[:, None] * self.ladders + torch.arange(ladders)).flatten()

    @cached_property
    def distinct(self) -> tuple[torch.Tensor, torch.Tensor]:
        """The first index and the count of each distinct graph, the commonest first."""
        first, _, counts = distinct_rows(self._graphs)
        order = counts.argsort(descending=True, stable=True)
        return first[order], counts[order]

    def adjacency(self, graphs: torch.Tensor) -> torch.Tensor:
        """Build the boolean [graphs, parent, child] matrices of the graphs with these indices."""
        parents = self.parents[self.set_indices(graphs)].mT
        matrix = torch.zeros(len(graphs), self.nodes + 1, self.nodes, dtype=torch.bool)
        return matrix.scatter_(1, parents, True)[:, :-1]

    def weighted_adjacencies(self) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        """Yield the distinct graphs' adjacency matrices in batches, with their sample shares."""
        graphs, counts = self.distinct
        size = max(1, _CHUNK // self.nodes**2)
        for part, count in zip(graphs.split(size), counts.split(size), strict=True):
            yield self.adjacency(part), count.double() / len(self)

    def has_edge(self, parent: int, child: int) -> torch.Tensor:
        """Mark the graphs that have this edge, as boolean [graphs]."""
        sets = self.parents[self.starts[child] : self.starts[child + 1]]
        return (sets == parent).any(1)[self._graphs[:, child].long()]

    @cached_property
    def _edge_numbers(self) -> tuple[torch.Tensor, torch.Tensor]:
        """The distinct edges, and the position among them of each entry of `parents`.

        An edge is coded as `parent * nodes + child`, so the padding sorts after all real edges.
        """
        return torch.unique(self.parents * self.nodes + self.children[:, None], return_inverse=True)

    def edge_frequencies(self, draws: slice = slice(None)) -> torch.Tensor:
        """Compute the share of each ladder's `draws` that have each edge.

        The result is [ladders, edges], and covers only the edges that some graph has.
        """
        edges, numbers = self._edge_numbers
        choices, starts = self.choices[draws], torch.tensor(self.starts[:-1])

        def counted(part: torch.Tensor) -> torch.Tensor:
            firsts = len(numbers) * torch.arange(part.shape[1])[:, None] + starts
            by_set = torch.bincount((part + firsts).flatten())
            used = by_set.nonzero()[:, 0]
            cells = (used // len(numbers) * len(edges))[:, None] + numbers[used % len(numbers)]
            weights = by_set[used].double().repeat_interleave(numbers.shape[1])
            return torch.bincount(cells.flatten(), weights, part.shape[1] * len(edges)).double()

        size = max(1, _COUNTED // max(len(numbers), len(choices) * self.nodes))
        counts = torch.cat(in_parallel(counted, choices.split(size, 1))).view(self.ladders, -1)
        return counts[:, edges < self.nodes**2] / len(choices)

    def edge_matrix(self, values: torch.Tensor, fill: float = 0.0) -> torch.Tensor:
        """Lay out one value per column of `edge_frequencies` as [parent, child]."""
        matrix = values.new_full((self.nodes**2,), fill)
        matrix[self._edge_numbers[0][: len(values)]] = values
        return matrix.view(self.nodes, self.nodes)

    def set_counts(self) -> torch.Tensor:
        """Count the graphs that have each row of `parents`."""
        counts = torch.zeros(len(self.parents), dtype=torch.int64)
        for node, column in enumerate(self._graphs.unbind(1)):
            own = counts[self.starts[node] : self.starts[node + 1]]
            own += torch.bincount(column, minlength=len(own))
        return counts

    def edge_probs(self) -> torch.Tensor:
        """Compute the share of all graphs that have each edge, as [parent, child]."""
        counts = edge_sums(self.children, self.parents, self.set_counts(), self.nodes)
        return counts.double() / len(self)
