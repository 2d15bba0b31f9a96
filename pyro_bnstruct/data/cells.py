"""Turn cells into labels or numbers, and refuse what could be misread."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

import pandas as pd

from ..variables.labels import GAP_MARKS, MAX_STATES, spelling

# Among numbers, these may mean a gap, or nothing, or very much.
_UNCLEAR_MARKS = GAP_MARKS | {"-", "inf", "-inf"}
_THOUSANDS = {".": ",", ",": "."}
_MINUS = "\N{MINUS SIGN}"
_NUMBER = {
    decimal: rf"[-+{_MINUS}]?"
    rf"(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands}][0-9]{{3}})+)(?:[{decimal}][0-9]*)?"
    rf"|[{decimal}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    for decimal, thousands in _THOUSANDS.items()
}


def is_fractional(cell: str) -> bool:
    """Tell whether a cell is a number with a point or a comma in it."""
    return ("." in cell or "," in cell) and any(re.fullmatch(n, cell) for n in _NUMBER.values())


@dataclass(frozen=True, eq=False)
class Column:
    """A column keeps each distinct cell once, so that it is judged only once.

    `codes` gives each line's cell as a key of `cells`, and a code that `cells` lacks is a gap.
    `fits` tells for each cell and decimal mark whether the cell is a number with that mark.
    """

    name: str
    codes: pd.Series
    cells: pd.Series
    fits: pd.DataFrame

    @classmethod
    def of(cls, name: str, texts: pd.Series) -> Column:
        codes, distinct = pd.factorize(texts)
        cells = pd.Series(distinct).astype(str).str.strip()
        fits = pd.DataFrame({mark: cells.str.fullmatch(_NUMBER[mark]) for mark in _NUMBER})
        return cls(name, pd.Series(codes, texts.index, copy=False), cells, fits)

    @property
    def numbers(self) -> pd.Series:
        return self.cells[self.fits["."] | self.fits[","]]

    @property
    def words(self) -> pd.Series:
        return self.cells[~(self.fits["."] | self.fits[","])]

    def without(self, gaps: Collection[str]) -> Column:
        kept = ~self.cells.isin(gaps)
        return self if kept.all() else replace(self, cells=self.cells[kept], fits=self.fits[kept])

    def lines_with(self, cell: str) -> pd.Index:
        return self.codes.index[self.codes.isin(self.cells.index[self.cells == cell])]

    def where(self, cell: str) -> str:
        return f"{cell!r} in column {self.name!r}, line {self.lines_with(cell)[0]}"


def stand_ins(texts: pd.Series) -> tuple[str, str] | None:
    """Return a number and a gap of a column that plainly holds measurements with decimal points.

    No rule here changes its verdict on such a column for further plain numbers or such gaps, so
    these two cells can stand in for them.
    """
    column = Column.of("", texts)
    with_point = column.cells[column.fits["."] & ~column.fits[","]]
    gap, *others = column.cells[~column.fits["."]].tolist() or [""]
    plain = not with_point.empty and not others and gap.lower() in {"", *GAP_MARKS}
    return (with_point.iloc[0], gap) if plain and _is_numeric(column.without([gap])) else None


def typed_frame(
    columns: list[Column],
    sep: str,
    decimal: str | None,
    missing: Iterable[str | float],
    labels: Collection[str],
) -> pd.DataFrame:
    """Make numbers of the columns that hold only numbers and gaps, and text of the others."""
    gaps = {""}.union(*map(_spellings_of_gap, missing))
    columns = [column.without(gaps) for column in columns]
    free = [column for column in columns if column.name not in labels]
    marks = {mark for column in free for mark in _marks_among_numbers(column)}
    free = [column.without(marks) for column in free]
    numeric = [column for column in free if _is_numeric(column)]
    decimal = decimal or _decimal_mark(numeric, sep)
    values = {
        column.name: column.cells.str.normalize("NFC")
        for column in columns
        if column.name in labels
    }
    for column in free:
        values[column.name] = _numbers(column, decimal) if column in numeric else _states(column)
    rows = {column.name: values[column.name].reindex(column.codes).array for column in columns}
    return pd.DataFrame(rows, copy=False)


def _spellings_of_gap(gap: str | float) -> set[str]:
    """List the ways to write a mark for gaps: -999, -999.0 and -999,00 are the same one."""
    stem = re.sub(r"(?<=[0-9])[.,]0{1,2}$", "", str(gap)).replace(",", ".")
    forms = [stem, f"{stem}.0", f"{stem}.00"] if stem[-1:].isdigit() else [stem]
    return {str(gap), *forms, *(form.replace(".", ",") for form in forms)}


def _marks_among_numbers(column: Column) -> list[str]:
    """Return the marks such as `NA` in a column that otherwise holds only numbers."""
    only_marks = not column.numbers.empty and column.words.str.lower().isin(GAP_MARKS).all()
    return column.words.tolist() if only_marks else []


def _is_numeric(column: Column) -> bool:
    """Tell whether a column holds numbers. Padded codes such as 007 are labels."""
    numbers, words = column.numbers, column.words
    if words.empty or numbers.empty:
        return words.empty and not numbers.str.fullmatch("0[0-9]+").any()
    plain_words = words[~words.str.lower().isin(_UNCLEAR_MARKS)]
    if plain_words.empty:
        raise ValueError(
            f"There is {column.where(words.iloc[0])}, among numbers. If it marks a missing value, "
            f"pass missing={words.tolist()}; if it is a state, pass labels=[{column.name!r}]."
        )
    mostly_numbers = len(numbers) >= 2 * len(words)
    if mostly_numbers and any(map(is_fractional, numbers)):
        raise ValueError(
            f"There is {column.where(plain_words.iloc[0])}, among measurements. Write it as a "
            f"plain number, or pass labels=[{column.name!r}] if the column holds states."
        )
    return False


def _decimal_mark(columns: list[Column], sep: str) -> str:
    """Return the mark that the unambiguous numbers use. 1,234 alone may have either."""
    proofs: dict[str, str] = {}
    for column in columns:
        for mark, other in _THOUSANDS.items():
            if mark not in proofs and not column.fits[other].all():
                proofs[mark] = column.where(column.cells[~column.fits[other]].iloc[0])
    if len(proofs) > 1:
        raise ValueError(
            f"It mixes decimal marks: {proofs['.']}, but {proofs[',']}. Use one, or pass labels= "
            "the columns that are not numbers."
        )
    if proofs:
        return next(iter(proofs))
    for column in columns:
        # Semicolons suggest a country where 1.234 may be a thousand and more.
        unclear = column.cells[column.cells.str.contains("[.,]" if sep == ";" else ",")]
        if not unclear.empty:
            raise ValueError(
                f"The number {column.where(unclear.iloc[0])} may have decimals or thousands. "
                "Pass decimal=',' or decimal='.'."
            )
    return "."


def _numbers(column: Column, decimal: str) -> pd.Series:
    """Convert the distinct cells to integers if all are written so, and else to floats."""
    if not column.fits[decimal].all():
        cell = column.cells[~column.fits[decimal]].iloc[0]
        raise ValueError(f"{column.where(cell)} is no number with the decimal mark {decimal!r}.")
    plain = column.cells.str.replace(_THOUSANDS[decimal], "").str.replace(decimal, ".")
    plain = plain.str.replace(_MINUS, "-")
    if plain.empty or any(not cell.lstrip("+-").isdigit() for cell in plain):
        # pandas parses text several times faster as Float64 than as float.
        return plain.astype("string").astype("Float64").astype(float)
    return plain.map(int)


def _states(column: Column) -> pd.Series:
    """Return the distinct labels, unless two of them are spellings of one state."""
    states = column.cells.str.normalize("NFC")
    if len(states) <= MAX_STATES:  # More are names or free text, which may well differ by case.
        seen: dict[str, str] = {}
        for cell, state in zip(column.cells, states, strict=True):
            if (twin := seen.setdefault(spelling(state), state)) != state:
                raise ValueError(
                    f"{column.where(cell)} differs from {twin!r} only in letter case, spacing or "
                    f"form. Spell them alike, or pass labels=[{column.name!r}] if they are "
                    "different states."
                )
    return states
