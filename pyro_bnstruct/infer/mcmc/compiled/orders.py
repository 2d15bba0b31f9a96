"""The wrapper that lays out the arrays for orders.c."""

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
