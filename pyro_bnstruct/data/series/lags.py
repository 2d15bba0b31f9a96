"""A series as a table in which each row also holds the steps before it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from ...checks import listing, whole_number
from ...variables.base import Variable
from ...variables.codes import as_numbers
from ...variables.numbers import Numbers
from ..dataset import Dataset
from ..dependence.arrangement import numbered
from ..dependence.residuals import standardised, without_means
from ..frames import MAX_VARIABLES
from ..places import Key
from ..provisional import filled_in
from ..roles import Role
from .cycles import Cycle, find_cycles
from .timeline import Timeline, lagged_name

# The rows that have all their lags must be this many, and this many for each lag. Fewer could not
# even tell which of a variable's own lags matter.
_FEWEST_ROWS, _ROWS_PER_LAG = 5, 3
# The number of steps times one less the autocorrelation stays below this in 19 of 20 random walks,
# by Dickey and Fuller's test.
_UNIT_ROOT = 14.0


def checked_time(time: Key, lags: int | None) -> Key:
    if time is None and lags is not None:
        raise ValueError("`lags` needs `time`, the column that orders the rows.")
    return time


def with_lags(series: Dataset, lags: int | None) -> Dataset:
    """Make the lagged table of a series, or leave a table without times as it is.

    Only a row with all its earlier steps is in it.
    """
    if (places := series.places) is None or places.calendar is None:
        return series
    lags = whole_number("lags", 1 if lags is None else lags)
    if series.total > len(series):
        raise ValueError("With `time`, each row is one step, so `weights` cannot repeat it.")
    series = series.take(torch.from_numpy(places.order))
    places = series.places
    assert places is not None
    varying = tuple(node for node in range(len(series.nodes)) if varies_in_time(series, node))
    if not varying:
        raise ValueError("No variable changes over time within a unit. Leave out `time`.")
    rows = _rows_with_lags(series, len(varying), lags)
    drifting = tuple(node for node in varying if _drifts(series, node, rows))
    timeline = Timeline(len(series.nodes), varying, lags, _cycles(series, varying), drifting)
    lagged, values = timeline.lagged, series.values[rows]
    variables = _variables(series, timeline)
    codes = torch.from_numpy(timeline.cycle_codes(places.steps[rows]))
    earlier = torch.stack([series.values[rows - lag, node] for node, lag in lagged], 1)
    nodes, intervened = timeline.nodes, series.intervened[rows]
    roles = [Role.MODELLED if v in varying else Role.POSSIBLE_PARENT for v in range(nodes)]
    roles += [Role.POSSIBLE_PARENT] * len(lagged)
    table = replace(
        series.take(torch.from_numpy(rows)),
        variables=variables,
        roles=(*roles, *[Role.COVARIATE] * (len(variables) - len(roles))),
        values=torch.cat([values[:, :nodes], earlier, values[:, nodes:], codes], 1),
        intervened=torch.nn.functional.pad(intervened, (0, len(lagged) + codes.shape[1])),
        series=series,
        timeline=timeline,
    )
    table.check_learnable(pd.Index(table.keys.times))
    return _with_earlier_cells_filled(table)


def varies_in_time(series: Dataset, column: int) -> bool:
    """Tell whether a column takes two values within some unit."""
    assert series.places is not None
    seen = ~series.missing[:, column].numpy()
    units = series.places.units[seen]
    return numbered(units, series.values[:, column].numpy()[seen]).max() > numbered(units).max()


def _drifts(series: Dataset, node: int, rows: np.ndarray) -> bool:
    """Tell whether a number changes so slowly that a unit's steps show no level of it."""
    assert series.places is not None
    values = series.values[:, node].numpy()
    changes = (values[rows] - values[rows - 1]) / (np.nanmax(values) - np.nanmin(values))
    if series.variables[node].labelled or np.isnan(changes).all():
        return False
    variance = np.nanvar(values / (np.nanmax(values) - np.nanmin(values)))
    steps = len(rows) / len(series.places.labels)
    return bool(steps * np.nanmean(changes**2) / (2 * variance) < _UNIT_ROOT)


def _rows_with_lags(series: Dataset, varying: int, lags: int) -> np.ndarray:
    """List the rows of a sorted series that follow `lags` steps without a hole."""
    places = series.places
    assert places is not None
    if (nodes := len(series.nodes) + varying * lags) > MAX_VARIABLES:
        raise ValueError(
            f"With lags={lags:,} there would be {nodes:,} nodes, and the limit is "
            f"{MAX_VARIABLES:,}. Use fewer lags or columns."
        )
    follows = np.append(False, (np.diff(places.units) == 0) & (np.diff(places.steps) == 1))
    rows = np.arange(len(series))
    depth = rows - np.maximum.accumulate(np.where(follows, 0, rows))
    if (count := int((depth >= lags).sum())) < (needed := max(_FEWEST_ROWS, _ROWS_PER_LAG * lags)):
        raise ValueError(
            f"lags={lags} is more than the series can bear: {count} rows follow that many steps "
            f"without a hole, and {needed} are needed. Its longest stretch has "
            f"{depth.max() + 1} steps."
        )
    return rows[depth >= lags]


def _variables(series: Dataset, timeline: Timeline) -> tuple[Variable, ...]:
    assert series.places is not None and series.places.calendar is not None
    own, steps = series.variables, series.places.steps
    made = [replace(own[v], name=lagged_name(own[v].name, lag)) for v, lag in timeline.lagged]
    cycles = [
        v for cycle in timeline.cycles for v in cycle.variables(series.places.calendar.column)
    ]
    cycles = [
        variable.covering(codes) if isinstance(variable, Numbers) else variable
        for variable, codes in zip(cycles, timeline.cycle_codes(steps).T, strict=True)
    ]
    if taken := {v.name for v in own} & {v.name for v in (*made, *cycles)}:
        raise ValueError(f"`time` needs the name {listing(sorted(taken))}. Rename that column.")
    return (*own[: timeline.nodes], *made, *own[timeline.nodes :], *cycles)


def _cycles(series: Dataset, varying: tuple[int, ...]) -> tuple[Cycle, ...]:
    """Find the trend and the seasons that the user's covariates leave."""
    places = series.places
    assert places is not None
    counts, values, parts = series.counts.numpy(), series.values.numpy(), []
    for node in varying:
        variable = series.variables[node]
        own = standardised(variable, values[:, node], counts)
        if variable.ordered:
            # Ranks would flatten both ends of a series that wanders, and so make it a trend.
            numbers = as_numbers(variable, series.values[:, node].nan_to_num(0)).numpy()
            seen = ~np.isnan(values[:, node])
            numbers = np.interp(np.arange(len(seen)), np.flatnonzero(seen), numbers[seen])
            numbers /= np.ptp(numbers)
            own = ((numbers - numbers.mean()) / numbers.std())[:, None]
        parts.append(own)
    labels = [numbered(values[:, v]) for v in series.covariates if series.variables[v].labelled]
    columns = without_means(np.hstack(parts), labels, counts)
    return find_cycles(columns, places.later(-1, places), places.steps)


def _with_earlier_cells_filled(table: Dataset) -> Dataset:
    """Impute the missing cells of the nodes that have no parents, once and for all.

    The graph leaves such nodes independent of each other, which they are not. Cells that were
    sampled under it would therefore link each variable to the lags of its correlates.
    """
    given = np.flatnonzero(table.is_given).tolist()
    if not table.missing[:, given].any():
        return table
    values = table.values.clone()
    values[:, given] = filled_in(table).values[:, given]
    return replace(table, values=values)
