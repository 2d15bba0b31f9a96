"""The few variables among which each node's links are judged."""

from __future__ import annotations

import math

import torch

from ... import progress
from ...space.pairs import joint_parents
from ...space.problem import Problem

# After its first step, forward selection weighs this many further parents of each node: those that
# gain most alone. That bounds its cost on a wide table.
_MOST_OPTIONS = 64


def closeness(problem: Problem, steps: int) -> torch.Tensor:
    """Rate how much each [node, other] pair belongs in one neighbourhood.

    Forward selection takes so many `steps` towards each node's Markov blanket. The variables that
    it picks for either end come first, with those that gain only as a pair. The rest follow by
    their rank, alone or given that blanket. A pair that can have no link gets minus infinity.
    """
    allowed = problem.widest_space.allowed
    linkable = torch.from_numpy(allowed | allowed.T)
    progress.stage("Choosing neighbours")
    alone, given, picked = _forward_selection(problem, linkable, steps)
    strong = picked.maximum(picked.T) + picked
    pairs = torch.from_numpy(joint_parents(problem, linkable.numpy(), (picked.T > 0).numpy()))
    strong += pairs | pairs.T | torch.from_numpy(problem.constraints.required).T
    rank = _ranks(given).minimum(_ranks(alone) + 0.5)
    return strong.where(strong > 0, -rank).where(linkable, -math.inf)


def _ranks(gains: torch.Tensor) -> torch.Tensor:
    """Rank each node's partners from 0, by the better gain of the two directions."""
    return gains.maximum(gains.T).argsort(dim=1, descending=True, stable=True).argsort(1).double()


def _forward_selection(
    problem: Problem, options: torch.Tensor, steps: int
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Add to each node's parents the one of its `options` that gains most, while any gains.

    Returns:
        Three [node, other] gains in log weight: of the other alone, given the last parents that it
        was tried with, and when it was picked. The last is 0 if it never was.
    """
    nodes = problem.nodes
    everyone, parents = torch.arange(nodes), torch.full((nodes, 1), nodes)
    weights = problem.log_weights(everyone, parents).cpu()
    picked = torch.zeros(nodes, nodes, dtype=torch.float64)
    alone = given = torch.full_like(picked, -math.inf)
    for step in range(steps):
        children, others = options.nonzero(as_tuple=True)
        larger = torch.cat([parents[children], others[:, None]], 1).sort(1).values[:, : step + 1]
        gains = problem.log_weights(children, larger.short()).cpu() - weights[children]
        given = given.index_put((children, others), gains.nan_to_num(-math.inf, 0, -math.inf))
        best, chosen = given.where(options, -math.inf).max(1)
        if step == 0:
            alone, options = given, options & (_ranks(given) < _MOST_OPTIONS)
        best = best.clamp(min=0)
        picked[everyone, chosen] += best
        options = options & (picked == 0) & (best > 0)[:, None]
        if not options.any():
            break
        weights, parents = weights + best, torch.cat([parents, chosen[:, None]], 1)
    return alone, given, picked
