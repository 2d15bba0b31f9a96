"""The protocol of a variable."""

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
    """One column. A labelled variable is coded by position in `states`, a numeric one as itself.

    `family` names its mechanisms. `stated` says that the user chose the family, so new rows
    cannot change it.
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
        """The variable of a named column without missing cells."""

    @abstractmethod
    def extended(self, column: pd.Series) -> Self:
        """This variable, grown as far as it may to hold the values of new rows."""

    @abstractmethod
    def code(self, value: Any, where: str) -> float:
        """The code of one value that the user sets or observes."""

    @abstractmethod
    def encode(self, column: pd.Series) -> np.ndarray:
        """The float64 codes of a column. A missing cell fits no variable."""

    def encode_asked(self, column: pd.Series) -> np.ndarray:
        """The codes of rows that are asked about, which may hold more than rows to learn from."""
        return self.encode(column)

    @abstractmethod
    def decode(self, codes: np.ndarray) -> Any:
        """A column in the user's labels or units."""

    @abstractmethod
    def describe(self) -> str:
        """Its name, and what the family alone does not tell."""

    def warn_if_far(self, codes: np.ndarray, where: str) -> None:  # noqa: B027
        """Warn if the data cannot speak about these values."""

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
        """What to say after a difference of codes, where the user did not choose their unit."""
        return ""

    def as_text(self, number: float, digits: int = 4) -> str:
        """A point on its scale of numbers, as the user would write it."""
        if self.labelled and self.levels is None:
            return str(self.states[int(number)])
        whole_digits = min(len(f"{abs(number):.0f}"), 12)
        return f"{number:.{max(digits, whole_digits)}g}"

    def state_index(self) -> pd.Index:
        return pd.Index(list(self.states), tupleize_cols=False)

    def in_units(self, means: np.ndarray) -> Any:
        """Averages of codes, as the user writes them."""
        return means


def by_position(
    variables: Sequence[Variable], settings: Mapping[str, Any] | None, where: str, hint: str = ""
) -> dict[int, Any]:
    """Turn `{name: value}` into `{position: value}`. `hint` ends the error if it is no dict."""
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
    """A label as a Python object, not a NumPy scalar."""
    return label.item() if isinstance(label, np.generic) else label


def refuse_misfit(column: pd.Series, fits: np.ndarray, reason: str) -> None:
    if not fits.all():
        first = int(np.argmin(fits))
        raise ValueError(
            f"Column {column.name!r} holds {plain(column.iloc[first])!r} in row "
            f"{plain(column.index[first])!r}, but {reason}. Correct or drop such rows "
            f"({int((~fits).sum())} in all), or change the column's entry in `families`."
        )
