"""The groups of nodes among which directions are open.

An edge between two strongly connected components of the allowed edges lies on no cycle. So the
components have a fixed order, such as that of the tiers.
"""

from __future__ import annotations

import torch

from ...graph.paths import paths
from ...space.constraints import Constraints


def component_ranks(space: Constraints) -> torch.Tensor:
    """Number each node's component, in an order that every allowed edge follows."""
    nodes = len(space.allowed)
    reach = paths(torch.from_numpy(space.allowed)) | torch.eye(nodes, dtype=torch.bool)
    first_member = (reach & reach.T).byte().argmax(0)
    return (reach.sum(0) * nodes + first_member).unique(return_inverse=True)[1]
