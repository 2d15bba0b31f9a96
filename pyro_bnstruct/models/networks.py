"""Drawn graphs with their CPDs, under the baseline or any other condition."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np
import torch

from ..data.dataset import Dataset
from ..graph.draws import GraphDraws
from ..graph.families import pad_sets
from ..mechanisms.cpd import CPD
from ..scores.change import ScoreChanges
from ..scores.shifts.changes import GroupChanges
from ..scores.shifts.model import ShiftModel
from ..scores.shifts.variants import Variant, merged, variants_of
from ..seeds import torch_generator, uniform
from .ensemble import Ensemble
from .fitting import Fit, covariate_variants, fit_variant

Source = Callable[[Variant, int], CPD]
"""Gives the CPD of a variant on a completed table."""


class Networks:
    """Each graph gets one pattern of shifts, drawn by its chance, and the covariates as causes of
    all its nodes. A condition of None leaves every variable to itself, as in the baseline.

    With missing cells, each family has its completed table in `tables`, and `source` fits on those.
    """

    def __init__(
        self,
        shifts: ShiftModel,
        fit: Fit,
        draws: GraphDraws,
        tables: Sequence[int] | None = None,
        source: Source | None = None,
    ) -> None:
        self.shifts, self.data, self.draws = shifts, shifts.data, draws
        self._tables = tables or [0] * len(draws.parents)
        self._source = source or partial(_on_one_table, self.data, fit)
        self._cpds: dict[tuple[Variant, int], CPD] = {}
        self._expanded: dict[int | None, tuple[Ensemble, list[tuple[Variant, int]]]] = {}

    @cached_property
    def chances(self) -> torch.Tensor:
        """[families, conditions]: that each of the drawn families is shifted."""
        return self.shifts.chances(self.draws.children, self.draws.parents)

    def cpd(self, variant: Variant, table: int = 0) -> CPD:
        if (variant, table) not in self._cpds:
            self._cpds[variant, table] = self._source(variant, table)
        return self._cpds[variant, table]

    def _variants(self, family: int, condition: int | None) -> list[tuple[float, Variant]]:
        node, parents = int(self.draws.children[family]), self.draws.parent_sets[family]
        return list(
            variants_of(self.shifts, node, parents, self.chances[family].numpy(), condition)
        )

    def ensemble(self, condition: int | None = None) -> Ensemble:
        return self.expanded(condition)[0]

    def expanded(self, condition: int | None) -> tuple[Ensemble, list[tuple[Variant, int]]]:
        """The ensemble, its graphs numbered as in `draws`, and each family's variant and table."""
        if condition not in self._expanded:
            draws, keys = self._with_variants(condition)
            variables = self.data.with_covariates.variables
            ensemble = Ensemble(variables, draws, partial(_by_number, self, keys), self.data.device)
            self._expanded[condition] = ensemble, keys
        return self._expanded[condition]

    def _with_variants(self, condition: int | None) -> tuple[GraphDraws, list[tuple[Variant, int]]]:
        draws, extra = self.draws, covariate_variants(self.data)
        if condition is None and not extra and not self.chances.any():
            families = zip(draws.children.tolist(), draws.parent_sets, self._tables, strict=True)
            return draws, [(Variant(node, parents), table) for node, parents, table in families]
        # Family f's patterns part the stretch from f to f + 1 by their weights.
        numbers: dict[tuple[Variant, int], int] = {}
        places, ends = [], []
        for family, table in enumerate(self._tables):
            weights, variants = zip(*self._variants(family, condition), strict=True)
            places += [numbers.setdefault((variant, table), len(numbers)) for variant in variants]
            ends += [*(family + np.cumsum(weights)[:-1].clip(max=1)), family + 1]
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

    def changes(self, families: list[int], condition: int | None) -> ScoreChanges:
        """How new rows of a condition would change the scores of some of the drawn families."""
        variants = [merged(iter(self._variants(family, condition))) for family in families]
        pooled = all(variant.conditions is None for own in variants for variant in own)
        if pooled and not self.data.context.covariates:
            return self.shifts.score.changes(
                self.data, [self.cpd(next(iter(own))) for own in variants]
            )
        return GroupChanges(self.shifts, variants, self.cpd)


def _on_one_table(data: Dataset, fit: Fit, variant: Variant, table: int) -> CPD:
    return fit_variant(variant, data, fit)


def _by_number(networks: Networks, keys: list[tuple[Variant, int]], family: int) -> CPD:
    return networks.cpd(*keys[family])
