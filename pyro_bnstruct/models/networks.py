"""Drawn graphs with their CPDs, under the baseline or any other condition."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch

from ..data.dataset import Dataset
from ..graph.draws import GraphDraws
from ..graph.parentages import pad_sets
from ..infer.settings import Settings
from ..mechanisms.cpd import CPD
from ..scores.change import ScoreChanges
from ..scores.shifts.changes import GroupChanges
from ..scores.shifts.model import ShiftModel
from ..scores.shifts.variants import Variant, merged, variants_of
from ..seeds import torch_generator, uniform
from .completed import CompletedFits
from .ensemble import Background, Ensemble
from .fitting import covariate_variants, fit_variant, fit_work

# Fewer rows of a condition say too little about the causes that they would stand in for.
_FEWEST_BACKGROUND_ROWS = 100


class Networks:
    """Each graph gets one pattern of shifts, drawn by the [parentages, conditions] `chances`, and
    the covariates as causes of all its nodes. A condition of None leaves every variable to itself,
    as in the baseline.

    With missing cells, each parentage is fitted on its own of the `completed` tables, as `tables`
    says.
    """

    def __init__(
        self,
        data: Dataset,
        settings: Settings,
        draws: GraphDraws,
        chances: torch.Tensor,
        shifts: Callable[[], ShiftModel],
        completed: CompletedFits | None = None,
        tables: Sequence[int] | None = None,
    ) -> None:
        self.data, self.draws, self.chances = data, draws, chances
        self._settings, self._shifts, self._completed = settings, shifts, completed
        self._tables = tables or [0] * len(draws.parents)
        self._cpds: dict[tuple[Variant, int], CPD] = {}
        self._expanded: dict[int | None, tuple[Ensemble, list[tuple[Variant, int]]]] = {}

    @classmethod
    def of(cls, shifts: ShiftModel, settings: Settings, draws: GraphDraws) -> Networks:
        chances = shifts.chances(draws.children, draws.parents)
        return cls(shifts.data, settings, draws, chances, lambda: shifts)

    @property
    def shifts(self) -> ShiftModel:
        return self._shifts()

    def cpd(self, variant: Variant, table: int = 0) -> CPD:
        if (variant, table) not in self._cpds:
            self._cpds[variant, table] = (
                self._completed.of(variant).on(table)
                if self._completed
                else fit_variant(variant, self.data, self._settings.fit)
            )
        return self._cpds[variant, table]

    def _variants(self, parentage: int, condition: int | None) -> list[tuple[float, Variant]]:
        node, parents = int(self.draws.children[parentage]), self.draws.parent_sets[parentage]
        return list(
            variants_of(self.data, node, parents, self.chances[parentage].numpy(), condition)
        )

    def ensemble(self, condition: int | None = None) -> Ensemble:
        return self.expanded(condition)[0]

    def expanded(self, condition: int | None) -> tuple[Ensemble, list[tuple[Variant, int]]]:
        """The ensemble, with the graphs of `draws` in order, and each variant and table."""
        if condition not in self._expanded:
            draws, keys = self._with_variants(condition)
            ensemble = Ensemble(
                self.data.with_covariates.variables,
                draws,
                partial(_by_number, self, keys),
                self.data.device,
                partial(self._work, keys),
                partial(self._background, condition),
                [self.data.nodes.index(name) for name in self._settings.mechanisms.names],
            )
            self._expanded[condition] = ensemble, keys
        return self._expanded[condition]

    def _work(self, keys: list[tuple[Variant, int]], parentages: list[int], chosen: bool) -> float:
        """The first fit of a variant chooses its mechanism, and others only follow new cells."""
        own, data = [keys[parentage] for parentage in parentages], self.data.with_covariates
        total, mechanisms = 0.0, self._settings.mechanisms
        for variant, count in Counter(variant for variant, _ in own).items():
            first, again = fit_work(variant, data, mechanisms)
            if self._completed:
                choices, refits = self._completed.of(variant).first_fits
                first = choices * first + refits * again
            if chosen and count > 1 and self._completed:
                again *= self._completed.of(variant).effort
            total += first + (count - 1) * again
        return total + (self._completed.work({table for _, table in own}) if self._completed else 0)

    def _background(self, condition: int | None) -> Background | None:
        """The rows that were made by the mechanisms of that condition, if there are enough."""
        rows = self.data.with_covariates.merged
        codes, kept = rows.conditions.codes, ~rows.intervened.any(1)
        if self.data.context.covariates and len(rows.conditions) > 1:
            return None
        if condition is not None:
            kept = codes == condition
        elif (self.chances > 0.5).any():
            kept &= codes == self._settings.shifts.baseline_of(rows)
        enough = rows.counts[kept].sum() >= _FEWEST_BACKGROUND_ROWS
        return Background(rows.values[kept], rows.counts[kept]).thinned() if enough else None

    def _with_variants(self, condition: int | None) -> tuple[GraphDraws, list[tuple[Variant, int]]]:
        draws, extra = self.draws, covariate_variants(self.data)
        if condition is None and not extra and not self.chances.any():
            parentages = zip(draws.children.tolist(), draws.parent_sets, self._tables, strict=True)
            return draws, [(Variant(node, parents), table) for node, parents, table in parentages]
        # Parentage f's patterns part the stretch from f to f + 1 by their weights.
        numbers: dict[tuple[Variant, int], int] = {}
        places, ends = [], []
        for parentage, table in enumerate(self._tables):
            weights, variants = zip(*self._variants(parentage, condition), strict=True)
            places += [numbers.setdefault((variant, table), len(numbers)) for variant in variants]
            ends += [*(parentage + np.cumsum(weights)[:-1].clip(max=1)), parentage + 1]
        points = (
            draws.choices
            + torch.tensor(draws.starts[:-1])
            + uniform(torch_generator(0), *draws.choices.shape)
        )
        rows = torch.tensor(places)[
            torch.bucketize(points, points.new_tensor(ends[:-1]), right=True)
        ]
        rows = torch.cat(
            [rows, (len(numbers) + torch.arange(len(extra))).expand(*rows.shape[:2], -1)], 2
        )
        keys = [*numbers, *((variant, self._tables[0]) for variant in extra)]
        parents = pad_sets([variant.parents for variant, _ in keys], rows.shape[2])
        used = torch.bincount(rows.flatten()).nonzero()[:, 0].tolist()
        return GraphDraws.from_rows(rows, parents, len(draws)), [keys[place] for place in used]

    def changes(self, parentages: list[int], condition: int | None) -> ScoreChanges:
        """How new rows of a condition would change the scores of some of the drawn parentages."""
        variants = [merged(iter(self._variants(parentage, condition))) for parentage in parentages]
        pooled = all(variant.conditions is None for own in variants for variant in own)
        if pooled and not self.data.context.covariates:
            return self.shifts.score.changes(
                self.shifts.data, [self.cpd(next(iter(own))) for own in variants]
            )
        return GroupChanges(self.shifts, variants, self.cpd)


def _by_number(networks: Networks, keys: list[tuple[Variant, int]], parentage: int) -> CPD:
    return networks.cpd(*keys[parentage])
