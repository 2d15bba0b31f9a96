"""What the second stage takes from the textbook posterior: the odds of each link."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch.nn.functional import logsigmoid

from ...graph.draws import GraphDraws
from ...graph.parent_sets import edge_sums
from ...space.problem import Problem
from ...space.table import ScoreTable

# The log odds of a link are kept within these bounds. The lower one is the price at which an order
# may always join two variables, as a hidden cause would.
LEAST_ODDS, MOST_ODDS = -4.0, 7.0
# The textbook odds of a link sum over all the ways to orient it and its neighbours, and the capped
# posterior would count those again. With this much taken off, a plain collider is as sure as it is
# in the textbook posterior.
RECOUNTED = 2.5
# What experiments say about a direction is averaged over the parent sets that have this
# probability, which bounds its cost.
_LIKELY_SET = 0.004
# A direction with these log odds is certain. The bound keeps the weights finite.
_CERTAIN = 30.0


@dataclass(frozen=True, eq=False)
class Links:
    """The textbook posterior's parent sets: the `parents` of `children`, with their `chances`."""

    children: torch.Tensor
    parents: torch.Tensor
    chances: torch.Tensor
    probs: torch.Tensor
    """The probability of each edge, as [parent, child]."""

    @classmethod
    def of_draws(cls, draws: GraphDraws) -> Links:
        return cls(
            draws.children,
            draws.parents,
            draws.set_counts().double() / len(draws),
            draws.edge_probs(),
        )

    @classmethod
    def of_rows(cls, table: ScoreTable, row_probs: torch.Tensor) -> Links:
        probs = table.edge_sums(row_probs.to(table.device))
        return cls(table.children.cpu(), table.parents.cpu(), row_probs.cpu(), probs.cpu())

    def odds(self, problem: Problem) -> torch.Tensor:
        """Give the log odds of each edge against no link, as [parent, child].

        The two directions of a link share its odds equally, unless constraints, experiments or the
        prior tell them apart. Their evidence counts in full, but makes no direction surer than it
        is in the textbook posterior.
        """
        probs = self.probs
        odds = ((probs + probs.T).clamp(max=1).logit() - RECOUNTED).clamp(LEAST_ODDS, MOST_ODDS)
        textbook = (probs.log() - probs.T.log()).nan_to_num(0).clamp(-_CERTAIN, _CERTAIN)
        lean = self._asymmetries(problem).clamp(textbook.clamp(max=0), textbook.clamp(min=0))
        lean = lean.where(torch.from_numpy(problem.constraints.allowed).T, _CERTAIN)
        return odds + math.log(2) + logsigmoid(lean)

    def _asymmetries(self, problem: Problem) -> torch.Tensor:
        """Give the mean log weight by which each edge beats its reverse, as [parent, child].

        Both ends are given the child's other parents. The two graphs are then Markov equivalent, so
        under a score that ties, observation alone gives 0.
        """
        nodes, likely = problem.nodes, self.chances[:, None] >= _LIKELY_SET
        sets, places = (likely & (self.parents < nodes)).nonzero().unbind(1)
        children, members, chances = self.children[sets], self.parents[sets], self.chances[sets]
        parents = members.gather(1, places[:, None])

        def weights(child: torch.Tensor, parent: torch.Tensor | int) -> torch.Tensor:
            others = members.where(members != parents, parent).sort(1).values
            return problem.log_weights(child, others).cpu()

        forwards = weights(children, parents) - weights(children, nodes)
        backwards = weights(parents[:, 0], children[:, None]) - weights(parents[:, 0], nodes)
        gaps = (forwards - backwards).nan_to_num(0).clamp(-_CERTAIN, _CERTAIN)
        sums, seen = (edge_sums(children, parents, x, nodes) for x in (gaps * chances, chances))
        return ((sums - sums.T) / (seen + seen.T)).nan_to_num(0)
