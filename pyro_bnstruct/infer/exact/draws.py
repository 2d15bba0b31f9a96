"""Independent draws of DAGs from the subset sums, made by removing one sink at a time."""

from __future__ import annotations

from collections.abc import Iterator

import torch

from ...seeds import pick, uniform
from ...tensors import distinct, groups
from .sums import SubsetSums

_CHUNK = 1 << 21
# An event of this probability does not occur in a sample of any feasible size.
_NEGLIGIBLE = 1e-9


def draw_graphs(
    sums: SubsetSums, row_probs: torch.Tensor, count: int, generator: torch.Generator
) -> torch.Tensor:
    """Draw independent graphs from the posterior, as [count, nodes] rows of the score table.

    A draw's state is the set of nodes `left`, and those among them that are `owed` a child. Each
    step draws the lowest-numbered sink, so the nodes with lower numbers are owed a child. It then
    draws that sink's parents, which thereby have their child.
    """
    table, bits, device = sums.table, sums.bits, sums.bits.device
    # Most rows are too unlikely to appear in any sample, and skipping them saves time.
    likely = (row_probs > _NEGLIGIBLE / len(row_probs)).nonzero()[:, 0]
    options = {node: likely[places] for node, places in groups(table.children[likely])}
    graphs = torch.empty(count, table.nodes, dtype=torch.int64, device=device)
    left = torch.full((count,), 2 * int(bits[-1]) - 1, device=device)
    owed = torch.zeros_like(left)
    for size in range(table.nodes, 0, -1):
        noise = uniform(generator, count, 2)
        sink = torch.empty_like(left)
        for draws, shares, which in _batches(sums, left, size):
            below = (owed[draws, None] | torch.cat([bits, 2 * bits[-1:]]) - 1) & left[draws, None]
            first_sink = -shares(which, below).diff(dim=1)
            sink[draws] = pick(first_sink.clamp(min=0), noise[draws, :1])[:, 0]
        left = left ^ bits[sink]
        owed = (owed | bits[sink] - 1) & left
        for draws, shares, which in _batches(sums, left, size - 1):
            for node, places in groups(sink[draws]):
                rows, masks = options[node], sums.masks[options[node]]
                # Draws in the same state choose by the same weights.
                holders, state = distinct(which[places] << table.nodes | owed[draws[places]])
                step = max(1, _CHUNK // len(rows))
                for batch, members in groups(state // step):
                    part = places[holders[batch * step : (batch + 1) * step]]
                    own, drawing = draws[part], draws[places[members]]
                    chance = shares(which[part], owed[own, None] & ~masks).clamp(min=0)
                    logits = sums.log_weights[rows].where(masks & ~left[own, None] == 0, -torch.inf)
                    weights = logits.where(chance > 1e-13, -torch.inf).softmax(1) * chance
                    picked = _pick_in_rows(weights, state[members] % step, noise[drawing, 1])
                    graphs[drawing, node] = rows[picked]
        owed = owed & ~sums.masks[graphs.gather(1, sink[:, None])[:, 0]]
    return graphs


def _pick_in_rows(weights: torch.Tensor, rows: torch.Tensor, noise: torch.Tensor) -> torch.Tensor:
    """Draw a column for each of `rows`, in proportion to that row of `weights`.

    The rows' cumulative distributions are laid end to end, so that one search serves them all.
    """
    cumulative = weights.cumsum(1)
    ends = cumulative / cumulative[:, -1:] + torch.arange(len(weights)).to(weights)[:, None]
    places = torch.searchsorted(ends.flatten(), rows + (1 - noise).clamp(min=_NEGLIGIBLE))
    return places - rows * weights.shape[1]


class _NoSinkShares:
    """The weight of the DAGs on a node set S with no sink in F, as a share of all DAGs on S.

    It is tabulated for some `sets` S of one size, and for every subset F of each.
    """

    def __init__(self, sums: SubsetSums, sets: torch.Tensor, size: int) -> None:
        members = sums.members(sets) if size else sets.new_empty(len(sets), 0)
        sinks = sets.new_zeros(len(sets), 1)
        for node in members.T:
            sinks = torch.cat([sinks, sinks | sums.bits[node, None]], 1)
        rest = sets[:, None] ^ sinks
        logs = sums.scale[rest] - sums.scale[sets, None]
        for i, node in enumerate(members.T):
            holding = logs.view(len(sets), -1, 2, 1 << i)[:, :, 1]
            holding += sums.within[
                node[:, None, None], rest.view(len(sets), -1, 2, 1 << i)[:, :, 1]
            ]
        shares = logs.exp() * sums.scaled[rest] / sums.scaled[sets, None]
        for i in range(size):
            pairs = shares.view(len(sets), -1, 2, 1 << i)
            pairs[:, :, 1] = pairs[:, :, 0] - pairs[:, :, 1]
        self._shares, self._nodes = shares.flatten(), sums.nodes
        self._keys = (
            torch.arange(len(sets), device=sets.device)[:, None] << sums.nodes | sinks
        ).flatten()

    def __call__(self, which: torch.Tensor, forbidden: torch.Tensor) -> torch.Tensor:
        return self._shares[
            torch.searchsorted(self._keys, which[:, None] << self._nodes | forbidden)
        ]


def _batches(
    sums: SubsetSums, left: torch.Tensor, size: int
) -> Iterator[tuple[torch.Tensor, _NoSinkShares, torch.Tensor]]:
    """Yield batches of draws, the shares for their node sets, and each draw's index into those."""
    sets, which = torch.unique(left, return_inverse=True)
    step = max(1, _CHUNK >> size)
    for batch, draws in groups(which // step):
        shares = _NoSinkShares(sums, sets[batch * step : (batch + 1) * step], size)
        yield draws, shares, which[draws] % step
