"""Charts of effects."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..models.effects.effect import Effect
from .canvas import BLUE, GREY, INK, ORANGE, PLAIN_TEXT, VERMILION, axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def effect(effect: Effect, *, ax: Axes | None = None) -> Axes:
    """Draw the posterior distribution of an effect, with its mean and its interval.

    The graphs without a causal path are shown apart, as a spike at 0.

    Args:
        effect: the result of `GraphPosterior.effect`.
        ax: the axes to draw on. By default, those of a new figure.

    Example:
        >>> data = bns.datasets.asia().simulate(500, seed=0)[["smoke", "lung", "bronc", "dysp"]]
        >>> posterior = bns.learn(data, method="exact", seed=0)
        >>> found = posterior.effect("dysp", do={"bronc": "yes"}, versus={"bronc": "no"}, seed=0)
        >>> ax = bns.plots.effect(found)
    """
    ax = axes(ax, 6, 3.4)
    draws, interval = effect.draws[effect.draws != 0], f"{effect.level:.0%} interval"
    ax.axvspan(effect.lower, effect.upper, color=GREY, alpha=0.15, lw=0, label=interval)
    if len(draws):
        span = (min(draws.min(), 0), max(draws.max(), 0)) if effect.prob_zero else None
        shares = np.full(len(draws), 1 / len(effect.draws))
        label = "the other graphs" if effect.prob_zero else "posterior"
        ax.hist(draws, bins=20, range=span, weights=shares, color=BLUE, label=label)
    if effect.prob_zero:
        label = f"no causal path ({effect.prob_zero:.0%})"
        spike = [0, 0], [0, effect.prob_zero]
        ax.plot(*spike, c=VERMILION, lw=3, marker="o", markevery=[1], label=label)
    ax.axvline(effect.mean, c=INK, ls="dashed", label="mean")
    ax.set_xlabel(f"change in {effect.quantity}", **PLAIN_TEXT)
    ax.set(ylabel="probability", ylim=(0, None))
    ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def effects_by_group(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw a forest plot of the effect in each group, with the groups' differences below.

    Each row shows a mean and its interval.

    Args:
        table: the result of `GraphPosterior.effect(..., by=name)`, or some of its rows.
        ax: the axes to draw on. By default, those of a new figure.

    Example:
        >>> data = bns.datasets.asia().simulate(500, seed=0)[["smoke", "lung", "bronc", "dysp"]]
        >>> posterior = bns.learn(data, method="exact", seed=0)
        >>> do, versus = {"bronc": "yes"}, {"bronc": "no"}
        >>> table = posterior.effect("dysp", do=do, versus=versus, by="smoke", seed=0)
        >>> ax = bns.plots.effects_by_group(table)
    """
    if not isinstance(table, pd.DataFrame) or not {"mean", "lower", "upper"} <= {*table.columns}:
        raise ValueError("effects_by_group draws the table that effect(..., by=name) returns.")
    # The user may have sorted the table or taken some of its rows.
    is_difference = table.index.isin(table.attrs.get("differences", ()))
    table, groups = table.iloc[is_difference.argsort(kind="stable")], int((~is_difference).sum())
    places = np.arange(len(table)) + 0.5 * (np.arange(len(table)) >= groups)
    ax = axes(ax, 6.5, 1.4 + 0.3 * len(table))
    ax.axvline(0, c=GREY, lw=0.8)
    looks = [(slice(groups), BLUE, "o", "group"), (slice(groups, None), ORANGE, "D", "difference")]
    for rows, color, marker, label in looks:
        if len(own := table.iloc[rows]):
            ax.hlines(places[rows], own["lower"], own["upper"], color=color, lw=2)
            ax.plot(own["mean"], places[rows], marker, c=color, label=label)
    ax.set_yticks(places, list(map(str, table.index)), **PLAIN_TEXT)
    level = f", with its {table.attrs['level']:.0%} interval" if "level" in table.attrs else ""
    ax.set_xlabel(f"change in {table.attrs.get('quantity', 'the outcome')}{level}", **PLAIN_TEXT)
    ax.set_ylabel(table.index.name or "", **PLAIN_TEXT)
    ax.set_ylim(places.max(initial=0) + 0.7, -0.7)
    ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return ax
