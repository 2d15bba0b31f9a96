"""The new rows of an experiment, marked with the variables that it set or shifted."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd
import torch

from ..checks import node_index
from ..variables.actions import Condition, Scale, Shift
from ..variables.base import plain
from .dataset import Dataset
from .frames import as_frame
from .targets import intervention_mask, without_target_column

Do = Mapping[str, Any] | Condition


def condition_of(do: Do) -> tuple[Hashable | None, list[str]]:
    """Give the label of an experiment's condition, and the variables that it shifts.

    The label is None if the experiment only sets variables, because its targets then name it.
    """
    if isinstance(do, Condition):
        return do.label, []
    shifted = [name for name, value in do.items() if isinstance(value, Shift | Scale)]
    parts = (f"{name} {do[name] if name in shifted else 'set'}" for name in sorted(do))
    return ", ".join(parts) if shifted else None, shifted


@dataclass(frozen=True)
class ExperimentRows:
    """The rows of one experiment, with their targets and conditions.

    `frame` has no column of targets, and names each row's condition in `condition_column`.
    `targets` is the intervention mask. `shifts` lists, for each of those conditions, the variables
    that it is known to shift.
    """

    frame: pd.DataFrame
    targets: pd.DataFrame
    condition_column: str
    shifts: dict[Hashable, list[str]]

    @classmethod
    def of(
        cls,
        data: Any,
        do: Do,
        old: Dataset,
        target_column: str | None,
        condition_column: str | None,
    ) -> ExperimentRows:
        """Mark the rows of `data` as the result of `do`, so that they can join the `old` table.

        A label that was set must agree with every row. A number that was set may differ, because it
        may have been measured again. Where the rows do not show a set value, it is filled in.
        """
        frame = as_frame(data)
        if not isinstance(do, Mapping | Condition):
            raise ValueError(f"do must be a dict of variable: value, or a Condition, not {do!r}.")
        column = target_column if target_column in frame.columns else None
        mask, (label, shifted) = intervention_mask(frame, column, old.nodes), condition_of(do)
        if isinstance(do, Condition):
            mask |= (old.conditions.free_rows[old.conditions.index(label, "do")] == 0).numpy()
        for name, value in {} if isinstance(do, Condition) else do.items():
            node = node_index(old.nodes, name, "do")
            mask[:, node] = name not in shifted
            if not isinstance(value, Shift | Scale | torch.distributions.Distribution):
                _show_set_value(frame, name, value, old.variables[node].labelled)
        named = condition_column or f"condition of {'/'.join(old.nodes)}"
        labels = (
            frame[named].astype(object) if named in frame else pd.Series(None, frame.index, object)
        )
        labels = labels.mask(
            labels.isna() | labels.isin([""]),
            pd.Series([label] * len(frame), frame.index, object).to_numpy(),
        )
        frame = without_target_column(frame, column).assign(**{named: labels})
        shifts = dict.fromkeys(labels.unique().tolist() if shifted else (), shifted)
        return cls(frame, pd.DataFrame(mask, frame.index, old.nodes), named, shifts)


def _show_set_value(frame: pd.DataFrame, name: str, value: Any, labelled: bool) -> None:
    """Fill in a set value where `frame` lacks it, in place. Refuse a label that contradicts it."""
    if name not in frame.columns:
        frame[name] = [value] * len(frame)
    for row, cell in frame[name].dropna().items() if labelled else ():
        if cell != value:
            raise ValueError(
                f"do sets {name!r} to {value!r}, but the new rows hold {plain(cell)!r} in row "
                f"{row!r}. If its value varied, or only some rows were set, use `targets`."
            )
    if not (shown := frame[name].notna()).all():
        frame[name] = frame[name].astype(object).where(shown, value).infer_objects()
