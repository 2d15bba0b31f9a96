"""Split delimited text into a grid of cells, with the parser of pandas."""

from __future__ import annotations

import io
import re
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from ..checks import listing
from .cells import stand_ins

SPACES = " "
# This many lines show the separator, even if some of their cells hold another one.
_FIRST_LINES = 50
# pandas fills a short line up with empty cells. To tell those from real ones, every line gets
# an extra last cell with this character, which Unicode reserves for internal use.
_END = "\uffff"
# This many lines show which columns hold measurements, and all but the rarest marks for gaps.
_HEAD_LINES = 1000
# Cells that recur this often on average are parsed faster as categories, and others slower.
_ROWS_PER_CATEGORY = 2
# Before version 3.1, pandas rounds numbers correctly only on request.
_OLD_PANDAS = pd.__version__.startswith(("2.", "3.0."))
_EXACT_FLOATS = {"float_precision": "round_trip"} if _OLD_PANDAS else {}


def find_separator(text: str) -> str:
    """Return the separator that splits the first lines most evenly. Spaces are the last resort."""
    fits = {}
    for sep in (",", ";", "\t", "|", SPACES):
        header, *body = _first_widths(text, sep)
        # R's write.table gives its row names no header cell.
        even = header > 1 and set(body) in ({header}, {header + 1})
        fits[sep] = (even, sum(width > 1 for width in (header, *body)), header > 1)
    spaces_even, spaces_lines, spaces_header = fits.pop(SPACES)
    best = [sep for sep in fits if fits[sep] == max(fits.values())]
    even, split_lines, splits_header = fits[best[-1]]
    # Commas stand inside cells of files with other separators, but hardly the other way round.
    if even and len(set(best) - {","}) > 1:
        raise ValueError(f"Its separator may be any of {listing(best)}. Name it with `sep`.")
    only_spaces = spaces_header and spaces_lines > 1 and not split_lines
    if only_spaces or (spaces_even and not splits_header):
        return SPACES
    return best[-1] if split_lines else ","


def _first_widths(text: str, sep: str) -> list[int]:
    """Count the cells in each of the first lines that are not empty."""
    between = r"[ \t]" if sep == SPACES else re.escape(sep)
    quoted = rf'(?:(?<={between})|(?<![^\n])) *(?:"[^"]*")+'
    lines = (re.sub(quoted, "cell", line[0]) for line in re.finditer(f"(?:{quoted}|.)+", text))
    first = islice((line for line in lines if line.strip(" \t,;|")), _FIRST_LINES)
    return [len(line.split(None if sep == SPACES else sep)) for line in first] or [1]


def split_cells(
    text: str, sep: str, first_line: int, convert: bool
) -> tuple[pd.DataFrame, pd.Series, pd.DataFrame]:
    """Return the cells as text, how many each line has, and the converted numbers.

    The first two are indexed by line number, without empty lines. A line that is too long for the
    grid has infinitely many cells. With `convert`, the last rows of measurements may come as
    numbers, which is much faster. The grid then has `stand_ins` in their place.
    """
    # The grid has room for the first lines, the longest run of trailing separators, and `_END`.
    trailing = 1
    while sep != SPACES and sep * trailing + "\n" in text:
        trailing *= 2
    places = range(max(_first_widths(text, sep)) + trailing + 1)
    ending = f"{sep}{_END}\n"
    data = text.encode().replace(b"\n", ending.encode())
    parsed, as_text = None, dict.fromkeys(places, str)
    with suppress(pd.errors.ParserError):  # The head may end inside a quoted cell.
        parsed = _parse_long(data, sep, places, convert)
    try:
        grid, numbers = parsed or (_parse(data, sep, as_text, {}), pd.DataFrame())
    except pd.errors.ParserError as error:
        if row := re.search(r"EOF inside string starting at row (\d+)", str(error)):
            raise _open_quote(f"{first_line + int(row[1]) - 1} or below") from None
        raise
    ends = (grid == _END).to_numpy()
    widths = np.where(ends.any(axis=1), ends.argmax(axis=1), np.inf)
    for place in grid.columns[ends.any(axis=0)]:
        grid[place] = grid[place].astype(str).mask(ends[:, place], "")
    grid.index += first_line
    if len(grid) < text.count("\n"):
        grid = _with_line_breaks(grid, text, ending)
    empty = grid[np.isfinite(widths)]
    for place in places:
        if not empty.empty:
            empty = empty[empty[place].str.strip() == ""]
    filled = ~grid.index.isin(empty.index)
    return grid[filled], pd.Series(widths, grid.index)[filled], numbers[filled[numbers.index]]


def _parse(data: bytes, sep: str, types: dict[int, Any], gaps: dict[int, str]) -> pd.DataFrame:
    """Parse the columns as these types of text. Those with a mark in `gaps` may become floats."""
    # An extra first line pins each column's type, as pandas would make numbers even of categories.
    # Below a line of full width, `usecols` also cuts a longer one instead of failing on it.
    first = sep.join("0.5" if place in gaps else "text" for place in types) + "\n"
    grid = pd.read_csv(
        io.BytesIO(first.encode() + data),
        sep=r"\s+" if sep == SPACES else sep,
        names=list(types),
        usecols=list(types),
        dtype={place: types[place] for place in types if place not in gaps},
        na_values={place: [gap] for place, gap in gaps.items()},
        keep_default_na=False,
        skipinitialspace=True,
        low_memory=not gaps,  # In chunks, a column could be part numbers and part text.
        **_EXACT_FLOATS,
    )
    return grid.iloc[1:].reset_index(drop=True)


def _parse_long(
    data: bytes, sep: str, places: range, convert: bool
) -> tuple[pd.DataFrame, pd.DataFrame] | None:
    """Return the grid and the measurements below its head, unless all must be parsed as text."""
    cut = re.match(rb"(?:.*\n){%d}(?=.)" % _HEAD_LINES, data)
    if not cut:
        return None
    head = _parse(cut[0], sep, dict.fromkeys(places, str), {})
    pairs = {place: pair for place in places if (pair := stand_ins(head[place].iloc[1:]))}
    edge = r'\s"' + re.escape(sep)
    padded = rf"0(?<![^{edge}]0)[0-9]+[{edge}]"  # A code such as 007 would lose its zeros.
    if pairs and (not convert or re.search(padded.encode(), data)):
        pairs = {}
    recurs = head.nunique() * _ROWS_PER_CATEGORY <= len(head)
    types = {place: "category" if recurs[place] else str for place in places}
    rest = _parse(data[cut.end() :], sep, types, {place: gap for place, (_, gap) in pairs.items()})
    numbers = rest[list(pairs)].set_axis(rest.index + len(head))
    if any(own.dtype != float or np.isinf(own).any() for _, own in numbers.items()):
        return None
    for place, pair in pairs.items():
        rest[place] = pd.Categorical.from_codes(rest[place].isna().astype("int8"), pair)
    return pd.DataFrame({place: _joined(head[place], rest[place]) for place in places}), numbers


def _joined(head: pd.Series, rest: pd.Series) -> pd.Series | pd.Categorical:
    if rest.dtype == "category":
        return union_categoricals([head.astype("category"), rest])
    return pd.concat([head, rest], ignore_index=True)


def _with_line_breaks(grid: pd.DataFrame, text: str, ending: str) -> pd.DataFrame:
    """Restore the line breaks inside quoted cells, and count them in the line numbers."""
    grid = grid.apply(lambda cells: cells.str.replace(ending, "\n", regex=False))
    breaks = grid.apply(lambda cells: cells.str.count("\n"))
    lines = grid.index + breaks.sum(axis=1).cumsum().shift(fill_value=0).to_numpy()
    for place in grid:
        # pandas lets an open quote swallow the lines up to the next quoted cell. What it makes
        # of them, unlike any valid cell, does not stand in the text.
        position, broken = 0, breaks[place].to_numpy() > 0
        for line, cell in zip(lines[broken], grid[place][broken], strict=True):
            position = text.find(cell.rstrip(" \t").replace('"', '""'), position)
            if position < 0:
                raise _open_quote(line)
    return grid.set_axis(lines)


def _open_quote(line: int | str) -> ValueError:
    return ValueError(f"A quote in line {line} is not closed. Close or drop it.")
