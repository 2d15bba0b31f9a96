"""Charts of why: the parts of an effect, and the root causes of unusual rows."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..checks import listing, whole_number
from .canvas import BLUE, GREY, INK, PLAIN_TEXT, VERMILION, axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A chart of root causes shows at most this many rows, so that their labels stay legible.
MAX_ROWS = 40
# A smaller share is shown by its colour alone.
_PRINTED = 0.1


def mediation(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw a total effect above its direct and its indirect part, each with its interval.

    Args:
        table: the result of `GraphPosterior.mediation`.
        ax: the axes to draw on. By default, those of a new figure.

    Example:
        >>> data = bns.datasets.asia().simulate(500, seed=0)[["smoke", "bronc", "dysp"]]
        >>> posterior = bns.learn(data, tiers=["smoke", "bronc", "dysp"], seed=0)
        >>> arms = {"do": {"smoke": "yes"}, "versus": {"smoke": "no"}}
        >>> ax = bns.plots.mediation(posterior.mediation("dysp", **arms, through="bronc", seed=0))
    """
    if not isinstance(table, pd.DataFrame) or [*table.index] != ["total", "direct", "indirect"]:
        raise ValueError("mediation draws the table that GraphPosterior.mediation returns.")
    ax, places = axes(ax, 6.5, 2.4), np.arange(3)
    ax.axvline(0, c=GREY, lw=0.8)
    ax.barh(places, table["mean"], 0.55, color=[GREY, BLUE, BLUE], alpha=0.45)
    ax.hlines(places, table["lower"], table["upper"], color=INK, lw=1.5)
    ax.plot(table["mean"], places, "o", c=INK)
    through = listing(table.attrs.get("through", ["the mediators"]), 3, str)
    ax.set_yticks(places, ["total", "direct", f"through {through}"], **PLAIN_TEXT)
    level = f", with its {table.attrs['level']:.0%} interval" if "level" in table.attrs else ""
    ax.set_xlabel(f"change in {table.attrs.get('quantity', 'the outcome')}{level}", **PLAIN_TEXT)
    ax.set_ylim(2.6, -0.6)
    ax.use_sticky_edges = False
    if table.attrs.get("assumptions"):
        ax.set_title("The split rests on more than the graph.", c=VERMILION, size="medium")
    return ax


def root_causes(table: pd.DataFrame, *, most: int = 10, ax: Axes | None = None) -> Axes:
    """Draw each variable's share of what makes some rows unusual, as a heat map.

    Args:
        table: the result of `GraphPosterior.root_causes`, or some of its rows.
        most: how many variables to show, those with the largest shares first.
        ax: the axes to draw on. By default, those of a new figure.

    Example:
        >>> data = bns.datasets.asia().simulate(500, seed=0)[["smoke", "bronc", "dysp"]]
        >>> posterior = bns.learn(data, tiers=["smoke", "bronc", "dysp"], seed=0)
        >>> ax = bns.plots.root_causes(posterior.root_causes(data.head(5), "dysp"))
    """
    if not isinstance(table, pd.DataFrame) or not 0 < len(table) <= MAX_ROWS:
        raise ValueError(
            f"root_causes draws 1 to {MAX_ROWS} rows of what GraphPosterior.root_causes returns."
        )
    shown = table[table.sum().nlargest(whole_number("most", most)).index]
    ax = axes(ax, 2.6 + 0.55 * shown.shape[1], 1.7 + 0.3 * len(shown))
    image = ax.imshow(shown, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for row, column in np.argwhere(shown.to_numpy() >= _PRINTED):
        share = shown.iloc[row, column]
        ink = "white" if share > 0.55 else INK
        ax.text(column, row, f"{share:.0%}", ha="center", va="center", size=9, c=ink)
    ax.set_xticks(range(shown.shape[1]), shown.columns, rotation=40, ha="right", **PLAIN_TEXT)
    ax.set_yticks(range(len(shown)), list(map(str, shown.index)), **PLAIN_TEXT)
    ax.set_title(
        f"What makes {table.attrs.get('node', 'the node')} unusual", size="medium", **PLAIN_TEXT
    )
    ax.figure.colorbar(image, ax=ax, label="share")
    return ax
