"""A generalised linear model's prediction, as one more term of an outcome's regression.

Causes multiply a count or an amount, and saturate a chance. A search among hinges and products
follows that only roughly, and what it misses confounds the effect.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from ...mechanisms.laplace import find_modes
from ...mechanisms.logistic import TwoStates
from ...mechanisms.poisson import LogRate
from ...mechanisms.rows import Marginal, Rows
from ...mechanisms.terms import Columns, ColumnSource, design_matrix
from .least_squares import Design, RidgeFit

# The squared robust t statistic that admits the term. Chance passes it once in 400 times.
_ADMITS_AT = 8.0
# With fewer rows off the commonest value, such a fit follows single events.
_EVENTS_PER_COLUMN = 5
# The prior deviation of a coefficient. It only keeps separated fits finite.
_DEVIATION = 3.0
# The predictor is level from this far above the highest that a row has.
_HEADROOM = 1.0


@dataclass(frozen=True, eq=False)
class LinkPrediction:
    """The chance of a logistic regression, or the mean of a quasi-Poisson one, over `scale`."""

    terms: Sequence[ColumnSource]
    coefficients: torch.Tensor
    is_chance: bool
    highest: float
    scale: float

    @property
    def nodes(self) -> tuple[int, ...]:
        return tuple({node: None for term in self.terms for node in term.nodes})

    def columns(self, codes: Columns) -> torch.Tensor:
        columns = torch.cat([term.columns(codes) for term in self.terms], -1)
        linear = (self.coefficients[0] + columns @ self.coefficients[1:]).clamp(max=self.highest)
        return (linear.sigmoid() if self.is_chance else linear.exp())[..., None] / self.scale


def bears_a_link(data: Marginal, columns: int) -> bool:
    """Whether a variable has the rows for a logistic or log-linear regression of this width."""
    return data.total - float(data.counts.max()) >= _EVENTS_PER_COLUMN * columns


def link_prediction(
    rows: Rows, outcome: int, terms: Sequence[ColumnSource]
) -> LinkPrediction | None:
    """The prediction from these terms, if the outcome is never negative and the prediction adds to
    their linear regression. That is Davidson and MacKinnon's J test.
    """
    data, y, weights = rows.marginal(outcome), rows.column(outcome), rows.counts
    if data.low < 0 or data.constant:
        return None
    is_chance = data.values.tolist() == [0, 1]
    unit = 1.0 if is_chance else data.mean
    design = design_matrix(terms, rows.columns, y)
    if not bears_a_link(data, len(design)):
        return None
    origin, identity = design.new_zeros(len(design)), torch.eye(len(design)).to(design)
    likelihood, prior = TwoStates() if is_chance else LogRate(), (origin, identity / _DEVIATION**2)
    mode = find_modes(likelihood, design[None], y[None] / unit, weights, *prior, origin, 0.01)
    highest = float((mode.parameters[0] @ design).max()) + _HEADROOM
    found = LinkPrediction(terms, mode.parameters[0], is_chance, highest, data.scale / unit)
    penalties = design.new_full((len(design) + 1,), 1e-3)
    both = Design([*terms, found], rows.values[rows.kept])
    fit = RidgeFit.of(both, data.standardised(y), weights, penalties)
    return found if fit.coefficients[-1] > (_ADMITS_AT * fit.covariance[-1, -1]).sqrt() else None
