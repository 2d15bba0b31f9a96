"""Edges as a table, and what each direction rests on."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..checks import real_number
from .structure import SURE

OBSERVATION = "observation"


def strong_pairs(
    probs: np.ndarray, presence: np.ndarray, threshold: float
) -> tuple[np.ndarray, ...]:
    """Find the pairs whose `presence` reaches `threshold`, the strongest under `probs` first.

    Returns:
        The positions of the parents and of the children, with each pair in its likelier direction.
    """
    least = 1 if threshold == 1 else real_number("threshold", threshold, zero=True, below=1)
    likelier = (probs > probs.T) | np.triu(probs == probs.T, 1)
    u, v = np.nonzero(likelier & (presence >= least) & (presence > 0))
    order = np.argsort(-(probs + probs.T).clip(max=1)[u, v], kind="stable")
    return u[order], v[order]


def edge_table(
    nodes: Sequence[str], probs: np.ndarray, u: np.ndarray, v: np.ndarray
) -> pd.DataFrame:
    """Tabulate each pair's presence, and the probability of u -> v given presence."""
    names, presence = np.array(nodes, object), (probs + probs.T)[u, v]
    direction = np.divide(probs[u, v], presence, out=np.full(len(u), np.nan), where=presence > 0)
    columns = {"parent": names[u], "child": names[v], "presence": presence.clip(max=1)}
    return pd.DataFrame(columns | {"direction": direction})


def bases(by_constraint: np.ndarray, by_experiment: np.ndarray) -> np.ndarray:
    """Name what each direction rests on, in a [parent, child] matrix.

    A direction that only follows from a fixed one needs an observed independence as well, and so
    counts as resting on observation.
    """
    return np.select([by_constraint, by_experiment], ["constraint", "experiment"], OBSERVATION)


def direction_notes(table: pd.DataFrame, bagged: bool) -> list[str]:
    """Say how many sure directions rest on observation alone, given a table with a `basis`."""
    sure = table[table["presence"] * table["direction"] > SURE]
    if not (count := int((sure["basis"] == OBSERVATION).sum())):
        return []
    remedy = "State `tiers` where you know the order" + (
        "." if bagged else ", or use method='bagged'."
    )
    return [
        f"Sure arrows that rest on observation alone: {count} of {len(sure)}. A hidden cause or a "
        f"small misfit can turn those. {remedy}"
    ]
