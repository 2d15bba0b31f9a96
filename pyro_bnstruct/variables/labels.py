"""Variables with a list of states."""

from __future__ import annotations

import numbers
import re
import unicodedata
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch

from ..checks import listing, unknown
from .base import Variable, plain, refuse_misfit
from .codes import as_numbers, codes_at
from .numbers import Numbers

# Each state costs an indicator column or a slice of a table, so their number bounds the memory.
MAX_STATES = 1000
GAP_MARKS = frozenset({"na", "n/a", "#n/a", "<na>", "nan", "null", "?", "*", "."})
"""The marks that other programs write in a missing cell, in lower case."""


@dataclass(frozen=True)
class Labels(Variable):
    """A categorical variable, whose states have no order.

    `declared` says that a pandas categorical fixed the states, so new rows cannot add any.
    """

    declared: bool = False

    labelled: ClassVar[bool] = True
    ordered: ClassVar[bool] = False

    @classmethod
    def of_column(cls, column: pd.Series, family: str, stated: bool) -> Self:
        declared = isinstance(column.dtype, pd.CategoricalDtype)
        if declared:
            states = tuple(map(plain, column.cat.categories.tolist()))
        else:
            states = cls._in_order(column.name, distinct_labels(column)[1])
        return cls(column.name, family, stated, states, declared)._checked(column)

    @classmethod
    def _in_order(cls, name: str, labels: Iterable[Any]) -> tuple[Hashable, ...]:
        try:
            return tuple(sorted(labels))
        except TypeError:
            return tuple(sorted(labels, key=lambda label: (type(label).__name__, str(label))))

    def _checked(self, column: pd.Series) -> Self:
        if len(self.states) > MAX_STATES:
            raise ValueError(
                f"Column {self.name!r} has {len(self.states):,} states, and the limit is "
                f"{MAX_STATES:,}. Merge states, drop it, or call it 'numeric' in `families`."
            )
        return self

    def extended(self, column: pd.Series) -> Self:
        """Add the states that new rows show. Refuse another spelling or type of a known state."""
        if self.declared:
            return self
        new = [label for label in distinct_labels(column)[1] if label not in self.states]
        spellings = set(map(spelling, self.states))
        whole = all(isinstance(s, numbers.Real) and float(s).is_integer() for s in self.states)
        for state in new:
            if whole and isinstance(state, float) and not state.is_integer():
                raise ValueError(
                    f"Column {self.name!r} has whole numbers as states, but the new rows hold "
                    f"{state}. Learn from all rows again, and call it 'numeric' in `families`."
                )
            recoded = all(isinstance(old, str) != isinstance(state, str) for old in self.states)
            if recoded or spelling(state) in spellings:
                raise ValueError(
                    f"Column {self.name!r} has the new state {state!r} beside the known states "
                    f"{listing(self.states)}. Spell it, and type it, as in the old rows."
                )
            spellings.add(spelling(state))
        return replace(self, states=self._with_states(new))._checked(column) if new else self

    def _with_states(self, new: list[Any]) -> tuple[Hashable, ...]:
        return (*self.states, *self._in_order(self.name, new))

    def code(self, value: Any, where: str) -> float:
        if not isinstance(value, Hashable) or value not in self.states:
            error = unknown("state", value, self.states, f"{where} for {self.name!r}")
            hint = " For other values, call it 'numeric' in `families`." * is_taken_as_states(self)
            raise ValueError(f"{error}{hint}")
        return self.states.index(value)

    def encode(self, column: pd.Series) -> np.ndarray:
        positions, labels = distinct_labels(column)
        lookup = {state: code for code, state in enumerate(self.states)}
        codes = np.array([*(lookup.get(label, -1) for label in labels), -1], float)[positions]
        refuse_misfit(column, codes >= 0, f"its states are {listing(self.states)}")
        return codes

    def decode(self, codes: np.ndarray) -> Any:
        return pd.Categorical.from_codes(codes.astype(np.int64), self.state_index(), self.ordered)

    def describe(self) -> str:
        return repr(self.name) + (f" ({len(self.states)} states)" if len(self.states) > 2 else "")


class TwoLabels(Labels):
    """A variable with at most two states."""

    def _checked(self, column: pd.Series) -> Self:
        if len(self.states) > 2:
            common = column.isin(column.value_counts().index[:2].tolist())
            refuse_misfit(column, common.to_numpy(), f"a {self.family} column has two values")
            raise ValueError(
                f"Column {self.name!r} is {self.family} but declares {len(self.states)} states."
            )
        if self.states in ((0,), (1,)):
            both = (False, True) if isinstance(self.states[0], bool) else (0, 1)
            return replace(self, states=both)
        return self

    def _with_states(self, new: list[Any]) -> tuple[Hashable, ...]:
        return super()._with_states(new)[:2]


class OrderedLabels(Labels):
    """An ordinal variable, whose states are in ascending order."""

    ordered: ClassVar[bool] = True

    @classmethod
    def _in_order(cls, name: str, labels: Iterable[Any]) -> tuple[Hashable, ...]:
        """Sort the states, and refuse text whose order is not evident.

        More than two text labels must be single letters, or one stem with different numbers.
        """
        states = super()._in_order(name, labels)
        words = [state for state in states if isinstance(state, str)]
        if len(states) <= 2 or all(len(word) == 1 for word in words):
            return states
        parts = [re.fullmatch(r"(\D*)(\d+)(\D*)", str(state)) for state in states]
        numbered = {state: part for state, part in zip(states, parts, strict=True) if part}
        if len(numbered) < len(states) or len({p.group(1, 3) for p in numbered.values()}) > 1:
            raise ValueError(
                f"Column {name!r} is ordinal, but the order of {listing(states, 8)} is not "
                "evident. Give it as pandas.Categorical(column, [lowest, ...], ordered=True)."
            )
        return tuple(sorted(states, key=lambda state: int(numbered[state][2])))

    def _with_states(self, new: list[Any]) -> tuple[Hashable, ...]:
        return self._in_order(self.name, [*self.states, *new])

    @property
    def levels(self) -> tuple[float, ...] | None:
        real = [float(s) for s in self.states if isinstance(s, int | float | Decimal)]
        rising = len(real) == len(self.states) and real == sorted(real)
        return tuple(real) if rising and np.isfinite(real).all() else None

    @property
    def takes_any_number(self) -> bool:
        """Whether the states are numbers that were taken as states only because they were few."""
        return is_taken_as_states(self) and self.levels is not None

    @property
    def _as_number(self) -> Numbers:
        return Numbers(self.name, "numeric").covering(np.array(self.levels))

    def _numbers(self, codes: np.ndarray) -> np.ndarray:
        return as_numbers(self, torch.tensor(codes)).numpy()

    def code(self, value: Any, where: str) -> float:
        if not (self.takes_any_number and isinstance(value, numbers.Real | Decimal)):
            return super().code(value, where)
        number = torch.tensor(self._as_number.code(value, where), dtype=torch.float64)
        return float(codes_at(self.levels or (), number))

    def encode_asked(self, column: pd.Series) -> np.ndarray:
        if not self.takes_any_number:
            return self.encode(column)
        return codes_at(self.levels or (), torch.tensor(self._as_number.encode(column))).numpy()

    def warn_if_far(self, codes: np.ndarray, where: str) -> None:
        if self.takes_any_number:
            self._as_number.warn_if_far(self._numbers(codes[~np.isnan(codes)]), where)

    def decode(self, codes: np.ndarray) -> Any:
        if self.takes_any_number and not np.isin(codes, range(len(self.states))).all():
            return self._as_number.decode(self._numbers(codes))
        if self.levels and not self.declared:
            return self.state_index().to_numpy()[codes.astype(np.int64)]
        return super().decode(codes)


def is_taken_as_states(variable: Variable) -> bool:
    """Say whether a variable holds numbers that are states only because there were few of them."""
    open_list = isinstance(variable, Labels) and not (variable.stated or variable.declared)
    return open_list and all(isinstance(state, numbers.Real | Decimal) for state in variable.states)


def distinct_labels(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Give each row's position among the distinct labels, and those labels as Python objects.

    A missing cell has position -1.
    """
    try:
        positions, labels = pd.factorize(column)
    except TypeError as error:
        raise ValueError(
            f"Column {column.name!r} holds lists or other containers. Drop it, or pass it as "
            "`targets` if it names the variables that were set."
        ) from error
    return positions, [plain(label) for label in labels.tolist()]


def spelling(state: Hashable) -> str:
    """Normalise a label's letter case, spacing and Unicode form, and drop any final full stop."""
    return " ".join(unicodedata.normalize("NFKC", str(state)).casefold().split()).rstrip(".")
