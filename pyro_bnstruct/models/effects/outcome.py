"""The regression of an outcome on its treatments and on one adjustment set."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import torch

from ...mechanisms.offers import straight_factors
from ...mechanisms.rows import Rows
from ...mechanisms.stepwise import Stepwise
from ...mechanisms.terms import ColumnSource, Factor, Term, Trend, design_matrix
from ...variables.actions import Drawn, Moved
from ...variables.numbers import Numbers
from ..worlds import Codes
from .contrast import Subgroup
from .least_squares import Design, RidgeFit
from .link import bears_a_link, link_prediction
from .outcome_terms import (
    Crossed,
    search_factors,
    straight_term,
    straight_terms,
    subgroup_terms,
    treatment_terms,
    with_penalties,
)
from .treatment import TreatmentModel, edges_of_support

# Terms are chosen on at most about so many rows. All rows then fit them.
ROWS_TO_SEARCH = 20_000
# A distribution in `do` that cannot list its values is cut into so many slices of equal chance.
_SLICES = 32


@dataclass(frozen=True, eq=False)
class OutcomeModel:
    """The `terms` of the regression of (outcome - `center`) / `scale`, and their `penalties`.

    Terms may use the propensity scores, which stand after the variables as further columns.
    `factors` are those that the search had.
    """

    outcome: int
    adjusted: list[int]
    treatments: list[TreatmentModel]
    straight: list[Term]
    factors: list[Factor]
    center: float
    scale: float
    terms: Sequence[ColumnSource] = ()
    penalties: torch.Tensor | None = None

    @classmethod
    def chosen(
        cls,
        rows: Rows,
        outcome: int,
        treatments: Sequence[int],
        adjusted: Sequence[int],
        searched: Collection[int],
        linked: Collection[int],
        subgroups: Sequence[Subgroup],
    ) -> OutcomeModel:
        """Choose the terms on complete `rows`, in which the outcome is a number. Of the `adjusted`
        variables, the `searched` ones may enter by curves and products too.

        No selection can drop a treatment, a term that predicts one (double selection), a propensity
        score, or a treatment's product with a subgroup or a link's prediction. Its product with the
        score is shrunk, as it would else be extrapolated freely where no rows are comparable.
        """
        every = rows
        if len(rows.kept) > 2 * ROWS_TO_SEARCH:
            rows = rows.sample(ROWS_TO_SEARCH)
        adjusted = [node for node in adjusted if not every.marginal(node).constant]
        searched = [node for node in adjusted if node in searched]
        straight, factors = straight_terms(every, adjusted, linked), search_factors(rows, searched)
        factors += [step for node in treatments for step in edges_of_support(rows, node, searched)]
        search = Stepwise(factors, rows.columns, rows.counts)
        models = [TreatmentModel.fit(rows, node, straight, search) for node in treatments]
        data = every.marginal(outcome)
        model = cls(outcome, adjusted, models, straight, factors, data.mean, data.scale)

        scores = [*model._score_terms(rows)]
        modifiers = subgroup_terms(every, subgroups, adjusted)
        plain = [*treatment_terms(every, treatments), *straight]
        # The means of a label's states alone are the same under any link.
        may_curve = len(plain) > 1 or not models[0].states
        if may_curve and (link := link_prediction(rows, outcome, plain)):
            modifiers.append(link)
        kept = [
            *plain,
            *(term for own in models for term in own.found),
            *scores,
            *modifiers,
            *(Crossed(straight_term(every, v), term) for v in treatments for term in modifiers),
        ]
        scored = replace(rows, values=model.with_scores(rows.values))
        y = data.standardised(rows.column(outcome))
        stems = [stem for node in treatments for stem in straight_factors(rows, node)]
        search = Stepwise(factors + stems, rows.columns, rows.counts)
        selected = search.select(design_matrix(kept, scored.columns, y), y[None], stems)
        terms, penalties = with_penalties(scored, y, treatments, straight + scores, kept, selected)
        return replace(model, terms=terms, penalties=penalties)

    def _score_terms(self, rows: Rows) -> Iterator[Term]:
        """An overfitted score is nearly the treatment itself, and would leave it nothing."""
        first = len(rows.variables)
        for own in (own for own in self.treatments if own.states):
            columns, count = own.coefficients.shape
            if bears_a_link(rows.marginal(own.node), columns):
                for node in range(first, first + count):
                    yield Trend(node, Numbers("propensity score", "numeric"), 0.5, 0.25)
            first += count

    def predicted_treatments(self, values: torch.Tensor) -> list[torch.Tensor]:
        """What each treatment's model predicts for [rows, variables] codes."""
        return [
            own.predicted(Design(own.terms, values).times(own.coefficients))
            for own in self.treatments
        ]

    def with_scores(self, values: torch.Tensor) -> torch.Tensor:
        """[rows, variables] codes, followed by their propensity scores."""
        both = zip(self.treatments, self.predicted_treatments(values), strict=True)
        return torch.cat([values, *(scores for own, scores in both if own.states)], 1)

    def fit(self, rows: Rows) -> RidgeFit:
        assert self.penalties is not None
        design = Design(self.terms, self.with_scores(rows.values[rows.kept]))
        y = (rows.column(self.outcome) - self.center) / self.scale
        return RidgeFit.of(design, y, rows.counts, self.penalties)

    @cached_property
    def _nodes(self) -> set[int]:
        return {own.node for own in self.treatments}

    def under(self, arm: Codes, values: torch.Tensor) -> Iterator[tuple[float, torch.Tensor]]:
        """The rows as an intervention leaves them. A distribution gives several weighted copies."""
        options = [_settings(arm[node], node, values) for node in arm if node in self._nodes]
        for settings in product(*options):
            acted, weight = values.clone(), 1.0
            for node, chance, codes in settings:
                acted[:, node], weight = codes, weight * chance
            yield weight, acted


def _settings(
    action: object, node: int, values: torch.Tensor
) -> list[tuple[int, float, torch.Tensor]]:
    """The codes that an action gives a treatment, each with its chance."""
    if isinstance(action, Moved):
        return [(node, 1.0, action.applied(values[:, node]))]
    if not isinstance(action, Drawn):
        return [(node, 1.0, torch.as_tensor(action, dtype=values.dtype))]
    codes, chances = action.support
    if not action.distribution.has_enumerate_support:
        # Each slice of the distribution counts by its mean, so that a line's average is exact.
        codes, chances = codes.view(_SLICES, -1).mean(1), chances.view(_SLICES, -1).sum(1)
    return [(node, float(chance), code) for code, chance in zip(codes, chances, strict=True)]
