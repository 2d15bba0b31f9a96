"""Rough probabilities of the parent sets, from the chains' graphs. They fill the shortlists."""

from __future__ import annotations

from functools import reduce

import numpy as np
import torch

from ...graph.paths import inherited
from ...space.table import ScoreTable
from .chains import Chains
from .heated import signatures
from .thresholds import CHANCE_ROWS, CO_PARENT_SHARE, LEAST_CHANCE_CHAINS, LONG_LISTS, NEAR_SHARE


def row_chances(table: ScoreTable, chains: Chains, beta: float) -> torch.Tensor:
    """Estimate how likely the chains are to need each parent set of the table.

    The estimate mixes the share of the chains that have the set, its `_nearness` and, in a long
    table, its probability given the rest of their graphs. The last two reach sets that no chain has
    visited.
    """
    visits = torch.bincount(chains.rows.flatten(), minlength=len(table.scores)).float() / len(
        chains
    )
    if len(visits) > LONG_LISTS * table.nodes:
        visits = _conditional(table, chains, beta).add_(visits) / 2
    return visits.lerp_(_nearness(table, chains), NEAR_SHARE)


def _nearness(table: ScoreTable, chains: Chains) -> torch.Tensor:
    """Favour the sets that consist of a node's neighbours and co-parents in the chains' graphs.

    Such sets lead to other modes, however little they weigh.
    """
    edges = table.edge_shares(chains.rows).float()
    near = (edges + edges.T + CO_PARENT_SHARE * (edges @ edges.T)).clamp_(max=1)
    near = torch.nn.functional.pad(near, (0, 1), value=1).flatten()
    starts = table.children * (table.nodes + 1)
    products = reduce(torch.mul, (near.index_select(0, starts + p) for p in table.parents.T))
    totals = products.new_full((table.nodes,), 1e-30).index_add_(0, table.children, products)
    return products / totals[table.children]


def _conditional(table: ScoreTable, chains: Chains, beta: float) -> torch.Tensor:
    """Average each parent set's probability given the rest of the graph, over some chains."""
    count = min(len(chains), max(LEAST_CHANCE_CHAINS, CHANCE_ROWS // len(table.scores)))
    some = torch.linspace(0, len(chains) - 1, count).long()
    above = _ancestors(chains.parents.cpu()[:, some])
    parts = []
    for node in range(table.nodes):
        below = (above[..., node // 8] >> node % 8 & 1).to(table.device)
        own = table.rows(node)
        cyclic = signatures(table.parents[own], below).T.contiguous().bool()
        logits = (beta * (table.log_weights[own] - table.log_weights[own.start])).float()
        logits = logits.where(~cyclic, -1e30)
        weights = logits.sub_(logits.amax(1, keepdim=True)).clamp_(min=-60).exp_()
        parts.append((1 / count / weights.sum(1)) @ weights)
    return torch.cat(parts)


def _ancestors(slots: torch.Tensor) -> torch.Tensor:
    """Give each node with its ancestors, one bit for each, as [chains, nodes + 1, bytes]."""
    own = np.packbits(np.eye(slots.shape[2], dtype=bool), 1, bitorder="little")
    return inherited(slots, torch.from_numpy(own).repeat(slots.shape[1], 1, 1))
