"""Charts of probabilities, diagnostics and rankings."""

from __future__ import annotations

from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..data.new_rows import Do
from ..posterior.posterior import GraphPosterior
from ..variables.actions import Condition
from .canvas import BLUE, GREEN, INK, NOT_CONVERGED, ORANGE, PLAIN_TEXT, PURPLE, VERMILION, axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def edge_heatmap(posterior: GraphPosterior, *, ax: Axes | None = None) -> Axes:
    """Draw the probability of every edge, with row = parent and column = child.

    With up to 15 variables, the probabilities from 0.05 up are also printed.

    Args:
        posterior: the result of `learn`.
        ax: the axes to draw on. By default, those of a new figure.

    Example:
        >>> data = bns.datasets.asia().simulate(500, seed=0)[["smoke", "lung", "bronc", "dysp"]]
        >>> posterior = bns.learn(data, method="exact", seed=0)
        >>> ax = bns.plots.edge_heatmap(posterior)
    """
    probs, count = posterior.edge_probs().to_numpy(), len(posterior.nodes)
    side = min(16, max(5, 2 + 0.19 * count))
    ax = axes(ax, side + 0.8, side)
    image = ax.imshow(probs, cmap="Blues", vmin=0, vmax=1)
    size = min(9, 60 * (side - 2) / count)
    ax.set_xticks(range(count), posterior.nodes, rotation=90, size=size, **PLAIN_TEXT)
    ax.set_yticks(range(count), posterior.nodes, size=size, **PLAIN_TEXT)
    ax.set(xlabel="child", ylabel="parent")
    if not posterior.converged:
        ax.set_title(NOT_CONVERGED, color=VERMILION, size=9)
    for u, v in np.argwhere((probs >= 0.05) & (count <= 15)):
        color = "white" if probs[u, v] > 0.6 else INK
        ax.text(
            v, u, f"{probs[u, v]:.2f}".removeprefix("0"), ha="center", va="center", size=7, c=color
        )
    ax.figure.colorbar(image, ax=ax, shrink=0.7, label="edge probability")
    return ax


def shifts(posterior: GraphPosterior, *, ax: Axes | None = None) -> Axes:
    """Draw the probability that each condition shifts each variable.

    A ring marks a variable that was declared as set in that condition. With up to 25 conditions and
    variables, the probabilities from 0.05 up are also printed.

    Args:
        posterior: a posterior that was learned from several conditions.
        ax: the axes to draw on. By default, those of a new figure.

    Example:
        >>> data = bns.datasets.asia().simulate(500, seed=0)[["smoke", "lung", "bronc", "dysp"]]
        >>> data["drug"] = np.repeat(["none", "aspirin"], 250)
        >>> posterior = bns.learn(data, conditions="drug", method="exact", seed=0)
        >>> ax = bns.plots.shifts(posterior)
    """
    table = posterior.shift_probs()
    probs, (rows, columns) = table.to_numpy(), table.shape
    ax = axes(ax, min(16, 3.5 + 0.4 * columns), min(16, 1.8 + 0.35 * rows))
    image = ax.imshow(probs, cmap="Oranges", vmin=0, vmax=1, aspect="auto")
    ax.set_xticks(
        range(columns), table.columns, rotation=90, size=min(9, 700 / columns), **PLAIN_TEXT
    )
    ax.set_yticks(range(rows), list(map(str, table.index)), size=min(9, 800 / rows), **PLAIN_TEXT)
    for row, column in np.argwhere((probs >= 0.05) & (max(rows, columns) <= 25)):
        color, text = "white" if probs[row, column] > 0.6 else INK, f"{probs[row, column]:.2f}"
        ax.text(column, row, text.removeprefix("0"), ha="center", va="center", size=7, c=color)
    if len(targets := posterior.dataset.conditions.set_rows.nonzero().numpy()):
        ring = {
            "marker": "o",
            "ms": min(21, 700 / max(rows, columns)),
            "mfc": "none",
            "mec": BLUE,
            "mew": 1.5,
        }
        ax.plot(targets[:, 1], targets[:, 0], ls="none", label="declared as set", **ring)
        ax.legend(frameon=False, loc="lower left", bbox_to_anchor=(0, 1), markerscale=0.6)
    ax.figure.colorbar(image, ax=ax, shrink=0.7, label="shift probability")
    return ax


def score_traces(
    posterior: GraphPosterior, ladder: int = 0, *, run: int = 0, ax: Axes | None = None
) -> Axes:
    """Draw the score of one ladder's chains against the draw, with a line for each temperature.

    If there are more than eight temperatures, eight evenly spaced ones are shown.

    Args:
        posterior: a posterior from MCMC.
        ladder, run: which ladder of which independent run to show, counting from 0.
        ax: the axes to draw on. By default, those of a new figure.

    Example:
        >>> data = bns.datasets.asia().simulate(500, seed=0)[["smoke", "lung", "bronc", "dysp"]]
        >>> method = bns.HeatedMCMC(temperatures=[1, 0.5, 0.25], precision=0.05)
        >>> posterior = bns.learn(data, method=method, seed=0)
        >>> ax = bns.plots.score_traces(posterior)
    """
    from matplotlib import colormaps

    trace = posterior.diagnostics.score_trace(ladder, run)
    levels = np.unique(np.linspace(0, trace.shape[1] - 1, 8).round().astype(int))
    ax = axes(ax, 7, 3.6)
    for level, shade in zip(levels, np.linspace(0, 0.9, len(levels)), strict=True):
        color, beta = colormaps["viridis"](shade), trace.columns[level]
        ax.plot(trace.iloc[:, level], c=color, lw=0.9, label=f"{beta:.2g}", zorder=3 - shade)
    ax.set(xlabel="draw", ylabel="score")
    ax.ticklabel_format(useOffset=False)
    ax.legend(title="inverse\ntemperature", loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax


def swap_rates(posterior: GraphPosterior, *, run: int = 0, ax: Axes | None = None) -> Axes:
    """Draw how often each pair of neighbouring temperatures swaps its states.

    Args:
        posterior: a posterior from MCMC.
        run: which independent run to show, counting from 0.
        ax: the axes to draw on. By default, those of a new figure.

    Example:
        >>> data = bns.datasets.asia().simulate(500, seed=0)[["smoke", "lung", "bronc", "dysp"]]
        >>> method = bns.HeatedMCMC(temperatures=[1, 0.5, 0.25], precision=0.05)
        >>> posterior = bns.learn(data, method=method, seed=0)
        >>> ax = bns.plots.swap_rates(posterior)
    """
    betas = posterior.diagnostics.temperatures[run].to_numpy()
    ax = axes(ax, 5.5, 3.2)
    if len(betas) == 1:
        ax.text(0.5, 0.5, "one unheated level: no swaps", ha="center", transform=ax.transAxes)
    else:
        ax.bar(np.arange(len(betas) - 1) + 0.5, posterior.diagnostics.swap_rates[run], color=BLUE)
    return _by_level(ax, betas, "swap rate between neighbours")


def acceptance_rates(posterior: GraphPosterior, *, run: int = 0, ax: Axes | None = None) -> Axes:
    """Draw how often each move changes its chain, at each temperature.

    Args:
        posterior: a posterior from MCMC.
        run: which independent run to show, counting from 0.
        ax: the axes to draw on. By default, those of a new figure.

    Example:
        >>> data = bns.datasets.asia().simulate(500, seed=0)[["smoke", "lung", "bronc", "dysp"]]
        >>> method = bns.HeatedMCMC(temperatures=[1, 0.5, 0.25], precision=0.05)
        >>> posterior = bns.learn(data, method=method, seed=0)
        >>> ax = bns.plots.acceptance_rates(posterior)
    """
    rates = posterior.diagnostics.acceptance.loc[run]
    ax = axes(ax, 5.5, 3.2)
    looks = cycle(zip((BLUE, ORANGE, GREEN, PURPLE), "os^D", strict=True))
    for move, (color, marker) in zip(sorted(rates), looks, strict=False):
        ax.plot(rates[move].to_numpy(), c=color, marker=marker, label=move, clip_on=False)
    ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return _by_level(ax, posterior.diagnostics.temperatures[run].to_numpy(), "acceptance rate")


def _by_level(ax: Axes, betas: np.ndarray, quantity: str) -> Axes:
    """Label the axes of a rate that is drawn against the inverse temperatures."""
    levels = range(0, len(betas), 1 + len(betas) // 8)
    ax.set_xticks(levels, [f"{betas[level]:.2g}" for level in levels])
    ax.set(xlabel="inverse temperature", ylabel=quantity, ylim=(0, 1))
    return ax


def ranking(table: pd.DataFrame, top: int = 15, *, ax: Axes | None = None) -> Axes:
    """Draw the gains of the best experiments, with two standard errors and any upper bounds.

    If the experiments have costs, the gains are shown per unit of cost.

    Args:
        table: the result of `rank_interventions`.
        top: how many of its first rows to show.
        ax: the axes to draw on. By default, those of a new figure.

    Example:
        >>> data = bns.datasets.asia().simulate(500, seed=0)[["smoke", "lung", "bronc", "dysp"]]
        >>> posterior = bns.learn(data, method="exact", seed=0)
        >>> table = bns.rank_interventions(posterior, 50, simulations=16, seed=0)
        >>> ax = bns.plots.ranking(table, top=5)
    """
    table = table.head(top)
    priced, places = "gain_per_cost" in table, np.arange(len(table))
    cost = table["cost"] if priced else 1
    ax = axes(ax, 6.5, 1.2 + 0.27 * len(table))
    bars = {"xerr": 2 * table["se"] / cost, "label": "gain \N{PLUS-MINUS SIGN} 2 se"}
    ax.errorbar(table["gain"] / cost, places, fmt="o", c=BLUE, capsize=3, **bars)
    if bounded := np.isfinite(table["upper"]).any():
        ax.plot(table["upper"] / cost, places, "<", c=ORANGE, ms=5, label="upper bound")
    names = list(map(_described, table["do"]))
    ax.set_yticks(places, names, **PLAIN_TEXT)
    label = "expected information gain (nats)" if bounded else "gain"
    ax.set(xlabel=label + " per cost" * priced, ylim=(len(table) - 0.5, -0.5))
    ax.grid(axis="y", alpha=0.3)
    ax.legend(loc="lower right")
    return ax


def _described(do: Do) -> str:
    if isinstance(do, Condition):
        return f"{do.label} again"
    return ", ".join(f"{name} = {_short(value)}" for name, value in do.items()) or "only observe"


def _short(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
