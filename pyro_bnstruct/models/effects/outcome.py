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
from .clusters import Clusters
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

# To bound the work, a table with more than twice this many rows has its terms chosen on a sample of
# this size. The coefficients are then fitted on all rows.
ROWS_TO_SEARCH = 20_000
# A distribution in `do` that cannot enumerate its values is cut into this many slices of equal
# probability. Each slice costs one copy of the rows.
_SLICES = 32
# A propensity score is standardised by this center and scale, which map 0 to 1 onto -2 to 2, so
# that the priors of the other standardised columns suit it too.
_SCORE_CENTER, _SCORE_SCALE = 0.5, 0.25


@dataclass(frozen=True, eq=False)
class OutcomeModel:
    """The `terms` of the regression of (outcome - `center`) / `scale`, and their `penalties`.

    Terms may use the propensity scores, which follow the variables as further columns. `treatments`
    has a model of each treatment, `straight` has the linear terms of the `adjusted` variables, and
    `factors` are the building blocks that the stepwise search could use. The rows may come in
    `clusters`.
    """

    outcome: int
    adjusted: list[int]
    treatments: list[TreatmentModel]
    straight: list[Term]
    factors: list[Factor]
    center: float
    scale: float
    clusters: Clusters | None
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
        clusters: Clusters | None,
    ) -> OutcomeModel:
        """Choose the terms on complete `rows`, in which the outcome is numeric.

        The `adjusted` variables enter linearly, and the `searched` ones among them may also enter
        by curves and products. The `linked` ones keep their linear terms however few the rows are.

        The selection never drops a treatment, a term that predicts one (double selection), a
        propensity score, or a treatment's product with a subgroup or with a `LinkPrediction`. A
        treatment's product with the propensity score is shrunk, because it would otherwise be
        extrapolated freely where no rows are comparable.
        """
        every = rows
        if len(rows.kept) > 2 * ROWS_TO_SEARCH:
            rows = rows.sample(ROWS_TO_SEARCH)
        if (worth := clusters.worth if clusters else 1) < 1:
            every, rows = (replace(own, weights=worth * own.weights) for own in (every, rows))
        adjusted = [node for node in adjusted if not every.marginal(node).constant]
        searched = [node for node in adjusted if node in searched]
        straight, factors = straight_terms(every, adjusted, linked), search_factors(rows, searched)
        factors += [step for node in treatments for step in edges_of_support(rows, node, searched)]
        search = Stepwise(factors, rows.columns, rows.counts)
        models = [TreatmentModel.fit(rows, node, straight, search) for node in treatments]
        data = every.marginal(outcome)
        model = cls(outcome, adjusted, models, straight, factors, data.mean, data.scale, clusters)

        scores = [*model._score_terms(rows)]
        modifiers = subgroup_terms(every, subgroups, adjusted)
        plain = [*treatment_terms(every, treatments), *straight]
        # With one labelled treatment as the only term, every link fits the same means.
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
        return replace(model, terms=terms, penalties=penalties / worth)

    def _score_terms(self, rows: Rows) -> Iterator[Term]:
        """Yield a linear term in each propensity score that has enough events behind it.

        An overfitted score is nearly the treatment itself, and would absorb its effect.
        """
        first = len(rows.variables)
        for own in (own for own in self.treatments if own.states):
            columns, count = own.coefficients.shape
            if bears_a_link(rows.marginal(own.node), columns):
                for node in range(first, first + count):
                    yield Trend(
                        node, Numbers("propensity score", "numeric"), _SCORE_CENTER, _SCORE_SCALE
                    )
            first += count

    def predicted_treatments(self, values: torch.Tensor) -> list[torch.Tensor]:
        """Predict each treatment from [rows, variables] codes."""
        return [
            own.predicted(Design(own.terms, values).times(own.coefficients))
            for own in self.treatments
        ]

    def with_scores(self, values: torch.Tensor) -> torch.Tensor:
        """Append the propensity scores to [rows, variables] codes, as further columns."""
        both = zip(self.treatments, self.predicted_treatments(values), strict=True)
        return torch.cat([values, *(scores for own, scores in both if own.states)], 1)

    def fit(self, rows: Rows) -> RidgeFit:
        assert self.penalties is not None
        values = self.with_scores(rows.values[rows.kept])
        y = (rows.column(self.outcome) - self.center) / self.scale
        if self.clusters is None:
            return RidgeFit.of(Design(self.terms, values), y, rows.counts, self.penalties)
        drift, first = self.clusters.drift[rows.kept], values.shape[1]
        curve = [Trend(first + i, Numbers("drift", "numeric")) for i in range(drift.shape[1])]
        design = Design([*self.terms, *curve], torch.cat([values, drift], 1))
        penalties = torch.cat([self.penalties, self.penalties[:1].expand(len(curve))])
        found = RidgeFit.of(design, y, rows.counts, penalties, self.clusters.numbers[rows.kept])
        return found.first(len(self.penalties))

    @cached_property
    def _nodes(self) -> set[int]:
        return {own.node for own in self.treatments}

    def under(self, arm: Codes, values: torch.Tensor) -> Iterator[tuple[float, torch.Tensor]]:
        """Yield copies of the rows with the treatments as the arm sets them, each with its weight.

        An arm that draws from a distribution gives several copies, and any other gives one.
        """
        options = [_settings(arm[node], node, values) for node in arm if node in self._nodes]
        for settings in product(*options):
            acted, weight = values.clone(), 1.0
            for node, chance, codes in settings:
                acted[:, node], weight = codes, weight * chance
            yield weight, acted


def _settings(
    action: object, node: int, values: torch.Tensor
) -> list[tuple[int, float, torch.Tensor]]:
    """List the codes that an action gives a treatment, as (node, probability, codes) triples."""
    if isinstance(action, Moved):
        return [(node, 1.0, action.applied(values[:, node]))]
    if not isinstance(action, Drawn):
        return [(node, 1.0, torch.as_tensor(action, dtype=values.dtype))]
    codes, chances = action.support
    if not action.distribution.has_enumerate_support:
        # Each slice is represented by its mean, so that the average of a linear term is exact.
        codes, chances = codes.view(_SLICES, -1).mean(1), chances.view(_SLICES, -1).sum(1)
    return [(node, float(chance), code) for code, chance in zip(codes, chances, strict=True)]
