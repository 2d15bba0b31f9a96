"""What a posterior says about rows in time, in units, and rows that depend on each other."""

from __future__ import annotations

import numpy as np

from ..data.dataset import Dataset
from ..data.dependence.design_effects import DesignEffects, Source


def row_notes(data: Dataset) -> list[str]:
    """Say how the rows were lagged, and how much evidence they hold."""
    lines = [] if data.timeline is None else _series_notes(data)
    if data.design_effects is not None:
        lines += _dependence_notes(data, data.design_effects)
    return lines


def _series_notes(data: Dataset) -> list[str]:
    places, timeline = data.places, data.timeline
    assert places and places.calendar and timeline and data.series is not None
    units = f" in {len(places.labels):,} units" if places.unit_column is not None else ""
    return [
        f"Steps of {places.calendar.column!r}{units}, with lags={timeline.lags}. Rows that start a "
        f"series or follow a hole serve only as earlier values: {len(data.series) - len(data):,}."
    ]


def _dependence_notes(data: Dataset, effects: DesignEffects) -> list[str]:
    places = data.places
    assert places is not None
    units, worth = len(np.unique(places.units)), _worth(data, effects)
    if effects.source is Source.UNITS and places.unit_column is None:
        found = f"The rows come in {units:,} runs with one value of a measurement, as units do."
        return [f"{found} {worth} Name their `unit=`, and their `time=` if they have one."]
    if effects.source is Source.UNITS:
        return [f"The rows lie in {units:,} units of {places.unit_column!r}. {worth}".strip()]
    if effects.source is Source.COPIES:
        return [
            f"{len(data) - units:,} rows repeat another row in every cell, as after a faulty join. "
            f"{worth} Drop the duplicates, name their `unit=`, or pass `weights` if they are real."
        ]
    if not worth:
        return []
    if effects.source is Source.STEPS:
        remedy = "more `lags`" + ", or the unit in `adjust`" * (units > 1)
        return [f"The lags leave some dependence between rows. {worth} Try {remedy}."]
    found = "Rows depend on their neighbours."
    if (period := effects.bands.period) > 1:
        found = f"A pattern repeats every {period} rows, as a season does."
    return [f"{found} {worth} If they are a series, pass `time=`; if they come in groups, `unit=`."]


def _worth(data: Dataset, effects: DesignEffects) -> str:
    """Give the effective number of rows, or nothing if it is the whole number."""
    pairs = effects.pairs[np.triu_indices(len(data.nodes), 1)]
    about = f"for {np.mean(pairs > 1):.0%} of the pairs" if (pairs > 1).any() else "for some means"
    if not (pairs > 1).any():
        others = set(range(len(data.nodes)))
        pairs = np.array([effects.of_mean(node, others - {node}) for node in others])
    if not (pairs > 1).any():
        return ""
    rows = data.total / np.median(pairs[pairs > 1])
    return f"The effective number of rows is about {rows:,.0f} of {data.total:,} {about}."
