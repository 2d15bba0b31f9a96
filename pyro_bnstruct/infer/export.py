"""Draws in the layout that ArviZ reads."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from .result import Result

# An edge is exported if its probability is within this of one half, so between 0.01 and 0.99. The
# draws of the others are nearly constant, and would fill memory with nothing to diagnose.
_UNCERTAIN_WITHIN = 0.49


def to_xarray(nodes: tuple[str, ...], result: Result) -> Any:
    """Arrange a result's draws. Each ladder is a chain; independent draws make one."""
    draws, chains = result.draws, result.chains

    def by_chain(values: torch.Tensor) -> torch.Tensor:
        return values[: len(draws) // chains * chains].view(-1, chains).T

    sizes = (draws.parents < draws.nodes).sum(1).double()
    return by_chain_and_draw(
        nodes,
        result.edge_probs(),
        lambda parent, child: by_chain(draws.has_edge(parent, child)),
        score=by_chain(result.scores),
        edge_count=by_chain(sizes[draws.set_indices()].sum(1)),
    )


def by_chain_and_draw(
    nodes: tuple[str, ...],
    edge_probs: torch.Tensor,
    has_edge: Callable[[int, int], torch.Tensor],
    **statistics: torch.Tensor,
) -> Any:
    """Make an `xarray.Dataset` of some [chains, draws] statistics and of the uncertain edges."""
    import xarray

    chains, length = next(iter(statistics.values())).shape
    uncertain = ((edge_probs - 0.5).abs() < _UNCERTAIN_WITHIN).nonzero().tolist()
    edges = np.empty((chains, length, len(uncertain)), np.float32)
    for column, edge in enumerate(uncertain):
        edges[..., column] = has_edge(*edge).numpy()
    return xarray.Dataset(
        {name: (("chain", "draw"), own.numpy().copy()) for name, own in statistics.items()}
        | {"edge": (("chain", "draw", "link"), edges)},
        coords={
            "chain": np.arange(chains),
            "draw": np.arange(length),
            "link": [f"{nodes[parent]} -> {nodes[child]}" for parent, child in uncertain],
        },
    )
