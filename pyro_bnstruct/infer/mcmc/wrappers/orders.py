"""The wrappers that lay out the arrays for orders.c and parents.c."""

from __future__ import annotations

import numpy as np
import torch

from .... import compiled
from ....effort import work
from ....threads import in_parallel, shares_of
from ..orders.sums import OrderSums


def relocate_each(
    orders: torch.Tensor,
    graphs: torch.Tensor,
    sums: OrderSums,
    betas: torch.Tensor,
    seeds: torch.Tensor,
    turns: int,
) -> tuple[torch.Tensor, ...]:
    """Do the work of `relocate.relocate_each` in C, with the same arguments and results."""
    results = orders.numpy().copy(), graphs.numpy().copy(), *np.zeros((2, len(orders)))
    by_chain = *results, *compiled.buffers(betas, seeds)
    shared = compiled.buffers(
        sums.bits, sums.candidates, sums.rows, sums.table.log_weights, *sums.partial
    )

    def relocate(chains: slice) -> None:
        sizes = *results[0][chains].shape, sums.size, turns
        compiled.loops.relocate_each(sizes, *(array[chains] for array in by_chain), *shared)

    in_parallel(relocate, shares_of(len(orders), work(values=turns * orders.numel())))
    return tuple(map(torch.from_numpy, results))


def draw_node_parents(
    parents: torch.Tensor, log_weights: torch.Tensor, later: torch.Tensor, noise: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Do the work of `parents.draw_node_parents` in C. The sets must come heaviest first."""
    sets, nodes = len(parents), later.shape[1] - 1
    members = np.zeros((nodes + 1, -(-sets // 64) * 64), bool)
    members[parents.numpy(), np.arange(sets)[:, None]] = True
    words = np.packbits(members[:nodes], 1, "little").view("<u8")
    picked, sums = np.empty(len(later), np.int64), np.empty(len(later))
    arrays = compiled.buffers(words.astype(np.uint64), log_weights, later[:, :nodes], noise)
    compiled.loops.draw_node_parents((len(later), sets, nodes), picked, sums, *arrays)
    return torch.from_numpy(picked), torch.from_numpy(sums)
