"""How much work a call may do, and what it had to approximate to stay within that.

Work is counted and never timed, so a seed fixes an answer on every machine. Five kinds of operation
are counted. `work` turns their counts into units, every limit in the package is a number of units,
and the user's `effort` multiplies every limit.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

from . import progress
from .checks import real_number

Table = TypeVar("Table")

# One unit of work buys any one of these. On a laptop, that is in the order of a second.
PARENT_SETS = 2e6
VALUES = 2.5e8
COUNTED_ROWS = 2e9
FITTED_ROWS = 3e6
CALLS = 2500


def work(
    *,
    parent_sets: float = 0,
    values: float = 0,
    counted_rows: float = 0,
    fitted_rows: float = 0,
    calls: float = 0,
) -> float:
    """Convert counts of operations to units of work.

    Args:
        parent_sets: the sets of variables that are listed, keyed and pruned.
        values: the floating-point values that a vectorised loop reads.
        counted_rows: the rows that are counted into a contingency table.
        fitted_rows: the rows that an iterative regression is fitted on.
        calls: the steps that Python takes one by one, such as a Newton step or a move.
    """
    return (
        parent_sets / PARENT_SETS
        + values / VALUES
        + counted_rows / COUNTED_ROWS
        + fitted_rows / FITTED_ROWS
        + calls / CALLS
    )


@dataclass
class Account:
    """The effort of one question, and the approximations that its answer has made so far."""

    effort: float = 1.0
    approximations: list[str] = field(default_factory=list)

    def noted(self, table: Table) -> Table:
        """Write the approximations into the `attrs` of a DataFrame or a Series, and return it."""
        attrs: dict[str, Any] = table.attrs  # type: ignore[attr-defined]
        attrs["approximations"] = list(self.approximations)
        return table


_account: ContextVar[Account | None] = ContextVar("account", default=None)


@contextmanager
def spending(effort: float) -> Iterator[Account]:
    """Answer one question with this effort. Every layer below the block reads it from here.

    A question that takes long shows its progress.
    """
    token = _account.set(account := Account(real_number("effort", effort)))
    try:
        with progress.shown_if_slow():
            yield account
    finally:
        _account.reset(token)


def allowed(amount: float = 1.0) -> float:
    """Multiply a default amount of work, or of draws, by the effort of the present question."""
    account = _account.get()
    return amount * (account.effort if account else 1.0)


def approximated(what: str) -> None:
    """Record, as a sentence without its full stop, what the limit on work did to the answer."""
    sentence = f"{what}. More `effort` would help."
    if (account := _account.get()) and sentence not in account.approximations:
        account.approximations.append(sentence)


def approximations() -> tuple[str, ...]:
    """List what the present question has approximated so far."""
    return tuple(account.approximations) if (account := _account.get()) else ()
