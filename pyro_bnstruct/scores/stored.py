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
# To recognise the prior in a file's scores, at most this many scores of each variable are computed
# again. They need agree only this closely, because files round them.
_COMPARED, _ROUNDING = 50, 0.01

_FROM_A_FILE = AbsentScore(
    "Scores from a .jkl file cannot score new rows. Learn with a named score."
)


@dataclass(frozen=True, eq=False)
class LocalScores:
    """Each node's parent sets with their scores, as made by `local_scores` or `read_jkl`.

    Pass it to `learn` as `score`, to try other priors or tighter constraints without scoring again.
    A parent set that it does not list is ruled out. The examples of its methods use `scores` from
    the example below.

    Attributes:
        nodes: the names of the variables.
        parents: each node's parent sets, as rows of positions padded with `len(nodes)`.
        scores: each node's scores, one for each of its parent sets.
        source, fingerprint: the score that made it, and a digest of its data. A file holds neither.
        pruned: whether the file seems to have been pruned for a search.
        included_prior: "some" if the scores include a structure prior, "any" if they may, and None
            if they do not.

    Example:
        >>> data = pd.DataFrame({"smoke": list("nnnyy") * 20, "cough": list("nnyyy") * 20})
        >>> scores = bns.local_scores(data, "bdeu", max_parents=1)
        >>> len(scores)
        4
        >>> posterior = bns.learn(data, score=scores, prior="uniform", method="exact", seed=0)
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
        """Give the size of the largest parent set."""
        return max(int((sets < len(self.nodes)).sum(1).max()) for sets in self.parents)

    def candidates(self) -> dict[str, list[str]]:
        """List each variable's possible parents, unless all other variables are among them."""
        count = len(self.nodes)
        used = (
            [self.nodes[p] for p in sets.unique().tolist() if p < count] for sets in self.parents
        )
        return {n: own for n, own in zip(self.nodes, used, strict=True) if len(own) < count - 1}

    def in_order(self, nodes: tuple[str, ...]) -> LocalScores:
        """Give the same scores with the variables in the order of `nodes`."""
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
        """Subtract the log weights of a structure prior, which is one of `INCLUDED_PRIORS`."""
        if prior == "uniform":
            return self
        priors = (_log_koivisto(sets, len(self.nodes)) for sets in self.parents)
        return replace(self, scores=tuple(map(torch.sub, self.scores, priors)))

    def for_data(self, data: Dataset) -> LocalScores:
        """Put the scores in the order of the data's columns, and subtract any prior they include.

        Data that the scores cannot have come from are refused.
        """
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
        """Say whether these are the data's BDeu scores at ess = 1, other programs' default."""
        if not all(map(takes_table, data.variables)):
            return False
        for node, (sets, scores) in enumerate(zip(self.parents, self.scores, strict=True)):
            some = slice(None, None, 1 + len(sets) // _COMPARED)
            ours = BDeu().local(data, torch.full((len(sets[some]),), node), sets[some].long())
            if not torch.allclose(ours, scores[some], 1e-6, _ROUNDING):
                return False
        return True

    def look_up(self, children: torch.Tensor, parents: torch.Tensor) -> torch.Tensor:
        """Give the scores of a batch of parent sets, with minus infinity for any not listed."""
        index, scores = self._lookup
        return scores[index.find(parent_set_keys(children.cpu(), parents.cpu(), len(self.nodes)))]

    @cached_property
    def _lookup(self) -> tuple[KeyIndex, torch.Tensor]:
        children = torch.repeat_interleave(torch.tensor([len(s) for s in self.scores]))
        keys = parent_set_keys(children, stack_sets(self.parents, len(self.nodes)), len(self.nodes))
        return KeyIndex(keys), torch.cat([*self.scores, torch.tensor([-math.inf]).double()])

    def write_jkl(self, path: str | os.PathLike[str]) -> None:
        """Write the scores in the .jkl format of GOBNILP and Gibby.

        Variables are numbered from 0 in column order.

        Args:
            path: the file to write.

        Example:
            >>> scores.write_jkl("scores.jkl")
            >>> len(bns.read_jkl("scores.jkl", scores.nodes))
            4
        """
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
    """Give each set's log weight under the Koivisto prior, 1 / C(nodes - 1, size)."""
    sizes = (sets < nodes).sum(1).double()
    return (sizes + 1).lgamma() + (nodes - sizes).lgamma() - math.lgamma(nodes)
