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
from typing import Any

import numpy as np
import pandas as pd

from ..checks import listing

SPACES = " "
_SEPARATORS = (",", ";", "\t", "|")
_SNIFFED_LINES, _SNIFFED_LETTERS = 50, 1 << 20


@dataclass(frozen=True)
class Delimited:
    """UTF-8 `content` that starts with the header, which is the `first_line` of its file."""

    content: bytes
    sep: str
    first_line: int

    @classmethod
    def of(cls, text: str, sep: str | None, skip: int) -> Delimited:
        """Below `skip` lines, any empty ones, and Excel's line that names the separator."""
        above = re.compile(
            rf'(?:.*\n){{0,{skip}}}(?:[ \t,;|]*\n)*(?:"?sep=(.)"?[ \t,;|]*\n)?'
        ).match(text)
        assert above is not None
        content = text[above.end() :].rstrip("\n") + "\n"
        sep = sep or above.group(1) or _separator(content[:_SNIFFED_LETTERS])
        sep = SPACES if sep == r"\s+" else sep
        if len(sep) != 1:
            raise ValueError(f"sep must be one character, not {sep!r}.")
        return cls(content.encode(), sep, above.group().count("\n") + 1)

    def records(self) -> Iterator[tuple[int, list[str]]]:
        """The header and each row of `grid`, with the line that it starts in."""
        lines: Any = io.TextIOWrapper(io.BytesIO(self.content), "utf-8")
        if self.sep == SPACES:
            lines = (line.strip(" \t\n").replace("\t", " ") + "\n" for line in lines)
        reader = csv.reader(lines, delimiter=self.sep, skipinitialspace=True)
        line = self.first_line
        try:
            for cells in reader:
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
    def repeats_header(self) -> bool:
        return self.content.find(b"\n" + self.content[: self.content.index(b"\n") + 1]) >= 0

    @property
    def has_points(self) -> bool:
        """Below the header."""
        return self.content.find(b".", self.content.index(b"\n")) >= 0

    @property
    def first_padded_line(self) -> int:
        """From 0, the first with a cell that starts as a code such as 007 does; or -1."""
        letters = np.frombuffer(self.content, np.uint8)
        for start in range(0, len(letters), _SNIFFED_LETTERS):
            part = letters[start : start + _SNIFFED_LETTERS + 2]
            before, digit = part[:-2], part[2:] - np.uint8(ord("0"))
            opens = (before == self.sep.encode()[-1]) | (before == ord("\n")) | (before == ord('"'))
            if (padded := opens & (part[1:-1] == ord("0")) & (digit < 10)).any():
                return self.content.count(b"\n", 0, start + 1 + int(padded.argmax()))
        return -1

    def grid(self, width: int, kinds: Mapping[int, Any], **options: Any) -> pd.DataFrame:
        """The rows below the header, with numbered columns. Short lines are filled with gaps."""
        with warnings.catch_warnings():
            # A column of mixed types is the caller's to judge.
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            return pd.read_csv(
                io.BytesIO(self.content),
                sep=r"\s+" if self.sep == SPACES else self.sep,
                header=None,
                skiprows=1,
                names=range(width),
                dtype=dict(kinds),
                keep_default_na=False,
                skipinitialspace=True,
                skip_blank_lines=False,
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


def _open_quote(line: int) -> ValueError:
    return ValueError(
        f"A quote in line {line} is not closed where its cell ends. Close or drop it."
    )


def _separator(text: str) -> str:
    """The one that splits the first lines most evenly. Spaces serve where nothing else does."""

    def widths(sep: str) -> list[int]:
        lines = (line.strip(" ") + "\n" for line in text.split("\n") if line.strip(" \t,;|"))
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
