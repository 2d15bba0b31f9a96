"""For which units an effect is extrapolated."""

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

# A condition describes some rows if at least this share of its rows are among them, and the same
# share of them meet it.
_DESCRIBES = 0.5
# Any wide condition would seem to describe so large a share of the rows.
_NEARLY_ALL = 0.9


def comparable_shares(
    model: OutcomeModel, arms: Sequence[Codes], values: torch.Tensor
) -> torch.Tensor:
    """For each of the [rows, variables] codes, 1 if the data hold rows like it under every arm, and
    else 0. Under a distribution it is the chance of that.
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
    """Whether rows with the subgroup's labels have each state that a treatment is set to."""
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
    """The one condition on an adjusted variable that best picks out the `marked` rows, if any."""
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
