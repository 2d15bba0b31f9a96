"""Dates and durations as numbers."""

from __future__ import annotations

import numbers
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

_KINDS = {
    **dict.fromkeys(("date", "datetime", "datetime64", "period"), "date"),
    **dict.fromkeys(("timedelta", "timedelta64"), "duration"),
}
_MICROSECONDS = {"days": 86_400_000_000, "seconds": 1_000_000}
_ISO_DATE = r"\d{4}-\d\d-\d\d(?:[ T].*)?"


@dataclass(frozen=True)
class Clock:
    """The coding of dates or durations as numbers.

    The `kind` "date" is coded as the time since 1970, and "duration" as its length. The `unit` is
    "days" if all values are whole days, and "seconds" otherwise. `zone` is the time zone of dates
    that have one.
    """

    kind: str
    unit: str = "seconds"
    zone: str | None = None

    @classmethod
    def of_column(cls, column: pd.Series) -> Clock | None:
        """Make the clock for a column of dates, ISO 8601 text or durations, or else return None."""
        content = pd.api.types.infer_dtype(column)
        kind = _KINDS.get(content)
        if content == "string" and column.str.fullmatch(_ISO_DATE).all():
            kind = "date"
        if kind is None:
            return None
        zone = (
            getattr(_dates(column.iloc[:1], utc=False).dt, "tz", None) if kind == "date" else None
        )
        clock = cls(kind, zone=None if zone is None else str(zone))
        in_days = replace(clock, unit="days")
        return in_days if (in_days.read(column) % 1 == 0).all() else clock

    @property
    def takes(self) -> str:
        """A description of the values that the clock accepts, for error messages."""
        example = "'2024-12-31'" if self.kind == "date" else "pandas.Timedelta(days=3)"
        return f"{self.kind}s, such as {example}"

    def read(self, column: pd.Series) -> np.ndarray:
        """Encode a column, with NaN for each cell that is not a date or duration.

        A bare number has no unit, so it gives NaN too.
        """
        if column.dtype.kind not in "mM":
            column = column.astype(object)
            column = column.mask(column.map(lambda cell: isinstance(cell, numbers.Real)))
        if self.kind == "duration":
            elapsed = pd.to_timedelta(column, errors="coerce")
        else:
            dates = _dates(column, utc=True)
            if self.zone is not None and _dates(column.iloc[:1], utc=False).dt.tz is None:
                dates = dates.dt.tz_localize(None).dt.tz_localize(self.zone, True, "shift_forward")
            elapsed = dates.dt.as_unit("us") - pd.Timestamp(0, tz="UTC").as_unit("us")
        return (elapsed / pd.Timedelta(1, self.unit)).to_numpy(float)

    def write(self, codes: np.ndarray) -> Any:
        """Turn codes back into an array of dates or durations, to the nearest microsecond."""
        ticks = np.rint(codes * _MICROSECONDS[self.unit]).astype(np.int64)
        if self.kind == "duration":
            return pd.TimedeltaIndex(ticks.view("m8[us]")).array
        dates = pd.DatetimeIndex(ticks.view("M8[us]"))
        return (
            dates if self.zone is None else dates.tz_localize("UTC").tz_convert(self.zone)
        ).array


def _dates(column: pd.Series, utc: bool) -> pd.Series:
    if column.dtype.kind != "M":
        column = column.map(lambda cell: cell.start_time if isinstance(cell, pd.Period) else cell)
    return pd.to_datetime(column, errors="coerce", utc=utc, format="ISO8601")
