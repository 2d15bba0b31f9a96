"""A problem whose scores are looked up."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import torch

from ..data.dataset import Dataset
from ..scores.shifts.rules import ShiftRules
from ..scores.stored import LocalScores
from .constraints import Constraints
from .priors import Prior
from .problem import Problem, ScoredSets
from .pruning import ParentSets


class StoredProblem(Problem):
    """A problem that looks its scores up in `stored`, and rules out any parent set not listed."""

    def __init__(
        self,
        data: Dataset,
        stored: LocalScores,
        prior: Prior,
        constraints: Constraints,
        rules: ShiftRules,
        effort: float,
    ) -> None:
        super().__init__(data, stored.source, prior, constraints, None, rules, effort)
        self._stored = stored

    @property
    def work(self) -> float:
        return 0.0

    @property
    def ties(self) -> bool:
        """They may not, since the list can hold one of two equivalent graphs and lack the other."""
        return False

    @property
    def doubts(self) -> tuple[str, ...]:
        doubt = (
            "the stored scores lack every parent set that a subset of it beats, which suits a "
            "search but leaves out much of the posterior (write them again without pruning)"
        )
        return (doubt,) * self._stored.pruned

    def on(self, data: Dataset, rules: ShiftRules | None = None) -> Problem:
        raise ValueError(
            "Bagging and the bootstrap score every resample, so stored scores cannot serve them."
        )

    def local(self, children: torch.Tensor, parents: torch.Tensor) -> torch.Tensor:
        pooled = self._stored.look_up(children, parents).to(self.data.device)
        return self._with_shifts(pooled, children, parents)

    def listed_space(self) -> Constraints:
        space = self.constraints
        allowed, limits = np.zeros((self.nodes + 1, self.nodes), bool), space.limits.copy()
        for node, sets in enumerate(self.scored_sets(space)[0]):
            members = sets.members.cpu().numpy()
            allowed[members, node], limits[node] = True, (members < self.nodes).sum(1).max()
        return replace(space, allowed=allowed[:-1], limits=limits)

    def _score(self, space: Constraints, nodes: list[int]) -> list[ScoredSets]:
        return [self._listed(space, node) for node in nodes]

    def _listed(self, space: Constraints, node: int) -> ScoredSets:
        members = self._stored.parents[node].numpy()
        valid = np.append(space.allowed[:, node], True)[members].all(1)
        needed = np.append(space.required[:, node], False)
        valid &= needed[members].sum(1) == needed.sum()
        valid &= (members < self.nodes).sum(1) <= space.limits[node]
        if not valid.any():
            raise ValueError(
                f"The stored scores list no parent set of {self.data.nodes[node]!r} that meets the "
                "constraints. Score again with these constraints."
            )
        kept, device = torch.from_numpy(valid), self.data.device
        sets = ParentSets.listed(self._stored.parents[node][kept].to(device), self.nodes)
        pooled = self._stored.scores[node][kept].to(device)
        return sets, self._with_shifts(pooled, torch.full((len(pooled),), node), sets.members)
