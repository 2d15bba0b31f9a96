"""The wrappers that lay out the arrays for orders.c and parents.c."""

from __future__ import annotations

import numpy as np
import torch

from .. import compiled
from ..orders.sums import OrderSums


def relocate_each(
    orders: torch.Tensor, sums: OrderSums, betas: torch.Tensor, noise: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Do the work of `relocate.relocate_each` in C, with the same arguments and results."""
    moved, changes = orders.numpy().copy(), np.zeros(len(orders))
    arrays = compiled.buffers(betas, noise, sums.bits, sums.within)
    compiled.loops.relocate_each((*moved.shape, sums.size, len(noise)), moved, changes, *arrays)
    return torch.from_numpy(moved), torch.from_numpy(changes)


def draw_node_parents(
    parents: torch.Tensor, log_weights: torch.Tensor, later: torch.Tensor, noise: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Do the work of `parents.draw_node_parents` in C. The sets must come heaviest first."""
    sets, nodes = len(parents), later.shape[1] - 1
    members = np.zeros((nodes + 1, -(-sets // 64) * 64), bool)
    members[parents.numpy(), np.arange(sets)[:, None]] = True
    used = np.flatnonzero(members[:nodes].any(1))
    words = np.packbits(members[used], 1, "little").view("<u8")
    picked, sums = np.empty(len(later), np.int64), np.empty(len(later))
    arrays = compiled.buffers(words.astype(np.uint64), log_weights, later[:, used], noise)
    compiled.loops.draw_node_parents((len(later), sets, len(used)), picked, sums, *arrays)
    return torch.from_numpy(picked), torch.from_numpy(sums)
