"""The units and times of the rows in a file, and the series that they were lagged from."""

from __future__ import annotations

import math
from dataclasses import replace

from ..data.dataset import Dataset
from ..data.places import Places
from ..data.series.calendar import Calendar
from ..data.series.cycles import Cycle
from ..data.series.timeline import Timeline
from .arrays import Arrays, require_within
from .labels import label_from_json, label_to_json
from .schema import CalendarEntry, PlacesEntry, RowsEntry, SeriesEntry
from .table import read_table, write_table


def write_rows(arrays: Arrays, data: Dataset) -> RowsEntry:
    entry = RowsEntry(places=None, series=None, are_dependent=data.design_effects is not None)
    if (places := data.places) is None or not data.keys.names:
        return entry
    arrays.put(units=places.units, ticks=places.ticks)
    entry["places"] = PlacesEntry(
        unit_column=places.unit_column,
        labels=[] if places.unit_column is None else list(map(label_to_json, places.labels)),
        calendar=_calendar(places.calendar) if places.calendar else None,
        origin=float(places.origin),
    )
    if (series := data.series) is not None and series.places and (timeline := data.timeline):
        arrays.within("series").put(units=series.places.units, ticks=series.places.ticks)
        entry["series"] = SeriesEntry(
            variables=write_table(arrays.within("series"), series),
            varying=list(timeline.varying),
            drifting=list(timeline.drifting),
            lags=timeline.lags,
            cycles=[
                (c.period if c.period < math.inf else None, c.has_seasons) for c in timeline.cycles
            ],
        )
    return entry


def _calendar(own: Calendar) -> CalendarEntry:
    return CalendarEntry(
        column=own.column, kind=own.kind, step=own.step, detail=own.detail, zone=own.zone
    )


def read_rows(arrays: Arrays, entry: RowsEntry, data: Dataset) -> Dataset:
    """Give a table that was read its places and its series, if it has any."""
    if (places := entry["places"]) is None:
        return data
    data = replace(data, places=_places(arrays, places))
    if (own := entry["series"]) is None:
        return data
    series = read_table(arrays.within("series"), own["variables"], data.named.names)
    series = replace(series, places=_places(arrays.within("series"), places))
    cycles = tuple(Cycle(period or math.inf, has_seasons) for period, has_seasons in own["cycles"])
    varying, drifting = tuple(own["varying"]), tuple(own["drifting"])
    timeline = Timeline(len(series.nodes), varying, own["lags"], cycles, drifting)
    return replace(data, series=series, timeline=timeline)


def _places(arrays: Arrays, entry: PlacesEntry) -> Places:
    labels = tuple(map(label_from_json, entry["labels"])) or (None,)
    require_within(units := arrays.array("units"), 0, len(labels))
    calendar = Calendar(**entry["calendar"]) if entry["calendar"] else None
    return Places(
        units, arrays.array("ticks"), entry["unit_column"], labels, calendar, entry["origin"]
    )
