"""Plots with matplotlib. Each draws on `ax`, or on a new figure, and returns the axes."""

from ..posterior.printout import NOTEBOOK_PICTURES
from . import notebook
from .charts import (
    acceptance_rates,
    edge_heatmap,
    ranking,
    score_traces,
    shifts,
    swap_rates,
)
from .effects import effect, effects_by_group
from .explanations import mediation, root_causes
from .fits import observed, response
from .graphs import comparison, graph, intervention
from .links import consensus
from .series import dynamic_graph, effects_by_horizon, forecast

NOTEBOOK_PICTURES.append(notebook.as_html)

__all__ = [
    "acceptance_rates",
    "comparison",
    "consensus",
    "dynamic_graph",
    "edge_heatmap",
    "effect",
    "effects_by_group",
    "effects_by_horizon",
    "forecast",
    "graph",
    "intervention",
    "mediation",
    "observed",
    "ranking",
    "response",
    "root_causes",
    "score_traces",
    "shifts",
    "swap_rates",
]
