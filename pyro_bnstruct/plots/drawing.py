"""The drawing of a graph as labelled boxes and styled edges."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..graph.dag import Edge
from .canvas import GREY, INK, ORANGE, PALE, PLAIN_TEXT, VERMILION, axes, text_width
from .geometry import BOX_HEIGHT, Layout, along, cuts_box, overlap

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FONT_SIZE = 9
# These are in inches: the space beside a name in its box, the outer margin, the height of a line of
# a caption or of the legend, and the width of a sample in the legend with its spacing.
_PADDING, _MARGIN, _LINE, _SAMPLE = 0.1, 0.2, 0.22, 0.65
# These are an arrowhead's length and half width, and half the size of an edge's number.
_HEAD_LENGTH, _HEAD_WIDTH, _HALF_NUMBER = 0.12, 0.04, np.array([0.14, 0.07])
# A number is tried at these shares of its edge's length, from the middle outwards.
_NUMBER_PLACES = np.array(sorted(np.linspace(0.1, 0.9, 33), key=lambda share: abs(share - 0.5)))


@dataclass(frozen=True)
class Stroke:
    """The style of one edge. `kind` is its entry in the legend, and `text` is printed on it."""

    kind: str = ""
    color: str = INK
    dashes: str = "solid"
    width: float = 1.3
    arrow: bool = True
    hollow: bool = False
    text: str = ""


def box_widths(labels: Mapping[str, str]) -> dict[str, float]:
    """Measure the box that each node's label needs, in inches."""
    return {node: text_width(text, _FONT_SIZE) + 2 * _PADDING for node, text in labels.items()}


def draw_graph(
    layout: Layout,
    labels: Mapping[str, str],
    strokes: Mapping[Edge, Stroke],
    ax: Axes | None,
    *,
    marked: Collection[str] = (),
    legend: Sequence[Stroke] = (),
    warning: str = "",
    caption: str = "",
) -> Axes:
    """Draw each node's label in a box, and each edge in the style that `strokes` gives it.

    The `marked` nodes are highlighted. The `warning` and the `caption` stand above the graph, and
    the `legend` below it. All are inside the axes, so that no figure can crop them.
    """
    from matplotlib.patches import FancyBboxPatch

    centers = np.array([layout.centers[node] for node in labels]).reshape(-1, 2)
    half = np.array([(w / 2, BOX_HEIGHT / 2) for w in box_widths(labels).values()]).reshape(-1, 2)
    points = np.concatenate([centers - half, centers + half, *layout.routes.values()])
    low, high = points.min(0) - _MARGIN, points.max(0) + _MARGIN

    headings = [(text, color) for text, color in [(warning, VERMILION), (caption, INK)] if text]
    entry = max((_SAMPLE + text_width(stroke.kind, _FONT_SIZE) for stroke in legend), default=1)
    needed = [entry, *(text_width(text, _FONT_SIZE) + 2 * _MARGIN for text, _ in headings)]
    spare = max(0, max(needed) - (high - low)[0]) / 2
    columns = max(1, int(((high - low)[0] + 2 * spare) / entry))
    low -= spare, _LINE * np.ceil(len(legend) / columns)
    high += spare, _LINE * len(headings)
    ax, size = _fitted_axes(ax, low, high)

    centered: dict[str, Any] = {"ha": "center", "va": "center", "size": size, "zorder": 4}
    centered |= PLAIN_TEXT
    for line, (text, color) in enumerate(headings):
        ax.text((low + high)[0] / 2, high[1] - (line + 0.7) * _LINE, text, c=color, **centered)
    for (node, label), center, own in zip(labels.items(), centers, half, strict=True):
        chosen = node in marked
        look: dict[str, Any] = {"fc": ORANGE, "ec": INK} if chosen else {"fc": PALE, "ec": GREY}
        shape = "square,pad=0" if chosen else "round,pad=0,rounding_size=0.06"
        left, bottom = center - own
        ax.add_patch(
            FancyBboxPatch((left, bottom), 2 * own[0], 2 * own[1], shape, zorder=3, **look)
        )
        ax.text(center[0], center[1], label, **centered)
    for edge, route in layout.routes.items():
        _draw_edge(ax, route, strokes[edge])
    backing = {"fc": "white", "ec": "none", "pad": 0.5}
    for edge, (x, y) in _number_places(layout, strokes, centers, half).items():
        ax.text(x, y, strokes[edge].text, bbox=backing, **centered).set_fontsize(0.8 * size)
    if legend:
        _draw_legend(ax, legend, columns, size)
    return ax


def _fitted_axes(ax: Axes | None, low: np.ndarray, high: np.ndarray) -> tuple[Axes, float]:
    """Set up axes that show this region, and find the font size that suits their scale."""
    width, height = high - low
    given, ax = ax is not None, axes(ax, width + 0.1, height + 0.1)
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")
    ax.set_axis_off()
    # In axes that the caller made smaller than the layout, the text shrinks with the boxes.
    room = np.multiply(ax.get_position(original=True).size, ax.figure.bbox.size) / ax.figure.dpi
    return ax, _FONT_SIZE * (min(1, float(np.min(room / (width, height)))) if given else 1)


def _draw_edge(ax: Axes, route: np.ndarray, stroke: Stroke) -> None:
    from matplotlib.patches import Polygon

    if stroke.arrow:
        tip, step = route[-1], route[-1] - route[-2]
        x, y = heading = step / np.hypot(*step)
        base, side = tip - _HEAD_LENGTH * heading, _HEAD_WIDTH * np.array([-y, x])
        look: dict[str, Any] = {"ec": stroke.color, "fc": _head_color(stroke), "zorder": 3.5}
        ax.add_patch(Polygon([tip, base + side, base - side], lw=1, **look))
        route = np.vstack([route[:-1], tip - min(_HEAD_LENGTH, np.hypot(*step)) * heading])
    ax.plot(*route.T, c=stroke.color, ls=stroke.dashes, lw=stroke.width)


def _head_color(stroke: Stroke) -> str:
    return "white" if stroke.hollow else stroke.color


def _number_places(
    layout: Layout, strokes: Mapping[Edge, Stroke], centers: np.ndarray, half: np.ndarray
) -> dict[Edge, np.ndarray]:
    """Find a place on each edge for its text, clear of the boxes, the heads and the other texts.

    A place that no other edge passes is preferred. A text without any place is left out.
    """
    routes, places = layout.routes, {}
    tips = np.array([routes[edge][-1] for edge in routes if strokes[edge].arrow]).reshape(-1, 2)
    centers, half = np.vstack([centers, tips]), np.vstack([half, np.full_like(tips, _HEAD_LENGTH)])
    for edge in (edge for edge in routes if strokes[edge].text):
        tried = along(routes[edge], _NUMBER_PLACES)[:, None]
        tried = tried[~overlap(tried, centers, half + _HALF_NUMBER).any(1)]
        segments = [np.stack([r[:-1], r[1:]]) for other, r in routes.items() if other != edge]
        starts, ends = np.concatenate([np.zeros((2, 0, 2)), *segments], 1)
        if len(tried):
            places[edge] = tried[cuts_box(starts, ends, tried, _HALF_NUMBER).sum(1).argmin(), 0]
            centers, half = np.vstack([centers, places[edge]]), np.vstack([half, _HALF_NUMBER])
    return places


def _draw_legend(ax: Axes, strokes: Sequence[Stroke], columns: int, size: float) -> None:
    from matplotlib.lines import Line2D

    lines = [
        Line2D(
            [],
            [],
            c=stroke.color,
            ls=stroke.dashes,
            marker=">" if stroke.arrow else "",
            mfc=_head_color(stroke),
            label=stroke.kind,
        )
        for stroke in strokes
    ]
    ax.legend(
        handles=lines, ncols=columns, loc="lower center", frameon=False, fontsize=size, borderpad=0
    )
