"""Scores that were computed once, and their .jkl files."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass, field, replace
from functools import cached_property

import torch

from ..checks import listing
from ..data.dataset import Dataset
from ..files import written_atomically
from ..graph.parent_sets import parent_set_keys, stack_sets
from ..mechanisms.registry import takes_table
from ..tensors import KeyIndex
from .absent import AbsentScore
from .base import Score
from .tables import BDeu

INCLUDED_PRIORS = ("koivisto", "uniform")
# So many of each variable's scores are computed again, and must agree this well, to tell a prior.
_COMPARED, _ROUNDING = 50, 0.01

_FROM_A_FILE = AbsentScore(
    "Scores from a .jkl file cannot score new rows. Learn with a named score."
)


@dataclass(frozen=True, eq=False)
class LocalScores:
    """Each node's parent sets with their scores.

    Pass it to `learn` as `score`. A parent set that it does not list is ruled out. `source` is the
    score that made it and `fingerprint` names its data; a file holds neither. A file may have been
    `pruned` for a search, and its `included_prior` may be "any", or surely "some".
    """

    nodes: tuple[str, ...]
    parents: tuple[torch.Tensor, ...] = field(repr=False)
    scores: tuple[torch.Tensor, ...] = field(repr=False)
    source: Score = _FROM_A_FILE
    fingerprint: str | None = field(default=None, repr=False)
    pruned: bool = False
    included_prior: str | None = field(default=None, repr=False)

    def __len__(self) -> int:
        return sum(map(len, self.scores))

    def limit(self) -> int:
        """The size of the largest parent set."""
        return max(int((sets < len(self.nodes)).sum(1).max()) for sets in self.parents)

    def candidates(self) -> dict[str, list[str]]:
        """The parents that the sets hold, for each variable whose sets do not hold all others."""
        count = len(self.nodes)
        used = (
            [self.nodes[p] for p in sets.unique().tolist() if p < count] for sets in self.parents
        )
        return {n: own for n, own in zip(self.nodes, used, strict=True) if len(own) < count - 1}

    def in_order(self, nodes: tuple[str, ...]) -> LocalScores:
        """With the same variables in another order."""
        if sorted(nodes) != sorted(self.nodes):
            raise ValueError(
                f"The stored scores are for the variables {listing(self.nodes)}, but the data have "
                f"{listing(nodes)}. Give read_jkl the names of numbered ones, or score again."
            )
        if nodes == self.nodes:
            return self
        old = [self.nodes.index(name) for name in nodes]
        new = torch.tensor([*map(nodes.index, self.nodes), len(nodes)], dtype=torch.int16)
        parents = tuple(new[self.parents[node].long()].sort(1).values for node in old)
        return replace(
            self, nodes=nodes, parents=parents, scores=tuple(self.scores[v] for v in old)
        )

    def less_prior(self, prior: str) -> LocalScores:
        """Without one of the `INCLUDED_PRIORS`."""
        if prior == "uniform":
            return self
        priors = (_log_koivisto(sets, len(self.nodes)) for sets in self.parents)
        return replace(self, scores=tuple(map(torch.sub, self.scores, priors)))

    def for_data(self, data: Dataset) -> LocalScores:
        """In their order, and without any prior. Refuses data that they cannot have come from."""
        data.require_complete(
            "A list of stored scores",
            "With missing cells a set has no one score. Use a named score and method='mcmc'.",
        )
        if data.covariates:
            raise ValueError(
                "Stored scores were not conditioned on the columns in `adjust`. Learn with a named "
                "score."
            )
        found = self.in_order(data.nodes)
        if self.fingerprint is not None and (self.nodes, self.fingerprint) != (
            data.nodes,
            data.fingerprint,
        ):
            raise ValueError(
                "The stored scores come from other rows, columns or targets. Score again."
            )
        if self.included_prior is None:
            return found
        for own in map(found.less_prior, INCLUDED_PRIORS):
            if own._are_bdeu_of(data):
                return own
        if self.included_prior == "some":
            raise ValueError(
                "These scores look like Gibby's, which include a structure prior. Name it, so that "
                "it counts once: read_jkl(..., prior='koivisto') for Gibby's default, 'fair', or "
                "prior='uniform' if there is none."
            )
        return found

    def _are_bdeu_of(self, data: Dataset) -> bool:
        """Whether they are what other programs compute by default."""
        if not all(map(takes_table, data.variables)):
            return False
        for node, (sets, scores) in enumerate(zip(self.parents, self.scores, strict=True)):
            some = slice(None, None, 1 + len(sets) // _COMPARED)
            ours = BDeu().local(data, torch.full((len(sets[some]),), node), sets[some].long())
            if not torch.allclose(ours, scores[some], 1e-6, _ROUNDING):
                return False
        return True

    def look_up(self, children: torch.Tensor, parents: torch.Tensor) -> torch.Tensor:
        """The scores of a batch of parent sets, or minus infinity."""
        index, scores = self._lookup
        return scores[index.find(parent_set_keys(children.cpu(), parents.cpu(), len(self.nodes)))]

    @cached_property
    def _lookup(self) -> tuple[KeyIndex, torch.Tensor]:
        children = torch.repeat_interleave(torch.tensor([len(s) for s in self.scores]))
        keys = parent_set_keys(children, stack_sets(self.parents, len(self.nodes)), len(self.nodes))
        return KeyIndex(keys), torch.cat([*self.scores, torch.tensor([-math.inf]).double()])

    def write_jkl(self, path: str | os.PathLike[str]) -> None:
        """Write the format of GOBNILP and Gibby. Variables are numbered from 0 in column order."""
        count = len(self.nodes)
        with written_atomically(path) as file:
            file.write(f"{count}\n".encode())
            for node, (sets, scores) in enumerate(zip(self.parents, self.scores, strict=True)):
                lines = []
                for members, score in zip(sets.tolist(), scores.tolist(), strict=True):
                    used = [member for member in members if member < count]
                    if score > -math.inf:
                        lines.append(" ".join(map(repr, [score, len(used), *used])))
                file.write("\n".join([f"{node} {len(lines)}", *lines, ""]).encode())


def _log_koivisto(sets: torch.Tensor, nodes: int) -> torch.Tensor:
    sizes = (sets < nodes).sum(1).double()
    return (sizes + 1).lgamma() + (nodes - sizes).lgamma() - math.lgamma(nodes)
