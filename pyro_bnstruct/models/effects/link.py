"""A generalised linear model's prediction, as one more term of an outcome's regression.

Causes tend to act multiplicatively on a count or an amount, and to saturate on a probability. A
search among hinges and products follows that only roughly, and what it misses confounds the effect.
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

# The term is admitted if its coefficient is positive and its squared robust t statistic exceeds
# this. That happens by chance about once in 400 times.
_ADMITS_AT = 8.0
# The fit needs this many events (rows that differ from the commonest value) for each column. With
# fewer, it follows single events.
_EVENTS_PER_COLUMN = 5
# The prior standard deviation of a coefficient. It only keeps the fit finite under separation.
_DEVIATION = 3.0
# The linear predictor is capped this far above its highest value in the data, so that the
# exponential cannot explode on new rows.
_HEADROOM = 1.0
# The fit stops once a step promises less than this many nats. It only supplies a regressor, so it
# need not be exact.
_TOLERANCE = 0.01


@dataclass(frozen=True, eq=False)
class LinkPrediction:
    """A design column: the fitted mean of a logistic or quasi-Poisson regression, over `scale`.

    The regression is logistic if `is_chance`. Its linear predictor is capped at `highest`.
    """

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
    """Tell whether a variable has enough events for a logistic or log-linear fit of this width."""
    return data.total - float(data.counts.max()) >= _EVENTS_PER_COLUMN * columns


def link_prediction(
    rows: Rows, outcome: int, terms: Sequence[ColumnSource]
) -> LinkPrediction | None:
    """Fit a generalised linear model on the terms, and return its prediction if that is useful.

    It is useful if it adds to the linear regression on the same terms, by Davidson and MacKinnon's
    J test. The result is also None if the outcome is ever negative, is constant, or has too few
    events.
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
    mode = find_modes(likelihood, design[None], y[None] / unit, weights, *prior, origin, _TOLERANCE)
    highest = float((mode.parameters[0] @ design).max()) + _HEADROOM
    found = LinkPrediction(terms, mode.parameters[0], is_chance, highest, data.scale / unit)
    penalties = design.new_full((len(design) + 1,), 1e-3)
    both = Design([*terms, found], rows.values[rows.kept])
    fit = RidgeFit.of(both, data.standardised(y), weights, penalties)
    return found if fit.coefficients[-1] > (_ADMITS_AT * fit.covariance[-1, -1]).sqrt() else None
