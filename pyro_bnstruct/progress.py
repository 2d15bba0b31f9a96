"""One progress bar per call, which any layer below that call can advance."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tqdm import tqdm

_bar: ContextVar[tqdm | None] = ContextVar("progress_bar", default=None)
_late_bar: ContextVar[tqdm | None] = ContextVar("late_progress_bar", default=None)
# A call without a bar of its own shows one after this many seconds.
_PATIENCE = 3.0


@contextmanager
def shown(enabled: bool) -> Iterator[None]:
    """Show a bar, or none, for the work done inside the block."""
    bar = tqdm(leave=False, unit="") if enabled and _watched() else None
    token, late = _bar.set(bar), _late_bar.set(None)
    try:
        yield
    finally:
        _bar.reset(token)
        _late_bar.reset(late)
        if bar is not None:
            bar.close()


@contextmanager
def shown_if_slow() -> Iterator[None]:
    """Count the `still_working` inside the block, and show the count if it goes on for long."""
    if not _watched():
        yield
        return
    with tqdm(leave=False, unit="", delay=_PATIENCE) as bar:
        token = _late_bar.set(bar)
        try:
            yield
        finally:
            _late_bar.reset(token)


def still_working(on: str) -> None:
    """Count one more piece of a question's work, whose total is not known."""
    if (bar := _late_bar.get()) is not None:
        bar.set_description(on, refresh=False)
        bar.update()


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
