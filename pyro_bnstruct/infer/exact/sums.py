"""The summed weight of all DAGs, by inclusion-exclusion over sinks (Tian and He, 2009).

A set of nodes is an integer, one bit per node. With A_v(U) the summed weight of v's parent sets
within U, the weight of all DAGs on S is

    H(S) = sum over non-empty T in S of (-1)^(|T| + 1) H(S - T) prod over v in T of A_v(S - T).
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import torch

from ... import progress
from ...space.table import ScoreTable
from ...tensors import log_sums_over_subsets

# Time grows as 3 ** nodes and memory as nodes * 2 ** nodes, which soon becomes impractical.
MAX_VARIABLES = 20
_CHUNK = 1 << 18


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

        everything = torch.arange(1 << self.nodes, device=table.device)
        sizes = sum((everything >> node & 1 for node in range(self.nodes)), everything * 0)
        self._layers = [everything[sizes == size] for size in range(self.nodes + 1)]
        self.scale = self._best_orders()
        self.scaled = torch.zeros_like(self.scale)
        self.scaled[0] = 1
        for rest, _, unions, terms in self._terms(range(self.nodes)):
            self.scaled.index_add_(0, unions.flatten(), terms.mul_(self.scaled[rest]).flatten())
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

    def _terms(self, sizes: range) -> Iterator[tuple[torch.Tensor, ...]]:
        """Yield the terms of the recursion, for batches of the sets U that have these sizes.

        A batch has the sets U, the nodes outside each, and two [2^outside, batch] tensors over the
        sets T of those nodes: the union of T and U, and the signed factor that leads from U's scale
        to the union's.
        """
        for size in sizes:
            free = self.nodes - size
            signs = self.scale.new_full((1,), -1)
            for _ in range(free):
                signs = torch.cat([signs, -signs])
            signs[0] = 0
            possible = self._layers[size][self.scale[self._layers[size]] > -math.inf]
            for rest in possible.split(max(1, _CHUNK >> free)) if len(possible) else ():
                outside = self.members(~rest).T
                unions = rest.new_empty(1 << free, len(rest))
                logs = self.scale.new_empty(unions.shape)
                unions[0], logs[0] = rest, self.scale[rest]
                for i, node in enumerate(outside):
                    torch.add(unions[: 1 << i], self.bits[node], out=unions[1 << i : 2 << i])
                    torch.add(logs[: 1 << i], self.within[node, rest], out=logs[1 << i : 2 << i])
                # Where required edges leave no DAG on a union, this is inf - inf.
                logs = logs.sub_(self.scale.take(unions)).nan_to_num_(-700).clamp_(min=-700)
                progress.advance(logs.numel())
                yield rest, outside, unions, logs.exp_().mul_(signs[:, None])

    def row_probs(self) -> torch.Tensor:
        """Compute the posterior probability of each parent set in the table.

        The derivative of log H(everything) by log A_v(U) is the probability that the
        non-descendants of v are exactly U. Given that, v draws its parents within U by weight.
        """
        adjoint = torch.zeros_like(self.scaled)
        adjoint[-1] = 1 / self.scaled[-1]
        above = torch.zeros_like(self.within)
        for rest, outside, unions, terms in self._terms(range(self.nodes - 1, -1, -1)):
            terms = terms.mul_(adjoint.take(unions))
            for node in outside.flip(0):
                without, holding = terms.chunk(2)
                above[node, rest] = holding.sum(0) * self.scaled[rest]
                terms = without + holding
            adjoint[rest] = terms[0]
        shares = (above.clamp_(min=0).log_() - self.within).where(
            self.within > -math.inf, -math.inf
        )
        log_sums_over_subsets(shares, range(self.nodes), supersets=True)
        return (shares[self.table.children, self.masks] + self.log_weights).exp().clamp(max=1)
