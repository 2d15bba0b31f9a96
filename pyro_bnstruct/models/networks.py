"""Drawn graphs with their CPDs, under the baseline or any other condition."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch

from ..data.dataset import Dataset
from ..graph.draws import GraphDraws
from ..graph.parent_sets import pad_sets
from ..infer.settings import Settings
from ..mechanisms.cpd import CPD
from ..scores.change import LazyCPDs, ScoreChanges
from ..scores.shifts.changes import GroupChanges
from ..scores.shifts.local_models import LocalModel, covariate_models, local_models_of, merged
from ..scores.shifts.model import ShiftModel
from ..seeds import torch_generator, uniform
from .ensemble import Background, Ensemble
from .fitting import FitKey, Fits, TableFits

# Fewer rows than this say too little about the distribution of the causes to stand in for it.
_FEWEST_BACKGROUND_ROWS = 100


class Networks:
    """Drawn graphs, from which an `Ensemble` is built for each condition.

    Each graph gets one pattern of shifts, drawn with the probabilities in `chances`, which is
    [parent sets, conditions]. The covariates become parents of all its nodes. The condition None
    stands for the baseline's mechanisms, with no variable set.

    Each parent set takes its CPD from `fits`, on the complete table that `tables` names for it.
    """

    def __init__(
        self,
        data: Dataset,
        settings: Settings,
        draws: GraphDraws,
        chances: torch.Tensor,
        shifts: Callable[[], ShiftModel],
        fits: Fits,
        tables: Sequence[int],
    ) -> None:
        self.data, self.draws, self.chances = data, draws, chances
        self._settings, self._shifts, self._fits, self._tables = settings, shifts, fits, tables
        self._cpds: dict[FitKey, CPD] = {}
        self._expanded: dict[int | None, tuple[Ensemble, list[FitKey]]] = {}

    @classmethod
    def on(
        cls,
        data: Dataset,
        settings: Settings,
        draws: GraphDraws,
        chances: torch.Tensor,
        shifts: Callable[[], ShiftModel],
    ) -> Networks:
        """Build networks whose parent sets are all fitted on one complete table."""
        fits, tables = TableFits(data, settings), [0] * len(draws.parents)
        return cls(data, settings, draws, chances, shifts, fits, tables)

    @classmethod
    def of(cls, shifts: ShiftModel, settings: Settings, draws: GraphDraws) -> Networks:
        """Build networks on a shift model's data, with the shift probabilities that it gives."""
        chances = shifts.chances(draws.children, draws.parents)
        return cls.on(shifts.data, settings, draws, chances, lambda: shifts)

    @property
    def shifts(self) -> ShiftModel:
        return self._shifts()

    def cpd(self, local_model: LocalModel, table: int = 0) -> CPD:
        if (local_model, table) not in self._cpds:
            self._cpds[local_model, table] = self._fits.on(local_model, table)
        return self._cpds[local_model, table]

    def _local_models(
        self, parent_set: int, condition: int | None
    ) -> list[tuple[float, LocalModel]]:
        node, parents = int(self.draws.children[parent_set]), self.draws.parent_tuples[parent_set]
        return list(
            local_models_of(self.data, node, parents, self.chances[parent_set].numpy(), condition)
        )

    def ensemble(self, condition: int | None = None) -> Ensemble:
        return self.expanded(condition)[0]

    def expanded(self, condition: int | None) -> tuple[Ensemble, list[FitKey]]:
        """Return a condition's ensemble, and the local model and table of each of its parent sets.

        The ensemble's graphs are in the order of `draws`.
        """
        if condition not in self._expanded:
            draws, keys = self._with_local_models(condition)
            ensemble = Ensemble(
                self.data.variables,
                draws,
                partial(_by_number, self, keys),
                self.data.device,
                partial(self._work, keys),
                partial(self._background, condition),
                [self.data.nodes.index(name) for name in self._settings.mechanisms.names],
                self.data.timeline is not None,
            )
            self._expanded[condition] = ensemble, keys
        return self._expanded[condition]

    def _work(self, keys: list[FitKey], parent_sets: list[int], chosen: bool) -> float:
        return self._fits.work([keys[parent_set] for parent_set in parent_sets], chosen)

    def _background(self, condition: int | None) -> Background | None:
        """Return the rows that the condition's mechanisms generated, or None if there are too few.

        Data with both covariates and several conditions have no background either.
        """
        rows = self.data.merged
        codes, kept = rows.conditions.codes, ~rows.intervened.any(1)
        if self.data.covariates and len(rows.conditions) > 1:
            return None
        if condition is not None:
            kept = codes == condition
        elif (self.chances > 0.5).any():
            kept &= codes == self._settings.shifts.baseline_of(rows)
        enough = rows.counts[kept].sum() >= _FEWEST_BACKGROUND_ROWS
        return Background(rows.values[kept], rows.counts[kept]).thinned() if enough else None

    def _with_local_models(self, condition: int | None) -> tuple[GraphDraws, list[FitKey]]:
        """Replace each graph's parent sets by drawn local models, and add those of covariates."""
        draws, extra = self.draws, covariate_models(self.data)
        if condition is None and not extra and not self.chances.any():
            parent_sets = zip(
                draws.children.tolist(), draws.parent_tuples, self._tables, strict=True
            )
            return draws, [
                (LocalModel(node, parents), table) for node, parents, table in parent_sets
            ]
        # The shift patterns of parent set f divide the interval from f to f + 1 by their weights,
        # so that one uniform draw in that interval picks a pattern.
        numbers: dict[FitKey, int] = {}
        places, ends = [], []
        for parent_set, table in enumerate(self._tables):
            weights, local_models = zip(*self._local_models(parent_set, condition), strict=True)
            places += [
                numbers.setdefault((local_model, table), len(numbers))
                for local_model in local_models
            ]
            ends += [*(parent_set + np.cumsum(weights)[:-1].clip(max=1)), parent_set + 1]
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
        keys = [*numbers, *((local_model, self._tables[0]) for local_model in extra)]
        parents = pad_sets([local_model.parents for local_model, _ in keys], rows.shape[2])
        used = torch.bincount(rows.flatten()).nonzero()[:, 0].tolist()
        return GraphDraws.from_rows(rows, parents, len(draws)), [keys[place] for place in used]

    def changes(self, parent_sets: list[int], condition: int | None) -> ScoreChanges:
        """Prepare to compute how new rows of a condition change the scores of these parent sets."""
        local_models = [
            merged(iter(self._local_models(parent_set, condition))) for parent_set in parent_sets
        ]
        pooled = all(local_model.conditions is None for own in local_models for local_model in own)
        if pooled:
            models = [next(iter(own)) for own in local_models]
            families = [(model.node, model.parents) for model in models]
            cpds = LazyCPDs(families, partial(_at_place, self, models))
            return self.shifts.score.changes(self.shifts.data, cpds)
        return GroupChanges(self.shifts, local_models, self.cpd)


def _at_place(networks: Networks, models: list[LocalModel], place: int) -> CPD:
    return networks.cpd(models[place])


def _by_number(networks: Networks, keys: list[FitKey], parent_set: int) -> CPD:
    return networks.cpd(*keys[parent_set])
