"""Rules that improve a tuning, given what the chains did under it. No chain moves here."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch

from ...space.table import ScoreTable
from . import thresholds
from .chains import Chains
from .chances import row_chances
from .jumps import jumps_between
from .ladder import evenly_spaced
from .moves.base import Move
from .orders.sums import OrderSums
from .precision import EdgePrecision
from .scan import Scan
from .shortlists import Shortlists
from .tuning import JUMP, Tuning


def first_tuning(table: ScoreTable, moves: Mapping[str, tuple[Move, float]]) -> Tuning:
    """Tune to the parents that each node would choose if there were no cycles to avoid."""
    shares = torch.cat([table.log_weights[table.rows(v)].softmax(0) for v in range(table.nodes)])
    shortlists = Shortlists.of(table, shares.float(), thresholds.SHORTLIST_LENGTH)
    return Tuning(moves, np.ones(1), Scan.along(table.edge_sums(shares)), shortlists)


def boiling_point(table: ScoreTable) -> float:
    """Find an inverse temperature at which even strong parent sets gain only a few nats."""
    best = table.log_weights[list(table.starts[:-1])]
    gains = best - table.log_weights[table.sparsest_graph()]
    strong = 1e-9 + float(gains.quantile(thresholds.STRONG_QUANTILE))
    return min(thresholds.COLDEST_START, thresholds.BOILING_NATS / strong)


def with_shortlists_for(tuning: Tuning, table: ScoreTable, chains: Chains, beta: float) -> Tuning:
    """Refill the shortlists with the parent sets that these chains are likely to take at `beta`."""
    if tuning.shortlists.complete:
        return tuning
    chances = row_chances(table, chains, beta).lerp_(
        tuning.shortlists.chances, thresholds.CHANCE_MEMORY
    )
    return replace(tuning, shortlists=Shortlists.of(table, chances, tuning.shortlists.length))


def looking_at_edges(tuning: Tuning, table: ScoreTable, chains: Chains) -> Tuning:
    """Turn the scan towards the edges that the chains have at present."""
    return replace(tuning, scan=tuning.scan.turned(_edges(table, chains), thresholds.SCAN_MEMORY))


def looking_at_imprecise_edges(
    tuning: Tuning, table: ScoreTable, chains: Chains, found: EdgePrecision
) -> Tuning:
    """Turn the scan towards the edges on which the ladders disagree."""
    variance = found.se.nan_to_num(0) ** 2
    need = variance / (variance.max() + 1e-12)
    heated = len(tuning.betas) > 1 and tuning.order_sums is None
    presence = thresholds.PRESENCE_HEATED if heated else thresholds.PRESENCE_COLD
    need += presence * _edges(table, chains)
    return replace(tuning, scan=tuning.scan.turned(need, thresholds.SCAN_MEMORY))


def retuned(tuning: Tuning, chains: Chains, found: EdgePrecision) -> Tuning:
    """Update the scan and the shortlists after a round that ended at these chains."""
    tuning = looking_at_imprecise_edges(tuning, chains.table, chains, found)
    return with_shortlists_for(tuning, chains.table, chains, 1)


def _edges(table: ScoreTable, chains: Chains) -> torch.Tensor:
    return table.edge_shares(chains.rows).cpu()


def with_jumps(
    tuning: Tuning, table: ScoreTable, graphs: torch.Tensor, found: EdgePrecision
) -> Tuning:
    """Add jumps between these graphs, across the edges on which the chains are stuck."""
    if table.nodes <= thresholds.CHEAP_ORDER_NODES or "block" not in tuning.moves:
        return tuning
    stuck = (found.r_hat > thresholds.TRAPPED_R_HAT) | (found.dissent >= thresholds.LONE_DISSENT)
    if not stuck.any():
        return tuning
    jumps = jumps_between(table, graphs, stuck.any(0), tuning.jumps)
    return tuning if jumps is None else replace(tuning, jumps=jumps, own_steps={JUMP: 1})


def with_orders(tuning: Tuning, table: ScoreTable) -> Tuning | None:
    """Add moves of orders, which sum over each node's likeliest parents.

    The result is None if there are too many nodes, or no room for the required parents.
    """
    nodes, required = table.nodes, table.sparsest_graph()
    if nodes > thresholds.MOST_ORDER_NODES:
        return None
    merit = table.edge_sums(tuning.shortlists.chances.double() + 1e-30).T
    size = min(int((merit > 0).sum(1).max()), (thresholds.ORDER_CELLS // nodes).bit_length() - 1)
    if size < max(1, int(table.sizes[required].max())):
        return None
    # A child may have to become a parent, so an edge counts in both directions.
    merit = (merit + merit.T).where(merit > 0, 0)
    merit = merit + thresholds.REQUIRED_MERIT * table.edge_shares(required[None]).T
    merits, candidates = merit.topk(size)
    return replace(tuning, order_sums=OrderSums(table, candidates.where(merits > 0, nodes)))


def has_few_candidates(table: ScoreTable) -> bool:
    possible = table.edge_sums(torch.ones_like(table.scores)) > 0
    return bool(possible.sum(0).max() <= thresholds.FEW_CANDIDATES)


def respaced(tuning: Tuning, swap_rates: np.ndarray) -> Tuning:
    """Choose the number and spacing of the levels so that swaps are rejected at the target rate."""
    rejections = 1 - swap_rates
    levels = 1 + math.ceil(rejections.sum() / thresholds.SWAP_REJECTION)
    levels = min(max(levels, thresholds.FEWEST_LEVELS), thresholds.MOST_LEVELS)
    return replace(tuning, betas=evenly_spaced(tuning.betas, rejections, levels))


def hotter(tuning: Tuning, table: ScoreTable) -> Tuning:
    """Add levels at the hot end of a ladder, unless it is at the boiling point already."""
    hottest, levels = tuning.betas[-1], thresholds.FIRST_LEVELS - 1
    if hottest <= boiling_point(table) or len(tuning.betas) + levels > thresholds.MOST_LEVELS:
        return tuning
    added = hottest * np.geomspace(1, thresholds.FIRST_HOTTEST, levels)[1:]
    return replace(tuning, betas=np.append(tuning.betas, added))
