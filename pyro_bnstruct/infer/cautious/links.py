"""What cautious directions take from the textbook posterior: the odds of each link.

On a few variables that posterior is summed exactly. On more, each node's links are read from the
exact posterior of its neighbourhood (after Niinimäki and Parviainen, 2012). A variable that is left
out can fake a link, but seldom at both ends, so a link has the smaller of its two probabilities.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn.functional import logsigmoid, pad

from ... import progress
from ...graph.parent_sets import edge_sums, stack_sets
from ...space.constraints import Constraints
from ...space.problem import Problem
from ..exact.sums import SubsetSums
from .local import local_posteriors, scored_sets
from .neighbourhoods import closeness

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
# Up to the first number of variables, one sum over all costs less than one for each. Beyond it, a
# neighbourhood has the second number of members. With ten, benchmark networks lose true links.
WHOLE_TABLE, _NEIGHBOURHOOD = 14, 12
# Neighbourhoods shrink until the sums of all have at most this many terms, but keep so many
# members.
_MOST_TERMS, _FEWEST_MEMBERS = 6e7, 7
# Where scoring would take more than this many units of work, the parents are limited, to no fewer
# than this.
_WORK, _FEWEST_PARENTS = 10.0, 2
# However large their tables, sets of this many parents are listed.
_LEAST_USUAL_LIMIT = 4


@dataclass(frozen=True, eq=False)
class Links:
    """The likely parent sets: the `parents` of `children`, with their `chances`."""

    children: torch.Tensor
    parents: torch.Tensor
    chances: torch.Tensor
    probs: torch.Tensor
    """The probability of each edge, as [parent, child]."""

    @classmethod
    def of(cls, problem: Problem) -> Links:
        """Sum the textbook posterior of the whole table, or of each node's neighbourhood."""
        if problem.nodes > WHOLE_TABLE:
            return cls._of_neighbourhoods(problem)
        table = problem.table(whole_space(problem), 0)
        progress.stage("Weighing the links", 2 * 3**table.nodes)
        row_probs = SubsetSums(table).row_probs()
        likely = row_probs >= _LIKELY_SET
        sets = (own[likely].cpu() for own in (table.children, table.parents, row_probs))
        children, parents, chances = sets
        return cls(children, parents, chances, table.edge_sums(row_probs).cpu())

    @classmethod
    def _of_neighbourhoods(cls, problem: Problem) -> Links:
        nodes, (groups, limit) = problem.nodes, _neighbourhoods(problem)
        # A lagged value has no parents, so its links are read from its children's neighbourhoods.
        modelled, owners = torch.from_numpy(~problem.data.is_given), torch.full((nodes,), -1)
        groups, owners[modelled] = groups[modelled].unique(dim=0, return_inverse=True)
        # Row v has the edges out of v and into v, as v's own neighbourhood sees them.
        outgoing, incoming = torch.full((2, nodes, nodes), math.nan, dtype=torch.float64)
        children, parents, chances = [], [], []
        for number, (table, row_probs) in enumerate(local_posteriors(problem, groups, limit)):
            members, edges = groups[number], table.edge_sums(row_probs)
            own, names = owners[members] == number, pad(members, (0, 1), value=nodes)
            pairs = members[own, None], members
            outgoing[pairs], incoming[pairs] = edges[own], edges.T[own]
            likely = own[table.children] & (row_probs >= _LIKELY_SET)
            children.append(members[table.children[likely]])
            parents.append(names[table.parents[likely]])
            chances.append(row_probs[likely])
        linked = (outgoing + incoming).fmin((outgoing + incoming).T)
        directed = outgoing.nan_to_num(0) + incoming.T.nan_to_num(0)
        probs = (linked * directed / (directed + directed.T)).nan_to_num(0)
        probs = probs.masked_fill(torch.from_numpy(problem.constraints.required), 1)
        return cls(torch.cat(children), stack_sets(parents, nodes), torch.cat(chances), probs)

    @property
    def triangles(self) -> torch.Tensor:
        """The expected number of triangles of links that each node belongs to."""
        linked = self.probs + self.probs.T
        return (linked @ linked * linked).sum(1) / 2

    def odds(self, problem: Problem, weight: float) -> torch.Tensor:
        """Give the log odds of each edge against no link, as [parent, child].

        The link's own log odds are multiplied by `weight`. Its two directions share them equally,
        unless constraints, experiments or the prior tell them apart. Their evidence counts in full,
        but makes no direction surer than it is in the textbook posterior.
        """
        probs = self.probs
        odds = ((probs + probs.T).clamp(max=1).logit() - RECOUNTED).clamp(LEAST_ODDS, MOST_ODDS)
        textbook = (probs.log() - probs.T.log()).nan_to_num(0).clamp(-_CERTAIN, _CERTAIN)
        lean = self._asymmetries(problem).clamp(textbook.clamp(max=0), textbook.clamp(min=0))
        lean = lean.where(torch.from_numpy(problem.constraints.allowed).T, _CERTAIN)
        return weight * odds + math.log(2) + logsigmoid(lean)

    def _asymmetries(self, problem: Problem) -> torch.Tensor:
        """Give the mean log weight by which each edge beats its reverse, as [parent, child].

        Both ends are given the child's other parents. The two graphs are then Markov equivalent, so
        under a score that ties, observation alone gives 0. What shifts add is discounted where the
        rows drift, as the score itself takes them in full.
        """
        nodes = problem.nodes
        sets, places = (self.parents < nodes).nonzero().unbind(1)
        children, members, chances = self.children[sets], self.parents[sets], self.chances[sets]
        parents = members.gather(1, places[:, None])

        def gaps_in(weigh: Callable[[torch.Tensor, torch.Tensor], torch.Tensor]) -> torch.Tensor:
            def weights(child: torch.Tensor, parent: torch.Tensor | int) -> torch.Tensor:
                return weigh(child, members.where(members != parents, parent).sort(1).values).cpu()

            forwards = weights(children, parents) - weights(children, nodes)
            backwards = weights(parents[:, 0], children[:, None]) - weights(parents[:, 0], nodes)
            return forwards - backwards

        gaps = gaps_in(problem.log_weights)
        if problem.data.may_differ and (effects := problem.data.design_effects):
            worth = torch.tensor([effects.worth_of_shifts(node) for node in range(nodes)])
            gaps -= (1 - worth[children].minimum(worth[parents[:, 0]])) * gaps_in(
                problem.shifts.gains
            )
        gaps = gaps.nan_to_num(0).clamp(-_CERTAIN, _CERTAIN)
        sums, seen = (edge_sums(children, parents, x, nodes) for x in (gaps * chances, chances))
        return ((sums - sums.T) / (seen + seen.T)).nan_to_num(0)


def whole_space(problem: Problem) -> Constraints:
    """Choose the parent sets of a table that is summed as a whole: all, unless scoring is slow."""
    space, limit = problem.widest_space, problem.nodes
    while (
        limit > _FEWEST_PARENTS and sum(space.set_counts()) * problem.work > problem.effort * _WORK
    ):
        space = space.limited(limit := limit - 1, np.zeros(problem.nodes, bool))
    return space


def usual_limit(problem: Problem) -> int:
    """Count the parents that a typical node can have before its table has more cells than rows.

    Larger tables are slow to count, and seldom matter.
    """
    data = problem.data
    states = problem.score.coding(data, data.all_rows).states[: problem.nodes]
    members = math.log(max(data.total, 2)) / (float(states.log().mean()) + 1e-9)
    return max(_LEAST_USUAL_LIMIT, int(min(members - 1, problem.nodes)))


def _neighbourhoods(problem: Problem) -> tuple[torch.Tensor, int]:
    """Choose each node's neighbourhood, as [nodes, size] ascending members, and a parent limit."""
    nodes, needed = problem.nodes, int(problem.constraints.required.sum(0).max()) + 1
    size = int(math.log(problem.effort * _MOST_TERMS / nodes, 3))
    size = min(max(size, _FEWEST_MEMBERS), _NEIGHBOURHOOD)
    merits = closeness(problem, size - 1).fill_diagonal_(math.inf)
    groups = merits.argsort(dim=1, descending=True, stable=True)[:, :size].sort(1).values
    limit = min(size - 1, int(problem.widest_space.limits.max()), max(usual_limit(problem), needed))
    while limit > max(_FEWEST_PARENTS, needed):
        if nodes * scored_sets(problem, size, limit) * problem.work <= problem.effort * _WORK:
            break
        limit -= 1
    return groups, limit
