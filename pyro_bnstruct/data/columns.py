"""The inference of each column's family, and the checks that refuse unusable columns."""

from __future__ import annotations

import math
import numbers
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from ..checks import node_index, unknown
from ..mechanisms.registry import FAMILIES
from ..variables.base import Variable, refuse_misfit
from ..variables.labels import distinct_labels, is_taken_as_states
from ..variables.numbers import as_number
from ..variables.times import Clock
from .targets import names_variables

# A column of whole numbers is ordinal if its number of distinct values lies in this range. Fewer
# are mostly codes, and are cheap to model as categories. More are counts or measurements.
_FEWEST_ORDINAL_STATES, _MOST_ORDINAL_STATES = 5, 20
# Text with more labels than this, and fewer rows than this for each, describes rows and not groups.
_MANY_LABELS, _ROWS_PER_LABEL = 50, 10
# In a table of at most so many rows, a different label in every row need not be an identifier.
_FEW_ROWS = 10
# Whole numbers without a repeat are an identifier if chance would give more repeats than this.
# Measurements would then show none in about one table of a thousand, as exp(-7) is 0.0009.
_EXPECTED_REPEATS = 7
# Amounts and dates as spreadsheets format them, and how each is converted. What a comma means, and
# whether the day comes first, is for the user to say.
_SIGN, _DIGITS = "[%$€£¥₹]", r"[\d.,' \xa0]*\d"
_FORMATS = {
    rf"[-+(]?(?:{_SIGN}\s?-?{_DIGITS}|{_DIGITS}\s?{_SIGN})\)?": (
        "amounts as text",
        "Strip the signs and convert it with pandas.to_numeric",
    ),
    r"(?:\d\d?([-/.])(?:\d\d?|[A-Za-z]{3})\1\d\d(?:\d\d)?|\d{4}/\d\d?/\d\d?)(?: \d\d?:.*)?": (
        "dates as text",
        "Convert it with pandas.to_datetime and its `format`",
    ),
}


def variables_of(
    frame: pd.DataFrame, families: Mapping[str, str] | None, was_set: np.ndarray, counts: np.ndarray
) -> list[Variable]:
    """Build each column's variable, with its stated family or else an inferred one.

    A single error names all the columns that cannot be used.
    """
    if families is not None and not isinstance(families, Mapping):
        raise ValueError(f"families must be a dict of column: family, not {families!r}.")
    families = families or {}
    for name, family in families.items():
        node_index(list(frame), name, "families")
        if not isinstance(family, str) or family not in FAMILIES:
            raise unknown("family name", family, FAMILIES, f"families for {name!r}")
    variables, faults = [], []
    for (name, column), own in zip(frame.items(), was_set.T, strict=True):
        seen = column.notna().to_numpy()
        try:
            _check_gaps(column, [] if name in families else list(frame))
            family = families.get(name) or _evident_family(column[seen], own[seen], counts[seen])
            kind = FAMILIES[family].variable
            variables.append(kind.of_column(column[seen], family, name in families))
        except ValueError as fault:
            faults.append(str(fault))
    if len(faults) > 1:
        faults.insert(0, f"{len(faults)} columns cannot be used as they are.")
    if faults:
        raise ValueError("\n- ".join(faults))
    return variables


def with_new_rows(
    variable: Variable, old_codes: np.ndarray, new: pd.Series, was_set: np.ndarray
) -> Variable:
    """Update a variable so that it holds the old and the new values together.

    If its whole numbers were taken as states, the family is inferred again, as it would be for one
    table. `was_set` covers the old and the new values.
    """
    if new.empty:
        return variable
    if isinstance(new.dtype, pd.CategoricalDtype):
        # A category that the new rows declare but do not show is no reason to grow a list.
        new = new.astype(object)
    if is_taken_as_states(variable) and all(map(_is_number, distinct_labels(new)[1])):
        old = pd.Series(np.asarray(variable.decode(old_codes)), name=variable.name)
        column = pd.concat([old, new.infer_objects()])
        if (family := _family_of_numbers(column, was_set)) != variable.family:
            return FAMILIES[family].variable.of_column(column, family, False)
    return variable.extended(new)


def _check_gaps(column: pd.Series, nodes: list[str]) -> None:
    """Refuse a column that is empty, or that looks like a column of targets.

    A column of targets has empty cells and names other `nodes`, and must not pass for a variable.
    """
    name, values = column.name, column.dropna()
    if values.empty:
        raise ValueError(
            f"Column {name!r} has no values: all its cells are missing. Drop it, or pass it as "
            "`targets` if it names the variables that were set."
        )
    text_with_gaps = len(values) < len(column) and column.dtype.kind == "O"
    if text_with_gaps and names_variables(
        distinct_labels(values)[1], [n for n in nodes if n != name]
    ):
        raise ValueError(
            f"Column {name!r} is empty in some rows and names other columns in the rest. If those "
            f"were set, pass targets={name!r}; if not, pass families={{{name!r}: 'categorical'}}."
        )


def _evident_family(column: pd.Series, was_set: np.ndarray, counts: np.ndarray) -> str:
    """Infer the family of a column without missing cells. Refuse identifiers and free text."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "ordinal" if column.cat.ordered else "categorical"
    labels = [] if column.dtype.kind in "iuf" else distinct_labels(column)[1]
    if all(map(_is_number, labels)):
        if counts.max() == 1 and _identifies_rows(column.to_numpy(float)):
            raise ValueError(
                f"Column {column.name!r} has another whole number in every row, like a row "
                f"identifier. Drop it, or pass families={{{column.name!r}: 'numeric'}}, or "
                f"time={column.name!r} if the rows are a series."
            )
        return _family_of_numbers(column, was_set)
    few_words = all(isinstance(x, str) for x in labels) and len(labels) <= _MOST_ORDINAL_STATES
    if not few_words and Clock.of_column(column):
        return "numeric"
    _check_labels(column, labels, int(counts.sum()))
    return "categorical"


def _is_number(label: Any) -> bool:
    return isinstance(label, numbers.Real | Decimal)


def _all_whole(values: np.ndarray) -> bool:
    return bool((np.isfinite(values) & (values == np.floor(values))).all())


def _family_of_numbers(column: pd.Series, was_set: np.ndarray) -> str:
    """Choose the family of a column of numbers, by how many distinct values it has.

    Any fraction makes it numeric. Values that were set do not count towards the distinct values,
    unless all were set, or they bring the total above twice the limit on ordinal states.
    """
    values = column.to_numpy(float)
    if not _all_whole(values):
        return "numeric"
    count = len(np.unique(values if was_set.all() else values[~was_set]))
    if count > _MOST_ORDINAL_STATES or len(np.unique(values)) > 2 * _MOST_ORDINAL_STATES:
        return "numeric"
    return "ordinal" if count >= _FEWEST_ORDINAL_STATES else "categorical"


def counts_rows(values: np.ndarray) -> bool:
    """Say whether the values are 1, 2, 3 and so on, and too many to be ordinal states.

    Such a column gives the order of the rows, along which other variables may drift.
    """
    return len(values) > _MOST_ORDINAL_STATES and np.array_equal(values, 1 + np.arange(len(values)))


def _identifies_rows(values: np.ndarray) -> bool:
    """Say whether whole numbers never repeat, although they lie so close that measurements would.

    Independent values have about exponential gaps, with a density of log(2) / median gap values per
    whole number. Among n of them, n * density / 2 pairs are then expected to be equal.
    """
    if not _all_whole(values) or counts_rows(values):
        return False
    gaps = np.diff(np.sort(values))
    if len(gaps) == 0 or gaps.min() == 0:
        return False
    return len(values) * math.log(2) / (2 * np.median(gaps)) > _EXPECTED_REPEATS


def _check_labels(column: pd.Series, labels: list[Any], rows: int) -> None:
    """Refuse a column whose labels do not look like the states of a categorical variable."""
    name = column.name
    remedy = f"Drop it, or pass families={{{name!r}: 'categorical'}} if they are states"
    if not all(isinstance(label, str | numbers.Real | pd.Interval) for label in labels):
        raise ValueError(f"Column {name!r} holds neither text, numbers nor dates. {remedy}.")
    _refuse_text_among_numbers(column, labels)
    _refuse_formatted(column, labels)
    most = min(max(_MOST_ORDINAL_STATES, rows // 2), max(_MANY_LABELS, rows // _ROWS_PER_LABEL))
    if len(labels) > most or len(labels) == rows > _FEW_ROWS:
        raise ValueError(
            f"Column {name!r} has {len(labels):,} different labels in {rows:,} rows, like a row "
            f"identifier or free text. {remedy}; convert dates with pandas.to_datetime."
        )


def _refuse_formatted(column: pd.Series, labels: list[Any]) -> None:
    """Refuse amounts and dates that would lose their order as labels, if they are not a few."""
    for pattern, (content, remedy) in _FORMATS.items():
        found = [label for label in labels if re.fullmatch(pattern, str(label).strip())]
        if len(found) >= _FEWEST_ORDINAL_STATES and len(found) > len(labels) / 2:
            raise ValueError(
                f"Column {column.name!r} holds {content}, such as {found[0]!r}. {remedy}, or pass "
                f"families={{{column.name!r}: 'categorical'}} if they are only labels."
            )


def _refuse_text_among_numbers(column: pd.Series, labels: list[Any]) -> None:
    """Refuse measurements that hold a stray word, or are typed as text.

    Each measurement would otherwise become a state.
    """
    finite = [value for value in map(as_number, labels) if math.isfinite(value)]
    fractional = any(not value.is_integer() for value in finite)
    if len(finite) > _MOST_ORDINAL_STATES or (fractional and len(finite) > len(labels) / 2):
        fits = np.isfinite([as_number(cell) for cell in column])
        refuse_misfit(column, fits, "its other cells are numbers")
        raise ValueError(
            f"Column {column.name!r} holds numbers as text. Convert it with pandas.to_numeric, "
            "name its family in `families`, or drop it if it is an identifier."
        )
