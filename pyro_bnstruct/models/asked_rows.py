"""The rows that a user asks about, checked, encoded and grouped by their experiment."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch

from ..checks import listing, unknown
from ..data.conditions import label_of_targets
from ..data.frames import as_frame, checked_columns
from ..data.targets import intervention_mask
from ..tensors import distinct_rows, groups
from ..variables.base import Variable, plain
from .executor.request import Seen

# This limits the memory of one question: so many doubles take 512 MB.
MAX_ASKED_VALUES = 1 << 26


@dataclass(frozen=True)
class RoleColumns:
    """The names of the data's columns of targets, conditions and weights, which are not variables.

    `labels` lists the conditions that occur in the data, and `keys` any columns of units and times.
    """

    targets: str | None = None
    conditions: str | None = None
    weights: str | None = None
    labels: tuple[Hashable, ...] = ()
    keys: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        names = self.targets, self.conditions, self.weights, *self.keys
        return [name for name in names if name is not None]

    def were_set(self, frame: pd.DataFrame, variables: Sequence[Variable]) -> np.ndarray:
        """Mark the cells that an intervention set, in a [rows, variables] mask."""
        column = self.targets if self.targets in frame else None
        return intervention_mask(frame, column, [variable.name for variable in variables])


def asked_frame(rows: Any, variables: Sequence[Variable], roles: RoleColumns) -> pd.DataFrame:
    """Convert the rows to a DataFrame, and check its columns and size. A Series is one row."""
    frame = as_frame(rows.to_frame().T if isinstance(rows, pd.Series) else rows)
    names = [variable.name for variable in variables]
    if len(frame) * len(names) > MAX_ASKED_VALUES:
        raise ValueError(
            f"{len(frame):,} rows are too many at once: the limit for {len(names)} variables is "
            f"{MAX_ASKED_VALUES // len(names):,}. Ask in parts."
        )
    if strangers := [name for name in frame.columns if name not in (*names, *roles.names)]:
        raise unknown("column", strangers[0], names, "the rows")
    return frame


def asked_codes(
    frame: pd.DataFrame, variables: Sequence[Variable], roles: RoleColumns
) -> np.ndarray:
    """Encode the rows as [rows, variables], with NaN where a cell or its column is missing."""
    names, values = [v.name for v in variables], np.full((len(frame), len(variables)), np.nan)
    present = frame.drop(columns=roles.names, errors="ignore")
    for name, column in () if present.empty else checked_columns(present).items():
        seen, node = column.notna().to_numpy(), names.index(name)
        if seen.any():
            values[seen, node] = variables[node].encode_asked(column[seen])
    return values


def by_experiment(
    frame: pd.DataFrame, variables: Sequence[Variable], roles: RoleColumns
) -> Iterator[tuple[Hashable | None, torch.Tensor, Seen]]:
    """Group the rows by their condition and their intervention targets.

    Each group yields its condition, the positions of its rows, and their evidence. Rows that name
    no condition take the data's condition that is named after their targets, or else None, which
    stands for the baseline.
    """
    names, values = [v.name for v in variables], asked_codes(frame, variables, roles)
    mask = roles.were_set(frame, variables)
    if len(set_but_missing := np.argwhere(mask & np.isnan(values))):
        row, node = set_but_missing[0]
        raise ValueError(
            f"{listing([names[node]])} was set in row {plain(frame.index[row])!r}, but is missing "
            "there. Fill in the value that was set."
        )
    named = frame[roles.conditions] if roles.conditions in frame else pd.Series(None, frame.index)
    codes, labels = pd.factorize(named.astype(object).mask(named.isin([""])))
    keys = np.column_stack([codes, mask[:, mask.any(0)]])
    for _, rows in groups(distinct_rows(torch.from_numpy(keys))[1]) if len(frame) else ():
        were_set = np.flatnonzero(mask[first := int(rows[0])]).tolist()
        usual = label_of_targets([names[node] for node in were_set])
        label = usual if were_set and usual in roles.labels else None
        seen = Seen(torch.from_numpy(values[rows.numpy()]), frozenset(were_set))
        yield label if codes[first] < 0 else plain(labels[codes[first]]), rows, seen
