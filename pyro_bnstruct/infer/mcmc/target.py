"""The heated distributions: graph weights to the power of an inverse temperature."""

from __future__ import annotations

from dataclasses import dataclass

import torch

from ...space.table import ScoreTable

# Weights are scaled to within exp(+-600) of 1, which float64 holds with room for sums.
_BAND_NATS = 1200.0


@dataclass(frozen=True, eq=False)
class Menu:
    """Parent sets of one node, laid out for summing their weights without logarithms.

    With thousands of rows the weights of one node span more than float64 holds. So the sets fall
    into bands: set s has log weight `offsets[bands[s]] + relative[s]`. `rows` points into the
    table, and `members` is [width, sets].
    """

    rows: torch.Tensor
    members: torch.Tensor
    bands: torch.Tensor
    offsets: torch.Tensor
    relative: torch.Tensor

    @classmethod
    def of(cls, table: ScoreTable, rows: torch.Tensor) -> Menu:
        log_weights = table.log_weights[rows]
        below_best = log_weights - log_weights.max()
        steps, bands = torch.unique((below_best / _BAND_NATS).ceil(), return_inverse=True)
        offsets = (steps - 0.5) * _BAND_NATS
        members = table.parents[rows].T.contiguous()
        return cls(rows, members, bands, offsets, below_best - offsets[bands])


@dataclass(frozen=True, eq=False)
class Target:
    """Chain c samples graphs in proportion to their weight to the power `betas[levels[c]]`."""

    table: ScoreTable
    betas: torch.Tensor
    levels: torch.Tensor

    @property
    def chain_betas(self) -> torch.Tensor:
        return self.betas[self.levels]

    def log_conditional(self, node: int, valid: torch.Tensor) -> torch.Tensor:
        """[chains, sets]: the heated log probability of each of the node's sets among the `valid`.

        A chain without a valid set gets NaN.
        """
        heated = self.chain_betas[:, None] * self.table.log_weights[self.table.rows(node)]
        return heated.masked_fill(~valid, -torch.inf).log_softmax(1)

    def signatures(self, node: int, codes: torch.Tensor) -> torch.Tensor:
        """[chains, sets]: the OR of the members' codes, for each of the node's sets."""
        return signatures(self.table.parents[self.table.rows(node)].T, codes).T

    def containing(self, node: int, parent: int) -> torch.Tensor:
        """[sets]: which of the node's sets hold `parent`."""
        return (self.table.parents[self.table.rows(node)] == parent).any(1)


def signatures(members: torch.Tensor, codes: torch.Tensor) -> torch.Tensor:
    """[sets, chains] from [width, sets] members and [chains, nodes + 1] codes."""
    by_node = codes.T.contiguous()
    first, *others = members.unbind(0)
    result = by_node.index_select(0, first)
    for member in others:
        result |= by_node.index_select(0, member)
    return result
