"""Edges as a table, and what each direction rests on."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..checks import real_number
from .structure import SURE

CONSTRAINT, EXPERIMENT, SHIFT, OBSERVATION = "constraint", "experiment", "shift", "observation"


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


def bases(by_constraint: np.ndarray, by_experiment: np.ndarray, by_shift: np.ndarray) -> np.ndarray:
    """Name what each direction rests on, in a [parent, child] matrix.

    A direction that only follows from a fixed one needs an observed independence as well, and so
    counts as resting on observation.
    """
    return np.select(
        [by_constraint, by_experiment, by_shift], [CONSTRAINT, EXPERIMENT, SHIFT], OBSERVATION
    )


def direction_notes(table: pd.DataFrame) -> list[str]:
    """Say how many sure directions rest on neither experiment nor constraint, by their `basis`."""
    sure = table["basis"][table["presence"] * table["direction"] > SURE]
    caveats = {
        OBSERVATION: ("observation alone", "A hidden cause or a small misfit"),
        SHIFT: ("a shift that no declared experiment explains", "A hidden cause that shifted too"),
    }
    return [
        f"Sure arrows that rest on {grounds}: {count} of {len(sure)}. {risk} can turn those."
        for basis, (grounds, risk) in caveats.items()
        if (count := int((sure == basis).sum()))
    ]
