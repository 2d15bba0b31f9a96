"""The summed weight of all DAGs, by inclusion-exclusion over sinks (Tian and He, 2009).

A set of nodes is an integer, one bit per node. With A_v(U) the summed weight of v's parent sets
within U, the weight of all DAGs on S is

    H(S) = sum over non-empty T in S of (-1)^(|T| + 1) H(S - T) prod over v in T of A_v(S - T).
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache

import torch

from ... import progress
from ...space.table import ScoreTable
from ...tensors import log_sums_over_subsets
from ...threads import in_parallel, thread_count

# Time grows as 3 ** nodes and memory as nodes * 2 ** nodes, which soon becomes impractical.
MAX_VARIABLES = 20
# A batch has about this many terms, and each thread takes so many batches in a round.
_CHUNK, _BATCHES_EACH = 1 << 18, 4


class SubsetSums:
    """The summed weight H(S) of the DAGs on every subset S of the nodes.

    H(S) is kept as `scaled[S] * exp(scale[S])`, where `scale[S]` is the log weight of the best
    order of S. Then `scaled` lies between 1 and |S|!, and no term exceeds that, however many rows
    the data have.
    """

    def __init__(self, table: ScoreTable) -> None:
        self.table, self.nodes = table, table.nodes
        self.bits = 1 << torch.arange(self.nodes, device=table.device)
        self.masks = (1 << table.parents).where(table.parents < self.nodes, 0).sum(1)
        best = table.log_weights[list(table.starts[:-1])]
        self.log_weights = table.log_weights - best[table.children]
        self.within = best.new_full((self.nodes, 1 << self.nodes), -math.inf)
        self.within[table.children, self.masks] = self.log_weights
        log_sums_over_subsets(self.within, range(self.nodes))

        self._layers, self._signs = _layers_and_signs(self.nodes, table.device)
        self.scale = self._best_orders()
        self.scaled = torch.zeros_like(self.scale)
        self.scaled[0] = 1
        for batches in self._rounds(range(self.nodes)):
            for unions, terms in in_parallel(self._onward, batches):
                self.scaled.index_add_(0, unions, terms)
        self.log_total = float(self.scaled[-1].log() + self.scale[-1] + best.sum())

    def members(self, sets: torch.Tensor) -> torch.Tensor:
        """List the nodes of equally large sets in ascending order, as [sets, size]."""
        return ((sets[:, None] & self.bits) > 0).nonzero()[:, 1].view(len(sets), -1)

    def _best_orders(self) -> torch.Tensor:
        scale = self.within.new_zeros(1 << self.nodes)
        for sets in self._layers[1:]:
            last = self.members(sets)
            rest = sets[:, None] ^ self.bits[last]
            scale[sets] = (scale[rest] + self.within[last, rest]).amax(1)
        return scale

    def _rounds(self, sizes: range) -> Iterator[Sequence[torch.Tensor]]:
        """Yield the sets of these sizes in turn, in a few batches that can be handled at once."""
        for size in sizes:
            possible = self._layers[size][self.scale[self._layers[size]] > -math.inf]
            batches = possible.split(max(1, _CHUNK >> self.nodes - size)) if len(possible) else ()
            for first in range(0, len(batches), count := _BATCHES_EACH * thread_count()):
                yield batches[first : first + count]

    def _terms(self, rest: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Give the terms of the recursion for a batch of equally large sets U.

        Returns:
            The nodes outside each, and two [2^outside, batch] tensors over the sets T of those
            nodes: the union of T and U, and the signed factor from U's scale to the union's.
        """
        outside = self.members(~rest).T
        unions = rest.new_empty(1 << len(outside), len(rest))
        logs = self.scale.new_empty(unions.shape)
        unions[0], logs[0] = rest, self.scale[rest]
        bits, within = self.bits[outside], self.within[outside, rest]
        for i in range(len(outside)):
            torch.add(unions[: 1 << i], bits[i], out=unions[1 << i : 2 << i])
            torch.add(logs[: 1 << i], within[i], out=logs[1 << i : 2 << i])
        # Where required edges leave no DAG on a union, this is inf - inf.
        logs = logs.sub_(self.scale.take(unions)).nan_to_num_(-700).clamp_(min=-700)
        progress.advance(logs.numel())
        return outside, unions, logs.exp_().mul_(self._signs[: len(logs), None])

    def _onward(self, rest: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        _, unions, terms = self._terms(rest)
        return unions.flatten(), terms.mul_(self.scaled[rest]).flatten()

    def row_probs(self) -> torch.Tensor:
        """Compute the posterior probability of each parent set in the table.

        The derivative of log H(everything) by log A_v(U) is the probability that the
        non-descendants of v are exactly U. Given that, v draws its parents within U by weight.
        """
        adjoint = torch.zeros_like(self.scaled)
        adjoint[-1] = 1 / self.scaled[-1]
        above = torch.zeros_like(self.within)

        def backward(rest: torch.Tensor) -> None:
            outside, unions, terms = self._terms(rest)
            terms, sums = terms.mul_(adjoint.take(unions)), []
            for _ in outside:
                without, holding = terms.chunk(2)
                sums.append(holding.sum(0))
                terms = without + holding
            above[outside.flip(0), rest] = torch.stack(sums) * self.scaled[rest]
            adjoint[rest] = terms[0]

        for batches in self._rounds(range(self.nodes - 1, -1, -1)):
            in_parallel(backward, batches)
        shares = (above.clamp_(min=0).log_() - self.within).where(
            self.within > -math.inf, -math.inf
        )
        log_sums_over_subsets(shares, range(self.nodes), supersets=True)
        return (shares[self.table.children, self.masks] + self.log_weights).exp().clamp(max=1)


@lru_cache(maxsize=1)
def _layers_and_signs(nodes: int, device: torch.device) -> tuple[list[torch.Tensor], torch.Tensor]:
    """List all sets by their size, and give each its sign in the sum: 0 for the empty set."""
    everything = torch.arange(1 << nodes, device=device)
    sizes = sum((everything >> node & 1 for node in range(nodes)), everything * 0)
    signs = (sizes % 2 * 2 - 1) * (sizes > 0)
    return [everything[sizes == size] for size in range(nodes + 1)], signs.double()
