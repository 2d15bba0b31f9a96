"""The estimate under one adjustment set."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch

from ...mechanisms.rows import Rows
from ...variables.actions import Drawn, Moved
from ...variables.numbers import Numbers
from ..worlds import Codes
from .clusters import Clusters
from .contrast import Contrast, Subgroup
from .gaps import imputed_fit, sampled_fit
from .least_squares import Design, RidgeFit
from .outcome import OutcomeModel
from .study import Study
from .subgroups import rows_of
from .treatment import is_dose

# A regression with robust standard errors needs this many rows in all, and this many in each state
# that is compared, because a single row shows no variance.
_FEWEST_ROWS, _FEWEST_OF_A_STATE = 12, 2
# A treatment counts as determined if the adjusted variables leave less than this share of its
# variance unexplained. Hardly any rows are then comparable.
_DETERMINED = 0.01

TOO_FEW_ROWS = "too few rows show the outcome at these values of the treatment"


class Unsuited(Exception):
    """The signal that adjustment cannot answer a question.

    Its message gives the reason. `overlap` is the share of comparable rows, if the reason shows it.
    """

    def __init__(self, reason: str, overlap: float = math.nan) -> None:
        super().__init__(reason)
        self.overlap = overlap


def table_of(study: Study, contrast: Contrast, weights: torch.Tensor, number: int = 0) -> Rows:
    """Build the `number`-th completed table, with the outcome as the number that is averaged."""
    data, outcome = study.data, contrast.outcome
    values, variables = study.completed(number).clone(), list(data.variables)
    values[:, outcome] = contrast.measured(values[:, outcome])
    variables[outcome] = Numbers(variables[outcome].name, "numeric")
    return Rows(tuple(variables), values, data.intervened, weights)


def usable_weights(
    study: Study, outcome: int, between: torch.Tensor, after: Sequence[int]
) -> torch.Tensor:
    """Weigh each row by its count, or by 0 if a regression of the outcome cannot use it.

    The mechanisms `between` the treatments and the outcome must be those of the study's condition.
    A row that lacks its outcome is of no use, unless it shows one of the variables `after`, which
    carry information about the outcome.
    """
    missing = study.data.missing
    return study.alike_in(between) * ~missing[:, [outcome, *after]].all(1)


@dataclass(frozen=True, eq=False)
class AdjustedFit:
    """An outcome `model` under one adjustment set, with its `ridge` fit on `rows` of a study.

    `between` marks the nodes whose mechanisms the effect passes through.
    """

    study: Study
    contrast: Contrast
    between: torch.Tensor
    model: OutcomeModel
    ridge: RidgeFit
    rows: Rows

    @classmethod
    def of(
        cls,
        study: Study,
        contrast: Contrast,
        regressors: Sequence[int],
        between: torch.Tensor,
        after: Sequence[int],
        linked: Collection[int],
        subgroups: Sequence[Subgroup],
        is_rough: bool,
    ) -> AdjustedFit:
        """Choose and fit the regression of the outcome on the `regressors`, or raise `Unsuited`.

        `between`, `after` and `linked` are described in `AdjustmentSets`. Missing cells are handled
        by multiple imputation. If the fit `is_rough`, it searches for no curves or products of the
        adjusted variables, and keeps the sampler's imputations.
        """
        outcome, missing = contrast.outcome, study.data.missing
        treatments = [node for node in contrast.treatments if node in regressors]
        adjusted = [node for node in regressors if node not in treatments]
        weights = usable_weights(study, outcome, between, after)
        tables = partial(table_of, study, contrast, weights)
        shown = weights * ~missing[:, [outcome, *treatments]].any(1)
        _check_rows(replace(rows := tables(0), weights=shown), contrast, treatments)
        clusters = Clusters.of(study.data, outcome, treatments, regressors)
        if clusters is not None:
            _check_clusters(replace(rows, weights=shown), treatments, clusters)

        def choose(rows: Rows) -> OutcomeModel:
            searched = [] if is_rough else adjusted
            model = OutcomeModel.chosen(
                rows, outcome, treatments, adjusted, searched, linked, subgroups, clusters
            )
            if min(own.unexplained for own in model.treatments) < _DETERMINED:
                reason = "other variables determine the treatment, so no rows are comparable"
                raise Unsuited(reason, overlap=0.0)
            return model

        if missing[weights > 0][:, [outcome, *regressors]].any():
            found = (
                sampled_fit(tables, choose)
                if is_rough
                else imputed_fit(tables, study.gaps, choose, after)
            )
            return cls(study, contrast, between, *found)
        return cls(study, contrast, between, model := choose(rows), model.fit(rows), rows)

    def units(self, subgroup: Subgroup) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the [rows, variables] codes and the weights of the rows to average an effect over.

        They come from every condition in which the relevant variables arose as in the study's. If
        those rows are too few, the regression's own rows are used.
        """
        matter = torch.zeros_like(self.between)
        matter[[*self.model.adjusted, *self.contrast.natural]] = True
        matter |= not set(subgroup.given) <= set(self.model.adjusted)
        weights = self.study.alike_in(matter)
        if weights.sum() < _FEWEST_ROWS:
            weights = self.rows.weights
        values, weights = rows_of(subgroup, replace(self.rows, weights=weights))
        if not len(weights):
            raise ValueError("No row of the data lies in this subgroup. Ask about a wider one.")
        return values, weights

    def direction(
        self, arms: Sequence[Codes], values: torch.Tensor, weights: torch.Tensor
    ) -> tuple[torch.Tensor, float]:
        """Express the first arm's mean, minus that of any second, as linear in the coefficients.

        Returns:
            The vector whose dot product with the coefficients gives that quantity, and the standard
            error that comes of averaging over these rows in place of the whole population.
        """
        shares = weights / weights.sum()
        direction, by_row = self._contrasted(arms, values, shares)
        variance = float((by_row - by_row @ shares).square() @ shares)
        if (clusters := self.model.clusters) is not None:
            _, of_all = self._contrasted(arms, self.rows.values, self.rows.weights)
            variance *= clusters.inflation(of_all, self.rows.weights)
        return direction, math.sqrt(variance / max(1, float(weights.sum()) - 1))

    def _contrasted(
        self, arms: Sequence[Codes], values: torch.Tensor, shares: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Give the weighted sum of the arms' difference in design, and each row's own effect."""
        scored = self.model.with_scores(values)
        direction, by_row = torch.zeros_like(self.ridge.coefficients), torch.zeros_like(shares)
        for sign, arm in zip((1, -1), arms, strict=False):
            for chance, acted in self.model.under(arm, scored):
                design, factor = Design(self.model.terms, acted), sign * chance * self.model.scale
                direction += factor * design.sums(shares)
                by_row += factor * design.times(self.ridge.coefficients)
        return direction, by_row

    def directions(self, arms: Sequence[Codes], values: torch.Tensor) -> torch.Tensor:
        """Compute the [rows, columns] matrix that maps the coefficients to each row's effect."""
        scored, found = self.model.with_scores(values), values.new_zeros(())
        for sign, arm in zip((1, -1), arms, strict=True):
            for chance, acted in self.model.under(arm, scored):
                design = torch.cat([x for _, x in Design(self.model.terms, acted).chunks()], 1)
                found = found + sign * chance * self.model.scale * design.T
        return found


def _check_clusters(rows: Rows, treatments: Sequence[int], clusters: Clusters) -> None:
    """Refuse a treatment whose every change lies between one unit and the others."""
    numbers = clusters.numbers[rows.kept]
    for node in treatments if clusters.are_units else ():
        pairs = torch.stack([numbers.double(), rows.column(node)], 1).unique(dim=0)
        units, by_value = len(numbers.unique()), pairs[:, 1].unique(return_counts=True)[1]
        if len(pairs) == units and units - by_value.max() < _FEWEST_OF_A_STATE:
            raise ValueError(
                f"Only one unit differs from the others in {rows.variables[node].name!r}, so its "
                "effect cannot be told from what else sets that unit apart. Each arm needs two."
            )


def _check_rows(rows: Rows, contrast: Contrast, treatments: Sequence[int]) -> None:
    """Raise `Unsuited` unless enough rows show the outcome at the values that are compared."""
    if rows.total < _FEWEST_ROWS or rows.marginal(contrast.outcome).constant:
        raise Unsuited(TOO_FEW_ROWS)
    for node in treatments:
        variable, data = rows.variables[node], rows.marginal(node)
        asked: list[object] = []
        for action in (arm[node] for arm in contrast.arms if node in arm and not is_dose(variable)):
            assert not isinstance(action, Moved)
            codes, chances = action.support if isinstance(action, Drawn) else (None, None)
            asked += [action] if codes is None or chances is None else codes[chances > 0].tolist()
        seen = set(data.values[data.counts >= _FEWEST_OF_A_STATE].tolist())
        if data.constant or not seen.issuperset(asked):
            raise Unsuited(TOO_FEW_ROWS)
