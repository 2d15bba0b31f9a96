"""The work of fitting a CPD, counted before the fit is made."""

from __future__ import annotations

from collections.abc import Sequence

from ..effort import work
from ..variables.base import Variable
from .base import ROWS_TO_CHOOSE
from .registry import FAMILIES, takes_table

# A fit takes about so many Newton steps for each variable in it.
_NEWTON_STEPS = 4
# A label's logits are fitted together, so more of them than this add little work.
_MOST_OUTPUTS = 3


def regression_work(rows: int) -> float:
    """Count the work that one variable adds to a regression on so many rows."""
    return work(calls=_NEWTON_STEPS, fitted_rows=rows)


def refit_work(variable: Variable, parents: Sequence[Variable], rows: int) -> float:
    """Count the work of fitting a mechanism that has been chosen already."""
    members = 1 + len(parents)
    if _is_table(variable, parents):
        return work(calls=1, values=rows * members)
    outputs = min(_MOST_OUTPUTS, max(1, len(variable.states) - 1))
    return outputs * members * regression_work(rows)


def choice_work(variable: Variable, parents: Sequence[Variable], rows: int) -> float:
    """Count the work of choosing a mechanism and its terms, and of fitting it.

    Each candidate is fitted twice: once with all the terms on offer, and once with those chosen.
    The rivals of a number's mechanism see only a sample of a long table.
    """
    rivals = 0 if variable.labelled else len(FAMILIES[variable.family].mechanisms) - 1
    sample = min(rows, ROWS_TO_CHOOSE)
    fits = refit_work(variable, parents, rows) + rivals * refit_work(variable, parents, sample)
    return fits if _is_table(variable, parents) else 2 * fits


def _is_table(variable: Variable, parents: Sequence[Variable]) -> bool:
    ordered = bool(parents) and any(v.ordered for v in (variable, *parents))
    return takes_table(variable, parents) and not ordered
