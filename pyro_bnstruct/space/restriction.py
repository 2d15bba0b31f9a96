"""Automatic parent limits and candidate parents, widened where the posterior presses on them."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
import torch

from .. import progress
from ..graph.draws import GraphDraws
from .constraints import Constraints, count_sets
from .pairs import joint_parents
from .pressure import Pressure, pressure_on
from .problem import MAX_PARENT_SETS, Problem, check_size

# The units of work that scoring may take: for a space that is taken without a thought, for each
# widening, for a first space without candidates, and for one whose parent limit the user gave.
_CHEAP, _WIDENING, _AFFORDABLE, _WHEN_ASKED = 0.4, 4.0, 25.0, 200.0
_MOST_SETS = 5_000_000
_FEW_SETS = 120_000
_FIRST_CANDIDATES, _CROWDED_NODES = 20, 100
_WIDENS_AT = 0.01
# A limit that holds back this much is far too low, so it goes at once where that is affordable.
_PRESSED_HARD = 0.3


class Restriction:
    """A `space` within the problem's constraints that is small enough to score."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._widest = problem, problem.widest_space
        self._work = problem.work
        self._budget = self._sets_within(_AFFORDABLE, _MOST_SETS)
        self.space = self._first_space()
        # Where scoring is slow, a widened node may cost no more than it did at first.
        spare = 2 * self._sets_within(_WIDENING, _MOST_SETS)
        first = sum(self.space.set_counts())
        self._widening_budget = max(spare, first)
        # A few crowded nodes may take more than their share for the parents that they need. If
        # there were candidates from the start, others are not worth a larger space.
        self._for_needs = self._widening_budget * max(1, problem.nodes / _CROWDED_NODES)
        has_all = (self.space.allowed == self._widest.allowed).all()
        self._for_others = self._widening_budget if has_all else first

    @property
    def narrows(self) -> bool:
        return self.space.set_counts() != self._widest.set_counts()

    def _sets_within(self, units: float, most: float) -> float:
        """Count the parent sets that so many units of work score, at most `most`, times the
        effort.
        """
        return min(self._problem.effort * min(units / self._work, most), MAX_PARENT_SETS)

    def _limited(self, limit: int) -> Constraints:
        return self._widest.limited(limit, self._problem.fixed_limits)

    def _first_space(self) -> Constraints:
        def size(space: Constraints) -> int:
            return sum(space.set_counts())

        nodes, cheap = self._problem.nodes, self._sets_within(_CHEAP, _MOST_SETS)
        if nodes < 100 and size(self._widest) <= self._sets_within(_CHEAP, _FEW_SETS):
            return self._widest
        if size(self._limited(4)) <= cheap:
            return self._limited(4)
        space = self._limited(3)
        asked = self._sets_within(_WHEN_ASKED, math.inf)
        if size(space) <= (asked if self._problem.fixed_limits.any() else self._budget):
            return space
        counts = [
            max(
                3 * room,
                min(
                    _FIRST_CANDIDATES,
                    self._most_candidates(room, min(2 * self._budget, MAX_PARENT_SETS)),
                ),
            )
            for room in map(space.room, range(nodes))
        ]
        check_size(_with_best(space, np.zeros((nodes, nodes)), counts))
        chosen = _with_best(space, self._pair_gains(), counts).allowed
        return replace(space, allowed=chosen | joint_parents(self._problem, space.allowed, chosen))

    def _pair_gains(self) -> np.ndarray:
        """[parent, child]: what each edge gains on its own, in its better direction."""
        nodes, allowed = self._problem.nodes, self._widest.allowed
        parents, children = map(torch.from_numpy, allowed.nonzero())
        progress.stage("Choosing candidates", len(children))
        alone = self._problem.log_weights(torch.arange(nodes), torch.full((nodes, 1), nodes)).cpu()
        gains = np.full((nodes, nodes), -np.inf)
        gains[allowed] = (
            self._problem.log_weights(children, parents[:, None]).cpu() - alone[children]
        )
        return np.maximum(gains, gains.T)

    def _most_candidates(self, room: int, budget: float) -> int:
        """How many candidates one node's share of `budget` parent sets allows."""
        nodes, count = self._problem.nodes, 0
        while count < nodes and count_sets(count + 1, room) <= budget / nodes:
            count += 1
        return count

    def widen(self, draws: GraphDraws) -> bool:
        """Make room where `draws` press, as far as the budget allows. Says if anything changed."""
        user, space, budget = self._widest, self.space, self._widening_budget
        pressure, edges = pressure_on(space, self._problem, draws), draws.edge_probs().numpy()
        if pressure.at_limit.max() > _PRESSED_HARD and sum(user.set_counts()) <= budget / 2:
            self.space = user
            return True
        # To turn an edge round, its parent must be able to take on the child and its co-parents.
        nearby = edges.T + 0.5 * np.minimum(1, edges @ edges.T)
        wanted = space.allowed | (pressure.total > _WIDENS_AT / 4) | (nearby > 0.1)
        lacking = ~space.allowed & ((pressure.total > _WIDENS_AT) | (nearby > 0.3))
        merit = 2 * edges + pressure.total + 0.2 * nearby + 1e-4 * space.allowed
        goals = np.minimum(user.limits, _wanted_limits(space.limits, pressure, edges))
        limits, allowed = space.limits.copy(), space.allowed.copy()
        for node in range(self._problem.nodes):
            optional, room = user.optional(node), space.room(node)
            needed = min(len(optional), max(room + 3, (merit[optional, node] > _WIDENS_AT).sum()))
            if (
                goals[node] > limits[node]
                and self._most_candidates(room + 1, self._for_needs) >= needed
            ):
                limits[node], room = limits[node] + 1, room + 1
            if limits[node] > space.limits[node] or lacking[optional, node].any():
                options = optional[wanted[optional, node]]
                best = options[np.argsort(-merit[options, node], kind="stable")]
                allowed[optional, node] = False
                needed = min(needed, self._most_candidates(room, self._for_needs))
                count = max(room + 3, needed, self._most_candidates(room, self._for_others))
                allowed[best[:count], node] = True
        wider = replace(space, allowed=allowed, limits=limits)
        if sum(wider.set_counts()) > MAX_PARENT_SETS:
            return False
        self.space = wider
        return bool((limits != space.limits).any() or (allowed != space.allowed).any())


def _wanted_limits(limits: np.ndarray, pressure: Pressure, edges: np.ndarray) -> np.ndarray:
    """One more where a limit is pressed on, and as many for that node's parents: any member of a
    crowded parent set may be its true child.
    """
    at_limit = pressure.at_limit
    pressed = (at_limit.sum(0) > 2 * _WIDENS_AT) & (at_limit.max(0) > _WIDENS_AT / 2)
    raised = (limits + 1) * pressed
    return np.maximum(raised, ((edges > 0.3) * raised * (at_limit.max(0) > 0.1)).max(1))


def _with_best(space: Constraints, merit: np.ndarray, counts: list[int]) -> Constraints:
    """`space` with each node's optional parents cut down to its best few."""
    allowed = space.required.copy()
    for node, count in enumerate(counts):
        options = space.optional(node)
        allowed[options[np.argsort(-merit[options, node], kind="stable")[:count]], node] = True
    return replace(space, allowed=allowed)
