"""The picture that a notebook shows with a posterior."""

from __future__ import annotations

import base64
import io
from importlib.util import find_spec

from ..posterior.posterior import GraphPosterior
from .links import consensus
from .series import dynamic_graph

# A larger graph takes seconds to lay out, and cannot be read at the width of a cell.
_MOST_VARIABLES = 40


def as_html(posterior: GraphPosterior) -> str:
    """Draw a posterior's graph as an HTML image, or say how to get the picture."""
    if find_spec("matplotlib") is None:
        return "<p>Install matplotlib to see the graph here.</p>"
    if len(posterior.nodes) > _MOST_VARIABLES:
        return "<p>To see a part of this large graph, call plots.consensus with focus=.</p>"
    from matplotlib import pyplot

    ax = (dynamic_graph if posterior.dataset.timeline else consensus)(posterior)
    figure, image = ax.get_figure(), io.BytesIO()
    assert isinstance(figure, pyplot.Figure)
    figure.savefig(image, format="png", bbox_inches="tight")
    pyplot.close(figure)
    source = "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
    return f"<img src='{source}' alt='The graph of the likely links' style='max-width: 100%'>"
