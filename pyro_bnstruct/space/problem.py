"""Data, score, prior and constraints: all that defines a posterior over graphs."""

from __future__ import annotations

import copy
import math

import numpy as np
import torch

from .. import progress
from ..data.dataset import Dataset
from ..graph.families import stack_sets
from ..scores.base import Score
from ..scores.registry import score_families
from ..scores.stored import LocalScores
from .constraints import Constraints
from .parent_sets import ParentSets
from .priors import Prior, PriorWeights
from .table import ScoreTable

MAX_PARENT_SETS = 12_000_000


class Problem:
    """It remembers each node's scores, so that widening one node rescores no other."""

    def __init__(self, data: Dataset, score: Score, prior: Prior, constraints: Constraints) -> None:
        self.data, self.score = data, score
        self.prior = PriorWeights(prior, data.nodes, data.device)
        self.constraints = constraints.isolating(data.constant)
        self._scored: dict[int, tuple[object, ParentSets, torch.Tensor]] = {}
        if isinstance(score, LocalScores):
            score.check_data(data)

    @property
    def nodes(self) -> int:
        return len(self.data.nodes)

    def on(self, data: Dataset) -> Problem:
        """The same problem on other rows of the same variables."""
        other = copy.copy(self)
        other.data, other._scored = data, {}
        other.constraints = self.constraints.isolating(data.constant)
        return other

    def forget_scores(self) -> None:
        """Free the memory of the scored parent sets."""
        self._scored = {}

    def local(self, children: torch.Tensor, parents: torch.Tensor) -> torch.Tensor:
        """The scores of any families."""
        device = self.data.device
        return score_families(self.score, self.data, children.to(device), parents.to(device))

    def log_weights(self, children: torch.Tensor, parents: torch.Tensor) -> torch.Tensor:
        """Their scores plus their log prior weights."""
        children, parents = children.to(self.data.device), parents.to(self.data.device)
        return self.local(children, parents) + self.prior.log_weights(children, parents)

    def table(self, space: Constraints, tolerance: float, closed: bool = False) -> ScoreTable:
        """The pruned table of the parent sets in `space`."""
        sets, scores = self.scored_sets(space)
        for node, (options, score) in enumerate(zip(sets, scores, strict=True)):
            sparsest = (options.members < self.nodes).sum(1) == space.required[:, node].sum()
            if not (score[sparsest] > -math.inf).any():
                raise ValueError(
                    f"There is no finite score for {self.data.nodes[node]!r} with only its "
                    "required parents, or with none if none are required. Score that set too."
                )
        return ScoreTable.build(sets, scores, self.prior, tolerance, closed)

    def prior_table(self, space: Constraints) -> ScoreTable:
        """The unpruned table of the prior alone."""
        sets, scores = self.scored_sets(space)
        flat = [torch.zeros_like(score).where(score > -math.inf, -math.inf) for score in scores]
        return ScoreTable.build(sets, flat, self.prior)

    def scored_sets(self, space: Constraints) -> tuple[list[ParentSets], list[torch.Tensor]]:
        """Each node's parent sets in `space`, and their scores."""
        keys = [(space.allowed[:, v].tobytes(), space.room(v)) for v in range(self.nodes)]
        stale = [v for v in range(self.nodes) if self._scored.get(v, [None])[0] != keys[v]]
        if isinstance(self.score, LocalScores):
            for node in stale:
                self._scored[node] = (keys[node], *self._listed_sets(self.score, space, node))
        elif stale:
            check_size(space)
            sets = [ParentSets.complete(space, node, self.data.device) for node in stale]
            counts = torch.tensor([len(options.members) for options in sets])
            progress.stage("Scoring", int(counts.sum()))
            children = torch.tensor(stale, dtype=torch.int16).repeat_interleave(counts)
            scores = self.local(children, stack_sets([s.members for s in sets], self.nodes))
            for node, options, own in zip(stale, sets, scores.split(counts.tolist()), strict=True):
                self._scored[node] = (keys[node], options, own)
        entries = [self._scored[node] for node in range(self.nodes)]
        return [entry[1] for entry in entries], [entry[2] for entry in entries]

    def _listed_sets(
        self, stored: LocalScores, space: Constraints, node: int
    ) -> tuple[ParentSets, torch.Tensor]:
        members = stored.parents[node].numpy()
        valid = np.append(space.allowed[:, node], True)[members].all(1)
        needed = np.append(space.required[:, node], False)
        valid &= needed[members].sum(1) == needed.sum()
        valid &= (members < self.nodes).sum(1) <= space.limits[node]
        if not valid.any():
            raise ValueError(
                f"The stored scores list no parent set of {self.data.nodes[node]!r} that meets the "
                "constraints. Score again with these constraints."
            )
        kept = torch.from_numpy(valid)
        sets = ParentSets.listed(stored.parents[node][kept].to(self.data.device), self.nodes)
        return sets, stored.scores[node][kept].to(self.data.device)


def check_size(space: Constraints) -> None:
    """Refuse more parent sets than memory holds, before any is listed."""
    if (total := sum(space.set_counts())) > MAX_PARENT_SETS:
        count = f"{total:,}" if total < 10**15 else f"about 10^{len(str(total)) - 1}"
        raise ValueError(
            f"These settings allow {count} parent sets, and memory is limited to "
            f"{MAX_PARENT_SETS:,}. Lower max_parents, or narrow the choice with candidates, "
            "tiers or forbidden edges."
        )
