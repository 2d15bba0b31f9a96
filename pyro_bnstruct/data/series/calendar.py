"""Evenly spaced times, numbered by their steps."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ...variables.base import plain
from ...variables.times import Clock

_DAY = 86_400
# A time may be off by this share of a step, as 1949.083 is for February.
_ROUNDING = 0.02
# Two weeks of days without a weekend are working days.
_WORKING_DAYS = 10


@dataclass(frozen=True)
class Calendar:
    """The way in which a column counts time.

    A time is coded as a number of *ticks*, and one `step` of the series is so many of them. The
    `kind` says what a tick is:

    - "number": the column's own unit.
    - "period": a pandas period, whose frequency is the `detail`.
    - "month": a calendar month. The `detail` is the day within it, or -1 for the last.
    - "weekday": a day from Monday to Friday.
    - "local": a second on the wall clock, so that a change to summer time shortens no day.
    - "instant": a second in UTC.
    - "duration": a second.

    `zone` is the time zone of dates that have one.
    """

    column: str
    kind: str
    step: float = 1.0
    detail: str | int | None = None
    zone: str | None = None

    @classmethod
    def of(cls, column: pd.Series) -> Calendar:
        """Find the coarsest kind of tick that suits a column. `spaced` then finds the step."""
        name = str(column.name)
        if isinstance(column.dtype, pd.PeriodDtype):
            return cls(name, "period", detail=column.array.freqstr)
        if pd.api.types.is_any_real_numeric_dtype(column):
            return cls(name, "number")
        if (clock := Clock.of_column(column)) is None and _is_year_and_month(column):
            clock = Clock("date")
        if clock is None:
            raise ValueError(
                f"`time` takes dates, periods or numbers, but {name!r} holds "
                f"{plain(column.iloc[0])!r}. Convert it with pandas.to_datetime or PeriodIndex."
            )
        if clock.kind == "duration":
            return cls(name, "duration")
        found = cls(name, "local", zone=clock.zone)
        dates = pd.DatetimeIndex(found._dates(column).unique())
        if dates.hasnans or len(np.unique(dates.time)) > 1:
            return replace(found, kind="instant")
        if dates.is_month_end.all():
            return replace(found, kind="month", detail=-1)
        if dates.day.nunique() == 1:
            return replace(found, kind="month", detail=int(dates.day[0]))
        if len(dates) >= _WORKING_DAYS and set(dates.day_of_week) == {0, 1, 2, 3, 4}:
            return replace(found, kind="weekday")
        return found

    def _dates(self, column: pd.Series) -> pd.DatetimeIndex:
        """Read dates as the wall clock shows them."""
        clock = Clock("date", zone=self.zone)
        seconds = pd.to_datetime(clock.read(column) * 1e6, unit="us", utc=True)
        return seconds.tz_convert(self.zone or "UTC").tz_localize(None)

    def ticks(self, column: pd.Series) -> np.ndarray:
        """Code a column of times as float64, and refuse any that this calendar cannot read."""
        if not np.isfinite(ticks := self._ticks(column)).all():
            row = int(np.argmin(np.isfinite(ticks)))
            raise ValueError(
                f"{self.column!r} holds {plain(column.iloc[row])!r} in row "
                f"{plain(column.index[row])!r}, which is not a time like those of the series."
            )
        return ticks

    def _ticks(self, column: pd.Series) -> np.ndarray:
        if self.kind == "number":
            return pd.to_numeric(column.astype(object), errors="coerce").to_numpy(float)
        if self.kind == "period":
            return pd.PeriodIndex(column, freq=self.detail).asi8.astype(float)
        if self.kind in ("instant", "duration"):
            clock = Clock("date" if self.kind == "instant" else self.kind, zone=self.zone)
            return clock.read(column)
        dates = self._dates(column)
        if self.kind == "month":
            return (12 * dates.year + dates.month - 1).to_numpy(float)
        seconds = ((dates - pd.Timestamp(0)) / pd.Timedelta(1, "s")).to_numpy(float)
        if self.kind == "local":
            return seconds
        # The count starts on a Thursday.
        weeks, days = np.divmod(seconds // _DAY + 3, 7)
        return np.where(days < 5, 5 * weeks + days, np.nan)

    def times(self, ticks: np.ndarray) -> pd.Index:
        """Turn ticks back into the times that they stand for."""
        return pd.Index(self._times(ticks), name=self.column)

    def _times(self, ticks: np.ndarray) -> Any:
        whole = ticks.astype(np.int64)
        if self.kind == "number":
            return whole if (whole == ticks).all() else ticks
        if self.kind == "period":
            return pd.PeriodIndex.from_ordinals(whole, freq=self.detail)
        if self.kind in ("instant", "duration"):
            clock = Clock("date" if self.kind == "instant" else self.kind, zone=self.zone)
            return clock.write(ticks)
        if self.kind == "month":
            months, day = (whole - 12 * 1970).astype("M8[M]"), int(self.detail or 1)
            last = (months + 1).astype("M8[D]") - 1
            days = last if day < 0 else np.minimum(months.astype("M8[D]") + day - 1, last)
            ticks = days.astype(float) * _DAY
        elif self.kind == "weekday":
            ticks = (7 * (ticks // 5) + ticks % 5 - 3) * _DAY
        dates = pd.DatetimeIndex(Clock("date").write(ticks))
        return dates.tz_localize(self.zone, ambiguous=True, nonexistent="shift_forward")

    def text(self, tick: float) -> str:
        """Write one time for a message."""
        return str(self.times(np.array([tick]))[0]).removesuffix(" 00:00:00")

    def spaced(self, earlier: np.ndarray, later: np.ndarray) -> Calendar:
        """Take the usual distance between these pairs of neighbouring ticks as the step.

        Most pairs must lie one step apart, and the others a whole number of steps.
        """
        if not len(gaps := later - earlier):
            raise ValueError(f"No two rows follow each other in {self.column!r}, within a unit.")
        usual = np.quantile(gaps, 0.5, method="lower")
        step = np.mean(gaps, where=np.abs(gaps / usual - 1) < _ROUNDING)
        found = replace(self, step=float(step))
        found.check_spacing(earlier, later)
        if 2 * np.sum(np.rint(gaps / step) == 1) <= len(gaps):
            raise found._uneven(earlier, later, int(gaps.argmax()))
        return found

    def check_spacing(self, earlier: np.ndarray, later: np.ndarray) -> None:
        """Refuse neighbouring ticks that are not a whole number of steps apart."""
        steps = (later - earlier) / self.step
        if (off := np.abs(steps - np.rint(steps).clip(1)) > _ROUNDING).any():
            raise self._uneven(earlier, later, int(off.argmax()))

    def _uneven(self, earlier: np.ndarray, later: np.ndarray, pair: int) -> ValueError:
        steps = (later[pair] - earlier[pair]) / self.step
        return ValueError(
            f"The times in {self.column!r} are unevenly spaced: from {self.text(earlier[pair])} to "
            f"{self.text(later[pair])} is {steps:.3g} times their usual distance. A lag needs one "
            "length. Resample them to an even grid, or number the rows and pass that as `time`."
        )

    def steps(self, ticks: np.ndarray, origin: float) -> np.ndarray:
        """Count the whole steps from the tick `origin` to each of these."""
        return np.floor((ticks - origin) / self.step + 0.25).astype(np.int64)


def _is_year_and_month(column: pd.Series) -> bool:
    is_text = pd.api.types.infer_dtype(column) == "string"
    return is_text and bool(column.str.fullmatch(r"\d{4}-\d\d").all())
