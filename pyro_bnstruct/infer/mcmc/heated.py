"""The weights of parent sets, raised to each chain's inverse temperature."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch

from ...space.table import ScoreTable
from .chains import Chains
from .generator import Generator
from .shortlists import Shortlists

# Weights are scaled to within exp(+-600) of 1, which float64 holds with room for sums.
BAND_NATS = 1200.0


@dataclass(frozen=True, eq=False)
class BandedTable:
    """A score table, laid out for summing weights without logarithms.

    With thousands of rows of data, the weights of one node span more than float64 holds. So its
    parent sets fall into bands of similar weight: row r of node v has the log weight
    `offsets[v, bands[r]] + relative[r]`, up to a constant of the node. Node v has `band_counts[v]`
    bands.
    """

    table: ScoreTable
    bands: torch.Tensor
    offsets: torch.Tensor
    relative: torch.Tensor
    band_counts: np.ndarray

    @classmethod
    def of(cls, table: ScoreTable) -> BandedTable:
        firsts = torch.tensor(table.starts[:-1], device=table.device)[table.children]
        below_best = table.log_weights - table.log_weights[firsts]
        centres = ((below_best / BAND_NATS).ceil() - 0.5) * BAND_NATS
        changes = (centres.diff(prepend=centres[:1]) != 0).cumsum(0)
        bands = changes - changes[firsts]
        counts = (bands[[end - 1 for end in table.starts[1:]]] + 1).cpu().numpy()
        offsets = centres.new_zeros(table.nodes, counts.max())
        offsets[table.children, bands] = centres
        return cls(table, bands, offsets, below_best - centres, counts)


@dataclass(frozen=True, eq=False)
class Listing:
    """The parent sets on the shortlists, with their heated weights.

    There is one list for all chains, or one for each level. `rows` and their `bands` are
    [lists, nodes, length], `members` is [lists, nodes, width, length], and `offsets` is
    [lists, nodes, bands]. `weights` is [levels, nodes, length], heated by `betas` and relative to
    the bands. If `draws` is true, each chain adds unlisted sets of its own.
    """

    rows: torch.Tensor
    members: torch.Tensor
    bands: torch.Tensor
    offsets: torch.Tensor
    band_counts: np.ndarray
    counts: torch.Tensor
    weights: torch.Tensor
    betas: torch.Tensor
    levels: torch.Tensor
    draws: bool


@dataclass(frozen=True, eq=False)
class Heated:
    """The target as each chain sees it: chain c is at the inverse temperature `betas[levels[c]]`.

    Moves read their weights here, chain by chain, so a subclass may give each chain its own.
    """

    banded: BandedTable
    betas: torch.Tensor
    levels: torch.Tensor

    @property
    def table(self) -> ScoreTable:
        return self.banded.table

    @property
    def chain_betas(self) -> torch.Tensor:
        return self.betas.take(self.levels)

    def log_weights(self, rows: torch.Tensor) -> torch.Tensor:
        """Give the heated log weights of each chain's own [chains, count] rows."""
        return self.chain_betas[:, None] * self.table.log_weights.take(rows)

    def in_band(self, rows: torch.Tensor) -> torch.Tensor:
        """Give the weights of each chain's [chains, size, count] rows, relative to their bands."""
        return self.banded.relative.take(rows).mul_(self.chain_betas[:, None, None]).exp_()

    def node_log_weights(self, node: int) -> torch.Tensor:
        """Give the heated log weights of all of a node's parent sets, as [chains, sets]."""
        return self.chain_betas[:, None] * self.table.log_weights[self.table.rows(node)]

    def listing(self, generator: Generator, chains: Chains, shortlists: Shortlists) -> Listing:
        banded = self.banded
        return Listing(
            rows=shortlists.listed[None],
            members=shortlists.members[None],
            bands=banded.bands.take(shortlists.listed)[None],
            offsets=banded.offsets[None],
            band_counts=banded.band_counts,
            counts=shortlists.counts,
            weights=(self.betas[:, None, None] * banded.relative.take(shortlists.listed)).exp_(),
            betas=self.betas,
            levels=self.levels,
            draws=not shortlists.complete,
        )

    def log_conditional(self, node: int, valid: torch.Tensor) -> torch.Tensor:
        """Normalise a node's log weights over its `valid` parent sets, as [chains, sets].

        A chain without a valid set gets NaN.
        """
        return self.node_log_weights(node).masked_fill(~valid, -torch.inf).log_softmax(1)

    def signatures(self, node: int, codes: torch.Tensor) -> torch.Tensor:
        """OR together the members' codes for each of a node's parent sets, as [chains, sets]."""
        return signatures(self.table.parents[self.table.rows(node)], codes).T

    def containing(self, node: int, parent: int) -> torch.Tensor:
        """Mark which of the node's parent sets contain `parent`."""
        return (self.table.parents[self.table.rows(node)] == parent).any(1)


def signatures(members: torch.Tensor, codes: torch.Tensor) -> torch.Tensor:
    """OR together the [chains, nodes + 1] codes of [sets, width] members, as [sets, chains]."""
    by_node = codes.T.contiguous()
    first, *others = members.unbind(1)
    result = by_node.index_select(0, first)
    for member in others:
        result |= by_node.index_select(0, member)
    return result
