"""bnlearn's model strings, such as `[A][B|A][C|A:B]`.

A backslash makes the next character part of a name, so that any name can be written.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

_NAME = r"(?:[^\[\]|:\\]|\\.)*"
_PARENT_SET = re.compile(rf"\s*\[({_NAME})(?:\|({_NAME}(?::{_NAME})*))?\]\s*", re.DOTALL)


def write_modelstring(parent_sets: Iterable[tuple[str, Sequence[str]]]) -> str:
    """Write (node, parents) pairs as a model string."""
    return "".join(
        f"[{_escape(node)}{'|' if parents else ''}{':'.join(map(_escape, parents))}]"
        for node, parents in parent_sets
    )


def read_modelstring(text: str) -> list[tuple[str, list[str]]]:
    """Parse a model string into (node, parents) pairs."""
    parent_sets: list[tuple[str, list[str]]] = []
    position = 0
    while position < len(text) or not parent_sets:
        match = _PARENT_SET.match(text, position)
        if match is None:
            raise ValueError(
                f"Cannot read the model string at character {position + 1}: "
                f"{text[position : position + 30]!r}. Write it as '[A][B|A][C|A:B]', with a "
                "backslash before any of []|:\\ in a name."
            )
        node, parents = match.groups()
        names = [] if parents is None else re.findall(rf"({_NAME}):", parents + ":", re.DOTALL)
        parent_sets.append((_unescape(node), [_unescape(name) for name in names]))
        position = match.end()
    return parent_sets


def _escape(name: str) -> str:
    return re.sub(r"([\[\]|:\\])", r"\\\1", name)


def _unescape(name: str) -> str:
    return re.sub(r"\\(.)", r"\1", name, flags=re.DOTALL)
