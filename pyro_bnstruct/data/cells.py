"""From a file's cells to columns of labels or numbers, refusing what could be misread."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from ..variables.labels import GAP_MARKS, spelling

_WHOLE = re.compile(r"[+-]?[0-9]+")
_PADDED_CODE = re.compile(r"0[0-9]+")
# Among numbers, these may mean a gap, or nothing, or very much.
_UNCLEAR = {"-", "inf", "-inf"}
_MINUS = str.maketrans("\N{MINUS SIGN}", "-")
_OTHER = {".": ",", ",": "."}
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{other}][0-9]{{3}})+)(?:[{mark}][0-9]*)?"
        rf"|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    )
    for mark, other in _OTHER.items()
}


def cleaned(cell: str) -> str:
    return unicodedata.normalize("NFC", re.sub(r"\r\n?", "\n", cell.strip()))


@dataclass(frozen=True, eq=False)
class Column:
    """A column of `texts` as they stand in the file or as gaps, and the line of each row."""

    name: str
    texts: pd.Series
    distinct: list[Any]
    line_of: Callable[[int], int]

    @cached_property
    def cleaning(self) -> dict[str, str]:
        """The cell that each distinct text stands for."""
        return {text: cleaned(text) for text in self.distinct if isinstance(text, str)}

    @cached_property
    def cells(self) -> list[str]:
        """The distinct ones, as they first come."""
        return list(dict.fromkeys([*self.cleaning.values(), *[""] * self.texts.hasnans]))

    def holds(self, cell: str) -> np.ndarray:
        found = self.texts.isin([text for text, own in self.cleaning.items() if own == cell])
        return (found if cell else found | self.texts.isna()).to_numpy()

    def at(self, row: int) -> str:
        return self.cleaning.get(self.texts.iloc[row], "")

    def where(self, cell: str) -> str:
        return (
            f"{cell!r} in column {self.name!r}, line {self.line_of(int(self.holds(cell).argmax()))}"
        )

    def mapped(self, values: Mapping[str, object], rows: np.ndarray) -> pd.Series:
        """A mask's rows, with these values for their cells and gaps for the rest."""
        texts = self.texts if rows.all() else self.texts[rows].reset_index(drop=True)
        gaps = [text for text, cell in self.cleaning.items() if cell not in values]
        if values and all(values.get(cell, text) == text for text, cell in self.cleaning.items()):
            return texts.mask(texts.isin(gaps)) if gaps else texts
        codes, used = pd.factorize(texts)
        distinct = pd.Series([values.get(self.cleaning[text], np.nan) for text in used])
        return pd.Series(distinct.array.take(codes, allow_fill=texts.hasnans), copy=False)


@lru_cache(1 << 16)
def _marks(cell: str) -> frozenset[str]:
    """The decimal marks under which a cell is a number."""
    return frozenset(m for m, number in _NUMBER.items() if number.fullmatch(cell.translate(_MINUS)))


def looks_fractional(cell: str) -> bool:
    return bool(_marks(cell)) and ("." in cell or "," in cell)


@dataclass(frozen=True)
class CellRules:
    """The arguments of `read_csv`. A `decimal` mark of None is still open."""

    sep: str
    decimal: str | None
    missing: Sequence[str | float]
    labels: Sequence[str]
    found: tuple[str, ...] = ()
    """Marks that stood among numbers. They are gaps too, but not in the columns of `labels`."""

    def __post_init__(self) -> None:
        if self.decimal not in (None, *_OTHER):
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r}.")

    @property
    def gaps(self) -> list[str]:
        return ["", *map(str, self.missing), *self.found]

    def with_marks(self, marks: Iterable[str]) -> CellRules:
        return replace(self, found=tuple(dict.fromkeys([*self.found, *marks])))

    def _values(self, column: Column) -> list[str]:
        rules = replace(self, found=()) if column.name in self.labels else self
        gaps = set(map(_meaning, rules.gaps))
        return [cell for cell in column.cells if _meaning(cell) not in gaps]

    def _numeric(self, columns: Iterable[Column]) -> list[Column]:
        free = (column for column in columns if column.name not in self.labels)
        return [column for column in free if _is_numeric(column, self._values(column))]

    def settled_by(self, columns: Sequence[Column]) -> CellRules:
        """With the marks of gaps that stand among these numbers, and their decimal mark."""
        rules = self
        for column in (column for column in columns if column.name not in self.labels):
            cells = self._values(column)
            marks = [cell for cell in cells if cell.lower() in GAP_MARKS]
            if len(cells) > len(marks) > 0 and all(c in marks or _marks(c) for c in cells):
                rules = rules.with_marks(marks)
        numbers = {column: rules._values(column) for column in rules._numeric(columns)}
        return replace(rules, decimal=self.decimal or _decimal_mark(numbers, self.sep))

    def is_plain(self, column: Column) -> bool:
        """Whether it holds numbers that pandas reads as they are meant."""
        other = _OTHER[self.decimal or "."]
        plain = [cell.isascii() and other not in cell for cell in self._values(column)]
        return any(plain) and all(plain) and bool(self._numeric([column]))

    def is_text(self, column: Column) -> bool:
        """Whether it holds words, none of which pandas would take for a number or a truth value."""
        typed = (_marks(cell) or cell.lower() in ("true", "false") for cell in column.cells)
        return any(cell.lower() not in GAP_MARKS for cell in self._values(column)) and not any(
            typed
        )

    def texts(self, name: str, column: pd.Series) -> pd.Series:
        """Of too many values to be states, such as names or times."""
        rules, column = replace(self, found=()) if name in self.labels else self, column.str.strip()
        gaps = column.isin(rules.gaps)
        return column.mask(gaps) if gaps.any() else column

    def typed(self, columns: Sequence[Column], rows: np.ndarray) -> list[pd.Series]:
        """A mask's rows of each: as numbers if all its cells are numbers, and else as text."""
        rules, typed = self.settled_by(columns), []
        numeric = rules._numeric(columns)
        for column in columns:
            values: dict[str, object] = {cell: cell for cell in rules._values(column)}
            if column in numeric:
                values = {cell: _number(column, cell, rules.decimal or ".") for cell in values}
            elif column.name not in self.labels:
                _check_spellings(column, list(values))
            typed.append(column.mapped(values, rows))
        return typed


@lru_cache(1 << 16)
def _meaning(cell: str) -> str:
    """-999, -999.0 and -999,00 are one mark of a missing value."""
    return re.sub(r"(?<=[0-9])[.,]0{1,2}$", "", cell).replace(",", ".")


def _is_numeric(column: Column, cells: list[str]) -> bool:
    numbers: list[str] = []
    words: list[str] = []
    for cell in cells:
        (numbers if _marks(cell) else words).append(cell)
    gaps = [word for word in words if word.lower() in _UNCLEAR | GAP_MARKS]
    if words and numbers and gaps == words:
        raise ValueError(
            f"There is {column.where(gaps[0])}, among numbers. If it marks a missing value, pass "
            f"missing={gaps}; if it is a state, pass labels=[{column.name!r}]."
        )
    words.sort(key=lambda word: word.lower() in GAP_MARKS)
    if 0 < 2 * len(words) <= len(numbers) and any(map(looks_fractional, numbers)):
        raise ValueError(
            f"There is {column.where(words[0])}, among measurements. Write it as a plain number, "
            f"or pass labels=[{column.name!r}] if the column holds states."
        )
    return not words and not any(map(_PADDED_CODE.fullmatch, cells))


def _decimal_mark(numbers: dict[Column, list[str]], sep: str) -> str | None:
    """The mark that the unambiguous numbers use, if there are any. 1,234 alone may be either."""
    proofs: dict[str, tuple[Column, str]] = {}
    unclear: dict[str, tuple[Column, str]] = {}
    for column, cells in numbers.items():
        for cell in filter(looks_fractional, cells):
            marks = _marks(cell)
            found, mark = (proofs, min(marks)) if len(marks) == 1 else (unclear, cell[-4:-3])
            found.setdefault(mark, (column, cell))
    if len(proofs) > 1:
        raise ValueError(
            f"It mixes decimal marks: {Column.where(*proofs['.'])}, but "
            f"{Column.where(*proofs[','])}. Use one, or pass labels= the columns that are not "
            "numbers."
        )
    if not proofs and unclear and ("," in unclear or sep == ";"):
        raise ValueError(
            f"The number {Column.where(*next(iter(unclear.values())))} may have decimals or "
            "thousands. Pass decimal=',' or decimal='.'."
        )
    return next(iter(proofs), "." if unclear else None)


def _number(column: Column, cell: str, decimal: str) -> int | float:
    if decimal not in _marks(cell):
        raise ValueError(f"{column.where(cell)} is no number with the decimal mark {decimal!r}.")
    bare = cell.translate(_MINUS).replace(_OTHER[decimal], "").replace(decimal, ".")
    return int(bare) if _WHOLE.fullmatch(bare) else float(bare)


def _check_spellings(column: Column, cells: list[str]) -> None:
    seen: dict[str, str] = {}
    for cell in cells:
        if (twin := seen.setdefault(spelling(cell), cell)) != cell:
            raise ValueError(
                f"{column.where(cell)} differs from {twin!r} only in letter case, spacing or form. "
                f"Spell them alike, or pass labels=[{column.name!r}] if they are different states."
            )
