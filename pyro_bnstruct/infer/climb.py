"""Hill climbing by pgmpy, on this package's scores, priors and constraints."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
import torch

from .. import progress
from ..graph.parent_sets import pad_sets
from ..seeds import child_seed
from ..space.constraints import Constraints
from ..space.problem import Problem

# pgmpy misbehaves on minus infinity.
_RULED_OUT = -1e15
# A climb scores a few hundred sets anyway, so a first batch of up to this much work saves time.
_PREFETCH_WORK = 0.004
# A random start gives each node up to this many optional parents, so that restarts differ.
_START_PARENTS = 2


class Climber:
    """Hill climbing on one problem. Scores are computed in batches and kept between climbs."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._constraints = problem, problem.constraints
        # A parent set is known by an integer with one bit for each member, and none for padding.
        self._bits = [1 << node for node in range(problem.nodes)] + [0]
        self._weights: list[dict[int, float]] = [{} for _ in range(problem.nodes)]
        self._prefetch()

    def _prefetch(self) -> None:
        """Score all small parent sets in one batch, if that is quick."""
        problem, user = self._problem, self._constraints
        for limit in (4, 3, 2):
            limits = np.minimum(user.limits, np.maximum(limit, user.required.sum(0)))
            space = replace(user, limits=limits)
            if sum(space.set_counts()) * problem.work <= _PREFETCH_WORK:
                for child, (sets, scores) in enumerate(
                    zip(*problem.scored_sets(space), strict=True)
                ):
                    self._remember(child, sets.members, scores)
                return

    def _remember(self, child: int, sets: torch.Tensor, scores: torch.Tensor) -> None:
        weights = scores + self._problem.prior.log_weights(
            torch.tensor(child), sets.to(scores.device)
        )
        keys = np.array(self._bits, dtype=object)[sets.cpu().numpy()].sum(1)
        self._weights[child].update(zip(keys, weights.clamp(min=_RULED_OUT).tolist(), strict=True))

    def log_weight(self, child: int, parents: Sequence[int]) -> float:
        """Give a parent set's score plus its log prior."""
        key = sum(self._bits[parent] for parent in parents)
        if key not in self._weights[child]:
            if len(parents) > self._constraints.limits[child]:
                return _RULED_OUT
            self._score_around(child, list(parents))
        return self._weights[child][key]

    def _score_around(self, child: int, parents: list[int]) -> None:
        """Score this set and its neighbours, which pgmpy will ask about next.

        pgmpy lists an added parent last, so the neighbours drop any parent or replace the last one.
        """
        near = [parents, *(parents[:i] + parents[i + 1 :] for i in range(len(parents)))]
        if parents:
            others = np.setdiff1d(self._constraints.optional(child), parents).tolist()
            near += [[*parents[:-1], other] for other in others]
        sets = pad_sets(near, self._problem.nodes)
        self._remember(child, sets, self._problem.local(torch.full((len(near),), child), sets))

    def climb(self, seed: int) -> tuple[np.ndarray, float]:
        """Climb from a random DAG to a local optimum. Return its adjacency and log weight."""
        from pgmpy.base import DAG
        from pgmpy.causal_discovery import ExpertKnowledge, HillClimbSearch

        rng, nodes, rules = np.random.default_rng(seed), self._problem.nodes, self._constraints
        # Integer labels keep pgmpy's ties from following the process's hash seed, and shuffling
        # them keeps the ties from following the order of the columns.
        node_of = rng.permutation(nodes)
        labelled = np.ix_(node_of, node_of)

        def edges(matrix: np.ndarray) -> set[tuple[int, ...]]:
            return set(map(tuple, np.argwhere(matrix[labelled]).tolist()))

        drawn = _random_dag(rules, rng)
        # From a parent set that is ruled out, every step looks the same.
        for node in range(nodes):
            if self.log_weight(node, np.flatnonzero(drawn[:, node]).tolist()) <= _RULED_OUT:
                drawn[:, node] = rules.required[:, node]
        start = DAG()
        start.add_nodes_from(range(nodes))
        start.add_edges_from(sorted(edges(drawn)))
        search = HillClimbSearch(
            scoring_method=_pgmpy_score(self, node_of.tolist()),
            start_dag=start,
            tabu_length=0,
            expert_knowledge=ExpertKnowledge(edges(~rules.allowed), edges(rules.required)),
            return_type="dag",
            show_progress=False,
        )
        # The search reads only the column labels; the rows are behind the score.
        found = search.fit(pd.DataFrame(np.zeros((2, nodes)))).causal_graph_
        adjacency = np.zeros((nodes, nodes), bool)
        for parent, child in found.edges():
            adjacency[node_of[parent], node_of[child]] = True
        weights = (
            self.log_weight(v, np.flatnonzero(adjacency[:, v]).tolist()) for v in range(nodes)
        )
        return adjacency, sum(weights)


def best_graph(problem: Problem, restarts: int, seed: int) -> np.ndarray:
    """Climb `restarts` times, and return the adjacency matrix of the best graph."""
    climber, climbs = Climber(problem), []
    progress.stage("Climbing", restarts)
    for restart in range(restarts):
        with progress.shown(False):
            climbs.append(climber.climb(child_seed(seed, restart)))
        progress.advance()
    best, log_weight = max(climbs, key=lambda climb: climb[1])
    if log_weight < _RULED_OUT / 2:
        raise ValueError(
            "No climb found a graph that the score allows. Score each variable with only its "
            "required parents, or with none if none are required."
        )
    return best


def _pgmpy_score(climber: Climber, node_of: list[int]) -> Any:
    from pgmpy.structure_score import BaseStructureScore

    class Lookup(BaseStructureScore):
        def __init__(self) -> None:
            """The base class would tabulate the data, which the climber has done."""

        def local_score(self, variable: int, parents: tuple[int, ...]) -> float:
            return climber.log_weight(node_of[variable], [node_of[p] for p in parents])

    return Lookup()


def _random_dag(rules: Constraints, rng: np.random.Generator) -> np.ndarray:
    """Draw a DAG with the required edges and up to two more parents for each node."""
    keys = rng.random(len(rules.limits))
    required = nx.from_numpy_array(rules.required, create_using=nx.DiGraph)
    order = np.array(list(nx.lexicographical_topological_sort(required, keys.__getitem__)))
    adjacency = rules.required.copy()
    for position, child in enumerate(order):
        options = rng.permutation(np.intersect1d(order[:position], rules.optional(child)))
        adjacency[options[: min(rng.integers(_START_PARENTS + 1), rules.room(child))], child] = True
    return adjacency
