"""Warnings and errors for answers that the weighted draws cannot support."""

from __future__ import annotations

import torch

from ...checks import ConvergenceWarning, warn_caller

# A warning is given if the effective sample size is less than this share of the draws, because few
# then lie in the tails of an interval.
_FEW_SHARE = 0.05


def effective_count(weights: torch.Tensor) -> float:
    """Compute Kish's effective sample size of weighted draws."""
    return float(1 / (weights / weights.sum()).square().sum())


def warn_if_few(count: float, what: str, affected: str, drawn: float) -> None:
    if count < _FEW_SHARE * drawn:
        message = (
            f"The evidence is so unlikely that few {what} count (about {count:.0f}), so {affected} "
            "is rough. Give less evidence, or less extreme values."
        )
        warn_caller(ConvergenceWarning(message))


def check_finite(values: torch.Tensor) -> None:
    if not values.isfinite().all():
        raise ValueError(
            "The model's values overflow this far outside the data. Set or observe values nearer "
            "to those that the data hold."
        )


def check_possible(possible: bool, evidence: str = "The evidence in `given`") -> None:
    if not possible:
        raise ValueError(
            f"{evidence} is impossible: it has probability zero in this model, under these "
            "interventions. Change or drop some of it."
        )
