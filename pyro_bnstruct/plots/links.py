"""The picture of a posterior's likely links, with a head on those whose direction is sure."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import networkx as nx

from ..checks import node_index, real_number, whole_number
from ..graph.dag import DAG, Edge
from ..posterior.directions import CONSTRAINT, EXPERIMENT, OBSERVATION, SHIFT
from ..posterior.posterior import GraphPosterior
from ..posterior.structure import SURE
from .canvas import BLUE, GREY, NOT_CONVERGED, VERMILION
from .drawing import Stroke, box_widths, draw_graph
from .free_layout import free_layout
from .layout import layered

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FIRM = Stroke("experiment or constraint")
_ARROWS = {
    CONSTRAINT: _FIRM,
    EXPERIMENT: _FIRM,
    SHIFT: Stroke("shift between conditions", BLUE, hollow=True),
    OBSERVATION: Stroke("observation alone", VERMILION, hollow=True),
}
_OPEN = Stroke("direction open", GREY, arrow=False)
_UNSURE = Stroke("link not sure (its probability)", GREY, "dashed", arrow=False)
# The work of annealing grows with the square of the number of links. Beyond this many, it would
# take more than some seconds, so the nodes are put in layers.
_MOST_ANNEALED_LINKS = 150


def consensus(
    posterior: GraphPosterior,
    threshold: float = 0.5,
    *,
    focus: str | None = None,
    steps: int = 1,
    ax: Axes | None = None,
) -> Axes:
    """Draw a posterior's likely links, and those of their directions that are sure.

    A link has a hollow head if the arrow has a probability above 0.9. It has a filled head if an
    experiment or a constraint makes its direction that sure, given the link. A link whose own
    probability is at most 0.9 is dashed, and shows that number where there is room. If the run did
    not converge, the picture says so.

    Args:
        posterior: the result of `learn`.
        threshold: the probability of presence that a link must exceed.
        focus: a variable, such as an outcome. Only its neighbourhood is drawn.
        steps: how many links away from `focus` a drawn variable may be.
        ax: the axes to draw on. By default, those of a new figure, which is as large as needed.

    Example:
        >>> data = bns.datasets.asia().simulate(500, seed=0)[["smoke", "lung", "bronc", "dysp"]]
        >>> posterior = bns.learn(data, method="exact", seed=0)
        >>> ax = bns.plots.consensus(posterior, threshold=0.8)
        >>> ax = bns.plots.consensus(posterior, focus="dysp")
    """
    steps, strokes = whole_number("steps", steps), link_strokes(posterior, threshold)
    nodes, caption = list(posterior.nodes), ""
    if focus is not None:
        node_index(nodes, focus, "focus")
        skeleton = nx.Graph([*strokes, (focus, focus)])
        near = nx.single_source_shortest_path_length(skeleton, focus, steps)
        caption = f"The neighbourhood holds {len(near)} of {len(nodes)} variables."
        nodes = [node for node in nodes if node in near]
        strokes = {link: stroke for link, stroke in strokes.items() if set(link) <= near.keys()}

    labels = {node: node for node in nodes}
    if len(strokes) <= _MOST_ANNEALED_LINKS:
        arrows = {link for link, stroke in strokes.items() if stroke.arrow}
        layout = free_layout(box_widths(labels), list(strokes), arrows)
    else:
        layout = layered(DAG(nodes, []), box_widths(labels), list(strokes))
    return draw_graph(
        layout,
        labels,
        strokes,
        ax,
        marked=[] if focus is None else [focus],
        legend=legend_of(strokes),
        warning="" if posterior.converged else NOT_CONVERGED,
        caption=caption,
    )


def link_strokes(posterior: GraphPosterior, threshold: float) -> dict[Edge, Stroke]:
    """Style each link whose probability of presence exceeds the threshold."""
    threshold = real_number("threshold", threshold, zero=True, below=1)
    table = posterior.directions(threshold)
    return {
        (parent, child): _stroke(presence, direction, basis)
        for parent, child, presence, direction, basis in table.itertuples(index=False)
        if presence > threshold
    }


def legend_of(strokes: Mapping[Edge, Stroke]) -> list[Stroke]:
    """List the kinds of link that occur, in a fixed order."""
    kinds = {stroke.kind for stroke in strokes.values()}
    legend = [look for look in dict.fromkeys([*_ARROWS.values(), _OPEN]) if look.kind in kinds]
    return legend + [_UNSURE] * any(stroke.text for stroke in strokes.values())


def _stroke(presence: float, direction: float, basis: str) -> Stroke:
    # An unsure link may show only in the graphs that have one order, and then seems to have a
    # direction. So that counts only if something other than the fit tells it.
    chance = direction if _ARROWS[basis] is _FIRM else presence * direction
    look = _ARROWS[basis] if chance > SURE else _OPEN
    if presence > SURE:
        return look
    return replace(look, dashes=_UNSURE.dashes, width=0.9, text=f"{presence:.2f}")
