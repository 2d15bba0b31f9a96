"""Draws in the layout that ArviZ reads."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from ..infer.result import Result


def to_xarray(nodes: tuple[str, ...], result: Result) -> Any:
    """Variables by chain and draw. Independent draws make one chain; ladders make one each."""
    import xarray

    draws = result.draws
    chains = result.chains
    length = len(draws) // chains

    def by_chain(values: torch.Tensor) -> np.ndarray:
        return values[: length * chains].view(length, chains).T.numpy().copy()

    uncertain = ((result.edge_probs() - 0.5).abs() < 0.49).nonzero().tolist()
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
