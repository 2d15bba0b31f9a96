"""Which variables were set by intervention in each row."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ..checks import node_index, unknown
from .frames import as_frame

Targets: TypeAlias = str | pd.DataFrame | None


def without_target_column(frame: pd.DataFrame, targets: Targets) -> pd.DataFrame:
    """Drop the column of targets from `frame`, if `targets` names one."""
    if targets is None or _is_frame(targets):
        return frame
    if not isinstance(targets, str):
        raise ValueError(
            f"targets must be a column's name or a boolean DataFrame, not {type(targets).__name__}."
        )
    if targets not in frame.columns:
        raise unknown("column", targets, frame.columns, "targets")
    return frame.drop(columns=[targets])


def intervention_mask(frame: pd.DataFrame, targets: Targets, nodes: Sequence[str]) -> np.ndarray:
    """Build a boolean [rows, nodes] array that is true where the value was set."""
    mask = np.zeros((len(frame), len(nodes)), bool)
    if _is_frame(targets):
        for name, column in _aligned(as_frame(targets), frame).items():
            if column.isna().any() or not column.isin([True, False]).all():
                raise ValueError(f"Column {name!r} of targets must hold only True and False.")
            mask[:, node_index(nodes, name, "targets")] = column.to_numpy(bool)
    elif targets is not None:
        for row, (label, cell) in enumerate(frame[targets].items()):
            for name in _names(cell, nodes):
                where = f"column {targets!r}, row {label!r} (leave it empty if nothing was set)"
                mask[row, node_index(nodes, name, where)] = True
    return mask


def names_variables(labels: Sequence[Any], nodes: Sequence[str]) -> bool:
    """Say whether these labels name only nodes, as those of a column of targets do."""
    names = [name for label in labels for name in _names(label, nodes)]
    return bool(names) and all(isinstance(name, str) and name in nodes for name in names)


def _is_frame(targets: Any) -> bool:
    return isinstance(targets, pd.DataFrame) or hasattr(targets, "to_pandas")


def _aligned(targets: pd.DataFrame, frame: pd.DataFrame) -> pd.DataFrame:
    """Match the rows of `targets` to those of `frame`, by their index."""
    if targets.index.equals(frame.index):
        return targets
    if targets.index.is_unique and frame.index.is_unique and frame.index.isin(targets.index).all():
        return targets.loc[frame.index]
    raise ValueError(
        "The rows of targets cannot be matched to the rows of the data. Give both the same index: "
        "after pandas.concat, use reset_index(drop=True)."
    )


def _names(cell: Any, nodes: Sequence[str]) -> list[Any]:
    """List the names in one cell of a column of targets."""
    if isinstance(cell, list | tuple | set | frozenset | np.ndarray):
        return list(cell)
    if not isinstance(cell, str):
        return [] if pd.isna(cell) else [cell]
    if cell in nodes:
        return [cell]
    # A file can hold a list only as text: "A, B", "A;B", or "['A', 'B']" from DataFrame.to_csv.
    parts = (part.strip(" '\"") for part in cell.strip("[]() ").replace(";", ",").split(","))
    return [part for part in parts if part]
