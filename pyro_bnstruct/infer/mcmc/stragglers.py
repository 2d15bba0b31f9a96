"""Chains that froze in modes of negligible weight."""

from __future__ import annotations

import torch

from ...space.table import ScoreTable
from . import thresholds
from .run import ChainRun
from .state import State


def contenders(table: ScoreTable, graphs: torch.Tensor) -> torch.Tensor:
    """Mark the chains of [draws, chains, nodes] graphs whose mode is not far below the best."""
    log_weights = table.log_weights[graphs[len(graphs) // 2 :]].sum(2)
    heights = log_weights.mean(0)
    noise = thresholds.OUTCLASSED_DEVIATIONS * log_weights.std(0).median()
    return heights >= heights.max() - thresholds.OUTCLASSED_NATS - noise


def rugged(run: ChainRun, table: ScoreTable) -> bool:
    """Say whether so few chains found the best mode that orders should look for a better one."""
    share = float(contenders(table, run.cold_graphs()).double().mean())
    if table.nodes <= thresholds.CHEAP_ORDER_NODES:
        return share < 1
    return table.nodes <= thresholds.MOST_ORDER_NODES and share < thresholds.RUGGED_BELOW


def recalled(run: ChainRun, table: ScoreTable) -> State | None:
    """Restart the chains in modes of negligible weight from copies of the others.

    The result is None if there are no such chains, or if too few others found the best mode.
    """
    contending = contenders(table, run.cold_graphs())
    if not thresholds.LEAST_CONTENDERS <= contending.double().mean() < 1:
        return None
    graphs = run.state.graphs.clone()
    models = graphs[contending]
    graphs[~contending] = models[torch.arange(len(graphs) - len(models)) % len(models)]
    return State.at(table, graphs)
