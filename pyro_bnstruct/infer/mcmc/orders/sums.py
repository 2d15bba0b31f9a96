"""The weights of node orders, as in order MCMC (Friedman and Koller, 2003).

An order's weight is the product, over the nodes, of the summed weight of the parent sets among each
node's predecessors.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import torch

from ....seeds import pick
from ....space.table import ScoreTable
from ....tensors import log_sums_over_subsets

# A parent set is drawn in this many parts, each of which looks at 2 ** (size / PARTS) sets. More
# parts would be quicker, but each needs a table of sums.
PARTS = 3


@dataclass(frozen=True, eq=False)
class OrderSums:
    """Sums over the parent sets that lie within their node's `candidates`.

    `candidates` is [nodes, size], padded with the number of nodes. A node with a subset of its
    candidates has the code `node << size | mask`, in which candidate u has the bit `bits[u, node]`.
    An order is a sequence of codes: at each place, the node with those of its candidates that come
    before it. A graph is a code for each node, with its parents.

    `rows` and `partial` are indexed by code. `rows` has the table row, or -1. `partial[j]` has the
    log summed weight of the subsets that differ from the mask only in the bits below `cuts[j + 1]`,
    so the last one sums over all subsets.
    """

    table: ScoreTable
    candidates: torch.Tensor

    @property
    def size(self) -> int:
        return self.candidates.shape[1]

    @property
    def cuts(self) -> list[int]:
        return [self.size * part // PARTS for part in range(PARTS + 1)]

    @cached_property
    def bits(self) -> torch.Tensor:
        nodes, powers = self.table.nodes, 1 << torch.arange(self.size, device=self.table.device)
        bits = self.candidates.new_zeros(nodes + 1, nodes)
        bits.scatter_(0, self.candidates.T, powers[:, None].expand(-1, nodes))[nodes] = 0
        return bits

    @cached_property
    def codes(self) -> torch.Tensor:
        """The code of each table row, or -1 if it has a parent that is no candidate."""
        table = self.table
        members = self.bits[table.parents, table.children[:, None]]
        codes = table.children << self.size | members.sum(1)
        return codes.where((members > 0).sum(1) == table.sizes, -1)

    @cached_property
    def sparsest(self) -> torch.Tensor:
        """The codes of the graph of required edges, which fits every order."""
        return self.codes[self.table.sparsest_graph()]

    @cached_property
    def rows(self) -> torch.Tensor:
        covered = (self.codes >= 0).nonzero()[:, 0]
        rows = covered.new_full((self.table.nodes << self.size,), -1, dtype=torch.int32)
        return rows.index_put_((self.codes[covered],), covered.int())

    @cached_property
    def partial(self) -> list[torch.Tensor]:
        logs = _at(self.table.log_weights, self.rows.clamp(min=0))
        sums = [
            log_sums_over_subsets(logs.masked_fill_(self.rows < 0, -torch.inf), range(self.cuts[1]))
        ]
        for low, high in pairwise(self.cuts[1:]):
            sums.append(log_sums_over_subsets(sums[-1].clone(), range(low, high)))
        return sums

    @property
    def within(self) -> torch.Tensor:
        return self.partial[-1]

    def look_up(self, codes: torch.Tensor) -> torch.Tensor:
        """Give the log summed weight of the parent sets within each code's candidates."""
        return _at(self.within, codes)

    def coded(self, places: torch.Tensor) -> torch.Tensor:
        """Encode the orders in which the nodes have these [chains, nodes] places."""
        padded = torch.nn.functional.pad(places, (0, 1), value=self.table.nodes)
        before = padded[:, self.candidates] < places[..., None]
        masks = (before << torch.arange(self.size, device=places.device)).sum(2)
        codes = torch.arange(self.table.nodes, device=places.device) << self.size | masks
        return torch.empty_like(codes).scatter_(1, places, codes)

    def places(self, orders: torch.Tensor) -> torch.Tensor:
        return (orders >> self.size).argsort(1)

    def table_rows(self, codes: torch.Tensor) -> torch.Tensor:
        return _at(self.rows, codes).long()

    def drawn(self, codes: torch.Tensor, noise: torch.Tensor) -> torch.Tensor:
        """Draw a parent set within each code, by weight, and give its code.

        `noise` has `PARTS` values for each. The bits are drawn part by part from the top, so few of
        the sets are looked at.
        """
        codes = codes[..., None]
        for part, (low, high) in reversed(list(enumerate(pairwise(self.cuts)))):
            patterns = torch.arange(1 << high - low, device=codes.device) << low
            # A pattern that is no subset repeats another, and is ruled out below.
            options = codes & ~patterns[-1] | codes & patterns
            if part:
                logits, unfit = _at(self.partial[part - 1], options), patterns & ~codes != 0
            else:
                rows = _at(self.rows, options)
                logits = _at(self.table.log_weights, rows.clamp(min=0))
                unfit = (patterns & ~codes != 0) | (rows < 0)
            weights = logits.masked_fill_(unfit, -torch.inf).softmax(2)
            codes = options.gather(2, pick(weights, noise[..., part, None].contiguous()))
        return codes[..., 0]


def _at(values: torch.Tensor, places: torch.Tensor) -> torch.Tensor:
    return values.index_select(0, places.flatten()).view_as(places)
