"""Draws in the layout that ArviZ reads."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from ..infer.result import Result

# An edge is exported if its probability is within this of one half, so between 0.01 and 0.99. The
# draws of the others are nearly constant, and would fill memory with nothing to diagnose.
_UNCERTAIN_WITHIN = 0.49


def to_xarray(nodes: tuple[str, ...], result: Result) -> Any:
    """Arrange the draws by chain and draw. Each ladder is a chain; independent draws make one."""
    import xarray

    draws = result.draws
    chains = result.chains
    length = len(draws) // chains

    def by_chain(values: torch.Tensor) -> np.ndarray:
        return values[: length * chains].view(length, chains).T.numpy().copy()

    uncertain = ((result.edge_probs() - 0.5).abs() < _UNCERTAIN_WITHIN).nonzero().tolist()
    edges = np.empty((chains, length, len(uncertain)), np.float32)
    for column, edge in enumerate(uncertain):
        edges[..., column] = by_chain(draws.has_edge(*edge))
    sizes = (draws.parents < draws.nodes).sum(1).double()
    return xarray.Dataset(
        {
            "score": (("chain", "draw"), by_chain(result.scores)),
            "edge_count": (("chain", "draw"), by_chain(sizes[draws.set_indices()].sum(1))),
            "edge": (("chain", "draw", "link"), edges),
        },
        coords={
            "chain": np.arange(chains),
            "draw": np.arange(length),
            "link": [f"{nodes[parent]} -> {nodes[child]}" for parent, child in uncertain],
        },
    )
