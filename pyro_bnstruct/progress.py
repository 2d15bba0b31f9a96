"""One progress bar per call, which any layer below that call can advance."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tqdm import tqdm

_bar: ContextVar[tqdm | None] = ContextVar("progress_bar", default=None)


@contextmanager
def shown(enabled: bool) -> Iterator[None]:
    """Show a bar, or none, for the work done inside the block."""
    bar = tqdm(leave=False, unit="") if enabled else None
    token = _bar.set(bar)
    try:
        yield
    finally:
        _bar.reset(token)
        if bar is not None:
            bar.close()


def stage(name: str, total: int | None = None) -> None:
    """Start the bar again under a new name."""
    if (bar := _bar.get()) is not None:
        bar.total = total
        bar.set_description(name, refresh=False)
        bar.reset()


def advance(steps: int = 1) -> None:
    """Count finished work."""
    if (bar := _bar.get()) is not None:
        bar.update(steps)
