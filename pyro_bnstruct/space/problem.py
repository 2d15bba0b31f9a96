"""Data, score, prior and constraints: all that defines a posterior over graphs."""

from __future__ import annotations

import copy
import math

import numpy as np
import torch

from .. import progress
from ..data.dataset import Dataset
from ..graph.draws import GraphDraws
from ..graph.parent_sets import stack_sets
from ..scores.base import Score
from ..scores.joint import JointScore
from ..scores.registry import score_name, score_parent_sets
from ..scores.sets import SetScore
from ..scores.shifts.model import ShiftModel
from ..scores.shifts.rules import ShiftRules
from .constraints import Constraints
from .link_costs import link_costs
from .priors import Prior, PriorWeights
from .pruning import ParentSets
from .table import ScoreTable

# All scored parent sets are held in memory at once, so more are refused.
MAX_PARENT_SETS = 12_000_000
# A node gets one parent for this many rows, by the usual rule of thumb for regression. Up to this
# many nodes, all parent sets are affordable, and the rule is not applied.
_ROWS_PER_PARENT, _FEW_NODES = 10, 14
# This many scored parent sets take little memory, and are kept for a second stage.
_KEPT_SETS = 500_000

ScoredSets = tuple[ParentSets, torch.Tensor]


class Problem:
    """The data, score, prior and constraints that define a posterior over graphs.

    It caches each node's scores, so that allowing one node more parent sets rescores no other.

    Attributes:
        stated: the user's constraints.
        constraints: those, together with the ones that the data imply.
        given: the table as it came.
        data: that table with any missing cells filled in.
        fixed_limits: a mask of the nodes whose parent limit the user gave.
        known_gains: what each further parent would add to a parent set's log weight, by the set's
            key. It is NaN where that has not been computed.
    """

    joint: JointScore | None = None
    """The density under which any missing cells are sampled."""
    cautious = False
    """Whether a second stage draws the directions again, with the data's evidence capped."""

    def __init__(
        self,
        data: Dataset,
        score: Score,
        prior: Prior,
        constraints: Constraints,
        fixed_limits: np.ndarray | None,
        rules: ShiftRules,
        effort: float = 1.0,
    ) -> None:
        self.score, self.stated, self.rules, self.effort = score, constraints, rules, effort
        self._take(data)
        self.prior = PriorWeights(prior, data.nodes, data.device)
        self._stated_prior = self.prior
        if data.design_effects is not None:
            self.prior = self.prior.charged(link_costs(self.data, score))
        self.constraints = constraints.on(data)
        self.fixed_limits = np.ones(self.nodes, bool) if fixed_limits is None else fixed_limits

    def _take(self, data: Dataset) -> None:
        self.given = data
        self.shifts = ShiftModel.needed(data, self.score, self.rules)
        self.data = self.shifts.data
        self._scored: dict[int, tuple[object, ScoredSets]] = {}
        self.known_gains: dict[int, torch.Tensor] = {}

    @property
    def work(self) -> float:
        """The units of work that scoring one parent set takes."""
        return self.score.work(self.data) + self.shifts.work()

    @property
    def ties(self) -> bool:
        """Whether Markov equivalent graphs have the same score, with the experiments counted."""
        data = self.data
        return self.score.ties(data) and not data.may_differ and not data.ever_set.any()

    @property
    def is_thread_safe(self) -> bool:
        """Whether several threads may score at once, because none of the user's code would run."""
        return isinstance(self.score, SetScore) and score_name(self.score) is not None

    @property
    def widest_space(self) -> Constraints:
        """The constraints, with no more parents for a node than the rows can judge.

        Further parents would merely follow the prior, and put pressure on any limit.
        """
        if self.nodes <= _FEW_NODES:
            return self.constraints
        limit = max(2, self.data.total // _ROWS_PER_PARENT)
        return self.constraints.limited(limit, self.fixed_limits)

    @property
    def doubts(self) -> tuple[str, ...]:
        """The reasons why no run on this problem can count as converged."""
        return ()

    def for_imputation(self) -> Problem | None:
        """Give the problem under which missing cells are sampled, or None if there are none."""
        return None

    def shift_chances(self, draws: GraphDraws) -> torch.Tensor | None:
        """Give the probabilities of shifts as [parent sets, conditions].

        The result is None if the data hold provisional values.
        """
        return self.shifts.chances(draws.children, draws.parents)

    def listed_space(self) -> Constraints | None:
        """Give the parents and set sizes that have stored scores, or None if all can be scored."""
        return None

    @property
    def nodes(self) -> int:
        return len(self.data.nodes)

    def on(self, data: Dataset, rules: ShiftRules | None = None) -> Problem:
        """Pose the same problem on other rows of the same variables, perhaps with other shifts."""
        other = copy.copy(self)
        other.rules = rules or self.rules
        other._take(data)
        other.constraints = self.constraints.on(data)
        return other

    def without_link_costs(self) -> Problem:
        """Give the problem in which no link pays for dependent rows. The two share their scores."""
        if self.prior is self._stated_prior:
            return self
        other = copy.copy(self)
        other.prior, other.known_gains = self._stated_prior, {}
        return other

    def forget_scores(self) -> None:
        """Free the memory of the scored parent sets, if they are many."""
        if sum(len(scores) for _, (_, scores) in self._scored.values()) > _KEPT_SETS:
            self._scored = {}

    def local(self, children: torch.Tensor, parents: torch.Tensor) -> torch.Tensor:
        """Score a batch of parent sets, including what shifts add."""
        device = self.data.device
        children, parents = children.to(device), parents.to(device)
        return self._with_shifts(
            score_parent_sets(self.score, self.data, children, parents), children, parents
        )

    def _with_shifts(
        self, pooled: torch.Tensor, children: torch.Tensor, parents: torch.Tensor
    ) -> torch.Tensor:
        return (
            pooled + self.shifts.gains(children, parents)
            if self.data.may_differ and len(pooled)
            else pooled
        )

    def log_weights(self, children: torch.Tensor, parents: torch.Tensor) -> torch.Tensor:
        """Give the score plus the log prior weight of each parent set."""
        children, parents = children.to(self.data.device), parents.to(self.data.device)
        return self.local(children, parents) + self.prior.log_weights(children, parents)

    def table(self, space: Constraints, tolerance: float, closed: bool = False) -> ScoreTable:
        """Build the pruned table of the parent sets in `space`."""
        sets, scores = self.scored_sets(space)
        for node, (options, score) in enumerate(zip(sets, scores, strict=True)):
            sparsest = (options.members < self.nodes).sum(1) == space.required[:, node].sum()
            if not (score[sparsest] > -math.inf).any():
                raise ValueError(
                    f"There is no finite score for {self.data.nodes[node]!r} with only its "
                    "required parents, or with none if none are required. Score that set too."
                )
        return ScoreTable.build(sets, scores, self.prior, tolerance, closed)

    def final_table(self, space: Constraints, tolerance: float, closed: bool) -> ScoreTable:
        """Build the table for the main run, as opposed to a pilot run."""
        return self.table(space, tolerance, closed)

    def prior_table(self, space: Constraints) -> ScoreTable:
        """Build the unpruned table of the prior alone."""
        sets, scores = self.scored_sets(space)
        flat = [torch.zeros_like(score).where(score > -math.inf, -math.inf) for score in scores]
        return ScoreTable.build(sets, flat, self.prior)

    def scored_sets(self, space: Constraints) -> tuple[list[ParentSets], list[torch.Tensor]]:
        """List each node's parent sets in `space`, and their scores."""
        keys = [(space.allowed[:, v].tobytes(), space.room(v)) for v in range(self.nodes)]
        stale = [v for v in range(self.nodes) if self._scored.get(v, [None])[0] != keys[v]]
        for node, scored in zip(stale, self._score(space, stale) if stale else (), strict=True):
            self._scored[node] = (keys[node], scored)
        entries = [self._scored[node][1] for node in range(self.nodes)]
        return [sets for sets, _ in entries], [scores for _, scores in entries]

    def _score(self, space: Constraints, nodes: list[int]) -> list[ScoredSets]:
        check_size(space)
        counts = space.set_counts()
        progress.stage("Scoring", sum(counts[node] for node in nodes))
        scored: dict[int, ScoredSets] = {}
        # Nodes with the same limit share a batch, so that few sets are padded and many are shared.
        for limit in np.unique(space.limits[nodes]):
            alike = [node for node in nodes if space.limits[node] == limit]
            sets = [ParentSets.complete(space, node, self.data.device) for node in alike]
            sizes = [len(options.members) for options in sets]
            children = torch.tensor(alike, dtype=torch.int16).repeat_interleave(torch.tensor(sizes))
            scores = self.local(children, stack_sets([s.members for s in sets], self.nodes))
            scored |= zip(alike, zip(sets, scores.split(sizes), strict=True), strict=True)
        return [scored[node] for node in nodes]


def check_size(space: Constraints) -> None:
    """Refuse more parent sets than memory holds, before any is listed."""
    if (total := sum(space.set_counts())) > MAX_PARENT_SETS:
        count = f"{total:,}" if total < 10**15 else f"about 10^{len(str(total)) - 1}"
        raise ValueError(
            f"These settings allow {count} parent sets, and memory is limited to "
            f"{MAX_PARENT_SETS:,}. Lower max_parents, or narrow the choice with candidates, "
            "tiers or forbidden edges."
        )
