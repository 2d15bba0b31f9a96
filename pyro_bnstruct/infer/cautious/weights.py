"""The capped weights of parent sets, under which the node orders are drawn.

A parent set is built up one parent at a time, by rising share. Adding the parent u to the earlier
parents E of v gains

    c * (weight(v | E and u) - weight(v | E)) + (1 - c) * odds(u, v),

where `weight` is the real log weight, `odds` is the textbook log odds of the link, and c is the
larger share of u and v. Without experiments, both terms are symmetric in u and v, and Markov
equivalent graphs tie.
"""

from __future__ import annotations

import math
from dataclasses import replace

import torch
from torch.nn.functional import logsigmoid, pad

from ...data.dataset import Dataset
from ...graph.draws import GraphDraws
from ...graph.parent_sets import edge_sums, node_keys
from ...space.problem import Problem
from ...space.table import ScoreTable

# Observation gives a direction the evidence of about this many rows. With more, the sure arrows
# that real tables gain point backwards in time nearly as often as forwards.
TRUSTED_ROWS = 50.0
# A variable that mostly has one value learns little from each row. So it counts this many rows for
# each that has another value, and rare events keep their evidence.
ROWS_PER_RARE_VALUE = 2.0
# The log odds of a link are kept within these bounds. The lower one is the price at which an order
# may always join two variables, as a hidden cause would.
LEAST_ODDS, MOST_ODDS = -4.0, 7.0
# The textbook odds of a link sum over its directions, and the sum over orders would count those
# again. Without this correction, a plain collider would not be sure.
RECOUNTED = math.log(3)
# What experiments say about a direction is averaged over this many graphs, which bounds its cost.
_GRAPHS = 256
# A direction with these log odds is certain. The bound keeps the weights finite.
_CERTAIN = 30.0


def shares(data: Dataset) -> torch.Tensor:
    """Give each node the share of the data's evidence that its directions may use."""
    commonest = data.values.new_tensor(
        [data.all_rows.marginal(node).commonest_share for node in range(len(data.nodes))]
    )
    rows = data.total * (ROWS_PER_RARE_VALUE * (1 - commonest)).clamp(max=1)
    return TRUSTED_ROWS / (TRUSTED_ROWS + rows)


def link_odds(problem: Problem, probs: torch.Tensor, draws: GraphDraws) -> torch.Tensor:
    """Give the log odds of each edge against no link, as [parent, child].

    `probs` and `draws` are the textbook posterior's. The two directions of a link share its odds
    equally, unless constraints, experiments or the prior tell them apart. Their evidence counts in
    full, but makes no direction surer than it is in the textbook posterior.
    """
    odds = ((probs + probs.T).clamp(max=1).logit() - RECOUNTED).clamp(LEAST_ODDS, MOST_ODDS)
    textbook = (probs.log() - probs.T.log()).nan_to_num(0).clamp(-_CERTAIN, _CERTAIN)
    lean = _asymmetries(problem, draws).clamp(textbook.clamp(max=0), textbook.clamp(min=0))
    allowed = torch.from_numpy(problem.constraints.allowed)
    lean = lean.where(allowed.T, _CERTAIN)
    return odds + math.log(2) + logsigmoid(lean)


def _asymmetries(problem: Problem, draws: GraphDraws) -> torch.Tensor:
    """Give the mean log weight by which each drawn edge beats its reverse, as [parent, child].

    Both ends are given the child's other parents. The two graphs are then Markov equivalent, so
    under a score that ties, observation alone gives 0.
    """
    nodes = problem.nodes
    used, counts = draws.set_indices(draws.spread(_GRAPHS)).unique(return_counts=True)
    sets, places = (draws.parents[used] < nodes).nonzero().unbind(1)
    children, members, counts = draws.children[used][sets], draws.parents[used][sets], counts[sets]
    parents = members.gather(1, places[:, None])

    def weights(child: torch.Tensor, parent: torch.Tensor | int) -> torch.Tensor:
        others = members.where(members != parents, parent).sort(1).values
        return problem.log_weights(child, others).cpu()

    forwards = weights(children, parents) - weights(children, nodes)
    backwards = weights(parents[:, 0], children[:, None]) - weights(parents[:, 0], nodes)
    gaps = (forwards - backwards).nan_to_num(0).clamp(-_CERTAIN, _CERTAIN)
    sums, seen = (edge_sums(children, parents, x, nodes) for x in (gaps * counts, counts.double()))
    return (sums - sums.T) / (seen + seen.T).clamp(min=1)


def capped(table: ScoreTable, shares: torch.Tensor, odds: torch.Tensor) -> ScoreTable:
    """Give an unpruned table the capped log weights. Its rows keep their places.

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
    return replace(table, log_weights=weights)
