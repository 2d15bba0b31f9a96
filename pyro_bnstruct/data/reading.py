"""Read a table from a text file, as people save it."""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from ..checks import listing, name_list, unknown, whole_number
from ..variables.labels import GAP_MARKS
from .cells import Column, is_fractional, typed_frame
from .delimited import SPACES, find_separator, split_cells

_TOTALS = re.compile(r"(?i)(grand |sub)?(totals?|totaal|sum|summe|gesamt|mean|average):?")
# Spreadsheets show rounded numbers, so their sums add up only to about this relative error.
_ROUNDING = 1e-3
# Among fewer rows than this, the last may well be the sum of the others by chance.
_ROWS_FOR_SUMS = 4
# Where labels recur this often on average, a first row of labels that never do is no data.
_ROWS_PER_LABEL = 10
_IF_NO_HEADER = "If line {} is not the header, pass skip= the number of lines above it."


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
    r"""Read a table with a header. Labels stay as typed, and columns of numbers become numbers.

    An empty cell is missing. So is a mark such as `NA` or `*` that stands among numbers, and then
    in the columns of labels too. Where a file could mean two things, the error names the argument
    that decides.

    Args:
        path: the file to read.
        sep: the character between cells. By default, the first lines show it.
        decimal: the decimal mark, `"."` or `","`. By default, the numbers show it.
        encoding: the encoding of the file's text.
        skip: the number of lines above the header.
        missing: further texts or numbers that mean a missing cell.
        labels: the columns that stay text, exactly as typed.

    Example:
        >>> with open("trial.csv", "w") as file:
        ...     print("dose;effect\n0,5;None\nNA;mild", file=file)
        >>> bns.read_csv("trial.csv")
           dose effect
        0   0.5   None
        1   NaN   mild
    """
    skip = whole_number("skip", skip, least=0)
    missing, labels = name_list(missing), name_list(labels)
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}.")
    if sep and len(sep) != 1 and sep != r"\s+":
        raise ValueError(f"sep must be one character, not {sep!r}.")
    sep = SPACES if sep == r"\s+" else sep
    try:
        columns, sep, numbers = _read_columns(path, encoding, skip, sep, convert=not missing)
        # Labels must stay as typed, and a name that is a number is looked for among the cells.
        if any(name in labels or not name.strip("0123456789+-.eE") for name in numbers):
            columns, sep, numbers = _read_columns(path, encoding, skip, sep, convert=False)
        names = [column.name for column in columns]
        if absent := [name for name in labels if name not in names]:
            raise unknown("column", absent[0], names, "labels")
        last_line = columns[0].codes.index[-1]
        _check_totals(columns, last_line)
        frame = typed_frame(columns, sep, decimal, missing, labels)
        for name, values in numbers.items():
            frame[name] = np.concatenate([frame[name].iloc[: len(frame) - len(values)], values])
        _check_sums(frame, last_line)
    except UnicodeError:
        raise ValueError(
            f"{path} is not text in the encoding {encoding!r}. Save it as CSV in UTF-8, or name "
            "its encoding, such as encoding='cp1252' or encoding='utf-16'."
        ) from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    return frame


def _read_columns(
    path: str | os.PathLike[str], encoding: str, skip: int, sep: str | None, convert: bool
) -> tuple[list[Column], str, dict[str, pd.Series]]:
    """Return the checked columns, the separator, and the numbers that replace last stand-ins."""
    text = Path(path).expanduser().read_text(encoding).rstrip("\n") + "\n"
    if "\0" in text:  # pandas would silently cut a cell off there.
        raise UnicodeError
    # Above the header stand the skipped lines, empty ones, and Excel's line with the separator.
    empty = r"[ \t,;|]*\n"
    above = re.match(rf'(?:.*\n){{0,{skip}}}(?:{empty})*(?:"?sep=(.)"?{empty})?', text)
    assert above is not None
    text = text[above.end() :]
    sep = sep or above[1] or find_separator(text)
    grid, widths, numbers = split_cells(text, sep, above[0].count("\n") + 1, convert)
    if len(grid) < 2:
        raise ValueError("It has no rows below a header.")
    header_line, body = grid.index[0], grid.iloc[1:]
    names = _names(grid, widths, quoted_words=sep == SPACES and text.startswith('"'))
    _check_widths(body, widths.iloc[1:], len(names), sep, header_line)
    columns = []
    for place, name in enumerate(names):
        if name:
            columns.append(Column.of(name, body[place]))
        elif not (place == 0 and _are_row_names(body[0])) and (body[place].str.strip() != "").any():
            raise ValueError(
                f"Column {place + 1} has no name. Name or delete it. "
                + _IF_NO_HEADER.format(header_line)
            )
    _check_header(columns, header_line)
    return columns, sep, {names[place]: values for place, values in numbers.items()}


def _names(grid: pd.DataFrame, widths: pd.Series, quoted_words: bool) -> list[str]:
    """Return a name for each column up to the last named one. Row names get an empty name."""
    names = [unicodedata.normalize("NFC", cell.strip()) for cell in grid.iloc[0]]
    while names and not names[-1]:
        names.pop()
    # R's write.table starts each row with a number or a quoted word, which has no header cell.
    body, one_more = grid.iloc[1:], (widths.iloc[1:] == widths.iloc[0] + 1).all()
    shifted = len(names) > 1 and one_more and (body[len(names)] != "").any()
    like_r = shifted and (quoted_words or body[0].str.strip().str.isdecimal().all())
    return ["", *names] if like_r and _are_row_names(body[0]) else names


def _are_row_names(cells: pd.Series) -> bool:
    return cells.is_unique and not any(map(is_fractional, cells.str.strip().tolist()))


def _check_widths(
    body: pd.DataFrame, widths: pd.Series, named: int, sep: str, header_line: int
) -> None:
    """Refuse a line that lacks a named cell, or has anything after the last one."""
    surplus = body.iloc[:, named:].apply(lambda cells: cells.str.strip() != "").any(axis=1)
    wrong = widths[(widths < named) | np.isinf(widths) | surplus]
    if not wrong.empty:
        count = "too many" if np.isinf(wrong.iloc[0]) else int(wrong.iloc[0])
        raise ValueError(
            f"Line {wrong.index[0]} has {count} cells, but the header in line {header_line} names "
            f"{named}. Mend the line, quote cells that hold the separator {sep!r}, or name "
            f"another with `sep`. {_IF_NO_HEADER.format(header_line)}"
        )


def _check_header(columns: list[Column], line: int) -> None:
    """Refuse a header that is data, repeats a name, or goes on in the next line."""
    names, remedy = [column.name for column in columns], _IF_NO_HEADER.format(line)
    if all(is_fractional(own.name) or (own.cells == own.name).any() for own in columns):
        raise ValueError(
            f"Line {line} looks like a row of data, or stands again among the rows. The file "
            "needs one header line of column names, at the top."
        )
    if twice := {name: None for name in names if names.count(name) > 1}:
        raise ValueError(f"The header has {listing(twice)} twice. Rename one. {remedy}")
    if len(columns) > 1 and all(map(_first_cell_stands_out, columns)):
        raise ValueError(
            f"Line {columns[0].codes.index[0]} looks like a header too: none of its cells recurs "
            f"in its column. Delete it. {remedy}"
        )


def _first_cell_stands_out(column: Column) -> bool:
    """Tell whether the first cell is a word that never recurs, though the other labels do."""
    first, few = column.cells.iloc[0], _ROWS_PER_LABEL * len(column.cells) < len(column.codes)
    is_word = 0 in column.words and any(map(str.isalpha, first)) and first.lower() not in GAP_MARKS
    return few and is_word and len(column.lines_with(first)) == 1


def _check_totals(columns: list[Column], last_line: int) -> None:
    """Refuse a last line with a word such as "Total" that none of the lines above it has."""
    for column in columns:
        cell, has_rows_to_add = column.cells[column.codes[last_line]], len(column.codes) > 2
        if has_rows_to_add and _TOTALS.fullmatch(cell) and len(column.lines_with(cell)) == 1:
            raise ValueError(f"Line {last_line} holds totals, as its {cell!r} says. Delete it.")


def _check_sums(frame: pd.DataFrame, last_line: int) -> None:
    """Refuse a spreadsheet's last line of sums, which would pass for a row with missing cells."""
    numbers = [own for _, own in frame.items() if own.dtype.kind in "iuf"]
    ends = [(own.iloc[-1], own.iloc[:-1]) for own in numbers if pd.notna(own.iloc[-1])]
    adds_up = all(np.isclose(last, above.sum(), _ROUNDING, 0) for last, above in ends)
    if len(frame) >= _ROWS_FOR_SUMS and adds_up and any(last > above.max() for last, above in ends):
        raise ValueError(
            f"Line {last_line} holds the sums of the lines above it. Delete the totals."
        )
