"""The sensitivity of edge probabilities to the structure prior and the equivalent sample size."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..checks import name_list, warn_caller
from ..data.dataset import Dataset
from ..infer.result import not_converged
from ..infer.settings import Settings
from ..scores.absent import AbsentScore
from ..space.priors import Prior
from .directions import edge_table, strong_pairs

# An edge whose presence is below this has too few draws to tell its direction.
_PRESENT = 0.05


def sensitivity(
    data: Dataset,
    settings: Settings,
    probs: np.ndarray,
    priors: Iterable[Prior],
    ess: Iterable[float],
    threshold: float,
) -> pd.DataFrame:
    """Tabulate each edge's range over the posterior's `probs` and a run for each other setting."""
    found = [probs]
    for other in list(_other_settings(data, settings, name_list(priors), name_list(ess))):
        if (result := other.infer(data)).interrupted:
            raise KeyboardInterrupt
        if result.doubts:
            warn_caller(not_converged(result.doubts))
        found.append(result.edge_probs().numpy())
    u, v = strong_pairs(probs, np.max([own + own.T for own in found], 0), threshold)
    table, tables = (
        edge_table(data.nodes, probs, u, v),
        [edge_table(data.nodes, p, u, v) for p in found],
    )
    presence = pd.concat([own["presence"] for own in tables], axis=1, ignore_index=True)
    direction = pd.concat([own["direction"] for own in tables], axis=1, ignore_index=True)
    direction = direction.where(presence >= _PRESENT)
    table.insert(3, "presence_low", presence.min(axis=1))
    table.insert(4, "presence_high", presence.max(axis=1))
    return table.assign(direction_low=direction.min(axis=1), direction_high=direction.max(axis=1))


def _other_settings(
    data: Dataset, settings: Settings, priors: list[Prior], ess: list[float]
) -> Iterator[Settings]:
    """Yield each combination of structure prior and `ess`, except the posterior's own.

    `ess` belongs to the prior of tables, so it is varied only if some variable has labels.
    """
    score: Any = settings.score
    if isinstance(score, AbsentScore) and settings.stored is None:
        raise ValueError(score.why)
    scores = [score]
    if hasattr(score, "ess") and any(variable.labelled for variable in data.variables):
        scores += [replace(score, ess=own) for own in dict.fromkeys(ess) if own != score.ess]
    for prior in [
        settings.prior,
        *(p for p in priors if p is not settings.prior and p != settings.prior),
    ]:
        for own in scores[prior is settings.prior :]:
            yield replace(
                settings, prior=prior, score=own, stored=settings.stored if own is score else None
            )
