"""From a file's cells to columns of labels or numbers, refusing what could be misread."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

_WHOLE = re.compile(r"[+-]?[0-9]+")
_PADDED_CODE = re.compile(r"0[0-9]+")
_NOT_A_NUMBER = {"na", "n/a", "#n/a", "<na>", "nan", "null", "?", ".", "-", "inf", "-inf"}
_MINUS = str.maketrans("\N{MINUS SIGN}", "-")
_OTHER = {".": ",", ",": "."}
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{other}][0-9]{{3}})+)(?:[{mark}][0-9]*)?"
        rf"|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    )
    for mark, other in _OTHER.items()
}


@dataclass(frozen=True)
class Column:
    name: str
    cells: list[str]
    lines: list[int]

    def where(self, cell: str) -> str:
        return f"{cell!r} in column {self.name!r}, line {self.lines[self.cells.index(cell)]}"


def _marks(cell: str) -> set[str]:
    """The decimal marks under which a cell is a number."""
    return {mark for mark, number in _NUMBER.items() if number.fullmatch(cell.translate(_MINUS))}


def looks_fractional(cell: str) -> bool:
    return bool(_marks(cell)) and ("." in cell or "," in cell)


def typed_columns(
    columns: list[Column],
    sep: str,
    decimal: str | None,
    missing: Collection[str | float],
    labels: Collection[str],
) -> dict[str, pd.Series]:
    """Each column as numbers if all its cells are numbers, and else as text."""
    if decimal not in (None, *_OTHER):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}.")
    gaps = {_meaning(str(mark)) for mark in missing}
    distinct = {
        column.name: [c for c in dict.fromkeys(column.cells) if c and _meaning(c) not in gaps]
        for column in columns
    }
    numeric = [c for c in columns if c.name not in labels and _is_numeric(c, distinct[c.name])]
    decimal = decimal or _decimal_mark(numeric, distinct, sep)
    typed = {}
    for column in columns:
        values: dict[str, object] = {cell: cell for cell in distinct[column.name]}
        if column in numeric:
            values = {cell: _number(column, cell, decimal) for cell in values}
        elif column.name not in labels:
            _check_spellings(column, distinct[column.name])
        typed[column.name] = pd.Series([values.get(cell, np.nan) for cell in column.cells])
    return typed


def _meaning(cell: str) -> str:
    """-999, -999.0 and -999,00 are one mark of a missing value."""
    return re.sub(r"(?<=[0-9])[.,]0{1,2}$", "", cell).replace(",", ".")


def _is_numeric(column: Column, cells: list[str]) -> bool:
    numbers: list[str] = []
    words: list[str] = []
    for cell in cells:
        (numbers if _marks(cell) else words).append(cell)
    gaps = [word for word in words if word.lower() in _NOT_A_NUMBER]
    if words and numbers and gaps == words:
        raise ValueError(
            f"There is {column.where(gaps[0])}, among numbers. If it marks a missing value, pass "
            f"missing={gaps}; if it is a state, pass labels=[{column.name!r}]."
        )
    if 0 < 2 * len(words) <= len(numbers) and any(map(looks_fractional, numbers)):
        raise ValueError(
            f"There is {column.where(words[0])}, among measurements. Write it as a plain number, "
            f"or pass labels=[{column.name!r}] if the column holds states."
        )
    return not words and not any(map(_PADDED_CODE.fullmatch, cells))


def _decimal_mark(numeric: list[Column], distinct: dict[str, list[str]], sep: str) -> str:
    """The mark that the unambiguous numbers use. 1,234 alone may be either."""
    proofs: dict[str, str] = {}
    unclear: dict[str, str] = {}
    for column in numeric:
        for cell in filter(looks_fractional, distinct[column.name]):
            marks = _marks(cell)
            found, mark = (proofs, marks.pop()) if len(marks) == 1 else (unclear, cell[-4:-3])
            if mark not in found:
                found[mark] = column.where(cell)
    if len(proofs) > 1:
        raise ValueError(
            f"It mixes decimal marks: {proofs['.']}, but {proofs[',']}. Use one, or pass labels= "
            "the columns that are not numbers."
        )
    if not proofs and unclear and ("," in unclear or sep == ";"):
        raise ValueError(
            f"The number {next(iter(unclear.values()))} may have decimals or thousands. Pass "
            "decimal=',' or decimal='.'."
        )
    return next(iter(proofs), ".")


def _number(column: Column, cell: str, decimal: str) -> int | float:
    if decimal not in _marks(cell):
        raise ValueError(f"{column.where(cell)} is no number with the decimal mark {decimal!r}.")
    bare = cell.translate(_MINUS).replace(_OTHER[decimal], "").replace(decimal, ".")
    return int(bare) if _WHOLE.fullmatch(bare) else float(bare)


def _check_spellings(column: Column, cells: list[str]) -> None:
    seen: dict[str, str] = {}
    for cell in cells:
        spelling = " ".join(unicodedata.normalize("NFKC", cell).casefold().split()).rstrip(".")
        if (twin := seen.setdefault(spelling, cell)) != cell:
            raise ValueError(
                f"{column.where(cell)} differs from {twin!r} only in letter case, spacing or form. "
                f"Spell them alike, or pass labels=[{column.name!r}] if they are different states."
            )
