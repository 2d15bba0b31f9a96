"""Pairs of parents that act only together, so that neither edge alone improves the score.

Moments of the data nominate some triples of variables, and the score judges them.
"""

from __future__ import annotations

import math

import numpy as np
import torch

from .. import progress
from ..data.dataset import Dataset
from .problem import Problem

# Each screen nominates this many triples for each variable, and a child keeps at most this many
# pairs as candidates. They bound the cost of scoring, and the growth of the space.
_NOMINEES, _KEPT_PAIRS = 16, 2
# The screen for interactions costs the cube of the columns times the rows. Beyond this many
# products, it uses a subsample of the rows. Fewer rows than this would hide even a strong
# interaction, so the rarest states of labels are left out first.
_MOST_PRODUCTS, _FEWEST_ROWS = 3e12, 300
# An interaction that this many rows do not show is too weak to matter.
_MOST_ROWS = 200_000
# No screen is needed where all triples can be scored in this many units of work.
_ALL_TRIPLES_WORK = 0.1
# Only closely correlated columns can cancel, so each is paired with this many of its closest.
_CLOSEST = 4


def joint_parents(problem: Problem, allowed: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Find pairs of `allowed` parents that improve a child's score more together than apart.

    Pairs that are both `chosen` already are skipped. The result, like the arguments, is a mask of
    edges with row = parent.
    """
    nodes, triples = problem.nodes, _nominated(problem)
    nominees = np.concatenate([triples[:, order] for order in ([0, 1, 2], [1, 0, 2], [2, 0, 1])])
    edges = nominees[:, 1:], nominees[:, :1]
    parent_sets = torch.from_numpy(nominees[allowed[edges].all(1) & ~chosen[edges].all(1)])

    def weights(*places: int) -> torch.Tensor:
        parents = torch.nn.functional.pad(parent_sets[:, list(places)], (0, 1), value=nodes)
        return problem.log_weights(parent_sets[:, 0], parents).cpu()

    with progress.shown(False):
        neither, first, second, both = weights(), weights(1), weights(2), weights(1, 2)
    gains = both - torch.stack([neither, first, second, first + second - neither]).amax(0)
    joint, room = np.zeros_like(chosen), np.full(nodes, _KEPT_PAIRS)
    for child, *pair in parent_sets[gains > 0][gains[gains > 0].argsort(descending=True)].tolist():
        joint[pair, child] |= room[child] > 0
        room[child] -= 1
    return joint


def _nominated(problem: Problem) -> torch.Tensor:
    """List the triples of variables to judge, as ascending [triples, 3]: all, if they are few."""
    nodes = problem.nodes
    if 3 * math.comb(nodes, 3) * problem.work <= _ALL_TRIPLES_WORK:
        return torch.combinations(torch.arange(nodes), 3)
    columns, owners, labelled = _columns(problem.data.only_nodes, problem.effort * _MOST_PRODUCTS)
    progress.stage("Screening pairs of parents", nodes)
    found = [_cancelling(columns, owners), _interacting(columns[labelled], owners[labelled])]
    triples = torch.cat(found).cpu().sort(1).values.unique(dim=0)
    return triples[(triples.diff(dim=1) > 0).all(1)]


def _columns(data: Dataset, products: float) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Code a subsample of the rows as columns that are orthonormal within each variable.

    Returns:
        The values, of shape [columns, rows], the variable of each column, and a mask of the columns
        that belong to labels.
    """
    widths = [max(1, len(v.states) - 1) if v.labelled else 1 for v in data.variables]
    widest, most = max(widths), (products / _FEWEST_ROWS) ** (1 / 3)
    while widest > 1 and np.minimum(widths, widest).sum() > most:
        widest -= 1
    size = min(_MOST_ROWS, math.ceil(products / float(np.minimum(widths, widest).sum()) ** 3))
    picks = np.random.default_rng(0).choice(data.total, min(size, data.total), replace=False)
    rows = torch.searchsorted(data.counts.cumsum(0), data.counts.new_tensor(picks), right=True)
    parts, owners, labelled = [], [], []
    for node, (variable, values) in enumerate(
        zip(data.variables, data.values[rows].T, strict=True)
    ):
        states, counts = values.unique(return_counts=True)
        if is_label := variable.labelled or len(states) <= 2:
            commonest = states[counts.argsort(descending=True, stable=True)[:-1][:widest]]
            own = (values[:, None] == commonest).double()
        else:
            own = values[:, None]
        parts.append(torch.linalg.qr(own - own.mean(0)).Q.T)
        owners += [node] * own.shape[1]
        labelled += [is_label] * own.shape[1]
    return torch.cat(parts), rows.new_tensor(owners), rows.new_tensor(labelled).bool()


def _cancelling(columns: torch.Tensor, owners: torch.Tensor) -> torch.Tensor:
    """Nominate, for each column, the pairs that explain more of it together than apart.

    Statisticians call this suppression. The result lists variables, with the shape [triples, 3].
    """
    if len(columns) < 3:
        return owners.new_empty(0, 3)
    correlations = columns @ columns.T
    second = correlations.abs().fill_diagonal_(0).topk(min(_CLOSEST, len(columns))).indices
    first, second = (
        torch.arange(len(columns)).to(second).repeat_interleave(second.shape[1]),
        second.flatten(),
    )
    a, b, between = correlations[:, first], correlations[:, second], correlations[first, second]
    surplus = (a**2 + b**2 - 2 * a * b * between) / (1 - between**2 + 1e-12) - a**2 - b**2
    best = surplus.topk(min(_NOMINEES, len(first))).indices
    triples = (owners[:, None].expand_as(best), owners[first[best]], owners[second[best]])
    return torch.stack(triples, 2).flatten(0, 1)


def _interacting(columns: torch.Tensor, owners: torch.Tensor) -> torch.Tensor:
    """Nominate, for each variable, the pairs of later ones that interact with it most.

    They are ranked by the standardised chi-square of the three-way interaction. The result lists
    variables, with the shape [triples, 3].
    """
    variables, places, widths = owners.unique_consecutive(return_inverse=True, return_counts=True)
    columns, ends = (columns * columns.shape[1] ** 0.5).float(), widths.cumsum(0).tolist()
    found = [owners.new_empty(0, 3)]
    for place, end in enumerate(ends[:-2]):
        later, whose, rest = columns[end:], places[end:] - place - 1, widths[place + 1 :]
        own = columns[end - int(widths[place]) : end]
        squares = sum(((later * column) @ later.T).square_() for column in own) / columns.shape[1]
        assert isinstance(squares, torch.Tensor)
        for _ in range(2):
            squares = squares.new_zeros(len(rest), squares.shape[1]).index_add_(0, whose, squares).T
        freedom = len(own) * rest.outer(rest)
        best = (
            ((squares - freedom) / freedom.sqrt())
            .triu_(1)
            .flatten()
            .topk(min(_NOMINEES, len(rest)))
            .indices
        )
        pairs = variables[place + 1 + torch.stack([best // len(rest), best % len(rest)], 1)]
        found.append(torch.nn.functional.pad(pairs, (1, 0), value=int(variables[place])))
        progress.advance()
    return torch.cat(found)
