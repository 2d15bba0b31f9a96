"""From a file's cells to columns of labels or numbers, refusing what could be misread."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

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
    return unicodedata.normalize("NFC", cell.strip())


@dataclass(frozen=True, eq=False)
class Column:
    """Its distinct `cells` as they first come, and each row's place among them."""

    name: str
    cells: list[str]
    codes: np.ndarray
    line_of: Callable[[int], int]

    @classmethod
    def of(cls, name: str, column: pd.Series, line_of: Callable[[int], int]) -> Column:
        codes, texts = pd.factorize(column.to_numpy(), use_na_sentinel=False)
        tidy = [cleaned(text) if isinstance(text, str) else "" for text in texts]
        places, cells = pd.factorize(np.array(tidy, object))
        return cls(
            name, cells.tolist(), places.astype(np.min_scalar_type(len(cells)))[codes], line_of
        )

    @property
    def filled(self) -> np.ndarray:
        return np.array(list(map(bool, self.cells)))[self.codes]

    def at(self, row: int) -> str:
        return self.cells[self.codes[row]]

    def count(self, cell: str) -> int:
        return int((self.codes == self.cells.index(cell)).sum())

    def where(self, cell: str) -> str:
        line = self.line_of(int((self.codes == self.cells.index(cell)).argmax()))
        return f"{cell!r} in column {self.name!r}, line {line}"


def _marks(cell: str) -> set[str]:
    """The decimal marks under which a cell is a number."""
    return {mark for mark, number in _NUMBER.items() if number.fullmatch(cell.translate(_MINUS))}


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
        return not any(map(_marks, column.cells))

    def texts(self, name: str, column: pd.Series) -> pd.Series:
        """Of too many values to be states, such as names or times."""
        rules, column = replace(self, found=()) if name in self.labels else self, column.str.strip()
        return column.mask(column.isin(rules.gaps))

    def typed(self, columns: Sequence[Column], rows: np.ndarray) -> list[pd.Series]:
        """A mask's rows of each: as numbers if all its cells are numbers, and else as text."""
        rules, typed, whole = self.settled_by(columns), [], rows.all()
        numeric = rules._numeric(columns)
        for column in columns:
            values: dict[str, object] = {cell: cell for cell in rules._values(column)}
            if column in numeric:
                values = {cell: _number(column, cell, rules.decimal or ".") for cell in values}
            elif column.name not in self.labels:
                _check_spellings(column, list(values))
            # Empty lines must not turn whole numbers into floats.
            used, codes = np.arange(len(column.cells)), column.codes
            if not whole:
                used, codes = np.unique(codes[rows], return_inverse=True)
            distinct = pd.Series([values.get(column.cells[place], np.nan) for place in used])
            typed.append(pd.Series(distinct.array.take(codes), copy=False))
        return typed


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
            found, mark = (proofs, marks.pop()) if len(marks) == 1 else (unclear, cell[-4:-3])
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
