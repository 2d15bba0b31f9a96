"""The real weights of parent sets, as the graph of each order sees them."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch.nn.functional import pad

from ...effort import work
from ...graph.draws import GraphDraws
from ...graph.parent_sets import member_sums
from ...scores.joint import JointScore
from ...space.problem import Problem
from ..mcmc.gaps.completions import Completions, bytes_each
from ..mcmc.gaps.model import GapModel

# Each order gets a completed table of its own, unless drawing all their cells once takes more than
# so many units of work, or more than so many bytes. Up to this many orders then share a table.
_CELL_WORK, _CELL_BYTES, _MOST_SHARING = 0.15, 1 << 27, 5


@dataclass(frozen=True, eq=False)
class Weighing:
    """The weights under a problem without missing cells, which are the same for every order."""

    problem: Problem

    @property
    def incomplete(self) -> torch.Tensor:
        """A mask of the nodes whose families depend on missing cells."""
        return torch.zeros(self.problem.nodes, dtype=torch.bool)

    def local(
        self,
        orders: torch.Tensor,
        children: torch.Tensor,
        parents: torch.Tensor,
        which: torch.Tensor,
    ) -> torch.Tensor:
        """Score, for each of the `orders`, the one of these distinct sets that `which` names."""
        return self.problem.local(children, parents).cpu()[which]

    def log_priors(self, children: torch.Tensor, parents: torch.Tensor) -> torch.Tensor:
        device = self.problem.data.device
        return self.problem.prior.log_weights(children.to(device), parents.to(device)).cpu()

    def following(self, graphs: Callable[[], GraphDraws], seed: int) -> Weighing:
        """Give the weights after a Gibbs step on all that depends on the orders' present graphs."""
        return self


@dataclass(frozen=True, eq=False)
class FixedTables(Weighing):
    """The weights under completed tables. Order i has the one of `completions` at `turns[i]`.

    `model` supplies the layout of their cells.
    """

    model: GapModel
    completions: Completions
    turns: torch.Tensor

    @property
    def _joint(self) -> JointScore:
        assert self.problem.joint is not None
        return self.problem.joint

    @property
    def incomplete(self) -> torch.Tensor:
        nodes, marks = self.problem.nodes, np.diff(self.model.layout.cell_starts) > 0
        # The covariates are among the parents of every node.
        return torch.from_numpy(marks[:nodes] | marks[nodes:].any())

    def local(
        self,
        orders: torch.Tensor,
        children: torch.Tensor,
        parents: torch.Tensor,
        which: torch.Tensor,
    ) -> torch.Tensor:
        marks = pad(self.incomplete, (0, 1))
        varies = marks[children] | member_sums(marks, parents)
        varies &= self._joint.fits_in_a_table(children, parents)
        scores = torch.empty(len(children), dtype=torch.float64)
        scores[~varies] = self.problem.local(children[~varies], parents[~varies])
        scores, own = scores[which], varies[which]
        if not own.any():
            return scores
        model = self.model.of_other_sets(self._joint, children[varies], parents[varies])
        tables, sets = self.turns[orders[own]], (varies.cumsum(0) - 1)[which[own]]
        return scores.masked_scatter_(own, model.scores_on(self.completions, tables, sets))


@dataclass(frozen=True, eq=False)
class OwnTables(FixedTables):
    """Completed tables that are redrawn under the graphs of their orders.

    Graph and cells then follow their joint posterior given the order. Where several orders share a
    table, it follows the first of them. The first cells replace provisional ones, and are
    `settling`.
    """

    settling: bool = True

    @classmethod
    def of(cls, problem: Problem, orders: int, ladders: int) -> OwnTables:
        """Start from the provisional cells. Only orders of one ladder share a table."""
        assert problem.joint is not None
        alone = torch.full((problem.nodes, 1), problem.nodes)
        model = GapModel.of(problem.joint, torch.arange(problem.nodes), alone)
        layout = model.layout
        each = work(values=len(layout.cell_rows) * layout.width, parent_sets=len(model.batches))
        count = max(problem.effort * _CELL_WORK / each, orders / _MOST_SHARING)
        count = min(count, problem.effort * _CELL_BYTES / bytes_each(layout), orders)
        count = ladders * math.ceil(count / ladders)
        completions = Completions.provisional(layout, count)
        return cls(problem, model, completions, torch.arange(orders) % count)

    def following(self, graphs: Callable[[], GraphDraws], seed: int) -> OwnTables:
        draws, rng = graphs().first(len(self.completions)), np.random.default_rng(seed)
        model = self.model.of_other_sets(self._joint, draws.children, draws.parents)
        rows, once = draws.set_indices().numpy(), np.ones(len(draws), np.int64)
        completions, _, _ = model.redrawn(self.completions, rows, rows, once, rng, self.settling)
        return replace(self, completions=completions, settling=False)
