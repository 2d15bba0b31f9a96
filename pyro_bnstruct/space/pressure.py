"""The pressure on a restriction: how much edge probability it keeps from the drawn graphs."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch

from .. import progress
from ..graph.draws import GraphDraws
from ..graph.parent_sets import parent_set_keys
from ..graph.paths import paths
from .constraints import Constraints
from .problem import Problem

# To bound the memory, at most this many matrix entries are held at once.
_CHUNK = 1 << 22
# The number of graphs that are examined is the first number over the nodes, within the other two.
# So wide tables cost less, and even there one stray graph is too little to count as binding.
_GRAPH_NODES, _FEWEST_GRAPHS, _MOST_GRAPHS = 30_000, 32, 512


@dataclass(frozen=True)
class Pressure:
    """The probability that each edge would gain if the restriction were lifted.

    Both matrices have row = parent. `total` is the whole gain, and `at_limit` is the part that
    comes from parent sets which are at their size limit.
    """

    total: np.ndarray
    at_limit: np.ndarray


def pressure_on(space: Constraints, problem: Problem, draws: GraphDraws) -> Pressure:
    """Estimate the pressure by scoring drawn parent sets with one parent that `space` excludes.

    That parent comes from a new edge, or from reversing an edge to a child.
    """
    nodes = problem.nodes
    graphs = draws.spread(int(np.clip(_GRAPH_NODES // nodes, _FEWEST_GRAPHS, _MOST_GRAPHS)))
    used, parent_sets = torch.unique(draws.set_indices(graphs), return_inverse=True)
    drawn = _DrawnParentSets(problem, draws.children[used], draws.parents[used])
    full = drawn.sizes >= torch.from_numpy(space.limits)[drawn.children]
    gains = drawn.gains(torch.from_numpy(~space.allowed).T[drawn.children] | full[:, None])
    optional = torch.from_numpy(~space.required)

    total, at_limit = torch.zeros(2, nodes, nodes, dtype=torch.float64)
    for part in torch.arange(len(graphs)).split(max(1, _CHUNK // nodes**2)):
        own, adjacency = parent_sets[part], draws.adjacency(graphs[part])
        reach, adding = paths(adjacency), gains[own]
        log_odds = adding.masked_fill(reach, -torch.inf)
        only_path = adjacency & (adjacency.float() @ reach.float() == 0)
        turned = (only_path & optional & (adding > -torch.inf)).nonzero(as_tuple=True)
        graph, parent, child = turned
        log_odds[turned] = adding[turned] - drawn.losses(own[graph, parent], own[graph, child])
        odds = log_odds.clamp(max=50).exp()
        chance = odds / (1 + odds.sum(2, keepdim=True))
        total += chance.sum(0).T
        at_limit += (chance * full[own, None]).sum(0).T
    return Pressure(total.numpy() / len(graphs), at_limit.numpy() / len(graphs))


class _DrawnParentSets:
    """Parent sets, and how their log weights change with their parents."""

    def __init__(self, problem: Problem, children: torch.Tensor, parents: torch.Tensor) -> None:
        self._problem, self.children, self._parents = problem, children, parents
        self.sizes = (parents < problem.nodes).sum(1)
        self._log_weights = problem.log_weights(children, parents).cpu()

    def _change(self, parent_sets: torch.Tensor, parents: torch.Tensor) -> torch.Tensor:
        new = self._problem.log_weights(self.children[parent_sets], parents.sort(1).values.short())
        return new.cpu() - self._log_weights[parent_sets]

    def gains(self, asked: torch.Tensor) -> torch.Tensor:
        """Give the change in log weight from adding each node, as [parent sets, nodes].

        It is minus infinity where the addition is not `asked` for, or is not allowed.
        """
        user, children = self._problem.widest_space, self.children
        room = self.sizes < torch.from_numpy(user.limits)[children]
        learnable = ~self._problem.data.intervened.all(0).cpu()[children]
        asked = asked & torch.from_numpy(user.allowed).T[children] & (room & learnable)[:, None]
        asked = torch.nn.functional.pad(asked, (0, 1)).scatter_(1, self._parents, False)[:, :-1]
        known, unknown = self._problem.known_gains, torch.full(asked.shape[1:], torch.nan)
        keys = parent_set_keys(children, self._parents, self._problem.nodes).tolist()
        gains = torch.stack([known.get(key, unknown) for key in keys])
        parent_set, extra = (asked & gains.isnan()).nonzero().unbind(1)
        progress.stage("Checking the restrictions", len(parent_set))
        for part, more in zip(parent_set.split(_CHUNK // 4), extra.split(_CHUNK // 4), strict=True):
            larger = torch.cat([self._parents[part], more[:, None]], 1)
            gains[part, more] = self._change(part, larger).to(gains)
        known.update((keys[i], gains[i].clone()) for i in parent_set.unique().tolist())
        return gains.double().where(asked, -torch.inf)

    def losses(self, tails: torch.Tensor, heads: torch.Tensor) -> torch.Tensor:
        """Give the log weight that the head of each edge loses when the edge is removed.

        The head may also drop the parents that it shares with the tail, if that loses less. A limit
        can force a true parent to appear as a child, which then needs the other parents too.
        """
        nodes, count = self._problem.nodes, len(self.children)
        pairs, inverse = torch.unique(tails * count + heads, return_inverse=True)
        tails, heads = pairs // count, pairs % count
        rest = self._parents[heads]
        rest = rest.masked_fill(rest == self.children[tails, None], nodes)
        required = torch.from_numpy(np.pad(self._problem.constraints.required, ((0, 1), (0, 0))))
        common = (rest[:, :, None] == self._parents[tails, None]).any(2)
        fewer = rest.masked_fill(common & ~required[rest, self.children[heads, None]], nodes)
        with progress.shown(False):
            return -self._change(heads, rest).maximum(self._change(heads, fewer))[inverse]
