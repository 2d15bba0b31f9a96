"""Pictures of a series: its graph with the lags, a forecast, and a response by horizon."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..checks import unknown
from ..data.frames import as_frame
from ..data.series.timeline import Timeline
from ..models.series.forecast import as_forecast
from ..models.series.history import placed
from ..posterior.posterior import GraphPosterior
from .canvas import BLUE, GREY, INK, NOT_CONVERGED, PLAIN_TEXT, axes
from .drawing import box_widths, draw_graph
from .geometry import BOX_HEIGHT, Layout
from .links import legend_of, link_strokes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# These are in inches: the distance between variables, the gap between steps, and how far an edge
# within the step bulges for each variable that it passes.
_ROW, _GAP, _BULGE = 0.55, 1.5, 0.22
# A curve is drawn through this many points.
_POINTS = 24
# A fan chart shows this many steps of the past for each of the future, and at least so many.
_PAST_PER_STEP, _LEAST_PAST = 4, 24


def dynamic_graph(
    posterior: GraphPosterior, threshold: float = 0.5, *, ax: Axes | None = None
) -> Axes:
    """Draw the likely links of a series, with a row for each variable and time from left to right.

    Links look as they do in `consensus`. An earlier value without any is left out.

    Args:
        posterior: the result of `learn` with `time`.
        threshold: the probability of presence that a link must exceed.
        ax: the axes to draw on. By default, those of a new figure.

    Example:
        >>> rain, noise = np.random.default_rng(0).normal(size=(2, 200))
        >>> data = pd.DataFrame({"day": range(200), "rain": rain, "flow": np.roll(rain, 1) + noise})
        >>> ax = bns.plots.dynamic_graph(bns.learn(data, time="day", method="exact", seed=0))
    """
    timeline, strokes = _timeline(posterior), link_strokes(posterior, threshold)
    places = [*((node, 0) for node in range(timeline.nodes)), *timeline.lagged]
    linked = {name for link in strokes for name in link}
    cells = {
        n: own for n, own in zip(posterior.nodes, places, strict=True) if n in linked or not own[1]
    }
    labels = {name: name for name in cells}
    widths = box_widths(labels)
    pitch, lags = max(widths.values()) + _GAP, sorted({lag for _, lag in cells.values()})
    centers = {
        n: np.array([-pitch * lags.index(lag), -_ROW * row]) for n, (row, lag) in cells.items()
    }

    def side(name: str, sign: int, towards: str) -> np.ndarray:
        """Find a point on a box's left or right border, a little towards the edge's other end."""
        lean = np.tanh((centers[towards] - centers[name])[1] / _ROW / 2) * 0.4 * BOX_HEIGHT
        return centers[name] + [sign * widths[name] / 2, lean]

    routes = {}
    for u, v in strokes:
        if cells[u][1]:
            routes[u, v] = _across(side(u, 1, v), side(v, -1, u), pitch, lags.index(cells[u][1]))
        else:
            reach = max(widths.values()) / 2 + _BULGE * (1 + abs(cells[u][0] - cells[v][0]))
            start, end = side(u, 1, v), side(v, 1, u)
            routes[u, v] = _curve(start, [reach, start[1]], [reach, end[1]], end)
    warning = "" if posterior.converged else NOT_CONVERGED
    layout = Layout(centers, routes)
    return draw_graph(layout, labels, strokes, ax, legend=legend_of(strokes), warning=warning)


def _across(start: np.ndarray, end: np.ndarray, pitch: float, columns: int) -> np.ndarray:
    """Route an edge from so many columns back. It passes those between along a gap of the rows."""
    if columns == 1:
        return np.stack([start, end])
    gap = (np.floor((start + end)[1] / 2 / _ROW) + 0.5) * _ROW
    half = (pitch - _GAP) / 2
    return np.stack([start, [-half - pitch * (columns - 1), gap], [half - pitch, gap], end])


def _curve(*controls: np.ndarray | list[float]) -> np.ndarray:
    """Trace a cubic Bézier curve. Its last piece is long enough to aim an arrowhead."""
    along = np.append(np.linspace(0, 0.9, _POINTS), 1)[:, None]
    weights = np.array([1, 3, 3, 1]) * along ** np.arange(4) * (1 - along) ** np.arange(3, -1, -1)
    return weights @ np.array(controls)


def forecast(
    posterior: GraphPosterior,
    node: str,
    steps: int,
    *,
    unit: Hashable | None = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Draw the end of a series, and a fan of its forecast with the 50% and the 90% interval.

    Args:
        posterior: the result of `learn` with `time`.
        node: the variable, or a row of `GraphPosterior.forecast` such as "wind=north".
        steps: how many steps to look ahead.
        unit: in a panel, the unit to show.
        ax: the axes to draw on. By default, those of a new figure.
        **options: further arguments of `GraphPosterior.forecast`, such as `do` and `history`.

    Example:
        >>> rain, noise = np.random.default_rng(0).normal(size=(2, 200))
        >>> data = pd.DataFrame({"day": range(200), "rain": rain, "flow": np.roll(rain, 1) + noise})
        >>> posterior = bns.learn(data, time="day", method="exact", seed=0)
        >>> ax = bns.plots.forecast(posterior, "flow", 10, do={"rain": [3.0]})
    """
    _timeline(posterior)
    data, history = posterior.dataset, options.pop("history", None)
    assert data.series is not None
    rows, places = placed(data, history := data.series.to_frame() if history is None else history)
    if unit not in places.labels and (unit is not None or len(places.labels) > 1):
        raise unknown("unit", unit, places.labels, "the forecast")
    order = places.order[
        places.units[places.order] == (unit is not None and places.labels.index(unit))
    ]
    rows, places = rows.iloc[order], places.take(order)
    options = {"seed": 0, **options, "history": as_frame(history).iloc[order]}
    times = _drawable(places.take(np.array([-1])).following(steps).keys.times)
    ax = axes(ax, 7, 3.4)
    for level, alpha in ((0.9, 0.2), (0.5, 0.35)):
        table = posterior.forecast(steps, level=level, **options)
        if node not in (names := table.index.unique("variable")):
            raise unknown("variable", node, names, "the forecast")
        own, label = table.xs(node, level="variable"), f"{level:.0%} interval"
        ax.fill_between(
            times, own["lower"], own["upper"], color=BLUE, alpha=alpha, lw=0, label=label
        )
    ax.plot(times, own["mean"], c=BLUE, ls="dashed", marker=".", label="mean")
    shown = slice(-max(_LEAST_PAST, _PAST_PER_STEP * steps), None)
    past, seen = _drawable(places.keys.times), as_forecast(data.variables, rows, node)
    ax.plot(past[shown], seen[shown], c=INK, lw=1, marker=".", ms=3, label="seen")
    ax.set_xlabel(places.keys.names[-1], **PLAIN_TEXT)
    ax.set_ylabel(node if unit is None else f"{node}, {unit}", **PLAIN_TEXT)
    ax.tick_params(axis="x", labelrotation=30)
    ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def _drawable(times: pd.Series | None) -> np.ndarray:
    assert times is not None
    if isinstance(times.dtype, pd.PeriodDtype):
        return times.dt.to_timestamp().to_numpy()
    return (times.dt.total_seconds() if times.dtype.kind == "m" else times).to_numpy()


def effects_by_horizon(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw an impulse response: the effect of a one-step intervention, with its interval, by step.

    Args:
        table: the result of `GraphPosterior.effect` with several horizons.
        ax: the axes to draw on. By default, those of a new figure.

    Example:
        >>> rain, noise = np.random.default_rng(0).normal(size=(2, 200))
        >>> data = pd.DataFrame({"day": range(200), "rain": rain, "flow": np.roll(rain, 1) + noise})
        >>> posterior = bns.learn(data, time="day", method="exact", seed=0)
        >>> table = posterior.effect("flow", do={"rain": bns.Shift(1)}, horizon=range(4), seed=0)
        >>> ax = bns.plots.effects_by_horizon(table)
    """
    if not isinstance(table, pd.DataFrame) or table.index.name != "horizon":
        raise ValueError(
            "effects_by_horizon draws the table that effect(..., horizon=range(k)) returns."
        )
    ax, table = axes(ax, 6.5, 3.4), table.sort_index()
    level = f"{table.attrs['level']:.0%} " if "level" in table.attrs else ""
    ax.axhline(0, c=GREY, lw=0.8)
    ax.fill_between(
        table.index,
        table["lower"],
        table["upper"],
        color=BLUE,
        alpha=0.2,
        lw=0,
        label=f"{level}interval",
    )
    ax.plot(table.index, table["mean"], c=BLUE, marker="o", label="mean")
    ax.locator_params(axis="x", integer=True)
    ax.set_xlabel("steps after the intervention")
    ax.set_ylabel(f"change in {table.attrs.get('quantity', 'the outcome')}", **PLAIN_TEXT)
    ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def _timeline(posterior: GraphPosterior) -> Timeline:
    if (timeline := posterior.dataset.timeline) is None:
        raise ValueError("This picture needs a posterior that was learned with `time`.")
    return timeline
