"""The choice of shifts for data with missing cells, which is made before the cells are sampled."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import torch

from ..data.conditions import NamedConditions
from ..data.dataset import Dataset
from ..data.provisional import filled_in, incomplete_first
from ..scores.shifts.model import shift_probs
from .mcmc.method import HeatedMCMC
from .settings import Settings

# Probabilities that are good to a few hundredths are enough to choose the shifts.
_PILOT = HeatedMCMC(precision=0.03)
# A shift with a smaller probability is not worth reporting.
_REPORTED = 0.005


def with_shifts_held(data: Dataset, settings: Settings) -> tuple[Dataset, Settings]:
    """Fix the shifts by a pilot run on provisionally filled data, if any cells are missing.

    The pilot's seed is fixed, because the choice is part of the model. If a variable was declared
    as set in a condition but still followed its parents, the returned data mark it as not set
    there.
    """
    rules = settings.shifts
    if data.complete or not (rules.search and rules.apply_to(data)):
        return data, settings
    problem = settings.problem(filled_in(incomplete_first(data)))
    pilot = _PILOT.run(problem, 0)
    if pilot.interrupted:
        raise KeyboardInterrupt
    draws, shifts, conditions = pilot.draws, problem.shifts, data.conditions
    probs = shift_probs(draws, shifts.chances(draws.children, draws.parents, as_scored=True))
    follows = (probs > 0.5) & ~shifts.has_free_rows
    probs = np.where(shifts.has_free_rows | follows, probs, 0)
    held = {
        label: {
            name: chance for name, chance in zip(data.nodes, own, strict=True) if chance > _REPORTED
        }
        for label, own in zip(conditions.labels, probs.tolist(), strict=True)
    }
    followed = tuple((conditions.labels[c], data.nodes[v]) for c, v in np.argwhere(follows))
    if followed:
        baseline = conditions.labels[shifts.baseline]
        named = NamedConditions(conditions.labels, conditions.codes)
        intervened = data.intervened.clone()
        intervened[:, : len(data.nodes)] &= ~torch.from_numpy(follows)[conditions.codes]
        data, rules = (
            replace(data, intervened=intervened, named=named),
            replace(rules, baseline=baseline),
        )
    return data, replace(
        settings, shifts=replace(rules, held=held, followed=rules.followed + followed)
    )
