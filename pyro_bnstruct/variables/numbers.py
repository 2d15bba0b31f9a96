"""Variables that are measured or counted."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from ..checks import ExtrapolationWarning, warn_caller
from .base import Variable, refuse_misfit
from .times import Clock

# Beyond this, float64 cannot hold every whole number.
_LARGEST_WHOLE = 2.0**53
# A value counts as an extrapolation if it lies outside the data by more than this share of their
# range. New rows from the same source hardly ever do.
_FAR = 1 / 3


@dataclass(frozen=True)
class Numbers(Variable):
    """A numeric variable.

    `span` holds the lowest and the highest code in the data, and `whole` says that all codes are
    whole numbers. Dates and durations have a `clock`, which converts them to numbers.
    """

    span: tuple[float, float] = (math.inf, -math.inf)
    whole: bool = True
    clock: Clock | None = None

    labelled: ClassVar[bool] = False
    ordered: ClassVar[bool] = True
    _takes: ClassVar[str] = "finite numbers"

    @classmethod
    def of_column(cls, column: pd.Series, family: str, stated: bool) -> Self:
        return cls(column.name, family, stated, clock=Clock.of_column(column)).extended(column)

    def extended(self, column: pd.Series) -> Self:
        return self.covering(self.encode(column))

    def covering(self, codes: np.ndarray) -> Self:
        """Copy the variable, with `span` and `whole` updated to cover these codes."""
        span = float(codes.min(initial=self.span[0])), float(codes.max(initial=self.span[1]))
        return replace(self, span=span, whole=self.whole and bool(_is_whole(codes).all()))

    def _fits(self, codes: np.ndarray) -> np.ndarray:
        return np.isfinite(codes)

    def _read(self, column: pd.Series) -> np.ndarray:
        if self.clock is not None:
            return self.clock.read(column)
        if pd.api.types.is_any_real_numeric_dtype(column):
            return column.to_numpy(float)
        return np.array([as_number(cell) for cell in column])

    @property
    def _needs(self) -> str:
        return f"a {self.family} variable takes {self.clock.takes if self.clock else self._takes}"

    def code(self, value: Any, where: str) -> float:
        codes = self._read(pd.Series([value], dtype=object))
        if not self._fits(codes).all():
            raise ValueError(f"{where} gives {self.name!r} {value!r}: {self._needs}.")
        self.warn_if_far(codes, where)
        return float(codes[0])

    def encode(self, column: pd.Series) -> np.ndarray:
        codes = self._read(column)
        refuse_misfit(column, self._fits(codes), self._needs)
        return codes

    def warn_if_far(self, codes: np.ndarray, where: str) -> None:
        """Warn about codes far outside the span, or negative where no number in the data is."""
        low, high = self.span
        margin = _FAR * (high - low)
        far = (codes < low - margin) | (codes > high + margin)
        if low >= 0 and self.clock is None:
            far |= codes < 0
        if far.any():
            shown = [self.decode(np.array([code]))[0] for code in (codes[far][0], low, high)]
            value, first, last = (f"{x:.6g}" if self.clock is None else x for x in shown)
            message = (
                f"In {where}, {self.name!r} is {value}, far outside the data ({first} to {last}). "
                "The answer is an extrapolation, which no row supports."
            )
            warn_caller(ExtrapolationWarning(message))

    def decode(self, codes: np.ndarray) -> Any:
        if self.clock is not None:
            return self.clock.write(codes)
        return codes.astype(np.int64 if self.whole and _is_whole(codes).all() else np.float64)

    def as_text(self, number: float, digits: int = 4) -> str:
        if self.clock is None:
            return super().as_text(number, digits)
        return str(self.clock.write(np.floor([number]))[0]).removesuffix(" 00:00:00")

    def in_units(self, means: np.ndarray) -> Any:
        return means if self.clock is None else self.clock.write(means)

    @property
    def unit_note(self) -> str:
        return "" if self.clock is None else f" in {self.clock.unit}"

    def describe(self) -> str:
        detail = f"{self.clock.kind}s" if self.clock else "whole" if self.whole else None
        return repr(self.name) + (f" ({detail})" if detail else "")


class Counts(Numbers):
    """A numeric variable whose values are whole numbers from 0 up."""

    _takes: ClassVar[str] = "whole numbers from 0 up"

    def _fits(self, codes: np.ndarray) -> np.ndarray:
        return (codes >= 0) & _is_whole(codes)


def as_number(value: Any) -> float:
    """Convert a value to a float, or to NaN if it is not a number."""
    try:
        return float(value)
    except (TypeError, ValueError):
        return math.nan


def _is_whole(codes: np.ndarray) -> np.ndarray:
    return (np.abs(codes) <= _LARGEST_WHOLE) & (codes == np.floor(codes))
