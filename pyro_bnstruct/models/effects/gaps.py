"""The regression of an outcome on a table with missing cells, by multiple imputation."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import torch

from ...mechanisms.rows import Rows
from ...mechanisms.terms import Columns, ColumnSource
from ...seeds import normal, pick, torch_generator
from ..redraw import Gaps, redrawn, steps_to_forget
from .least_squares import Design, RidgeFit
from .outcome import OutcomeModel

# At least this many fits are pooled. Successive imputations are correlated where the chain mixes
# slowly, so each step of burn-in adds `_PER_STEP` more.
_IMPUTATIONS, _PER_STEP = 10, 3
# A small table is cheap, so it gets further imputations for a steadier mean: as many as hold this
# many cells in all, up to a limit.
_SPARE_CELLS, _MOST_SPARE = 40_000, 60


def sampled_fit(
    tables: Callable[[int], Rows], choose: Callable[[Rows], OutcomeModel]
) -> tuple[OutcomeModel, RidgeFit, Rows]:
    """Pool fits on the cells that the sampler drew under the additive score.

    It is quicker than `imputed_fit`, and returns the model, the pooled fit and the first table.
    """
    model = choose(rows := tables(0))
    return model, RidgeFit.pooled([model.fit(tables(i)) for i in range(_IMPUTATIONS)]), rows


def imputed_fit(
    tables: Callable[[int], Rows],
    gaps: Gaps,
    choose: Callable[[Rows], OutcomeModel],
    after: Collection[int],
) -> tuple[OutcomeModel, RidgeFit, Rows]:
    """Fit the regression by substantive-model-compatible multiple imputation.

    The missing cells of the regression's variables are drawn under the previous fit, and carried on
    from one of the completed `tables` to the next. The terms are chosen twice, the second time on
    cells that were drawn under the first choice. The variables that come `after` the regressors
    carry information about a missing outcome.

    Returns:
        The model, its fits pooled by Rubin's rules, and the last table.
    """
    model = choose(rows := tables(0))
    # No seed changes the imputations, so that every call gives an effect the same mean.
    fits, generator = [model.fit(rows)], torch_generator(0)
    regressors = [*model.adjusted, *(own.node for own in model.treatments)]
    members = [model.outcome, *regressors]
    burn_in = steps_to_forget(
        float(rows.weights @ gaps.missing[:, members].any(1).double()) / rows.total
    )
    spare = min(_SPARE_CELLS // (len(rows.kept) * len(members)), _MOST_SPARE)
    for step in range(1, burn_in + _IMPUTATIONS + _PER_STEP * burn_in + spare):
        values = (sampled := tables(step)).values.clone()
        values[:, members] = rows.values[:, members]
        rows = replace(sampled, values=values)
        law = _RegressionLaw(model, fits[-1], rows, generator)
        rows = redrawn(rows, sampled, gaps, model.outcome, regressors, (), after, law, generator)
        model = choose(rows) if step == burn_in else model
        fits.append(model.fit(rows))
    return model, RidgeFit.pooled(fits[burn_in:]), rows


class _RegressionLaw:
    """The outcome's distribution under one draw of its regression, in the form `redrawn` needs.

    An outcome of 0 and 1 has the regression's mean as its probability. Any other has a normal
    likelihood, and is drawn by resampling the other rows' residuals. A treatment with two states
    follows its propensity score.
    """

    def __init__(
        self, model: OutcomeModel, fit: RidgeFit, rows: Rows, generator: torch.Generator
    ) -> None:
        self._model, self._rows = model, rows
        self._deviation = model.scale * fit.variance**0.5
        coefficients = model.scale * fit.draw(normal(generator, 1, len(fit.coefficients)))[0]
        scored = model.with_scores(rows.values)
        self._mean = _Predictor(model.terms, coefficients[:, None], scored, model.center)
        self._labels = [own for own in model.treatments if own.states]
        self._log_odds = [_Predictor(t.terms, t.coefficients, rows.values) for t in self._labels]
        self.explained: Sequence[int] = [t.node for t in self._labels if len(t.states) == 2]
        self._binary = set(rows.marginal(model.outcome).values[:3].tolist()) <= {0, 1}

    def _chances(self, means: torch.Tensor) -> torch.Tensor:
        """Clamp linear predictions to probabilities that lie at least 1 / rows from 0 and 1."""
        return means.clamp(1 / self._rows.total, 1 - 1 / self._rows.total)

    def weigh(
        self, values: torch.Tensor, places: torch.Tensor, parent: int, candidates: torch.Tensor
    ) -> torch.Tensor:
        present = dict(enumerate(values[places].T))
        changed = {parent: candidates}
        # The propensity scores are regressors too, and follow the candidates.
        scores = [own.tried(places, present, changed).sigmoid() for own in self._log_odds]
        columns = (column for own in scores for column in own.unbind(-1))
        changed |= dict(enumerate(columns, values.shape[1]))
        means = self._mean.tried(places, present, changed)[..., 0]
        y = values[places, self._model.outcome]
        logs = -((y - means) / self._deviation).square() / 2
        if self._binary:
            logs = (1 - y - self._chances(means)).abs().log()
        for own, score in zip(self._labels, scores, strict=True):
            if own.node in self.explained:
                first = changed.get(own.node, present[own.node]) == own.states[0]
                logs += score[..., 0].where(first, 1 - score[..., 0]).log()
        return logs

    def take(self, places: torch.Tensor, choices: torch.Tensor) -> None:
        for predictor in (self._mean, *self._log_odds):
            predictor.take(places, choices)

    def draw(self, values: torch.Tensor, places: torch.Tensor, noise: torch.Tensor) -> torch.Tensor:
        means = self._mean.values[:, 0]
        if self._binary:
            return (noise < self._chances(means[places])).double()
        weights = self._rows.weights.index_fill(0, places, 0)
        residuals = values[:, self._model.outcome] - means
        return means[places] + residuals[pick(weights, noise.flatten())].view_as(noise)


class _Predictor:
    """A regression's [rows, outputs] linear predictors, kept up to date as cells change.

    Only the terms of a changed variable are evaluated again.
    """

    def __init__(
        self,
        terms: Sequence[ColumnSource],
        coefficients: torch.Tensor,
        codes: torch.Tensor,
        offset: float = 0.0,
    ) -> None:
        self.values = self._tried = offset + Design(terms, codes).times(coefficients)
        one_row = dict(enumerate(codes[:1].T))
        widths = [term.columns(one_row).shape[-1] for term in terms]
        self._terms = list(zip(terms, coefficients[1:].split(widths), strict=True))

    def tried(self, places: torch.Tensor, present: Columns, changed: Columns) -> torch.Tensor:
        """Compute the [candidates, places, outputs] predictors at the `changed` codes.

        The first candidate must be the present codes.
        """
        like = next(iter(changed.values()))
        parts = like.new_zeros(*like.shape, self.values.shape[1])
        for term, coefficients in self._terms:
            if not changed.keys().isdisjoint(term.nodes):
                codes = {
                    v: changed[v] if v in changed else present[v].expand_as(like)
                    for v in term.nodes
                }
                parts += term.columns(codes) @ coefficients
        self._tried = self.values[places] + parts - parts[0]
        return self._tried

    def take(self, places: torch.Tensor, choices: torch.Tensor) -> None:
        """Keep, for each of these rows, the chosen one of the candidates that were last tried."""
        self.values[places] = self._tried[choices, torch.arange(len(places))]
