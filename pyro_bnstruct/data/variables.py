"""A variable's family and states, and the coding of its values."""

from __future__ import annotations

import math
import numbers
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..checks import listing, node_index, unknown

FAMILIES = ("categorical", "binomial", "multinomial", "poisson", "gaussian")
MAX_WHOLE_NUMBER_STATES = 20
MAX_STATES = 1000
_IDENTIFIER_STATES = 50
_LARGEST_COUNT = 2.0**53


@dataclass(frozen=True)
class Variable:
    """One column. A labelled variable is coded by position in `states`, a numeric one as itself.

    `declared` says that the user fixed the states, by a pandas categorical, so new rows cannot
    add any.
    """

    name: str
    family: str
    states: tuple[Hashable, ...] = ()
    declared: bool = False

    @property
    def labelled(self) -> bool:
        return self.family not in ("poisson", "gaussian")

    def code(self, value: Any, where: str) -> float:
        """The code of one label or number given by the user."""
        if self.labelled:
            if not isinstance(value, Hashable) or value not in self.states:
                raise unknown("state", value, self.states, f"{where} for {self.name!r}")
            return self.states.index(value)
        if not _fits(self.family, np.array([_as_number(value)]))[0]:
            raise ValueError(f"{where} gives {self.name!r} {value!r}: {_NEEDS[self.family]}.")
        return float(value)

    def encode(self, column: pd.Series) -> np.ndarray:
        """The float64 codes of a column. A missing cell fits no family."""
        if self.labelled:
            positions, labels = _labels(column)
            lookup = {state: code for code, state in enumerate(self.states)}
            codes = np.array([*(lookup.get(label, -1) for label in labels), -1], float)[positions]
            _refuse_misfit(column, codes >= 0, f"its states are {listing(self.states)}")
            return codes
        numeric = pd.api.types.is_any_real_numeric_dtype(column)
        codes = column.to_numpy(float) if numeric else np.array([_as_number(c) for c in column])
        _refuse_misfit(column, _fits(self.family, codes), _NEEDS[self.family])
        return codes

    def decode(self, codes: np.ndarray) -> Any:
        """A column in the user's labels or units."""
        if self.labelled:
            return pd.Categorical.from_codes(codes.astype(np.int64), self.state_index())
        return codes.astype(np.int64 if self.family == "poisson" else np.float64)

    def state_index(self) -> pd.Index:
        return pd.Index(list(self.states), tupleize_cols=False)

    def extended(self, column: pd.Series) -> Variable:
        """This variable with the states that first appear in `column` appended, if it may grow."""
        full = self.family == "binomial" and len(self.states) == 2
        if not self.labelled or self.declared or full:
            return self
        new = [state for state in _states(column) if state not in self.states]
        spellings = set(map(_spelling, self.states))
        whole = all(isinstance(s, numbers.Real) and float(s).is_integer() for s in self.states)
        for state in new:
            if whole and isinstance(state, float) and not state.is_integer():
                raise ValueError(
                    f"Column {self.name!r} was read as categorical, but the new rows hold {state}. "
                    "Learn from all rows again, and name the column's family in `families`."
                )
            recoded = all(isinstance(old, str) != isinstance(state, str) for old in self.states)
            if recoded or _spelling(state) in spellings:
                raise ValueError(
                    f"Column {self.name!r} has the new state {state!r} beside the known states "
                    f"{listing(self.states)}. Spell it, and type it, as in the old rows."
                )
        new = new[:1] if self.family == "binomial" else new
        _check_state_count(self.name, len(self.states) + len(new))
        return Variable(self.name, self.family, (*self.states, *new))


def encode_settings(
    variables: Sequence[Variable], settings: Mapping[str, Any] | None, where: str
) -> dict[int, float]:
    """Turn `{name: label}`, as in `do` and `given`, into `{position: code}`."""
    if settings is None:
        return {}
    if not isinstance(settings, Mapping):
        raise ValueError(f"{where} must be a dict of variable: value, not {settings!r}.")
    names = [variable.name for variable in variables]
    nodes = {node_index(names, name, where): value for name, value in settings.items()}
    return {node: variables[node].code(value, where) for node, value in nodes.items()}


def infer_variable(name: str, column: pd.Series, family: str | None) -> Variable:
    """The variable of a column without missing cells, of the named or the evident family."""
    if family is not None and family not in FAMILIES:
        raise unknown("family name", family, FAMILIES, f"families for {name!r}")
    family = family or _evident_family(name, column)
    if family in ("poisson", "gaussian"):
        return Variable(name, family)
    states = _states(column)
    if family == "binomial" and len(states) > 2:
        common = column.value_counts().index[:2].tolist()
        _refuse_misfit(column, column.isin(common).to_numpy(), "a binomial column has two values")
        raise ValueError(f"Column {name!r} is binomial but declares {len(states)} states.")
    if family == "binomial" and states in ((0,), (1,)):
        states = (False, True) if isinstance(states[0], bool) else (0, 1)
    _check_state_count(name, len(states))
    return Variable(name, family, states, isinstance(column.dtype, pd.CategoricalDtype))


_NEEDS = {
    "poisson": "a Poisson variable takes whole numbers from 0 up",
    "gaussian": "a Gaussian variable takes finite numbers",
}


def _fits(family: str, values: np.ndarray) -> np.ndarray:
    if family == "poisson":
        return (values >= 0) & (values <= _LARGEST_COUNT) & (values == np.floor(values))
    return np.isfinite(values)


def _as_number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        return math.nan


def _refuse_misfit(column: pd.Series, fits: np.ndarray, reason: str) -> None:
    if not fits.all():
        first = int(np.argmin(fits))
        raise ValueError(
            f"Column {column.name!r} holds {plain(column.iloc[first])!r} in row "
            f"{plain(column.index[first])!r}, but {reason}. Correct or drop such rows "
            f"({int((~fits).sum())} in all), or change the column's entry in `families`."
        )


def _check_state_count(name: str, count: int) -> None:
    if count > MAX_STATES:
        raise ValueError(
            f"Column {name!r} has {count:,} states, and the limit is {MAX_STATES:,}. "
            "Merge states, drop the column, or give it a numeric family in `families`."
        )


def _evident_family(name: str, column: pd.Series) -> str:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "categorical"
    _, labels = _labels(column)
    remedy = f"Drop it, or say what it is: families={{{name!r}: 'categorical'}} or 'gaussian'"
    if all(isinstance(label, numbers.Real) for label in labels):
        if not all(float(label).is_integer() for label in labels):
            return "gaussian"
        if len(labels) > MAX_WHOLE_NUMBER_STATES:
            raise ValueError(
                f"Column {name!r} has {len(labels)} different whole numbers, so it may be a count, "
                f"a measurement, a code or a row identifier. {remedy} or 'poisson'."
            )
        return "categorical"
    if not all(isinstance(label, str | numbers.Real | pd.Interval) for label in labels):
        raise ValueError(f"Column {name!r} holds neither text nor numbers. {remedy}.")
    _refuse_text_among_numbers(column, labels)
    if len(labels) > max(MAX_WHOLE_NUMBER_STATES, len(column) // 2) or (
        len(labels) > max(_IDENTIFIER_STATES, len(column) // 10)
    ):
        raise ValueError(
            f"Column {name!r} has {len(labels):,} different labels in {len(column):,} rows, "
            f"like a row identifier. {remedy}."
        )
    return "categorical"


def _refuse_text_among_numbers(column: pd.Series, labels: list[Any]) -> None:
    """A column of measurements with a stray word must not turn into a state per measurement."""
    values = [_as_number(label) for label in labels]
    finite = [value for value in values if math.isfinite(value)]
    fractional = any(not value.is_integer() for value in finite)
    if len(finite) > MAX_WHOLE_NUMBER_STATES or (fractional and len(finite) > len(labels) / 2):
        fits = np.isfinite([_as_number(cell) for cell in column])
        _refuse_misfit(column, fits, "its other cells are numbers")
        raise ValueError(
            f"Column {column.name!r} holds numbers as text. Convert it with pandas.to_numeric, "
            "or name its family in `families`."
        )


def plain(label: Any) -> Any:
    """A label as a Python object, not a NumPy scalar."""
    return label.item() if isinstance(label, np.generic) else label


def _spelling(state: Hashable) -> str:
    return str(state).strip().casefold()


def _labels(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """The distinct labels as Python objects, and each row's position among them."""
    try:
        positions, labels = pd.factorize(column)
    except TypeError as error:
        raise ValueError(
            f"Column {column.name!r} holds lists or other containers. Drop it, or pass it as "
            "`targets` if it names the variables that were set."
        ) from error
    return positions, [plain(label) for label in labels.tolist()]


def _states(column: pd.Series) -> tuple[Hashable, ...]:
    """The declared states in their order, or else the observed ones, sorted."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return tuple(plain(label) for label in column.cat.categories.tolist())
    _, labels = _labels(column)
    try:
        return tuple(sorted(labels))
    except TypeError:
        return tuple(sorted(labels, key=lambda label: (type(label).__name__, str(label))))
