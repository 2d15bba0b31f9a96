"""Automatic parent limits and candidate parents, widened where the posterior presses on them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import torch

from .. import progress
from ..graph.draws import GraphDraws
from ..graph.paths import paths
from ..scores.stored import LocalScores
from .constraints import Constraints, count_sets
from .problem import MAX_PARENT_SETS, Problem, check_size

# Budgets for scoring, in the nominal seconds of `Score.cost`, so that no clock is involved.
_CHEAP, _AFFORDABLE, _WHEN_ASKED = 0.4, 25.0, 200.0
_MOST_SETS = 5_000_000
_FEW_SETS = 12_000
_FIRST_CANDIDATES = 20
WIDENS_AT = 0.01


class Restriction:
    """A `space` within the problem's constraints that is small enough to score.

    `stated` marks the nodes whose parent limit the user gave; it is never changed.
    """

    def __init__(self, problem: Problem, stated: np.ndarray) -> None:
        self._problem, self._stated = problem, stated
        self.space = problem.constraints
        if not isinstance(problem.score, LocalScores):
            self._cost = problem.score.cost(problem.data)
            self._budget = min(_MOST_SETS, _AFFORDABLE / self._cost)
            self.space = self._first_space()

    @property
    def narrows(self) -> bool:
        return self.space.set_counts() != self._problem.constraints.set_counts()

    def _limited(self, limit: int) -> Constraints:
        user = self._problem.constraints
        automatic = np.minimum(user.limits, np.maximum(limit, user.required.sum(0) + 1))
        return replace(user, limits=np.where(self._stated, user.limits, automatic))

    def _first_space(self) -> Constraints:
        def size(space: Constraints) -> int:
            return sum(space.set_counts())

        nodes, cheap = self._problem.nodes, _CHEAP / self._cost
        if nodes < 100 and size(self._problem.constraints) <= min(_FEW_SETS, cheap):
            return self._problem.constraints
        if size(self._limited(4)) <= cheap:
            return self._limited(4)
        space = self._limited(3)
        asked = min(MAX_PARENT_SETS, _WHEN_ASKED / self._cost)
        if size(space) <= (asked if self._stated.any() else self._budget):
            return space
        counts = [
            max(3 * space.room(v), min(_FIRST_CANDIDATES, self._most_candidates(space.room(v))))
            for v in range(nodes)
        ]
        check_size(_with_best(space, np.zeros((nodes, nodes)), counts))
        return _with_best(space, self._pair_gains(), counts)

    def _pair_gains(self) -> np.ndarray:
        """[parent, child]: what each edge gains on its own, in its better direction."""
        nodes, allowed = self._problem.nodes, self._problem.constraints.allowed
        parents, children = map(torch.from_numpy, allowed.nonzero())
        progress.stage("Choosing candidates", len(children))
        alone = self._problem.log_weights(torch.arange(nodes), torch.full((nodes, 1), nodes)).cpu()
        gains = np.full((nodes, nodes), -np.inf)
        gains[allowed] = (
            self._problem.log_weights(children, parents[:, None]).cpu() - alone[children]
        )
        return np.maximum(gains, gains.T)

    def _most_candidates(self, room: int) -> int:
        """How many candidates one node's share of the budget allows."""
        nodes, count = self._problem.nodes, 0
        while count < nodes and count_sets(count + 1, room) <= 2 * self._budget / nodes:
            count += 1
        return count

    def pressure(self, draws: GraphDraws) -> tuple[np.ndarray, np.ndarray]:
        """The probability that each [parent, child] edge would gain if `space` were lifted: in
        all, and on top of parent sets that are at their limit.

        It comes from scoring drawn parent sets with one more parent than `space` has room for.
        """
        problem, nodes = self._problem, self._problem.nodes
        graphs = draws.spread(512 if nodes <= 100 else 128)
        used, families = torch.unique(draws.families(graphs), return_inverse=True)
        children, parents = draws.children[used], draws.parents[used]
        sizes = (parents < nodes).sum(1)
        full = sizes >= torch.from_numpy(self.space.limits)[children]
        outside = torch.from_numpy(~self.space.allowed).T[children] | full[:, None]
        outside &= torch.from_numpy(problem.constraints.allowed).T[children]
        outside &= (sizes < torch.from_numpy(problem.constraints.limits)[children])[:, None]
        outside &= ~problem.data.intervened.all(0).cpu()[children, None]
        outside = torch.nn.functional.pad(outside, (0, 1)).scatter_(1, parents, False)[:, :-1]

        stem, extra = outside.nonzero().unbind(1)
        progress.stage("Checking the restrictions", len(stem))
        larger = torch.cat([parents[stem], extra[:, None]], 1).sort(1).values.short()
        base = problem.log_weights(children, parents).cpu()
        odds = torch.zeros(outside.shape, dtype=torch.float64)
        odds[outside] = (
            (problem.log_weights(children[stem], larger).cpu() - base[stem]).clamp(max=50).exp()
        )

        total, at_limit = torch.zeros(2, nodes, nodes, dtype=torch.float64)
        for part in torch.arange(len(graphs)).split(max(1, 2**22 // nodes**2)):
            acyclic = odds[families[part]] * ~paths(draws.adjacency(graphs[part]))
            chance = acyclic / (1 + acyclic.sum(2, keepdim=True))
            total += chance.sum(0).T
            at_limit += (chance * full[families[part], None]).sum(0).T
        return total.numpy() / len(graphs), at_limit.numpy() / len(graphs)

    def widen(self, draws: GraphDraws) -> bool:
        """Make room where `draws` press, as far as the budget allows. Says if anything changed."""
        user, space = self._problem.constraints, self.space
        pressure, at_limit = self.pressure(draws)
        edges = draws.edge_probs().numpy()
        # To turn an edge round, its parent must be able to take on the child and its co-parents.
        nearby = edges.T + 0.5 * np.minimum(1, edges @ edges.T)
        wanted = (pressure > WIDENS_AT / 4) | (nearby > 0.1)
        merit = 2 * edges + pressure + 0.2 * nearby + 1e-4 * space.allowed
        limits, allowed = space.limits.copy(), space.allowed.copy()
        for node in range(self._problem.nodes):
            optional, room = user.optional(node), space.room(node)
            if at_limit[:, node].sum() > 2 * WIDENS_AT and at_limit[:, node].max() > WIDENS_AT / 2:
                needed = max(room + 3, int((merit[optional, node] > WIDENS_AT).sum()))
                if self._most_candidates(room + 1) >= min(needed, len(optional)):
                    limits[node], room = limits[node] + 1, room + 1
            lacking = ~space.allowed[optional, node] & (
                (pressure[optional, node] > WIDENS_AT) | (nearby[optional, node] > 0.3)
            )
            if limits[node] > space.limits[node] or lacking.any():
                options = optional[(space.allowed | wanted)[optional, node]]
                best = options[np.argsort(-merit[options, node], kind="stable")]
                allowed[optional, node] = False
                allowed[best[: max(3 * room, self._most_candidates(room))], node] = True
        wider = replace(space, allowed=allowed, limits=limits)
        if sum(wider.set_counts()) > MAX_PARENT_SETS:
            return False
        self.space = wider
        return bool((limits != space.limits).any() or (allowed != space.allowed).any())


def _with_best(space: Constraints, merit: np.ndarray, counts: list[int]) -> Constraints:
    """`space` with each node's optional parents cut down to its best few."""
    allowed = space.required.copy()
    for node, count in enumerate(counts):
        options = space.optional(node)
        allowed[options[np.argsort(-merit[options, node], kind="stable")[:count]], node] = True
    return replace(space, allowed=allowed)
