"""What a posterior reports about its conditions, shifts and covariates."""

from __future__ import annotations

import numpy as np
import torch

from ..checks import listing
from ..data.dataset import Dataset
from ..graph.equivalence import split_by_conditions
from ..scores.shifts.rules import ShiftRules
from .structure import SURE


def split_by_experiments(data: Dataset, rules: ShiftRules, probs: np.ndarray) -> np.ndarray:
    """Mark, in a [nodes, nodes] matrix, the pairs whose two directions some experiment tells apart.

    An experiment is a condition in which the user declared a target or a shift. It tells two
    directions apart if it cut just one of the two variables from its parents, or shifted just one.
    `probs` holds the [conditions, nodes] probabilities of a shift.
    """
    follows = torch.from_numpy(_followed(data, probs))
    cut = (data.node_intervened & ~follows[data.conditions.codes]).unique(dim=0).numpy()
    named = {label for label, names in rules.known.items() if names} | dict(rules.followed).keys()
    declared = data.conditions.set_rows.numpy().any(1)
    declared |= np.array([label in named for label in data.conditions.labels])
    return split_by_shifts(data, probs * declared[:, None]) | split_by_conditions(cut)


def split_by_shifts(data: Dataset, probs: np.ndarray) -> np.ndarray:
    """Mark the pairs of nodes of which some condition surely shifted one, and surely not both."""
    was_set = data.conditions.set_rows.numpy() > 0
    split = (probs > SURE).T.astype(np.float32) @ ((probs < 1 - SURE) & ~was_set) > 0
    return split | split.T


def shift_notes(data: Dataset, rules: ShiftRules, probs: np.ndarray) -> list[str]:
    """Describe the covariates, the conditions and the shifts that were found."""
    lines = []
    names, labels = np.array(data.nodes, object), data.conditions.labels
    if data.covariates:
        described = (data.variables[column].describe() for column in data.covariates)
        lines.append(f"Adjusted for: {listing(described, show=str)}.")
    if data.named.names or (probs > 0.5).any():
        found = (
            f"{label!r} ({listing(names[own], 6)})"
            for label, own in zip(labels, probs > SURE, strict=True)
            if own.any()
        )
        lines.append(
            f"Conditions: {len(labels)}, with the baseline {labels[rules.baseline_of(data)]!r}. "
            f"Sure shifts: {listing(found, 10, show=str) or 'none'}."
        )
    followed = [(labels[c], names[v]) for c, v in np.argwhere(_followed(data, probs))]
    if pairs := [f"{name!r} in {label!r}" for label, name in [*followed, *rules.followed]]:
        lines.append(
            "Declared as set, but still following its parents, and so taken as shifted: "
            f"{listing(pairs, 10, show=str)}."
        )
    if rules.held:
        lines.append("With missing cells, the shifts were judged once, on provisional values.")
    return lines


def _followed(data: Dataset, probs: np.ndarray) -> np.ndarray:
    """Mark the [conditions, nodes] that were declared as set, but likely follow their parents."""
    return (probs > 0.5) & (data.conditions.free_rows == 0).numpy()
