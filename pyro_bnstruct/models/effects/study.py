"""The data and the graphs that adjustment works with, and which of the rows it may use."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from ...data.dataset import Dataset
from ...graph.draws import GraphDraws
from ...graph.paths import paths
from ..redraw import Gaps

# A condition counts as shifting a variable above this probability. It is low because a false shift
# only costs some rows, while a missed one biases the answer.
_SHIFTED_FROM = 0.1


@dataclass(frozen=True, eq=False)
class Study:
    """What a posterior knows about one of its conditions, as covariate adjustment needs it.

    Attributes:
        data: the table, with the covariates as its last variables.
        completed: `completed(i)` gives the table's values with the i-th draw of its missing cells.
        gaps: which cells are missing.
        draws: the drawn graphs.
        allowed: the [parent, child] matrix of the edges that the constraints allow.
        tiers: each node's tier, or NaN.
        shift_probs: the [conditions, nodes] probabilities that a condition shifts a node.
        condition: the index of the condition that is asked about. None leaves every variable to
            its own mechanism, as in the baseline.
        own: the nodes that have a mechanism of the user's.
        as_scored: whether the user named a score whose probability tables are the whole model.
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
        """A boolean [cause, effect] matrix of where the constraints and the tiers allow a path."""
        return paths(torch.from_numpy(self.allowed)) & ~self.earlier.T

    @cached_property
    def earlier(self) -> torch.Tensor:
        """A boolean [nodes, nodes] matrix that marks where the row's tier precedes the column's."""
        return torch.from_numpy(self.tiers[:, None] < self.tiers)

    def is_unordered(self, treatments: Sequence[int], outcome: int) -> bool:
        """Tell whether an undetected edge may lead from the outcome to each of the treatments.

        It may not if the constraints rule out a path, or allow an edge only towards the outcome.
        """
        towards = self.allowed[treatments, outcome] & ~self.allowed[outcome, treatments]
        return bool(self.may_cause[outcome, treatments].all()) and not towards.any()

    @cached_property
    def differs(self) -> torch.Tensor:
        """A boolean [rows, nodes] mask of the values that arose otherwise than in this condition.

        That happens where either the row's condition or the study's set or shifted the variable.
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
        """Tell whether the marked nodes arise in that condition as they do in the study's."""
        if condition == self.condition:
            return True
        if condition is None:
            return replace(self, condition=None).is_alike(self.condition, nodes)
        return bool(self.alike_in(nodes)[self.data.conditions.codes == condition].any())

    def alike_in(self, nodes: torch.Tensor) -> torch.Tensor:
        """Weigh each row by its count, or by 0 if a marked node arose otherwise than here."""
        return self.data.counts * ~self.differs[:, nodes[: self.draws.nodes]].any(1)
