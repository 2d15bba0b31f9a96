"""The data and the graphs that adjustment works with, and which of the rows it may use."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from ...data.dataset import Dataset
from ...graph.draws import GraphDraws
from ...graph.paths import paths
from ..redraw import Gaps

# A shift too many costs some rows, and one too few biases the answer.
_SHIFTED_FROM = 0.1


@dataclass(frozen=True, eq=False)
class Study:
    """All that a posterior knows about one of its conditions, the one at the place `condition`.
    Without one, every variable is left to itself, as in the baseline.

    `data` has the covariates as its last variables, and may have `gaps`. `completed(i)`
    gives its values with the i-th draw of those. `allowed` is the [parent, child] matrix of the
    edges that constraints allow, and `tiers` has each node's tier or NaN. `shift_probs` is
    [conditions, nodes]. `own` lists the nodes with a mechanism of the user's. If the network is
    `as_scored`, the user named a score whose tables are the whole model.
    """

    data: Dataset
    completed: Callable[[int], torch.Tensor]
    gaps: Gaps
    draws: GraphDraws
    allowed: np.ndarray
    tiers: np.ndarray
    shift_probs: np.ndarray
    condition: int | None
    own: Collection[int]
    as_scored: bool

    @cached_property
    def may_cause(self) -> torch.Tensor:
        """Boolean [cause, effect]: whether the constraints and the tiers leave room for a path."""
        return paths(torch.from_numpy(self.allowed)) & ~self.earlier.T

    @cached_property
    def earlier(self) -> torch.Tensor:
        """Boolean [nodes, nodes]: whether the first stands in an earlier tier than the second."""
        return torch.from_numpy(self.tiers[:, None] < self.tiers)

    @cached_property
    def differs(self) -> torch.Tensor:
        """Boolean [rows, nodes]: whether a value came about in another way than it does in the
        study's condition, because one of the two set or shifted that variable.
        """
        data, nodes, own = self.data, self.draws.nodes, self.condition
        conditions, was_set = data.conditions, data.intervened[:, :nodes]
        shifted = torch.from_numpy(self.shift_probs > _SHIFTED_FROM)
        set_here, special = was_set.all(0), shifted
        if own is not None:
            set_here = conditions.free_rows[own, :nodes] == 0
            special = shifted | shifted[own] | set_here
            special[own] = False
        return special[conditions.codes] | (was_set & ~set_here)

    def is_alike(self, condition: int | None, nodes: torch.Tensor) -> bool:
        """Whether the marked nodes would come about as they do here, in rows of that condition."""
        if condition == self.condition:
            return True
        if condition is None:
            return replace(self, condition=None).is_alike(self.condition, nodes)
        return bool(self.alike_in(nodes)[self.data.conditions.codes == condition].any())

    def alike_in(self, nodes: torch.Tensor) -> torch.Tensor:
        """The weights of the rows in which all the marked nodes came about as in the condition."""
        return self.data.counts * ~self.differs[:, nodes[: self.draws.nodes]].any(1)
