"""Plots with matplotlib. Each draws on `ax`, or on a new figure, and returns the axes."""

from .charts import (
    acceptance_rates,
    edge_heatmap,
    ranking,
    score_traces,
    shifts,
    swap_rates,
)
from .effects import effect, effects_by_group
from .fits import observed, response
from .graphs import comparison, graph, intervention
from .links import consensus

__all__ = [
    "acceptance_rates",
    "comparison",
    "consensus",
    "edge_heatmap",
    "effect",
    "effects_by_group",
    "graph",
    "intervention",
    "observed",
    "ranking",
    "response",
    "score_traces",
    "shifts",
    "swap_rates",
]
