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
from .contrast import Contrast, Subgroup
from .gaps import imputed_fit, sampled_fit
from .least_squares import Design, RidgeFit
from .outcome import OutcomeModel
from .study import Study
from .subgroups import rows_of
from .treatment import is_dose

# A regression with robust errors needs so many rows, and two of each state that is compared.
_FEWEST_ROWS, _FEWEST_OF_A_STATE = 12, 2
# A treatment with less than this share of its variance to itself is determined by the others.
_DETERMINED = 0.01

TOO_FEW_ROWS = "too few rows show the outcome at these values of the treatment"
DETERMINED = "other variables determine the treatment, so no rows are comparable"


class Unsuited(Exception):
    """Adjustment cannot answer, for the reason in the message."""


def table_of(study: Study, contrast: Contrast, weights: torch.Tensor, number: int = 0) -> Rows:
    """One completed table, in which the outcome is the number that it counts for."""
    data, outcome = study.data, contrast.outcome
    values, variables = study.completed(number).clone(), list(data.variables)
    values[:, outcome] = contrast.measured(values[:, outcome])
    variables[outcome] = Numbers(variables[outcome].name, "numeric")
    return Rows(tuple(variables), values, data.intervened, weights)


def usable_weights(
    study: Study, outcome: int, between: torch.Tensor, after: Sequence[int]
) -> torch.Tensor:
    """The weights of the rows that a regression of the outcome can use.

    The mechanisms `between` the treatments and the outcome must be those of the study's condition.
    A row without its outcome tells nothing, unless it shows a variable that comes `after`.
    """
    missing = study.data.missing
    return study.alike_in(between) * ~missing[:, [outcome, *after]].all(1)


@dataclass(frozen=True, eq=False)
class AdjustedFit:
    """A `model` with its `ridge` fit on some `rows` of a study."""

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
        outcome, missing = contrast.outcome, study.data.missing
        treatments = [node for node in contrast.treatments if node in regressors]
        adjusted = [node for node in regressors if node not in treatments]
        weights = usable_weights(study, outcome, between, after)
        tables = partial(table_of, study, contrast, weights)
        shown = weights * ~missing[:, [outcome, *treatments]].any(1)
        _check_rows(replace(rows := tables(0), weights=shown), contrast, treatments)

        def choose(rows: Rows) -> OutcomeModel:
            searched = [] if is_rough else adjusted
            model = OutcomeModel.chosen(
                rows, outcome, treatments, adjusted, searched, linked, subgroups
            )
            if min(own.unexplained for own in model.treatments) < _DETERMINED:
                raise Unsuited(DETERMINED)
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
        """The [rows, variables] codes and the weights of the rows that an effect is averaged over.

        They come from all conditions in which the variables that matter took their natural values.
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
        """How the mean of the first arm, less that of any second, follows the coefficients; and
        the standard error that comes of averaging over these rows and not over all units.
        """
        scored, shares = self.model.with_scores(values), weights / weights.sum()
        direction, by_row = torch.zeros_like(self.ridge.coefficients), torch.zeros_like(shares)
        for sign, arm in zip((1, -1), arms, strict=False):
            for chance, acted in self.model.under(arm, scored):
                design, factor = Design(self.model.terms, acted), sign * chance * self.model.scale
                direction += factor * design.sums(shares)
                by_row += factor * design.times(self.ridge.coefficients)
        variance = float((by_row - by_row @ shares).square() @ shares)
        return direction, math.sqrt(variance / max(1, float(weights.sum()) - 1))

    def directions(self, arms: Sequence[Codes], values: torch.Tensor) -> torch.Tensor:
        """[rows, columns]: the same for the effect on each row."""
        scored, found = self.model.with_scores(values), values.new_zeros(())
        for sign, arm in zip((1, -1), arms, strict=True):
            for chance, acted in self.model.under(arm, scored):
                design = torch.cat([x for _, x in Design(self.model.terms, acted).chunks()], 1)
                found = found + sign * chance * self.model.scale * design.T
        return found


def _check_rows(rows: Rows, contrast: Contrast, treatments: Sequence[int]) -> None:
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
