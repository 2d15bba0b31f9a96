"""Automatic parent limits and candidate parents, widened where they hold the posterior back."""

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

# The units of work that scoring may take: for a first space that is more generous than usual, for
# each widening, for a first space without candidates, and for one whose parent limit the user gave.
_CHEAP, _WIDENING, _AFFORDABLE, _WHEN_ASKED = 0.4, 4.0, 25.0, 200.0
# However fast the score, a budget holds at most this many parent sets, as each takes memory.
_MOST_SETS = 5_000_000
# With at most this many parent sets, on fewer nodes than this, nothing is restricted. That saves
# the pilot runs.
_FEW_SETS, _MANY_NODES = 120_000, 100
# Otherwise the first parent limit is the larger of these if that is cheap, and else the smaller.
_GENEROUS_LIMIT, _USUAL_LIMIT = 4, 3
# A node starts with this many candidates if the budget allows. With more nodes than the second
# number, the budget for parents that are needed grows in proportion to the nodes.
_FIRST_CANDIDATES, _CROWDED_NODES = 20, 100
# Whatever the budget, a node has some choice: at first this many candidates for each optional
# parent that it has room for, and after a widening this many more than it has room for.
_CANDIDATES_PER_PARENT, _SPARE_CANDIDATES = 3, 3
# A node's candidates are chosen again if an excluded edge would gain this much probability. Edges
# with a share of that gain are taken in at the same time, to save a further round.
_WIDENS_AT, _WANTED_SHARE = 0.01, 0.25
# The same two thresholds apply to the probability that a variable is a node's child, plus half the
# probability that it is a co-parent.
_NEARBY_LACKING, _NEARBY_WANTED = 0.3, 0.1
# Candidates are ranked by twice their edge's probability, plus its pressure, plus that nearness at
# this weight. A small bonus breaks ties in favour of the present candidates.
_NEARBY_WEIGHT, _INCUMBENT_BONUS = 0.2, 1e-4
# If an edge presses this hard on a node's limit, the limits of the node's likely parents rise too:
# those whose edge has this probability.
_SPREADS_AT, _LIKELY_PARENT = 0.1, 0.3
# A limit that holds back this much probability is far too low, so the whole restriction is lifted
# at once where that is affordable.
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
        """Count the parent sets that `units` of work can score, capped at `most`, times effort."""
        return min(self._problem.effort * min(units / self._work, most), MAX_PARENT_SETS)

    def _limited(self, limit: int) -> Constraints:
        return self._widest.limited(limit, self._problem.fixed_limits)

    def _first_space(self) -> Constraints:
        """Choose the first space, limiting first the parent counts and then the candidates."""

        def size(space: Constraints) -> int:
            return sum(space.set_counts())

        nodes, cheap = self._problem.nodes, self._sets_within(_CHEAP, _MOST_SETS)
        if nodes < _MANY_NODES and size(self._widest) <= self._sets_within(_CHEAP, _FEW_SETS):
            return self._widest
        if size(self._limited(_GENEROUS_LIMIT)) <= cheap:
            return self._limited(_GENEROUS_LIMIT)
        space = self._limited(_USUAL_LIMIT)
        asked = self._sets_within(_WHEN_ASKED, math.inf)
        if size(space) <= (asked if self._problem.fixed_limits.any() else self._budget):
            return space
        counts = [
            max(
                _CANDIDATES_PER_PARENT * room,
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
        """Give the log weight that each edge gains on its own, in the better of its directions."""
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
        """Count the candidates that one node's share of `budget` parent sets allows."""
        nodes, count = self._problem.nodes, 0
        while count < nodes and count_sets(count + 1, room) <= budget / nodes:
            count += 1
        return count

    def widen(self, draws: GraphDraws) -> bool:
        """Widen the space where it holds `draws` back, and say whether anything changed.

        The budgets of work limit how far it widens.
        """
        user, space, budget = self._widest, self.space, self._widening_budget
        pressure, edges = pressure_on(space, self._problem, draws), draws.edge_probs().numpy()
        if pressure.at_limit.max() > _PRESSED_HARD and sum(user.set_counts()) <= budget / 2:
            self.space = user
            return True
        # To reverse an edge, its parent needs the child and its co-parents as candidates.
        nearby = edges.T + 0.5 * np.minimum(1, edges @ edges.T)
        pressed = pressure.total > _WIDENS_AT * _WANTED_SHARE
        wanted = space.allowed | pressed | (nearby > _NEARBY_WANTED)
        lacking = ~space.allowed & ((pressure.total > _WIDENS_AT) | (nearby > _NEARBY_LACKING))
        merit = (
            2 * edges + pressure.total + _NEARBY_WEIGHT * nearby + _INCUMBENT_BONUS * space.allowed
        )
        goals = np.minimum(user.limits, _wanted_limits(space.limits, pressure, edges))
        limits, allowed = space.limits.copy(), space.allowed.copy()
        for node in range(self._problem.nodes):
            optional, room = user.optional(node), space.room(node)
            needed = min(
                len(optional),
                max(room + _SPARE_CANDIDATES, (merit[optional, node] > _WIDENS_AT).sum()),
            )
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
                count = max(
                    room + _SPARE_CANDIDATES, needed, self._most_candidates(room, self._for_others)
                )
                allowed[best[:count], node] = True
        wider = replace(space, allowed=allowed, limits=limits)
        if sum(wider.set_counts()) > MAX_PARENT_SETS:
            return False
        self.space = wider
        return bool((limits != space.limits).any() or (allowed != space.allowed).any())


def _wanted_limits(limits: np.ndarray, pressure: Pressure, edges: np.ndarray) -> np.ndarray:
    """Give the parent limit that each node should have, or 0 if it need not rise.

    A limit under pressure rises by one. Under strong pressure the node's likely parents get the
    same limit, because any member of a crowded family may be its true child.
    """
    at_limit = pressure.at_limit
    pressed = (at_limit.sum(0) > 2 * _WIDENS_AT) & (at_limit.max(0) > _WIDENS_AT / 2)
    raised = (limits + 1) * pressed
    return np.maximum(
        raised, ((edges > _LIKELY_PARENT) * raised * (at_limit.max(0) > _SPREADS_AT)).max(1)
    )


def _with_best(space: Constraints, merit: np.ndarray, counts: list[int]) -> Constraints:
    """Cut each node's optional parents down to the `counts[node]` with the highest merit."""
    allowed = space.required.copy()
    for node, count in enumerate(counts):
        options = space.optional(node)
        allowed[options[np.argsort(-merit[options, node], kind="stable")[:count]], node] = True
    return replace(space, allowed=allowed)
