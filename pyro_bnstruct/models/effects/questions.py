"""Questions about effects, from the user's labels to labelled answers."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import pandas as pd
import torch

from ...checks import node_index, real_number
from ...mechanisms.rows import Marginal
from ...seeds import resolve_seed
from ...variables.actions import encode_actions
from ...variables.base import Variable
from ..asked_rows import RoleColumns, asked_codes
from ..ensemble import Ensemble
from ..evidence import cases_of
from ..queries import Labels, as_asked, quantity_of
from ..simulation import simulate
from .choice import estimator_for
from .contrast import Contrast, Draws, Estimator, Subgroup
from .effect import Effect
from .study import Study

# Up to this many groups, every pair is compared. With more, each is compared with the first only,
# which keeps the table short.
_ALL_PAIRS = 6
# Each group adds columns to the regression and rows to the table, so `by` refuses more than these.
MAX_GROUPS = 100
# Ties can leave a quartile with few rows. One with less than this share joins its neighbour.
_SLIVER = 0.08
# A model without data takes its quartiles from this many simulated rows.
_SIMULATED_ROWS = 4000


@dataclass(frozen=True, eq=False)
class EffectQuestion:
    """A question about how `node` differs under `do` from under `versus`.

    It is asked of a network, and of the `study` behind it if there is one. `ensemble` is a
    function, so that the network is built only if it is needed.
    """

    study: Study | None
    ensemble: Callable[[], Ensemble]
    node: str
    do: Labels
    versus: Labels
    state: Hashable | None

    @property
    def variables(self) -> Sequence[Variable]:
        """The variables, with the ranges beyond which a value counts as an extrapolation.

        Only the user's own mechanisms change those ranges, so the data's serve if there are none.
        """
        if self.study is not None and not self.study.own:
            return self.study.data.variables
        names = [variable.name for variable in self.ensemble().variables]
        return as_asked(self.ensemble(), [node_index(names, self.node, "the effect")])

    def contrast(self) -> tuple[Contrast, str]:
        """Encode the question, and name the quantity that it is about."""
        variables = self.variables
        outcome = node_index([variable.name for variable in variables], self.node, "the effect")
        worth, quantity = quantity_of(variables[outcome], self.state)
        arms = [
            encode_actions(variables, self.do, "do"),
            encode_actions(variables, self.versus, "versus"),
        ]
        return Contrast(variables, outcome, worth, arms), quantity

    def _estimator(
        self,
        contrast: Contrast,
        subgroups: Sequence[Subgroup],
        seed: int,
        modifiers: Collection[int] = (),
    ) -> Estimator:
        return estimator_for(self.study, self.ensemble, contrast, subgroups, seed, None, modifiers)

    def effect(
        self,
        given: Labels,
        condition: Hashable | None,
        level: float,
        seed: int | None,
        best_question: Callable[[Study, Contrast, bool], str | None],
    ) -> Effect:
        """Estimate the effect among the units that would show the `given` values if left alone.

        `best_question` words what the user could say to settle a direction that it hangs on. Its
        last argument is whether the effect is estimated by adjustment.
        """
        level, seed = real_number("level", level, below=1), resolve_seed(seed)
        contrast, quantity = self.contrast()
        cases = [(chance, Subgroup(codes)) for chance, codes in cases_of(contrast.variables, given)]
        estimator = self._estimator(contrast, [subgroup for _, subgroup in cases], seed)
        question = self.node, self.do, self.versus, self.state
        effect = Effect.of(estimator, cases, quantity, question, given, condition, level, seed)
        if self.study is None:
            return effect
        adjusts = estimator.name == "adjustment"
        return replace(effect, _best_question=best_question(self.study, contrast, adjusts))

    def by_group(self, by: str, given: Labels, level: float, seed: int | None) -> pd.DataFrame:
        """Tabulate the effect in each state or quartile of `by`, and then their differences."""
        level, seed = real_number("level", level, below=1), resolve_seed(seed)
        contrast, quantity = self.contrast()
        node = node_index([variable.name for variable in contrast.variables], by, "by")
        cases = cases_of(contrast.variables, given)
        if node in cases[0][1]:
            raise ValueError(f"{by!r} stands both in `by` and in `given`. Keep it in one.")
        groups = _groups(contrast.variables[node], self._marginal(contrast, node))
        subgroups = [
            [
                (chance, Subgroup(codes | {node: code}, {} if span is None else {node: span}))
                for chance, codes in cases
            ]
            for _, code, span in groups
        ]
        estimator = self._estimator(contrast, [own for mix in subgroups for _, own in mix], seed)
        rows: list[tuple[Any, Draws]] = [
            (label, Draws.mixed([(chance, estimator.change(own).overall) for chance, own in mix]))
            for (label, *_), mix in zip(groups, subgroups, strict=True)
        ]
        pairs = list(combinations(rows, 2))[: None if len(rows) <= _ALL_PAIRS else len(rows) - 1]
        rows += [(_difference(second, first), high - low) for (first, low), (second, high) in pairs]
        index = pd.Index([label for label, _ in rows], dtype=object, name=by, tupleize_cols=False)
        figures = [(draws.mean, *draws.interval(level)) for _, draws in rows]
        table = pd.DataFrame(figures, index, ["mean", "lower", "upper"])
        table.attrs.update(quantity=quantity, level=level, estimator=estimator.name)
        table.attrs["differences"] = index[len(groups) :].tolist()
        return table

    def _marginal(self, contrast: Contrast, node: int) -> Marginal:
        """Find a variable's distribution in the data, or in the model if there are no data.

        Values that were set by intervention count only if there are no others. Without data, each
        state of a label counts once.
        """
        variable = contrast.variables[node]
        if self.study is None:
            codes = torch.arange(len(variable.states), dtype=torch.float64)
            if not variable.labelled:
                rows = simulate(self.ensemble(), _SIMULATED_ROWS, None, None, 0)
                codes = torch.from_numpy(variable.encode(rows[variable.name]).copy())
            return Marginal.of(codes, torch.ones_like(codes))
        data = self.study.data
        seen = ~data.missing[:, node]
        natural = seen & ~data.intervened[:, node]
        seen = natural if natural.any() else seen
        return Marginal.of(data.values[seen, node], data.counts[seen])

    def by_row(
        self, frame: pd.DataFrame, roles: RoleColumns, level: float, seed: int
    ) -> pd.DataFrame:
        """Tabulate the effect, with its interval, among the units that are like each row."""
        level, seed = real_number("level", level, below=1), resolve_seed(seed)
        contrast, _ = self.contrast()
        values = torch.from_numpy(asked_codes(frame, contrast.variables, roles))
        unused = {contrast.outcome, *contrast.treatments} - {*contrast.natural}
        for node, variable in enumerate(contrast.variables):
            if node not in unused:
                variable.warn_if_far(values[:, node].numpy(), "the rows")
        figures = values.new_empty(0, 3)
        if len(frame):
            shown = (~values.isnan()).any(0).nonzero()[:, 0].tolist()
            figures = self._estimator(contrast, [Subgroup()], seed, shown).by_row(values, level)
        return pd.DataFrame(figures.numpy(), frame.index, ["mean", "lower", "upper"])


def by_horizon(effects: Mapping[int, Effect], node: str) -> pd.DataFrame:
    """Tabulate the effects on a node at several horizons."""
    if not effects:
        raise ValueError("horizon must be a whole number, or a list of some.")
    figures = [(effect.mean, effect.lower, effect.upper) for effect in effects.values()]
    table = pd.DataFrame(figures, pd.Index(effects, name="horizon"), ["mean", "lower", "upper"])
    first = next(iter(effects.values()))
    table.attrs.update(
        quantity=first.quantity.replace(first.question[0], node, 1), level=first.level
    )
    return table


def _difference(*labels: Any) -> str:
    """Name a difference of groups, with brackets around a label that has a space or a minus."""
    return " - ".join(f"({text})" if {*text} & {*" -"} else text for text in map(str, labels))


def _groups(
    variable: Variable, data: Marginal
) -> list[tuple[Any, float, tuple[float, float] | None]]:
    """Split a variable into its states or quartiles, as (label, code, range) triples.

    A state has no range. A quartile has its range of codes, and its median as its code.
    """
    if variable.labelled:
        if len(data.values) > MAX_GROUPS:
            raise ValueError(
                f"{variable.name!r} has {len(data.values):,} states, and `by` takes at most "
                f"{MAX_GROUPS}. Ask about one with `given`, or use `row_effects`."
            )
        return [(variable.states[int(code)], code, None) for code in data.values.tolist()]
    spans, low = [], -torch.inf
    for high in map(data.quantile, (0.25, 0.5, 0.75)):
        shares = (
            data.counts[(data.values > low) & (data.values <= high)],
            data.counts[data.values > high],
        )
        if min(own.sum() for own in shares) >= _SLIVER * data.total:
            spans.append((low, low := high))
    spans.append((low, data.high))
    parts = [(data.values > low) & (data.values <= high) for low, high in spans]
    groups = [Marginal(data.values[inside], data.counts[inside]) for inside in parts]
    ends = {end for own in groups for end in (own.low, own.high)}
    # Four digits serve, unless they make different ends look alike.
    digits = next(d for d in range(4, 18) if len({f"{end:.{d}g}" for end in ends}) == len(ends))
    texts = {end: variable.as_text(end, digits) for end in ends}
    return [
        (" to ".join(texts[end] for end in sorted({own.low, own.high})), own.quantile(0.5), span)
        for own, span in zip(groups, spans, strict=True)
    ]
