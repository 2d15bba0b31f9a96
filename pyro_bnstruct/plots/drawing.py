"""The drawing of a graph as labelled boxes and styled edges."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from ..graph.dag import DAG, Edge
from .canvas import GREY, INK, ORANGE, PALE, PLAIN_TEXT, axes
from .layout import Point, layered

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FONT_SIZE = 9
# These are in inches: a letter's width at that font size, a box's height, and the outer margin.
_LETTER, _BOX_HEIGHT, _MARGIN = 0.078, 0.26, 0.25


@dataclass(frozen=True)
class Stroke:
    """The style of one edge. `kind` is its entry in the legend, and `text` is printed on it."""

    kind: str = ""
    color: str = INK
    dashes: str = "solid"
    width: float = 1.3
    arrow: bool = True
    text: str = ""


def draw_graph(
    dag: DAG,
    strokes: Mapping[Edge, Stroke],
    ax: Axes | None,
    marked: Mapping[str, str] | None = None,
) -> Axes:
    """Lay out `dag`, and draw each edge in the style that `strokes` gives it.

    `strokes` may hold further edges than those of `dag`. The nodes in `marked` are highlighted, and
    take the labels that it gives them.
    """
    labels = {node: node for node in dag.nodes} | dict(marked or {})
    widths = {node: 0.2 + _LETTER * len(label) for node, label in labels.items()}
    layout = layered(dag, widths, [edge for edge in strokes if edge not in dag.edges])
    points = [point for route in layout.routes.values() for point in route]
    points += [(x + s * widths[n] / 2, y) for n, (x, y) in layout.centers.items() for s in (-1, 1)]
    low, high = np.min(points, 0) - _MARGIN, np.max(points, 0) + _MARGIN
    kinds = {stroke.kind: stroke for stroke in strokes.values() if stroke.kind}
    # The legend stands inside the axes, below the graph.
    spare = max(0, sum(0.65 + _LETTER * len(kind) for kind in kinds) - (high - low)[0]) / 2
    low, high = np.subtract(low, (spare, 0.3 * bool(kinds))), np.add(high, (spare, 0))
    width, height = high - low
    ax = axes(ax, width + 0.1, height + 0.1)
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")
    ax.set_axis_off()
    # In axes that the caller made smaller than the layout, the text shrinks with the boxes.
    room = np.multiply(ax.get_position(original=True).size, ax.figure.bbox.size) / ax.figure.dpi
    size = _FONT_SIZE * min(1, 1.3 * float(np.min(room / (width, height))))

    from matplotlib.patches import FancyBboxPatch

    for node, (x, y) in layout.centers.items():
        chosen = node in (marked or ())
        corner = (x - widths[node] / 2, y - _BOX_HEIGHT / 2)
        look: dict[str, Any] = {"fc": ORANGE, "ec": INK} if chosen else {"fc": PALE, "ec": GREY}
        shape = "square,pad=0" if chosen else "round,pad=0,rounding_size=0.08"
        ax.add_patch(FancyBboxPatch(corner, widths[node], _BOX_HEIGHT, shape, zorder=3, **look))
        ax.text(x, y, labels[node], ha="center", va="center", size=size, zorder=4, **PLAIN_TEXT)
    for edge, route in _with_ports(layout.routes, widths).items():
        _draw_edge(ax, route, strokes[edge], size)
    if kinds:
        _legend(ax, kinds, size)
    return ax


def _with_ports(
    routes: dict[Edge, list[Point]], widths: dict[str, float]
) -> dict[Edge, list[Point]]:
    """Spread the ends of the edges along the top and the bottom of their boxes."""
    sides: dict[tuple[str, int], list[tuple[float, Edge, int]]] = {}
    for edge, route in routes.items():
        for end, toward in ((0, route[1]), (-1, route[-2])):
            side = 1 if toward[1] > route[end][1] else -1
            sides.setdefault((edge[end], side), []).append((toward[0], edge, end))
    moved = {edge: list(route) for edge, route in routes.items()}
    for (node, side), ends in sides.items():
        for place, (_, edge, end) in enumerate(sorted(ends)):
            x, y = routes[edge][end]
            offset = ((place + 0.5) / len(ends) - 0.5) * 0.9 * widths[node]
            moved[edge][end] = (x + offset, y + side * _BOX_HEIGHT / 2)
    return moved


def _draw_edge(ax: Axes, route: list[Point], stroke: Stroke, size: float) -> None:
    """Draw an edge as Bézier curves through the points of its route, with its head and text."""
    from matplotlib.patches import PathPatch, Polygon
    from matplotlib.path import Path

    (x, y), up = route[-1], np.sign(route[-2][1] - route[-1][1])
    if stroke.arrow:
        head = [(x, y), (x - 0.04, y + 0.1 * up), (x + 0.04, y + 0.1 * up)]
        ax.add_patch(Polygon(head, color=stroke.color, lw=0, zorder=2))
        route = [*route[:-1], (x, y + 0.09 * up)]
    vertices = [route[0]]
    for (x0, y0), (x1, y1) in pairwise(route):
        vertices += [(x0, (y0 + y1) / 2), (x1, (y0 + y1) / 2), (x1, y1)]
    path = Path(vertices, [Path.MOVETO] + [Path.CURVE4] * (len(vertices) - 1))
    ax.add_patch(PathPatch(path, fc="none", ec=stroke.color, ls=stroke.dashes, lw=stroke.width))
    if stroke.text:
        middle = np.mean(route[len(route) // 2 - 1 : len(route) // 2 + 1], 0)
        at = route[len(route) // 2] if len(route) > 2 else middle
        backing = {"fc": "white", "ec": "none", "pad": 0.6}
        ax.text(at[0], at[1], stroke.text, ha="center", va="center", size=0.8 * size, bbox=backing)


def _legend(ax: Axes, kinds: Mapping[str, Stroke], size: float) -> None:
    from matplotlib.lines import Line2D

    lines = [Line2D([], [], c=s.color, ls=s.dashes, label=k) for k, s in sorted(kinds.items())]
    ax.legend(handles=lines, ncols=len(lines), loc="lower center", frameon=False, fontsize=size)
