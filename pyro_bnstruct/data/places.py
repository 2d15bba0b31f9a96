"""The unit and the time of each row."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ..checks import unknown
from ..variables.base import plain
from .frames import as_frame
from .series.calendar import Calendar

Key: TypeAlias = str | pd.Index | None
"""A column or a level of the index, by its name, or the frame's index itself."""

# pandas gives this name to an index without one when it makes it a column.
_INDEX = "index"


@dataclass(frozen=True, eq=False)
class Places:
    """Where each row belongs.

    Attributes:
        units: each row's position among the `labels` of the column `unit_column`. Without that
            column, it is 0.
        ticks: each row's time in the `calendar`, or without one its position in the table.
        origin: the tick from which steps are counted.
    """

    units: np.ndarray
    ticks: np.ndarray
    unit_column: str | None = None
    labels: tuple[Hashable, ...] = (None,)
    calendar: Calendar | None = None
    origin: float = 0.0

    @classmethod
    def in_order(cls, rows: int) -> Places:
        """Put so many rows in one unit, in the order in which they come."""
        return cls(np.zeros(rows, np.int64), np.arange(rows, dtype=float))

    @classmethod
    def of(cls, keys: Keys, like: Places | None = None) -> Places:
        """Check and code the rows' units and times, in the calendar of `like` if that is given."""
        found = cls.in_order(len(keys.index))
        if keys.units is not None:
            codes, labels = pd.factorize(_complete(keys.units, "unit"))
            name = str(keys.units.name)
            found = replace(found, units=codes, unit_column=name, labels=tuple(map(plain, labels)))
        if keys.times is None:
            return found
        times = _complete(keys.times, "time")
        calendar = like.calendar if like and like.calendar else Calendar.of(times)
        ticks = calendar.ticks(times)
        found = replace(found, ticks=ticks, calendar=calendar, origin=(like or found).origin)
        if like:
            calendar.check_spacing(*found._neighbours())
            return found
        return replace(found, calendar=calendar.spaced(*found._neighbours()), origin=ticks.min())

    def _neighbours(self) -> tuple[np.ndarray, np.ndarray]:
        """List the ticks of the rows that follow each other in a unit, and refuse equal ones."""
        assert self.calendar is not None
        rows = self.take(self.order)
        within = np.diff(rows.units) == 0
        if (twice := within & (np.diff(rows.ticks) == 0)).any():
            row = int(twice.argmax())
            where, remedy = "", "If the rows are several series, name their column with `unit`."
            if self.unit_column is not None:
                where = f" in the {self.unit_column!r} {self.labels[rows.units[row]]!r}"
                remedy = "Drop one, or average them."
            raise ValueError(
                f"Two rows have the same time{where}: {self.calendar.column!r} is "
                f"{self.calendar.text(rows.ticks[row])} in both. {remedy}"
            )
        return rows.ticks[:-1][within], rows.ticks[1:][within]

    @property
    def order(self) -> np.ndarray:
        """The positions of the rows, sorted by unit and then by time."""
        return np.lexsort((self.ticks, self.units))

    @property
    def steps(self) -> np.ndarray:
        """Each row's time as a whole number of steps."""
        if self.calendar is None:
            return self.ticks.astype(np.int64)
        return self.calendar.steps(self.ticks, self.origin)

    def later(self, steps: int, among: Places) -> np.ndarray:
        """Find the row of `among` that lies so many steps after each row in its unit, or -1."""
        known = pd.MultiIndex.from_arrays([among.units, among.steps])
        return known.get_indexer(pd.MultiIndex.from_arrays([self.units, self.steps + steps]))

    def following(self, steps: int) -> Places:
        """Give the places of so many steps after each row."""
        ahead = np.arange(1, steps + 1) * (self.calendar.step if self.calendar else 1)
        ticks = (self.ticks[:, None] + ahead).ravel()
        return replace(self, units=self.units.repeat(steps), ticks=ticks)

    def blocks(self, length: int) -> np.ndarray:
        """Cut each unit into blocks of so many steps, and number each row's block from 0."""
        parts = (self.steps - self.steps.min()) // length
        return np.unique(self.units * (parts.max() + 1) + parts, return_inverse=True)[1]

    def take(self, rows: np.ndarray) -> Places:
        return replace(self, units=self.units[rows], ticks=self.ticks[rows])

    def joined(self, other: Places | None, rows: int) -> Places:
        """Append so many rows, with their places if they have any, and else each as a new unit."""
        if other is None:
            ticks = self.ticks.max() + 1 + np.arange(rows)
            other = replace(self, units=self.units.max() + 1 + np.arange(rows), ticks=ticks)
        units, ticks = np.append(self.units, other.units), np.append(self.ticks, other.ticks)
        return replace(self, units=units, ticks=ticks)

    @property
    def keys(self) -> Keys:
        """The units and the times in the user's labels."""
        units = times = None
        if self.unit_column is not None:
            labels = pd.Index(list(self.labels), tupleize_cols=False)
            units = pd.Series(labels[self.units], name=self.unit_column)
        if self.calendar is not None:
            times = pd.Series(self.calendar.times(self.ticks))
        return Keys(pd.RangeIndex(len(self.units)), units, times)


@dataclass(frozen=True, eq=False)
class Keys:
    """The user's columns of `units` and `times`, where there are any, on the table's `index`."""

    index: pd.Index
    units: pd.Series | None
    times: pd.Series | None

    @classmethod
    def taken_from(
        cls, data: Any, unit: Key, time: Key, kept: Sequence[str | None] = ()
    ) -> tuple[pd.DataFrame, Keys]:
        """Split a table into its other columns and its keys. A key in `kept` is in both."""
        frame = as_frame(data)
        units, times = _key(frame, unit, "unit"), _key(frame, time, "time")
        if units is not None and times is not None and units.name == times.name:
            raise ValueError(f"{units.name!r} cannot be both `unit` and `time`.")
        for key in (key for key in (units, times) if key is not None):
            frame = frame.drop(columns=[key.name], errors="ignore")
            if key.name in kept:
                frame[key.name] = key.array
        return frame, cls(frame.index, units, times)

    @property
    def columns(self) -> tuple[str | None, str | None]:
        """The arguments `unit` and `time` that find these keys in a table."""
        unit, time = (None if key is None else str(key.name) for key in (self.units, self.times))
        return unit, time

    @property
    def names(self) -> list[str]:
        return [name for name in self.columns if name is not None]

    def where(self, rows: np.ndarray) -> Keys:
        """Keep the rows that a mask marks."""
        units, times = (None if key is None else key[rows] for key in (self.units, self.times))
        return Keys(self.index[rows], units, times)

    def followed_by(self, new: Keys) -> Keys:
        def both(old: pd.Series | None, more: pd.Series | None) -> pd.Series | None:
            return None if old is None else pd.concat([old, more], ignore_index=True)

        index = pd.RangeIndex(len(self.index) + len(new.index))
        return Keys(index, both(self.units, new.units), both(self.times, new.times))


def _key(frame: pd.DataFrame, key: Key, where: str) -> pd.Series | None:
    if key is None:
        return None
    levels = [name or _INDEX for name in frame.index.names]
    if isinstance(key, pd.Index) and key.nlevels == 1 and key.equals(frame.index):
        return pd.Series(key, frame.index, name=levels[0])
    if not isinstance(key, str):
        raise ValueError(f"`{where}` takes the name of one column, or the data's own index.")
    if key in frame.columns:
        return frame[key]
    if key not in levels:
        raise unknown("column", key, [*frame.columns, *levels], where)
    return pd.Series(frame.index.get_level_values(levels.index(key)), frame.index, name=key)


def _complete(column: pd.Series, where: str) -> pd.Series:
    """Refuse a key with an empty cell, and give a categorical one as its plain values."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object).infer_objects()
    if (empty := column.isna() | (column.dtype.kind == "O" and column.isin([""]))).any():
        row = plain(column.index[int(empty.argmax())])
        raise ValueError(
            f"{column.name!r} is missing in row {row!r}, but `{where}` needs it in every row. "
            "Fill it in, or drop such rows."
        )
    return column
