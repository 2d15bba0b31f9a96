"""Tables in text files, as people save them."""

from __future__ import annotations

import os
import re
from collections.abc import Container, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..checks import listing, name_list, unknown, whole_number
from ..variables.labels import GAP_MARKS
from .cells import CellRules, Column, cleaned, looks_fractional
from .delimited import SPACES, Delimited

# These rows tell the layout, and which columns pandas can type: plain numbers, and text with so
# many values that they are no states.
_FIRST_ROWS, _MANY_VALUES = 1000, 500
_TOTALS = re.compile(
    r"(grand |sub)?(totals?|totaal|sum|summe|gesamt|mean|average):?", re.IGNORECASE
)


def read_csv(
    path: str | os.PathLike[str],
    *,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
    skip: int = 0,
    missing: Iterable[str | float] = (),
    labels: Iterable[str] = (),
) -> pd.DataFrame:
    """Read a table with a header. Labels stay as typed, and columns of numbers become numbers.

    An empty cell is missing. So is a mark such as `NA` or `*` that stands among numbers, and then
    in the columns of labels too. Where a file could mean two things, the error names the argument
    that decides:

    sep, decimal: the separator and the decimal mark.
    skip: the number of lines above the header.
    missing: further texts or numbers that mean a missing cell.
    labels: columns to keep as text, exactly as typed.
    """
    try:
        text = (source := Path(path).expanduser()).read_bytes().decode(encoding)
        if "\0" in text:
            raise UnicodeError
    except UnicodeError:
        raise ValueError(
            f"{path} is not text in the encoding {encoding!r}. Save it as CSV in UTF-8, or name "
            "its encoding, such as encoding='cp1252' or encoding='utf-16'."
        ) from None
    try:
        file = Delimited.of(source, encoding, text, sep, whole_number("skip", skip, least=0))
        return _Table(
            file, CellRules(file.sep, decimal, name_list(missing), name_list(labels))
        ).read()
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


class _Table:
    """R's row names, and empty columns without a name, are dropped."""

    def __init__(self, file: Delimited, rules: CellRules) -> None:
        self._file, self._rules, header = file, rules, list(map(cleaned, file.header))
        body = [
            cells
            for _, cells in islice(file.records(), 1, _FIRST_ROWS)
            if any(map(str.strip, cells))
        ]
        if not body or not any(header):
            raise ValueError("It has no rows below a header.")
        named = max(position for position, name in enumerate(header) if name) + 1
        first = [cells[0].strip() for cells in body]
        self._row_names = len(set(first)) == len(first) and not any(map(looks_fractional, first))
        longer = all(len(cells) == len(header) + 1 for cells in body) and any(
            c[named] for c in body
        )
        numbered = all(map(str.isdecimal, first)) or (
            file.sep == SPACES and file.text.startswith('"')
        )
        unheaded = named > 1 and self._row_names and longer and numbered
        self._names = [""] * unheaded + header[:named]
        self._width = file.check_lines(len(self._names), _FIRST_ROWS)
        for name in (name for name in rules.labels if name not in self._names):
            raise unknown("column", name, filter(None, self._names), "labels")

    def read(self) -> pd.DataFrame:
        """Cells are judged once for each distinct text, but for columns that pandas can type."""
        grid = self._grid((), nrows=_FIRST_ROWS)
        if len(grid) == _FIRST_ROWS:
            if (frame := self._typed_by_pandas(grid)) is not None:
                return frame
            grid = self._grid(())
        columns = self._columns(grid)
        _check_header(list(columns.values()), self._file)
        return self._finished(grid, columns, self._rules)

    def _typed_by_pandas(self, first: pd.DataFrame) -> pd.DataFrame | None:
        """None if the first rows, or any such column, need a closer look."""
        columns = self._columns(first)
        try:
            _check_header(list(columns.values()), self._file)
            rules = self._rules.settled_by(list(columns.values()))
        except ValueError:
            return None
        numbers = [place for place, own in columns.items() if rules.is_plain(own)]
        wholes = [
            place for place in numbers if not any(map(looks_fractional, columns[place].cells))
        ]
        if wholes and self._file.is_padded_only_after(_FIRST_ROWS):
            return None
        words = [place for place, own in columns.items() if rules.is_text(own)]
        texts = [place for place in words if len(columns[place].cells) > _MANY_VALUES]
        typed = [*numbers, *texts]
        free = [place for place in words if self._names[place] not in rules.labels]
        if self._row_names and not self._names[0]:
            typed.append(0)

        def reading(rules: CellRules) -> dict[str, Any]:
            return {
                "decimal": rules.decimal or ".",
                "na_values": dict.fromkeys([*numbers, *free], rules.gaps),
            }

        grid = self._grid([*typed, *words], **reading(rules))
        if any(pd.api.types.infer_dtype(grid[place]) != "string" for place in words):
            return None
        if worded := [place for place in numbers if grid[place].dtype.kind not in "iuf"]:
            cells = {x for place in worded for x in grid[place].tolist() if isinstance(x, str)}
            rules = rules.with_marks(cell for cell in cells if cell.lower() in GAP_MARKS)
            grid[worded] = self._file.grid(self._width, {}, usecols=worded, **reading(rules))
        if not all(map(_is_finite, (grid[place] for place in numbers))):
            return None
        columns, was_open = self._columns(grid, typed), rules.decimal is None
        rules = rules.settled_by(list(columns.values()))
        if columns and not numbers and all(own.name in own.cells for own in columns.values()):
            return None
        # pandas took any point in them for the decimal mark, which the first rows did not prove.
        unproven = was_open and (rules.decimal == "," or self._file.sep == ";")
        if (
            unproven
            and any(grid[place].dtype.kind == "f" for place in numbers)
            and self._file.has_points
        ):
            return None
        for place in texts:
            grid[place] = rules.texts(self._names[place], grid[place])
        frame = self._finished(grid, columns, rules)
        # An empty line has turned whole numbers into floats.
        names = [self._names[place] for place in wholes] if len(frame) < len(grid) else []
        return frame.astype({name: int for name in names if (frame[name] % 1 == 0).all()})

    def _grid(self, inferred: Container[int], **options: object) -> pd.DataFrame:
        """Columns are text, but for those whose type is `inferred`, which is far faster."""
        file, named = self._file, len(self._names)
        types = {place: "str" for place in range(self._width) if place not in inferred}
        try:
            grid = file.grid(self._width, types, **options)
        except pd.errors.ParserError as error:
            if (width := file.check_lines(named)) == self._width:
                raise ValueError(f"A quote is not closed. Close or drop it ({error}).") from None
            self._width = width
            return self._grid(inferred, **options)
        if "nrows" not in options and not (self._width == named and file.adds_up(grid)):
            file.check_lines(named)
        return grid

    def _columns(self, grid: pd.DataFrame, typed: Container[int] = ()) -> dict[int, Column]:
        """The named ones that are still cells."""
        places = [place for place in range(len(self._names)) if place not in typed]
        with ThreadPoolExecutor() as pool:
            found = list(pool.map(pd.Series.unique, [grid[place] for place in places]))
        columns = {}
        for place, distinct in zip(places, found, strict=True):
            column = Column(self._names[place], grid[place], distinct.tolist(), self._file.line_of)
            if column.name:
                columns[place] = column
            elif any(column.cells) and not (place == 0 and self._row_names):
                raise ValueError(
                    f"Column {place + 1} has no name. Name or delete it. {self._file.if_no_header}"
                )
        return columns

    def _finished(
        self, grid: pd.DataFrame, columns: dict[int, Column], rules: CellRules
    ) -> pd.DataFrame:
        places = [place for place, name in enumerate(self._names) if name]
        filled = np.zeros(len(grid), bool)
        for place in places:
            own = columns.get(place)
            filled |= (
                ("" not in own.cells or ~own.holds("")) if own else grid[place].notna().to_numpy()
            )
            if filled.all():
                break
        if not filled.all() and any(grid[place].hasnans for place in places):
            # To pandas, a line of marks for gaps looks like an empty one.
            records = islice(self._file.records(), 1, None)
            filled = np.array([any(map(str.strip, cells)) for _, cells in records])
        last = len(filled) - 1 - int(filled[::-1].argmax())
        for place in places:
            own = columns.get(place)
            cell = own.at(last) if own else str(grid[place].iloc[last])
            if _TOTALS.fullmatch(cell) and last > 1 and (not own or own.holds(cell).sum() == 1):
                raise ValueError(
                    f"Line {self._file.line_of(last)} holds totals, as its {cell!r} says. Delete "
                    "it."
                )
        typed = dict(zip(columns, rules.typed(list(columns.values()), filled), strict=True))
        for place in set(places) - set(typed):
            typed[place] = (
                grid[place] if filled.all() else grid[place][filled].reset_index(drop=True)
            )
        frame = pd.DataFrame({self._names[place]: typed[place] for place in places}, copy=False)
        if _ends_in_sums(frame):
            raise ValueError(
                f"Line {self._file.line_of(last)} holds the sums of the lines above it. Delete "
                "the totals."
            )
        return frame


def _is_finite(column: pd.Series) -> bool:
    """Whether it holds only finite numbers and gaps."""
    return column.dtype.kind in "iu" or (column.dtype.kind == "f" and not np.isinf(column).any())


def _ends_in_sums(frame: pd.DataFrame) -> bool:
    """A spreadsheet's last line of sums would pass for a row with missing cells."""
    numbers = [
        own for _, own in frame.items() if own.dtype.kind in "iuf" and pd.notna(own.iloc[-1])
    ]
    adds_up = all(np.isclose(own.iloc[-1], own.iloc[:-1].sum(), 1e-3, 0) for own in numbers)
    return len(frame) > 3 and adds_up and any(own.iloc[-1] > own.iloc[:-1].max() for own in numbers)


def _check_header(columns: list[Column], file: Delimited) -> None:
    names = [column.name for column in columns]
    if all(column.name in column.cells or looks_fractional(column.name) for column in columns):
        raise ValueError(
            f"Line {file.first_line} looks like a row of data, or stands again among the rows. The "
            "file needs one header line of column names, at the top."
        )
    if twice := {name: None for name in names if names.count(name) > 1}:
        raise ValueError(f"The header has {listing(twice)} twice. Rename one. {file.if_no_header}")
    if len(columns) > 1 and all(map(_stands_out, columns)):
        raise ValueError(
            f"Line {file.line_of(0)} looks like a header too: none of its cells recurs in its "
            f"column. Delete it. {file.if_no_header}"
        )


def _stands_out(column: Column) -> bool:
    """Whether the first cell is a word that never recurs, in a column of few, recurring labels."""
    few = 10 * len(column.cells) < len(column.texts)
    return few and any(map(str.isalpha, column.at(0))) and column.holds(column.at(0)).sum() == 1
