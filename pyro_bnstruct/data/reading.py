"""Delimited text files, as people save them."""

from __future__ import annotations

import csv
import io
import os
import unicodedata
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from ..checks import listing, name_list, unknown
from .cells import Column, looks_fractional, typed_columns

_SEPARATORS = (",", ";", "\t", "|")

Row = tuple[int, list[str]]
"""A line number, and the cells that start on it."""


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

    `None`, `NA` and `TRUE` are labels; only an empty cell is missing. Where a file could mean two
    things, the error names the argument that decides:

    sep, decimal: the separator and the decimal mark.
    skip: the number of lines above the header.
    missing: further texts or numbers that mean a missing cell.
    labels: columns to keep as text, exactly as typed.
    """
    try:
        text = Path(path).expanduser().read_text(encoding)
        if "\0" in text:
            raise UnicodeError
    except UnicodeError:
        raise ValueError(
            f"{path} is not text in the encoding {encoding!r}. Save it as CSV in UTF-8, or name "
            "its encoding, such as encoding='cp1252' or encoding='utf-16'."
        ) from None
    try:
        rows, sep = _split(unicodedata.normalize("NFC", text), sep, skip)
        columns = _columns(rows)
        for name in (labels := name_list(labels)):
            if name not in (names := [column.name for column in columns]):
                raise unknown("column", name, names, "labels")
        frame = pd.DataFrame(typed_columns(columns, sep, decimal, name_list(missing), labels))
        _refuse_totals(frame, columns[0].lines[-1])
        return frame
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path}: {error}") from None


def _refuse_totals(frame: pd.DataFrame, line: int) -> None:
    """A spreadsheet's last line of sums would pass for a row with missing cells."""
    numbers = frame.select_dtypes("number").dropna(axis=1, subset=frame.index[-1:])
    above, last = numbers.iloc[:-1], numbers.iloc[-1]
    if len(above) > 2 and (last > above.max()).any() and np.allclose(last, above.sum(), 1e-3, 0):
        raise ValueError(f"Line {line} holds the sums of the lines above it. Delete it.")


def _rows(text: str, sep: str, skip: int) -> list[Row]:
    """The rows that hold anything, with spaces around their cells removed."""
    reader = csv.reader(io.StringIO(text).readlines()[skip:], delimiter=sep, skipinitialspace=True)
    rows: list[Row] = []
    line = skip + 1
    for cells in reader:
        if rows and any("\n" in cell for cell in cells):
            raise ValueError(
                f"A quote in line {line} is not closed in that line. Close or drop it."
            )
        if any(stripped := [cell.strip() for cell in cells]):
            rows.append((line, stripped))
        line = skip + reader.line_num + 1
    return rows


def _split(text: str, sep: str | None, skip: int) -> tuple[list[Row], str]:
    """The rows, and the separator: the one that splits the first lines most evenly."""
    if sep is None:
        lines = [line for line in text.split("\n")[skip:] if line.strip(" \t,;|")][:50]
        fits = {}
        for option in _SEPARATORS:
            widths = [
                len(next(csv.reader([s], delimiter=option, skipinitialspace=True))) for s in lines
            ]
            even = len(set(widths)) == 1 and widths[0] > 1
            fits[option] = (even, sum(width > 1 for width in widths), widths[:1] > [1])
        best = [option for option in fits if fits[option] == max(fits.values())]
        # Commas stand inside cells of files with other separators, but hardly the other way round.
        if len([option for option in best if option != "," and fits[option][0]]) > 1:
            raise ValueError(f"Its separator may be any of {listing(best)}. Name it with `sep`.")
        sep = best[-1] if fits[best[-1]][1] else ","
    rows = _rows(text, sep, skip)
    if len(rows) < 2:
        raise ValueError("It has no rows below a header.")
    return rows, sep


def _columns(rows: list[Row]) -> list[Column]:
    """The named columns. R's row names, and empty columns without a name, are dropped."""
    (header_line, header), body = rows[0], rows[1:]
    named = max(position for position, name in enumerate(header) if name) + 1
    first = [cells[0] for _, cells in body]
    row_names = len(set(first)) == len(first) and not any(map(looks_fractional, first))
    if named > 1 and row_names and _numbered_without_header(header, body, named):
        header, named = ["", *header], named + 1
    above = f"If line {header_line} is not the header, pass skip= the number of lines above it."

    for line, cells in body:
        if len(cells) < named or any(cells[named:]):
            raise ValueError(
                f"Line {line} has {len(cells)} cells, but the header in line {header_line} names "
                f"{named}. Mend the line, and quote cells that hold the separator. {above}"
            )
    lines, columns = [line for line, _ in body], []
    for position, name in enumerate(header[:named]):
        cells = [row[position] for _, row in body]
        if name:
            columns.append(Column(name, cells, lines))
        elif any(cells) and not (position == 0 and row_names):
            raise ValueError(f"Column {position + 1} has no name. Name or delete it. {above}")
    _check_header(columns, header_line, above)
    return columns


def _numbered_without_header(header: list[str], body: list[Row], named: int) -> bool:
    """R's write.table starts each row with its number, and gives those no header cell."""
    longer = all(len(cells) == len(header) + 1 and cells[0].isdecimal() for _, cells in body)
    return longer and any(cells[named] for _, cells in body)


def _check_header(columns: list[Column], line: int, above: str) -> None:
    names = [column.name for column in columns]
    if all(column.name in column.cells or looks_fractional(column.name) for column in columns):
        raise ValueError(
            f"Line {line} looks like a row of data, or stands again among the rows. The file needs "
            "one header line of column names, at the top."
        )
    if twice := {name: None for name in names if names.count(name) > 1}:
        raise ValueError(f"The header has {listing(twice)} twice. Rename one. {above}")
    if len(columns) > 1 and all(_stands_out(column.cells) for column in columns):
        raise ValueError(
            f"Line {columns[0].lines[0]} looks like a header too: none of its cells recurs in its "
            f"column. Delete it. {above}"
        )


def _stands_out(cells: list[str]) -> bool:
    """Whether the first cell is a word that never recurs, in a column of few, recurring labels."""
    return (
        any(map(str.isalpha, cells[0]))
        and cells.count(cells[0]) == 1
        and 10 * len(set(cells)) < len(cells)
    )
