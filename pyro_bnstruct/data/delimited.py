"""This module splits delimited text into a grid of cells, with one call of pandas."""

from __future__ import annotations

import io
import re
from itertools import islice

import numpy as np
import pandas as pd

from ..checks import listing

SPACES = " "
# This many lines show the separator, even if some of their cells hold another one.
_FIRST_LINES = 50
# pandas fills a short line up with empty cells. To tell those from real ones, every line gets
# an extra last cell with this character, which Unicode reserves for internal use.
_END = "\uffff"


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


def split_cells(text: str, sep: str, first_line: int) -> tuple[pd.DataFrame, pd.Series]:
    """Return the cells as text, and how many each line has. Both are indexed by line number.

    Empty lines are left out. A line that is too long for the grid has infinitely many cells.
    """
    # The grid has room for the first lines, the longest run of trailing separators, and `_END`.
    trailing = 1
    while sep != SPACES and sep * trailing + "\n" in text:
        trailing *= 2
    places = range(max(_first_widths(text, sep)) + trailing + 1)
    ending = f"{sep}{_END}\n"
    # Under a header of full width, `usecols` cuts a longer line instead of failing on it.
    header = sep.join(map(str, places)) + "\n"
    try:
        grid = pd.read_csv(
            io.BytesIO(header.encode() + text.encode().replace(b"\n", ending.encode())),
            sep=r"\s+" if sep == SPACES else sep,
            header=0,
            names=places,
            usecols=places,
            dtype=str,
            na_filter=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        if row := re.search(r"EOF inside string starting at row (\d+)", str(error)):
            raise _open_quote(f"{first_line + int(row[1]) - 1} or below") from None
        raise
    ends = (grid == _END).to_numpy()
    widths = np.where(ends.any(axis=1), ends.argmax(axis=1), np.inf)
    for place in grid.columns[ends.any(axis=0)]:
        grid[place] = grid[place].mask(ends[:, place], "")
    grid.index += first_line
    if len(grid) < text.count("\n"):
        grid = _with_line_breaks(grid, text, ending)
    empty = grid[np.isfinite(widths)]
    for place in places:
        if not empty.empty:
            empty = empty[empty[place].str.strip() == ""]
    filled = ~grid.index.isin(empty.index)
    return grid[filled], pd.Series(widths, grid.index)[filled]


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
