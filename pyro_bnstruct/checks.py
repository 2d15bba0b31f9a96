"""Argument checks and the warnings that every layer shares."""

from __future__ import annotations

import difflib
import inspect
import math
import numbers
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

# A message lists at most this many names, so that it stays readable on a wide table.
_NAMES_LISTED = 40


class ConvergenceWarning(UserWarning):
    """A warning that a result may be inaccurate. Its message says why, and what to try.

    Example:
        >>> import warnings
        >>> with warnings.catch_warnings():
        ...     warnings.simplefilter("error", bns.ConvergenceWarning)  # Raise instead of warning.
        ...     rows = bns.datasets.asia().simulate(10, seed=0)
    """


class ExtrapolationWarning(ConvergenceWarning):
    """A warning that an answer rests on values far from those that its model was fitted on.

    Example:
        >>> import warnings
        >>> with warnings.catch_warnings():
        ...     warnings.simplefilter("ignore", bns.ExtrapolationWarning)  # Silence only this kind.
        ...     rows = bns.datasets.asia().simulate(10, seed=0)
    """


def warn_caller(warning: Warning) -> None:
    """Warn at the line that called into the package, so that each such line gets its own."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith(__package__):
        frame, level = frame.f_back, level + 1
    warnings.warn(warning, stacklevel=level)


def listing(items: Iterable[Any], most: int = _NAMES_LISTED, show: Callable = repr) -> str:
    """Quote the first `most` items for a message."""
    shown = [show(item) for item in items]
    more = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more


def unknown(kind: str, name: Any, valid: Iterable[Any], where: str) -> ValueError:
    """Make the error for an unknown name, which suggests the closest and lists the valid ones."""
    valid = list(valid)
    close = difflib.get_close_matches(str(name), [v for v in valid if isinstance(v, str)], 1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return ValueError(f"Unknown {kind} {name!r} in {where}.{hint} Valid {kind}s: {listing(valid)}.")


def name_list(names: Any) -> list[Any]:
    """Turn one name, or an iterable of names, into a list."""
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def node_index(nodes: Sequence[str], name: Any, where: str) -> int:
    """Find the position of a variable, or raise an error that names the argument `where`."""
    if not isinstance(name, str) or name not in nodes:
        raise unknown("variable", name, nodes, where)
    return nodes.index(name)


def edge_indices(nodes: Sequence[str], edges: Iterable[Any], where: str) -> list[tuple[int, int]]:
    """Check `(parent, child)` pairs of names, and convert them to pairs of positions."""
    pairs = []
    for edge in edges:
        if not isinstance(edge, tuple | list) or len(edge) != 2:
            raise ValueError(f"{where} takes a list of (parent, child) pairs, but holds {edge!r}.")
        pairs.append((node_index(nodes, edge[0], where), node_index(nodes, edge[1], where)))
    return pairs


def whole_number(name: str, value: Any, least: int = 1, most: int | None = None) -> int:
    """Check that `value` is a whole number from `least` to `most`, and return it as an int."""
    whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not whole or value < least or (most is not None and value > most):
        span = f"of at least {least}" if most is None else f"from {least} to {most:,}"
        raise ValueError(f"{name} must be a whole number {span}, not {value!r}.")
    return int(value)


def real_number(name: str, value: Any, *, zero: bool = False, below: float = math.inf) -> float:
    """Check that `value` is positive (or zero, if allowed) and under `below`, and return it."""
    real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not real or not (0 <= value < below) or (value == 0 and not zero):
        span = "at least 0" if zero else "above 0"
        span += "" if below == math.inf else f" and below {below:g}"
        raise ValueError(f"{name} must be a finite number {span}, not {value!r}.")
    return float(value)
