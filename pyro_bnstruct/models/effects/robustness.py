"""How strong a hidden common cause must be to erase an effect, after Cinelli and Hazlett (2020)."""

from __future__ import annotations

import math

import torch

from ...mechanisms.rows import Rows
from .least_squares import Design
from .outcome import OutcomeModel


def robustness_value(strength: float) -> float:
    """Compute the partial R² at which a hidden common cause brings a bias of this `strength`.

    The cause has that partial R² with both the treatment and the outcome. An estimate's own
    strength is Cohen's partial f: its t statistic over the square root of its degrees of freedom.
    """
    return 2 / (1 + math.sqrt(1 + 4 / strength**2)) if strength else 0.0


def strongest_observed(
    model: OutcomeModel, rows: Rows, treatment: torch.Tensor
) -> tuple[str, float] | None:
    """Find the adjusted variable whose omission could bias a linear regression most.

    `treatment` has each row's value of the treatment that is compared. The result is the variable's
    name with its strength on the scale of the robustness value, or None if the model has no linear
    term in an adjusted variable.
    """
    if not model.straight:
        return None
    design, weights = Design(model.straight, rows.values[rows.kept]), rows.counts
    y = (rows.column(model.outcome) - model.center) / model.scale
    gram = design.gram(weights)
    inverse = torch.linalg.inv(gram + 1e-6 * torch.eye(len(gram)).to(gram))

    def regressed(response: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        coefficients = inverse @ design.sums(weights * response)
        return coefficients, response - design.times(coefficients)

    (of_treatment, rest), (of_y, residuals) = regressed(treatment), regressed(y)
    squares = float(rest.square() @ weights) + 1e-12
    slope = float(rest * residuals @ weights) / squares
    y_squares = float((residuals - slope * rest).square() @ weights) + 1e-12
    # The Frisch-Waugh-Lovell theorem gives the fit that has the treatment among its regressors.
    of_y, y_inverse = (
        of_y - slope * of_treatment,
        inverse + of_treatment.outer(of_treatment) / squares,
    )

    strengths, end = {}, 1
    for term in model.straight:
        own = slice(end, end := end + len(term.sizes))
        on_treatment, on_y = (
            float(b[own] @ torch.linalg.solve(matrix[own, own], b[own]))
            for b, matrix in ((of_treatment, inverse), (of_y, y_inverse))
        )
        bias = math.sqrt(on_y / (on_y + y_squares) * on_treatment / squares)
        strengths[rows.variables[term.nodes[0]].name] = robustness_value(bias)
    return max(strengths.items(), key=lambda item: item[1])
