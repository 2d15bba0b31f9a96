"""The steps that a forecast starts from, and a user's series as lagged rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from ...data.dataset import Dataset
from ...data.frames import as_frame
from ...data.places import Keys, Places
from ...data.series.timeline import lagged_name
from ..asked_rows import RoleColumns, asked_codes, asked_frame

# If a history ends with missing cells, so many of its last steps are run again to draw them. What
# was assumed before those has then mostly been forgotten.
_REPLAYED_STEPS = 12


@dataclass(frozen=True, eq=False)
class History:
    """The last steps of each unit of a series.

    Attributes:
        ends: the place of each unit's last row.
        seen: the [steps, columns, units] codes of the series' columns, with NaN where none is seen.
        carried: those codes with each gap filled by the value before it.
    """

    ends: Places
    seen: torch.Tensor
    carried: torch.Tensor

    @classmethod
    def of(cls, data: Dataset, rows: Any, roles: RoleColumns) -> History:
        """Take the end of the user's `rows`, or of the series behind `data` if those are None."""
        series = data.series
        assert series is not None and series.places and data.timeline
        values, places = series.values.numpy(), series.places
        if rows is not None:
            frame, places = placed(data, rows)
            values = asked_codes(
                asked_frame(frame, series.variables, roles), series.variables, roles
            )
            if unseen := np.flatnonzero(np.isnan(values).all(0)).tolist():
                raise ValueError(
                    f"The history shows no value of {series.variables[unseen[0]].name!r}."
                )
            values, places = values[places.order], places.take(places.order)
        ends = places.take(np.flatnonzero(np.diff(places.units, append=-1)))
        backwards = range(1 - data.timeline.lags - _REPLAYED_STEPS, 1)
        found = np.stack([ends.later(steps, places) for steps in backwards])
        seen = np.where(found[..., None] < 0, np.nan, values[found])
        if not np.isnan(seen[-data.timeline.lags :, :, data.timeline.varying]).any():
            found, seen = found[-data.timeline.lags :], seen[-data.timeline.lags :]
        filled = pd.DataFrame(values).groupby(places.units).ffill().groupby(places.units).bfill()
        filled = filled.fillna(filled.quantile(0.5, interpolation="lower")).to_numpy()
        # A step in a hole takes the last row before it, or the unit's first.
        found[0] = np.where(found[0] < 0, np.where(found < 0, len(values), found).min(0), found[0])
        for step in range(1, len(found)):
            found[step] = np.where(found[step] < 0, found[step - 1], found[step])
        return cls(ends, torch.from_numpy(seen).mT, torch.from_numpy(filled[found]).mT)

    def of_units(self, units: slice) -> History:
        ends = self.ends.take(np.arange(len(self.ends.units))[units])
        return History(ends, self.seen[..., units], self.carried[..., units])


def placed(data: Dataset, rows: Any) -> tuple[pd.DataFrame, Places]:
    """Split a user's series into its columns, and its rows' places in the calendar of `data`.

    Rows without a unit are one series. Rows without a time follow each other, which serves only if
    the model has no trend or season.
    """
    known = data.places
    assert known is not None and known.calendar and data.timeline
    frame = as_frame(rows)
    if frame.empty:
        raise ValueError("The series has no rows.")
    names = {*frame.columns, *(name or "index" for name in frame.index.names)}
    unit, time = (key if key in names else None for key in data.keys.columns)
    if time is None and data.timeline.cycles:
        raise ValueError(f"The rows need their {known.calendar.column!r}, for the trend or season.")
    frame, keys = Keys.taken_from(frame, unit, time, [v.name for v in data.variables])
    places = Places.of(keys, known)
    if time is None:
        steps = pd.Series(places.units).groupby(places.units).cumcount().to_numpy(float)
        places = replace(places, ticks=steps)
    return frame, places


def lagged_rows(data: Dataset, rows: Any) -> Any:
    """Add to the rows of a series their earlier values and cycles, unless they have those."""
    timeline = data.timeline
    assert timeline is not None
    if isinstance(rows, pd.Series) or not (frame := as_frame(rows)).size:
        return rows
    if frame.columns.isin(data.nodes[timeline.nodes :]).any():
        return frame
    frame, places = placed(data, frame)
    columns = {}
    for lag in range(1, timeline.lags + 1):
        earlier = places.later(-lag, places)
        for name in (data.nodes[node] for node in timeline.varying if data.nodes[node] in frame):
            columns[lagged_name(name, lag)] = frame[name].iloc[earlier].where(earlier >= 0).array
    codes = timeline.cycle_codes(places.steps).T
    for variable, own in zip(
        data.variables[len(data.variables) - len(codes) :], codes, strict=True
    ):
        columns[variable.name] = variable.decode(own)
    return pd.concat([frame, pd.DataFrame(columns, frame.index)], axis=1)
