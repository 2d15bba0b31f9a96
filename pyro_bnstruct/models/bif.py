"""A reader of the BIF format for discrete networks, whose errors name the line.

pgmpy's own reader finds keywords inside names, and passes over rows that are missing or repeated.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ..checks import listing, unknown
from ..graph.dag import DAG
from ..mechanisms.cpd import CPD
from ..mechanisms.table import fixed_table
from ..variables.base import Variable
from ..variables.labels import Labels

# A `default` row lets a short file describe a huge table, so all tables together are limited.
MAX_PROBABILITIES = 1 << 24
# Published tables are rounded, so a row may miss a sum of 1 by this much.
_ROUNDING = 0.011

_COMMENT = re.compile(r'("[^"\n]*")|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_PROPERTY = re.compile(r'()(?<=[{;])\s*+property\s++(?![,}])(?:"[^"]*"|[^;"])*+;')
_BLOCK = re.compile(r"(network|variable|probability)\b([^{}]*+)\{((?:[^{}]|\{[^{}]*+\})*+)\}[\s;]*")
_TYPE = re.compile(r"type\s+discrete\s*\[\s*(\d+)\s*\]\s*\{(.*)\}", re.DOTALL)
_ROW = re.compile(r"(?:(table|default)\b|\((.*)\))(.*)", re.DOTALL)


@dataclass(frozen=True)
class _Part:
    """A piece of the file, and the line on which it starts."""

    text: str
    line: int

    def fault(self, message: object) -> ValueError:
        return ValueError(f"Line {self.line} of the BIF file: {message}")

    def statements(self) -> Iterator[_Part]:
        line = self.line
        for piece in self.text.split(";"):
            if text := piece.strip():
                yield _Part(text, line + piece[: piece.index(text)].count("\n"))
            line += piece.count("\n")


def read_bif(text: str) -> tuple[list[Variable], list[CPD]]:
    """Read the variables of a BIF text, and its tables as fixed CPDs."""
    blocks = list(_blocks(text))
    states: dict[str, list[str]] = {}
    heads: dict[str, _Part] = {}
    for _, head, body in (block for block in blocks if block[0] == "variable"):
        if (name := head.text.strip('"')) in states:
            raise head.fault(f"{name!r} is declared twice.")
        states[name], heads[name] = _states(head, body), head
    if not states:
        raise ValueError("The BIF file declares no variable.")
    families: dict[str, tuple[list[str], _Part]] = {}
    cells = 0
    for _, head, body in (block for block in blocks if block[0] == "probability"):
        child, *parents = family = _family(head, states)
        if child in families:
            raise head.fault(f"{child!r} has a second table.")
        if (cells := cells + math.prod(len(states[v]) for v in family)) > MAX_PROBABILITIES:
            raise head.fault(f"the tables hold more than {MAX_PROBABILITIES:,} probabilities.")
        families[child] = parents, body
    if lacking := [name for name in states if name not in families]:
        raise heads[lacking[0]].fault(f"{listing(lacking)} has no table. Is the file cut short?")
    names = DAG(
        list(states), [(p, v) for v, (parents, _) in families.items() for p in parents]
    ).nodes
    variables: list[Variable] = [
        Labels(name, "categorical", states=tuple(states[name]), declared=True) for name in names
    ]
    cpds = []
    for node, name in enumerate(names):
        parents, body = families[name]
        places = list(map(names.index, parents))
        table = _table(name, parents, body, states).transpose(*np.argsort(places), -1)
        cpds.append(fixed_table(variables, node, tuple(sorted(places)), torch.tensor(table.copy())))
    return variables, cpds


def _blocks(text: str) -> Iterator[tuple[str, _Part, _Part]]:
    """Yield each block's keyword, its head and its body, without comments and properties."""
    for ignored in (_COMMENT, _PROPERTY):
        text = ignored.sub(lambda found: found[1] or " " + "\n" * found[0].count("\n"), text)
    position = len(text) - len(text.lstrip())
    line = 1 + text.count("\n", 0, position)
    while position < len(text):
        if not (found := _BLOCK.match(text, position)):
            start = text[position : position + 40].splitlines()[0]
            raise _Part(start, line).fault(
                f"{start!r} starts no whole network, variable or probability block. Is a brace "
                "missing, or the file cut short?"
            )
        yield found[1], _Part(found[2].strip(), line), _Part(found[3], line + found[2].count("\n"))
        position, line = found.end(), line + found[0].count("\n")


def _items(text: str, count: int) -> list[str]:
    """Split a list into this many items if it can be. bnlearn leaves spaces and commas in them."""
    splits = [re.split(between, text.strip()) for between in (r",\s+", ",", r"\s+")]
    splits.insert(0, re.findall(r'"[^"]*"', text))
    items = next((own for own in splits if len(own) == count), splits[2])
    return [item.strip().strip('"') for item in items]


def _states(head: _Part, body: _Part) -> list[str]:
    statements = list(body.statements())
    if len(statements) != 1 or not (found := _TYPE.fullmatch(statements[0].text)):
        raise head.fault(f"{head.text} needs one 'type discrete [ 2 ] {{ a, b }};', and no more.")
    states = _items(found[2], int(found[1]))
    if not len(states) == len({*states} - {""}) == int(found[1]):
        raise statements[0].fault(
            f"{head.text} must have {found[1]} different states, but has {listing(states)}."
        )
    return states


def _family(head: _Part, states: Mapping[str, Sequence[str]]) -> list[str]:
    """List the child and its parents. Older files part them by spaces alone."""
    text = head.text.removeprefix("(").removesuffix(")")
    family = [own.strip().strip('"') for own in re.split("[|,]", text) if own.strip()] or [""]
    if len(family) == 1 and family[0] not in states:
        family = [own.strip('"') for own in re.findall(r'"[^"]*"|\S+', text)] or family
    if strange := [name for name in family if name not in states]:
        raise head.fault(unknown("variable", strange[0], states, "a table's head"))
    if len({*family}) < len(family):
        raise head.fault("a table's head names a variable twice.")
    return family


def _table(
    child: str, parents: list[str], body: _Part, states: Mapping[str, list[str]]
) -> np.ndarray:
    """Read a table whose axes are the parents and then the child."""
    size = len(states[child])
    table, default = np.full([*(len(states[name]) for name in parents), size], np.nan), None
    for row in body.statements():
        if not (found := _ROW.fullmatch(row.text)):
            raise row.fault("expected 'table', 'default', or the parents' states in brackets.")
        place = () if found[1] else _place(row, found[2], parents, states)
        probs = _probabilities(
            row, found[3], size, table.size // size if found[1] == "table" else 1
        )
        if (default is not None) if found[1] == "default" else not np.isnan(table[place]).all():
            raise row.fault(f"this row of {child!r} is given twice.")
        if found[1] == "default":
            default = probs
        else:
            table[place] = probs.reshape(table[place].shape)
    if (lacking := np.isnan(table[..., 0])).any():
        if default is None:
            first = np.unravel_index(lacking.argmax(), lacking.shape)
            labels = ", ".join(states[name][own] for name, own in zip(parents, first, strict=True))
            raise body.fault(f"the table of {child!r} lacks the row ({labels}).")
        table[lacking] = default
    return table


def _place(
    row: _Part, text: str, parents: list[str], states: Mapping[str, list[str]]
) -> tuple[int, ...]:
    if len(labels := _items(text, len(parents))) != len(parents):
        raise row.fault(f"a row must name one state of each parent: {listing(parents) or 'none'}.")
    for name, label in zip(parents, labels, strict=True):
        if label not in states[name]:
            raise row.fault(unknown("state", label, states[name], repr(name)))
    return tuple(states[name].index(label) for name, label in zip(parents, labels, strict=True))


def _probabilities(row: _Part, text: str, size: int, rows: int) -> np.ndarray:
    """Read [rows, size] probabilities. In a whole `table`, the child's state changes slowest."""
    try:
        probs = np.array(text.replace(",", " ").split(), float)
    except ValueError as error:
        raise row.fault(f"{error}.") from None
    if len(probs) != size * rows:
        raise row.fault(f"expected {size * rows} probabilities, but found {len(probs)}.")
    probs = probs.reshape(size, rows).T
    if not ((probs >= 0).all() and (abs(probs.sum(1) - 1) <= _ROUNDING).all()):
        raise row.fault("the probabilities of a row must not be negative, and must sum to 1.")
    return probs
