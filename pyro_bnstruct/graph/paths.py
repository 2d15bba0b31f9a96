"""Reachability in batches of adjacency matrices."""

from __future__ import annotations

import torch


def paths(adjacency: torch.Tensor) -> torch.Tensor:
    """Boolean [..., from, to]: whether a directed path of one or more edges exists."""
    reach = adjacency.float()
    for _ in range((adjacency.shape[-1] - 1).bit_length()):
        longer = (reach + reach @ reach).clamp(max=1)
        # Looking at the result would stall a GPU.
        if not reach.is_cuda and torch.equal(longer, reach):
            break
        reach = longer
    return reach.bool()
