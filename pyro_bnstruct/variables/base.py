"""The interface that every kind of variable implements."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from ..checks import node_index


@dataclass(frozen=True)
class Variable(ABC):
    """One column of a table, and the coding of its values as numbers.

    A `labelled` variable codes a value by its position in `states`, and a numeric one codes it as
    itself. `family` names the kind of mechanism that models it. `stated` says that the user chose
    the family, so new rows cannot change it. In the methods, `where` names the user's argument for
    error messages and warnings.
    """

    name: str
    family: str
    stated: bool = True
    states: tuple[Hashable, ...] = ()

    labelled: ClassVar[bool]
    ordered: ClassVar[bool]

    @classmethod
    @abstractmethod
    def of_column(cls, column: pd.Series, family: str, stated: bool) -> Self:
        """Build the variable of a named column that has no missing cells."""

    @abstractmethod
    def extended(self, column: pd.Series) -> Self:
        """Widen the states or the range, as far as is allowed, to hold the values of new rows."""

    @abstractmethod
    def code(self, value: Any, where: str) -> float:
        """Encode one value that the user sets or observes."""

    @abstractmethod
    def encode(self, column: pd.Series) -> np.ndarray:
        """Encode a column as float64. Refuse a missing cell, like any value that does not fit."""

    def encode_asked(self, column: pd.Series) -> np.ndarray:
        """Encode the rows of a question, which may hold values that rows to learn from may not."""
        return self.encode(column)

    @abstractmethod
    def decode(self, codes: np.ndarray) -> Any:
        """Turn codes back into a column in the user's labels or units."""

    @abstractmethod
    def describe(self) -> str:
        """Give the variable's name, with any detail that its family alone does not tell."""

    def warn_if_far(self, codes: np.ndarray, where: str) -> None:  # noqa: B027
        """Warn if these codes lie so far outside the data that an answer is an extrapolation."""

    @property
    def levels(self) -> tuple[float, ...] | None:
        """The number that each state stands for, if the states are numbers in order."""
        return None

    @property
    def takes_any_number(self) -> bool:
        """Whether a question may give it numbers between and beyond its `levels`."""
        return False

    @property
    def unit_note(self) -> str:
        """The unit to print after a difference, such as " in days", if the package chose it."""
        return ""

    def as_text(self, number: float, digits: int = 4) -> str:
        """Format a number on the variable's scale as the user would write it.

        If the states are not numbers, `number` is the code of a state.
        """
        if self.labelled and self.levels is None:
            return str(self.states[int(number)])
        whole_digits = min(len(f"{abs(number):.0f}"), 12)
        return f"{number:.{max(digits, whole_digits)}g}"

    def state_index(self) -> pd.Index:
        """Build a pandas index of the states, in which a tuple stays a single label."""
        return pd.Index(list(self.states), tupleize_cols=False)

    def in_units(self, means: np.ndarray) -> Any:
        """Convert averages of codes to the user's units, such as dates."""
        return means


def by_position(
    variables: Sequence[Variable], settings: Mapping[str, Any] | None, where: str, hint: str = ""
) -> dict[int, Any]:
    """Turn `{name: value}` into `{position: value}`.

    If `settings` is not a dict, `hint` is appended to the error message.
    """
    if settings is None:
        return {}
    if not isinstance(settings, Mapping):
        raise ValueError(f"{where} must be a dict of variable: value, not {settings!r}.{hint}")
    names = [variable.name for variable in variables]
    return {node_index(names, name, where): value for name, value in settings.items()}


def encode_settings(
    variables: Sequence[Variable], settings: Mapping[str, Any] | None, where: str
) -> dict[int, float]:
    """Turn `{name: label}`, as in `do` and `given`, into `{position: code}`."""
    nodes = by_position(variables, settings, where)
    return {node: variables[node].code(value, where) for node, value in nodes.items()}


def plain(label: Any) -> Any:
    """Convert a NumPy scalar to a Python object, and leave any other label as it is."""
    return label.item() if isinstance(label, np.generic) else label


def refuse_misfit(column: pd.Series, fits: np.ndarray, reason: str) -> None:
    """Raise an error that names the first cell for which `fits` is false, if there is one."""
    if not fits.all():
        first = int(np.argmin(fits))
        raise ValueError(
            f"Column {column.name!r} holds {plain(column.iloc[first])!r} in row "
            f"{plain(column.index[first])!r}, but {reason}. Correct or drop such rows "
            f"({int((~fits).sum())} in all), or change the column's entry in `families`."
        )
