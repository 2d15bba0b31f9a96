"""Plots that compare a node's fitted mechanism with the data."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING

import numpy as np

from ..checks import node_index, real_number
from ..entry import entry_point
from ..models.executor.outcomes import outcomes
from ..models.executor.request import Request, Seen
from ..models.queries import interval, position_of, quantity_of
from ..posterior.posterior import GraphPosterior
from .canvas import BLUE, GREY, INK, PLAIN_TEXT, axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A plot has about so many histogram bins and points on a curve, and at most so many rows as dots.
_BINS, _POINTS, _SHOWN_ROWS = 30, 15, 2000
# This share of a numeric variable's rows may lie beyond the bins or the curve at either end, so
# that a few outliers do not stretch them.
_TAIL = 0.002


@entry_point
def observed(posterior: GraphPosterior, node: str, *, ax: Axes | None = None) -> Axes:
    """Draw a histogram of a node's held-out values, beside what the model predicts for them.

    This is a posterior predictive check. The node is simulated from the parents of the same rows,
    and each bin shows the median and the central 90% of its simulated shares.

    Args:
        posterior: the result of `learn`.
        node: the variable to check.
        ax: the axes to draw on. By default, those of a new figure.

    Example:
        >>> data = bns.datasets.asia().simulate(500, seed=0)[["smoke", "lung", "bronc", "dysp"]]
        >>> posterior = bns.learn(data, method="exact", seed=0)
        >>> ax = bns.plots.observed(posterior, "dysp")
    """
    position = node_index(posterior.nodes, node, "the plot")
    if (found := posterior.checker().held_out(position)) is None:
        raise ValueError(
            f"Too few rows show {node!r} varying by itself to compare it with a model."
        )
    variable, values = found.cpd.variables[position], found.values.numpy()
    low, high = np.quantile(values, [_TAIL, 1 - _TAIL], method="nearest")
    if variable.labelled:
        edges = np.arange(len(variable.states) + 1) - 0.5
    elif (values % 1 == 0).all():
        step = np.ceil((high - low + 1) / _BINS)
        edges = np.arange(low - 0.5 - 2 * step, high + 3 * step, step)
    else:
        edges = low + (high - low or 1) * (np.arange(-2, _BINS + 4) - 0.5) / _BINS
    shares = [
        np.histogram(own, edges)[0] / len(values) for own in (values, *found.simulated.numpy())
    ]
    bottom, middle, top = np.quantile(shares[1:], [0.05, 0.5, 0.95], 0)
    ax, centers = axes(ax, 6, 3.4), (edges[1:] + edges[:-1]) / 2
    places = centers if variable.labelled else variable.in_units(centers)
    ax.bar(
        places,
        shares[0],
        0.9 * (places[-1] - places[0]) / max(1, len(places) - 1) or 0.9,
        color=GREY,
        alpha=0.5,
        label="observed",
    )
    ax.errorbar(
        places,
        middle,
        [middle - bottom, top - middle],
        fmt="o",
        ms=3,
        c=BLUE,
        label="simulated, with 90% range",
    )
    if variable.labelled:
        ax.set_xticks(centers, list(map(str, variable.states)), **PLAIN_TEXT)
    _with_short_dates(ax)
    ax.set_xlabel(f"{node} ({found.cpd.kind})", **PLAIN_TEXT)
    ax.set(ylabel="share of rows")
    ax.legend(frameon=False, loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
    return ax


@entry_point
def response(
    posterior: GraphPosterior,
    node: str,
    parent: str,
    *,
    state: Hashable | None = None,
    level: float = 0.9,
    ax: Axes | None = None,
) -> Axes:
    """Draw a node's mean, or the probability of a state, as another variable is set.

    The interval covers the uncertainty about both the graph and the parameters. If both variables
    are numeric, rows of the data are shown as dots. Other causes move those too, so they need not
    follow the curve.

    Args:
        posterior: the result of `learn`.
        node: the outcome.
        parent: the variable that is set, to each of its states or to values within its data.
        state: the state of `node` whose probability is shown. With two states it defaults to the
            last. With more it is needed, unless they are ordered numbers, which have a mean.
        level: the probability that the interval covers.
        ax: the axes to draw on. By default, those of a new figure.

    Example:
        >>> data = bns.datasets.asia().simulate(500, seed=0)[["smoke", "lung", "bronc", "dysp"]]
        >>> posterior = bns.learn(data, method="exact", seed=0)
        >>> ax = bns.plots.response(posterior, "dysp", "bronc", state="yes")
    """
    ensemble, level = posterior.fitted.networks.ensemble(), real_number("level", level, below=1)
    target, cause = position_of(ensemble, node), position_of(ensemble, parent)
    variable, setting = ensemble.variables[target], ensemble.variables[cause]
    worth, quantity = quantity_of(variable, state)
    rows = posterior.dataset.values[:, [cause, target]].numpy()
    codes = np.arange(len(setting.states), dtype=float)
    if not setting.labelled:
        low, high = np.nanquantile(rows[:, 0], [_TAIL, 1 - _TAIL])
        codes = np.linspace(low, high, _POINTS)
        codes = np.unique(codes.round()) if not np.nansum(rows[:, 0] % 1) else codes
    nothing, dos = Seen.one_row(len(ensemble.variables), {}), [{cause: x} for x in codes.tolist()]
    found = outcomes(ensemble, Request((target,), nothing, dos), 0)
    table = [
        [float(o.mean @ worth), *interval(o.by_world @ worth, o.weights, level)] for o in found
    ]
    mean, lower, upper = (
        own if variable.labelled else variable.in_units(own) for own in np.transpose(table)
    )
    ax, label = axes(ax, 6, 3.6), f"mean, with {level:.0%} interval"
    if setting.labelled:
        ax.vlines(codes, lower, upper, color=BLUE, alpha=0.4, lw=6)
        ax.plot(codes, mean, "o", c=BLUE, label=label)
        ax.set_xticks(codes, list(map(str, setting.states)), **PLAIN_TEXT)
        ax.set_xlim(-0.5, len(codes) - 0.5)
    else:
        ax.fill_between(
            places := setting.in_units(codes), lower, upper, color=BLUE, alpha=0.3, lw=0
        )
        ax.plot(places, mean, c=BLUE, label=label)
    if not (setting.labelled or variable.labelled):
        x, y = rows[~np.isnan(rows).any(1)][:: 1 + len(rows) // _SHOWN_ROWS].T
        ax.plot(
            setting.in_units(x),
            variable.in_units(y),
            ".",
            c=INK,
            ms=2,
            alpha=0.25,
            zorder=0,
            label="rows",
        )
    ax.set_xlabel(f"{parent}, as set", **PLAIN_TEXT)
    _with_short_dates(ax)
    ax.set_ylabel(quantity.removesuffix(variable.unit_note), **PLAIN_TEXT)
    ax.legend(frameon=False, loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
    return ax


def _with_short_dates(ax: Axes) -> None:
    from matplotlib import dates

    if isinstance(locator := ax.xaxis.get_major_locator(), dates.DateLocator):
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
