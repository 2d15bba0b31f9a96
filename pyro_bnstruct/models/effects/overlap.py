"""Overlap (positivity): the units with comparable rows under every arm, and those without."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from ...mechanisms.rows import Rows
from ...mechanisms.terms import Ramp
from ..worlds import Codes
from .contrast import Contrast, Subgroup
from .outcome import OutcomeModel
from .subgroups import is_member
from .treatment import is_dose

# A rule describes the marked rows if at least this share of the rows that meet it are marked, and
# at least this share of the marked rows meet it.
_DESCRIBES = 0.5
# No rule is sought once this share of the rows is marked, because any wide rule would seem to fit.
_NEARLY_ALL = 0.9


def comparable_shares(
    model: OutcomeModel, arms: Sequence[Codes], values: torch.Tensor
) -> torch.Tensor:
    """Give each of the [rows, variables] codes 1 if every arm has comparable rows, and else 0.

    An arm that draws the treatment from a distribution counts by the probability that the drawn
    value has comparable rows. The result is the minimum over the arms.
    """
    predictions, shares = model.predicted_treatments(values), torch.ones_like(values[:, 0])
    for arm in arms:
        own = torch.zeros_like(shares)
        for weight, acted in model.under(arm, values):
            comparable = torch.ones_like(shares)
            for treatment, predicted in zip(model.treatments, predictions, strict=True):
                if treatment.node in arm:
                    comparable *= treatment.comparable(predicted, acted[:, treatment.node])
            own += weight * comparable
        shares = shares.minimum(own)
    return shares


def shows_every_arm(rows: Rows, subgroup: Subgroup, contrast: Contrast) -> bool:
    """Tell whether the rows with the subgroup's labels show each state that an arm sets."""
    nodes = [
        v for v in subgroup.given if rows.variables[v].labelled and v not in contrast.treatments
    ]
    nodes = [v for v in nodes if float(subgroup.given[v]) in range(len(rows.variables[v].states))]
    members = is_member(subgroup, rows.columns, nodes).expand(len(rows.kept))
    return bool(members.any()) and all(
        (rows.column(node)[members] == code).any()
        for arm in contrast.arms
        for node, code in arm.items()
        if isinstance(code, int | float) and not is_dose(rows.variables[node])
    )


def described(
    model: OutcomeModel, values: torch.Tensor, weights: torch.Tensor, marked: torch.Tensor
) -> str | None:
    """Find a rule on one adjusted variable, such as `age > 60`, that picks out the `marked` rows.

    Among the rules that describe them, the one with the highest Dice coefficient is returned. The
    result is None if no rule does.
    """
    codes, total, best, found = dict(enumerate(values.T)), float(marked @ weights), 0.0, None
    if not 0 < total < _NEARLY_ALL * float(weights.sum()):
        return None
    for factor in model.factors:
        if not isinstance(factor, Ramp):
            meets = factor.columns(codes)[:, 0] * weights
            both, size = float(meets @ marked), float(meets.sum())
            dice = both / (size + total)
            if both >= _DESCRIBES * max(size, total) and size < weights.sum() and dice > best:
                best, found = dice, factor.name[1:-1]
    return found
