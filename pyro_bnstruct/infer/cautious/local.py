"""The exact textbook posterior of a few variables, with all others left out."""

from __future__ import annotations

import math
from collections.abc import Iterator

import torch
from torch.nn.functional import pad

from ... import progress
from ...space.problem import Problem
from ...space.pruning import all_sets
from ...space.table import ScoreTable
from ...threads import in_parallel
from ..exact.sums import SubsetSums

# To bound the memory, groups are scored in batches of about this many parent sets.
_CHUNK = 1 << 20


def local_posteriors(
    problem: Problem, groups: torch.Tensor, limit: int
) -> Iterator[tuple[ScoreTable, torch.Tensor]]:
    """Sum over the graphs of each row of [groups, size] ascending nodes, with `limit` parents.

    Yields:
        For each group, a table whose nodes are the places in the group, and its rows'
        probabilities.
    """
    size = groups.shape[1]
    others = all_sets(size - 1, min(limit, size - 1), groups.device).members.long()
    children = torch.arange(size).repeat_interleave(len(others))
    parents = others.repeat(size, 1)
    parents += parents >= children[:, None]

    def summed(weights: torch.Tensor) -> tuple[ScoreTable, torch.Tensor]:
        rows = weights > -math.inf
        table = ScoreTable.of_rows(children[rows], parents[rows], weights[rows], weights[rows], 0)
        with progress.shown(False):
            return table, SubsetSums(table).row_probs()

    progress.stage("Weighing the links", len(groups))
    for part in groups.split(max(1, _CHUNK // len(children))):
        with progress.shown(False):
            weights = _log_weights(problem, part, children, parents)
        yield from in_parallel(summed, weights)
        progress.advance(len(part))


def scored_sets(problem: Problem, size: int, limit: int) -> int:
    """Count the parent sets that are scored for a group of this size."""
    if problem.ties:
        return sum(math.comb(size, members) for members in range(limit + 2))
    return size * sum(math.comb(size - 1, members) for members in range(limit + 1))


def _log_weights(
    problem: Problem, groups: torch.Tensor, children: torch.Tensor, parents: torch.Tensor
) -> torch.Tensor:
    """Weigh parent sets that are given by their places in each group, as [groups, sets].

    A required parent from outside the group joins every set. Sets that break a constraint get minus
    infinity.
    """
    space, nodes = problem.widest_space, problem.nodes
    names = pad(groups, (0, 1), value=nodes).short()
    heads, members = names[:, children], names[:, parents]
    masks = (1 << parents).where(parents < groups.shape[1], 0).sum(1)
    allowed, required = (
        (
            torch.from_numpy(edges)[groups[:, None], groups[..., None]]
            << torch.arange(groups.shape[1])
        ).sum(2)[:, children]
        for edges in (space.allowed, space.required)
    )
    fits = (masks & ~allowed == 0) & (required & ~masks == 0)
    if space.required.any():
        members = _with_required_outside(problem, groups, children, members)
    fits &= (members < nodes).sum(2) <= torch.from_numpy(space.limits)[heads.long()]

    weights = torch.full(fits.shape, -math.inf, dtype=torch.float64)
    if problem.ties and not space.required.any():
        totals = _set_scores(problem, names, children, parents, masks)
        scores = totals[:, masks | 1 << children] - totals[:, masks]
        prior = problem.prior.log_weights(*(t.to(problem.data.device) for t in (heads, members)))
        return (scores + prior.cpu()).where(fits & ~scores.isnan(), weights)
    return weights.masked_scatter_(fits, problem.log_weights(heads[fits], members[fits]).cpu())


def _with_required_outside(
    problem: Problem, groups: torch.Tensor, children: torch.Tensor, members: torch.Tensor
) -> torch.Tensor:
    nodes, required = problem.nodes, torch.from_numpy(problem.constraints.required).T[groups]
    required.scatter_(2, groups[:, None].expand(-1, groups.shape[1], -1), False)
    outside = torch.arange(nodes).where(required, nodes).sort(2).values
    outside = outside[..., : int(required.sum(2).max())].short()
    return torch.cat([members, outside[:, children]], 2).sort(2).values


def _set_scores(
    problem: Problem,
    names: torch.Tensor,
    children: torch.Tensor,
    parents: torch.Tensor,
    masks: torch.Tensor,
) -> torch.Tensor:
    """Score a complete graph on every subset of each group, as [groups, 2 ** size].

    Where equivalent graphs tie, a parent set scores the difference of two of these. That takes one
    scoring for each subset: of its last member, given the others.
    """
    size, last = names.shape[1] - 1, masks < 1 << children
    heads, members = names[:, children[last]], names[:, parents[last]]
    totals = torch.full((len(names), 1 << size), -math.inf, dtype=torch.float64)
    scores = problem.local(heads.flatten(), members.flatten(0, 1)).cpu().view_as(heads)
    totals[:, 0], totals[:, (masks | 1 << children)[last]] = 0, scores
    for place in range(size):
        totals[:, 1 << place : 2 << place] += totals[:, : 1 << place]
    return totals
