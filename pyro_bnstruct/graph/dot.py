"""Graphviz source, with names escaped so that Graphviz draws them as they are written."""

from __future__ import annotations

from collections.abc import Iterable, Sequence


def write_dot(
    nodes: Sequence[str],
    directed: Iterable[tuple[str, str]],
    undirected: Iterable[tuple[str, str]] = (),
) -> str:
    """Write a digraph, in which the `undirected` edges are dashed and have no arrowhead."""
    # Graphviz takes a name that starts with % as one of its own, and would draw a number.
    lines = [_quoted(n) + f" [label={_quoted(n)}]" * n.startswith("%") + ";" for n in nodes]
    lines += [f"{_quoted(u)} -> {_quoted(v)};" for u, v in directed]
    lines += [f"{_quoted(u)} -> {_quoted(v)} [dir=none, style=dashed];" for u, v in undirected]
    return "digraph {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def _quoted(name: str) -> str:
    # Graphviz expands backslash escapes and HTML entities inside quoted labels.
    escapes = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "&": "&amp;"}
    return '"' + name.translate(str.maketrans(escapes)) + '"'
