"""Delimited text to a grid of cells. pandas parses it; this finds the separator and bad lines."""

from __future__ import annotations

import csv
import io
import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..checks import listing

SPACES = " "
_SEPARATORS = (",", ";", "\t", "|")
_SNIFFED_LINES, _BLOCK = 50, 1 << 17
_END = r"(?:\r\n?|\n)"
_EMPTY = rf"[ \t,;|]*{_END}"
_SEP_LINE = rf'"?sep=(.)"?{_EMPTY}'


@dataclass(frozen=True)
class Delimited:
    """The `text` of the file at `path` from its header on, which is the `first_line`."""

    path: Path
    encoding: str
    text: str
    sep: str
    first_line: int

    @classmethod
    def of(cls, path: Path, encoding: str, text: str, sep: str | None, skip: int) -> Delimited:
        """Below `skip` lines, any empty ones, and Excel's line that names the separator."""
        above = re.match(rf"(?:[^\r\n]*{_END}){{0,{skip}}}(?:{_EMPTY})*(?:{_SEP_LINE})?", text)
        assert above is not None
        text = text[above.end() :]
        sep = sep or above.group(1) or _separator(text)
        sep = SPACES if sep == r"\s+" else sep
        if len(sep) != 1:
            raise ValueError(f"sep must be one character, not {sep!r}.")
        return cls(path, encoding, text, sep, len(re.findall(_END, above.group())) + 1)

    def records(self) -> Iterator[tuple[int, list[str]]]:
        """The header and each row of `grid`, with the line that it starts in."""
        lines = _lines(self.text)
        if self.sep == SPACES:
            lines = (line.strip(" \t\n").replace("\t", " ") + "\n" for line in lines)
        reader = csv.reader(lines, delimiter=self.sep, skipinitialspace=True)
        line = self.first_line
        try:
            for cells in reader:
                if len(cells) > 1 or any(map(str.strip, cells)):
                    yield line, cells
                line = self.first_line + reader.line_num
        except csv.Error:
            raise _open_quote(line) from None

    def line_of(self, row: int) -> int:
        return next(islice(self.records(), row + 1, None))[0]

    @cached_property
    def header(self) -> list[str]:
        return next(self.records(), (0, []))[1]

    @property
    def has_points(self) -> bool:
        """Below the header."""
        return self.text.find(".", len(next(_lines(self.text)))) >= 0

    def is_padded_only_after(self, lines: int) -> bool:
        """Whether some cell starts as a code such as 007 does, but none in the first lines."""
        head = sum(map(len, islice(_lines(self.text), lines)))
        parts = (self.text[i : i + _BLOCK + 2] for i in range(head - 1, len(self.text), _BLOCK))
        return not self._is_padded(self.text[:head]) and any(map(self._is_padded, parts))

    def _is_padded(self, text: str) -> bool:
        letters = np.frombuffer(text.encode(), np.uint8)
        before, zero, digit = letters[:-2], letters[1:-1] == ord("0"), letters[2:] - np.uint8(48)
        opens = (before == self.sep.encode()[-1]) | (before <= ord('"'))
        return bool((opens & zero & (digit < 10)).any())

    def adds_up(self, grid: pd.DataFrame) -> bool:
        """Whether surely no line was short, and no open quote swallowed any. Far quicker than
        `check_lines`.
        """
        last, rows = grid.iloc[:, -1], len(grid)
        filled = not (last.isna().any() or (last.dtype.kind not in "iuf" and (last == "").any()))
        separators = (grid.shape[1] - 1) * rows + len(self.header) - 1
        if not (filled or self.text.count(self.sep) == separators):
            return False
        return '"' not in self.text or self.text.count("\n") - self.text.endswith("\n") == rows

    def grid(self, width: int, kinds: Mapping[int, Any], **options: Any) -> pd.DataFrame:
        """The rows below the header, with numbered columns. Short lines are filled with gaps."""
        with warnings.catch_warnings():
            # A column of mixed types is the caller's to judge.
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            return pd.read_csv(
                # Only from a path does pandas read with several threads.
                self.path if self.first_line == 1 else io.StringIO(self.text),
                encoding=self.encoding,
                compression=None,
                sep=r"\s+" if self.sep == SPACES else self.sep,
                header=None,
                skiprows=1,
                names=range(width),
                dtype=dict(kinds),
                keep_default_na=False,
                skipinitialspace=" " in self.text,
                **options,
            )

    def check_lines(self, named: int, rows: int | None = None) -> int:
        """Each line must hold the named cells, and no more. Gives the most that any line has."""
        widest = named
        for line, cells in islice(self.records(), 1, rows):
            if (
                any("\n" in cell and cell.count(self.sep) >= max(1, named - 1) for cell in cells)
                and self.sep != SPACES
            ):
                raise _open_quote(line)
            if any(map(str.strip, cells)) and (
                len(cells) < named or any(map(str.strip, cells[named:]))
            ):
                if "\n" in cells[-1]:
                    raise _open_quote(line)
                raise ValueError(
                    f"Line {line} has {len(cells)} cells, but the header in line {self.first_line} "
                    f"names {named}. Mend the line, quote cells that hold the separator "
                    f"{self.sep!r}, or name another with `sep`. {self.if_no_header}"
                )
            widest = max(widest, len(cells))
        return widest

    @property
    def if_no_header(self) -> str:
        return (
            f"If line {self.first_line} is not the header, pass skip= the number of lines above it."
        )


def _lines(text: str) -> Iterator[str]:
    """One at a time, each ending in a plain line break."""
    for line in re.finditer(rf"([^\r\n]*){_END}|([^\r\n]+)", text):
        yield (line[1] or line[2] or "") + "\n"


def _open_quote(line: int) -> ValueError:
    return ValueError(
        f"A quote in line {line} is not closed where its cell ends. Close or drop it."
    )


def _separator(text: str) -> str:
    """The one that splits the first lines most evenly. Spaces serve where nothing else does."""

    def widths(sep: str) -> list[int]:
        lines = (
            line.strip(" \n") + "\n" for line in _lines(text[:_BLOCK]) if line.strip(" \t,;|\n")
        )
        reader = csv.reader(lines, delimiter=sep, skipinitialspace=True)
        return [len(cells) for cells in islice(reader, _SNIFFED_LINES)] or [1]

    fits = {}
    for sep in (*_SEPARATORS, SPACES):
        header, *body = widths(sep)
        # R's write.table gives its row names no header cell.
        even = header > 1 and set(body) in ({header}, {header + 1})
        fits[sep] = (even, sum(width > 1 for width in (header, *body)), header > 1)
    spaces = fits.pop(SPACES)
    best = [sep for sep in fits if fits[sep] == max(fits.values())]
    # Commas stand inside cells of files with other separators, but hardly the other way round.
    if len([sep for sep in best if sep != "," and fits[sep][0]]) > 1:
        raise ValueError(f"Its separator may be any of {listing(best)}. Name it with `sep`.")
    _, split_lines, splits_header = fits[best[-1]]
    if not splits_header and (spaces[0] or (spaces[2] and spaces[1] > 1 and not split_lines)):
        return SPACES
    return best[-1] if split_lines else ","
