"""The arrays of orders.c."""

from __future__ import annotations

import numpy as np
import torch

from .. import compiled
from ..orders.sums import OrderSums


def relocate_each(
    orders: torch.Tensor, sums: OrderSums, betas: torch.Tensor, noise: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """As `relocate.relocate_each`."""
    moved, changes = orders.numpy().copy(), np.zeros(len(orders))
    arrays = (moved, changes, betas, noise, sums.bits, sums.within)
    sizes = (moved.shape[1], sums.size, len(noise))
    compiled.over_chains(compiled.loops.relocate_each, len(moved), sizes, *arrays)
    return torch.from_numpy(moved), torch.from_numpy(changes)
