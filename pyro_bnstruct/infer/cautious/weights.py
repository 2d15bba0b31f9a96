"""The capped weights of parent sets, whose graphs supply the orders of the nodes.

A parent set is built up one parent at a time, by rising share. Adding the parent u to the earlier
parents E of v gains

    c * (weight(v | E and u) - weight(v | E)) + (1 - c) * odds(u, v),

where `weight` is the real log weight, `odds` is the textbook log odds of the link, and c is the
larger share of u and v. Without experiments, both terms are symmetric in u and v, and Markov
equivalent graphs tie.
"""

from __future__ import annotations

import math

import torch
from torch.nn.functional import pad

from ... import progress
from ...data.dataset import Dataset
from ...graph.parent_sets import node_keys, parent_set_keys
from ...space.constraints import Constraints
from ...space.problem import Problem
from ...space.table import ScoreTable
from .links import Links

# Observation gives a direction the evidence of about this many rows. With more, the sure arrows
# that real tables gain point backwards in time nearly as often as forwards.
TRUSTED_ROWS = 70.0
# A variable that mostly has one value learns little from each row. So it counts this many rows for
# each that has another value, and rare events keep their evidence.
ROWS_PER_RARE_VALUE = 2.0
# Where clusters of variables nearly determine one another, even those few rows hold hundreds of
# nats, which would orient nearly every link by misfit alone. A table counts as tight once the mean
# variable has this many nats within such a cluster, which the sparse benchmark networks stay well
# below.
TIGHT_NATS = 60.0
# However tight the table, its links keep this much of their log odds.
LEAST_WEIGHT = 0.3


def shares(data: Dataset) -> torch.Tensor:
    """Give each node the share of the data's evidence that its directions may use."""
    commonest = data.values.new_tensor(
        [data.all_rows.marginal(node).commonest_share for node in range(len(data.nodes))]
    )
    rows = data.total * (ROWS_PER_RARE_VALUE * (1 - commonest)).clamp(max=1)
    return TRUSTED_ROWS / (TRUSTED_ROWS + rows)


def capped_table(
    problem: Problem, space: Constraints, links: Links, tolerance: float, closed: bool
) -> ScoreTable:
    """Build the pruned table of the capped weights.

    In a tight table the links' log odds are multiplied by a weight below 1, and the shares by its
    square. That is the same for all variables, because unequal factors would orient arrows.
    """
    table, (sets, _) = problem.table(space, 0), problem.scored_sets(space)
    own_shares, scores = shares(problem.data), []
    weight = _tightness_weight(table, own_shares, links)
    with progress.shown(False):
        odds = links.odds(problem, weight).to(table.device)
    weights = _capped(table, weight**2 * own_shares, odds)
    for node, own in enumerate(sets):
        child = torch.tensor(node, device=table.device)
        rows = table.index.find(parent_set_keys(child, own.members, table.nodes))
        # The capped weights hold the prior, which building a table adds to the scores.
        prior = problem.prior.log_weights(child, own.members)
        scores.append(weights[rows].where(rows >= 0, -math.inf) - prior)
    return ScoreTable.build(sets, scores, problem.prior, tolerance, closed)


def _tightness_weight(table: ScoreTable, shares: torch.Tensor, links: Links) -> float:
    """Compare `TIGHT_NATS` with what the best parents gain, for the nodes in triangles of links."""
    gains = table.scores[list(table.starts[:-1])] - table.scores[table.sparsest_graph()]
    nats = float(((shares * gains).cpu() * links.triangles.clamp(max=1)).mean())
    return max(LEAST_WEIGHT, TIGHT_NATS / max(nats, TIGHT_NATS))


def _capped(table: ScoreTable, shares: torch.Tensor, odds: torch.Tensor) -> torch.Tensor:
    """Give the capped log weight of each row of an unpruned table.

    Required parents come before all others, and add the same to every set.
    """
    nodes, children, parents = table.nodes, table.children, table.parents
    sparsest = table.sparsest_graph()
    rank = pad(shares.argsort(stable=True).argsort(), (0, 1), value=-1).repeat(nodes, 1)
    rank.scatter_(1, table.parents[sparsest], -1)
    last = parents.gather(1, rank[children[:, None], parents].argmax(1, keepdim=True))[:, 0]
    earlier = table.index.find(table.keys - node_keys(nodes, table.device)[0][last])

    share = pad(shares, (0, 1))[last].maximum(shares[children])
    gains = table.log_weights - table.log_weights[earlier]
    gains = share * gains + (1 - share) * pad(odds, (0, 0, 0, 1))[last, children]
    # A set is ruled out if the score rules out the one that it is built on.
    gains = gains.where(earlier >= 0, -math.inf).index_fill_(0, sparsest, 0)
    earlier[sparsest] = sparsest
    weights = gains
    for _ in range(parents.shape[1] - 1):
        weights = gains + weights[earlier]
    return weights
