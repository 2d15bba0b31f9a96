"""How the adjusted variables predict a treatment, and which of its values a row could have had."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from ...mechanisms.laplace import find_modes
from ...mechanisms.logistic import TwoStates
from ...mechanisms.offers import MANY_STATES, numbers_of
from ...mechanisms.rows import Rows
from ...mechanisms.stepwise import Stepwise
from ...mechanisms.terms import Factor, Step, Term, design_matrix
from ...variables.base import Variable
from ...variables.codes import as_numbers

# A row has comparable rows at a state if its probability of that state is at least this share of
# the state's overall frequency. In a balanced study, that is a propensity score of 0.025.
_LEAST_CHANCE = 0.05
# A row has comparable rows at a numeric value unless that value's residual lies in a tail that
# holds this share of the residuals, on either side.
_TAIL = 0.005
# The prior standard deviation of a coefficient on the log odds. It only keeps the fit finite under
# separation.
_LOG_ODDS = 5.0
# The logistic fit stops once a step promises less than this many nats, which is well within its
# sampling error.
_TOLERANCE = 0.1
# A state's support ends at its last row if this many rows of it would be expected beyond. Chance
# leaves such a stretch empty with a probability of about exp(-8).
_EXPECTED_BEYOND = 8


def is_dose(variable: Variable) -> bool:
    """Tell whether a treatment enters the regression as a number, and not by its states."""
    return not variable.labelled or variable.levels is not None


@dataclass(frozen=True, eq=False)
class TreatmentModel:
    """A regression of one treatment on the adjusted variables.

    It is linear for a numeric treatment. For a labelled one, its commonest states have logistic
    regressions, each against the rest, which give the propensity scores.

    Attributes:
        states: the modelled states, which are none for a numeric treatment.
        found: those of the `terms` that the search added to the linear ones.
        limits: the lower and upper tail quantiles of a numeric treatment's residuals, or each
            state's least propensity score that counts as comparable.
        unexplained: the share of the treatment's variance that the terms leave, by least squares.
    """

    node: int
    variable: Variable
    states: list[int]
    terms: list[Term]
    found: list[Term]
    coefficients: torch.Tensor
    limits: torch.Tensor
    unexplained: float

    @classmethod
    def fit(cls, rows: Rows, node: int, straight: list[Term], search: Stepwise) -> TreatmentModel:
        variable, data, weights = rows.variables[node], rows.marginal(node), rows.counts
        states = [] if is_dose(variable) else common_states(rows, node)
        column = rows.column(node)
        responses = as_numbers(variable, column)[None]
        if states:
            responses = (column == column.new_tensor(states)[:, None]).double()
        plain = design_matrix(straight, rows.columns, weights)
        # The last state's indicator follows from the others, where all are modelled.
        distinct = responses[: max(1, len(data.values) - 1)]
        found: list[Term] = [*search.select(plain, distinct)]
        design = torch.cat([plain, design_matrix(found, rows.columns, weights)[1:]])
        weighted, ridge = design * weights, torch.eye(len(design)).to(design)
        coefficients = torch.linalg.solve(
            weighted @ design.T + 1e-6 * ridge, weighted @ responses.T
        )
        residuals = responses - coefficients.T @ design
        means = responses @ weights / rows.total
        squares = (responses - means[:, None]).square() @ weights
        unexplained = float((residuals.square() @ weights).sum() / squares.sum())
        if states:
            origin, fits = design.new_zeros(len(design)), design.expand(len(distinct), -1, -1)
            prior = origin, ridge / _LOG_ODDS**2
            modes = find_modes(
                TwoStates(), fits, distinct, weights, *prior, origin, _TOLERANCE
            ).parameters
            coefficients, limits = modes.T, _LEAST_CHANCE * means
        else:
            ordered, order = residuals[0].sort()
            tails = weights.sum() * ordered.new_tensor([_TAIL, 1 - _TAIL])
            limits = ordered[torch.searchsorted(weights[order].cumsum(0), tails)]
        terms = [*straight, *found]
        return cls(node, variable, states, terms, found, coefficients, limits, unexplained)

    def predicted(self, linear: torch.Tensor) -> torch.Tensor:
        """Convert [rows, columns] linear predictors to a mean, or to the states' probabilities."""
        return linear.sigmoid() if self.states else linear

    def comparable(self, predicted: torch.Tensor, codes: torch.Tensor) -> torch.Tensor:
        """Mark the rows for which the data hold similar rows with the treatment at these `codes`.

        Similarity is judged by the `predicted` treatment. A state that is too rare to be modelled
        counts as comparable.
        """
        if not self.states:
            residuals = as_numbers(self.variable, codes) - predicted[:, 0]
            return (residuals >= self.limits[0] - 1e-9) & (residuals <= self.limits[1] + 1e-9)
        chances = torch.cat([predicted, 1 - predicted.sum(1, keepdim=True)], 1)
        rare = chances[:, : len(self.states)] < self.limits
        return ~(rare & (codes[:, None] == codes.new_tensor(self.states))).any(1)


def common_states(rows: Rows, node: int) -> list[int]:
    """List the codes of a label's commonest states, the commonest first."""
    data = rows.marginal(node)
    order = data.counts.argsort(descending=True, stable=True)[:MANY_STATES]
    return data.values[order].long().tolist()


def edges_of_support(rows: Rows, node: int, adjusted: Sequence[int]) -> list[Factor]:
    """Make a step at each value of an adjusted variable beyond which a treatment state is absent.

    An age limit on a treatment is an example. Steps at quantiles would only come near such a limit.
    """
    steps: list[Factor] = []
    numbers = [other for other in adjusted if rows.variables[other].ordered]
    for state in [] if is_dose(rows.variables[node]) else common_states(rows, node):
        among = rows.column(node) == state
        share = float(rows.counts @ among.double()) / rows.total
        for other in numbers:
            variable, data = rows.variables[other], numbers_of(rows, other)
            low, high = as_numbers(variable, torch.stack(rows.column(other)[among].aminmax()))
            for above, beyond in ((True, data.values > high), (False, data.values < low)):
                if share * data.counts[beyond].sum() >= _EXPECTED_BEYOND:
                    knot = high if above else data.values[beyond][-1]
                    steps.append(Step(other, variable, float(knot), above))
    return steps
