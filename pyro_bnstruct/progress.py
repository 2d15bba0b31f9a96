"""One progress bar per call, which any layer below that call can advance."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tqdm import tqdm

_bar: ContextVar[tqdm | None] = ContextVar("progress_bar", default=None)


@contextmanager
def shown(enabled: bool) -> Iterator[None]:
    """Show a bar, or none, for the work done inside the block."""
    bar = tqdm(leave=False, unit="") if enabled and _watched() else None
    token = _bar.set(bar)
    try:
        yield
    finally:
        _bar.reset(token)
        if bar is not None:
            bar.close()


def _watched() -> bool:
    """Tell whether standard error is a terminal or a notebook, as opposed to a log."""
    stream = sys.stderr
    return stream is not None and (stream.isatty() or type(stream).__module__[:9] == "ipykernel")


def stage(name: str, total: int | None = None) -> None:
    """Start the bar again under a new name."""
    if (bar := _bar.get()) is not None:
        bar.total = total
        bar.set_description(name, refresh=False)
        bar.set_postfix_str("", refresh=False)
        bar.reset()


def expect(steps: int, standing: str) -> None:
    """Set the number of steps that are probably left, and the status text beside the bar."""
    if (bar := _bar.get()) is not None:
        bar.total = bar.n + steps
        bar.set_postfix_str(standing)


def advance(steps: int = 1) -> None:
    """Count finished work."""
    if (bar := _bar.get()) is not None:
        bar.update(steps)
