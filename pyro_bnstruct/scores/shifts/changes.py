"""How new rows would change the scores of parent sets that shift, or that have covariates."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch

from ...effort import work
from ...mechanisms.cpd import CPD
from ...mechanisms.table import TableCPD
from ..change import NewRows, by_experiments
from ..sets import TYPICAL_MEMBERS, determinant_work
from ..statistics import Statistics
from .evidence import Part
from .local_models import LocalModel
from .model import ShiftModel


class GroupChanges:
    """The log predictive probability of new rows, averaged over each parent set's local models.

    `local_models` gives each parent set's models with their weights. A node that was set in every
    old row has no data to go by, so the prior of its `cpd` scores the new rows.
    """

    def __init__(
        self,
        shifts: ShiftModel,
        local_models: Sequence[Mapping[LocalModel, float]],
        cpd: Callable[[LocalModel], CPD],
    ) -> None:
        self._shifts, self._local_models, self._cpd = shifts, local_models, cpd
        self._children = [next(iter(own)).node for own in local_models]
        self._rows = shifts.data.merged
        self._tables: dict[LocalModel, TableCPD] = {}

    def __call__(self, experiments: NewRows, wanted: np.ndarray) -> torch.Tensor:
        changes = self._rows.counts.new_zeros(len(self._local_models), experiments[0][0].shape[1])
        for places, values in by_experiments(self._children, experiments, wanted):
            known: dict[object, Statistics] = {}
            for place in places:
                own = self._local_models[place]
                logs = [math.log(w) + self._predictive(v, values, known) for v, w in own.items()]
                changes[place] = torch.stack(logs).logsumexp(0)
        return changes

    def _predictive(
        self, local_model: LocalModel, values: torch.Tensor, known: dict[object, Statistics]
    ) -> torch.Tensor:
        """Give the new rows' log predictive probability in each world, under one local model.

        `known` caches the statistics that several parent sets share.
        """
        node, nodes = local_model.node, len(self._shifts.data.nodes)
        if node in self._shifts.data.always_set:
            return self._cpd(local_model).log_evidence(
                [values[p] for p in local_model.parents], values[node]
            )
        evidence, total = self._shifts.evidence(node), self._rows.counts.new_zeros(values.shape[1])
        parents = torch.tensor(
            [[*(p for p in local_model.parents if p < nodes), nodes]], device=values.device
        )
        (labels, numbers), own = evidence.sets(parents), parents.new_tensor([[node]])
        if node in evidence.coding.labels:
            table = self._table(local_model, own, labels)
            *causes, codes = (
                evidence.coding.labels[m].codes(values[m]) for m in (*table.parents, node)
            )
            total += table.log_evidence(causes, codes)
        if evidence.coding.numbers:
            if evidence not in known:
                new = Statistics.of_columns(evidence.coding.columns(values))
                known[evidence] = new * evidence.coding.worth
            key = evidence, node if local_model.was_set else None, local_model.conditions
            if key not in known:
                outside = (~local_model.mask(self._rows)).long()
                old = evidence.statistics(outside, self._rows.counts, 1)
                assert old is not None
                known[key] = Statistics(torch.cat([old.products, (old + known[evidence]).products]))
            if parts := evidence.scatters(own, labels, numbers, known[key]):
                found = (part := Part.total(parts)).evidence(part.sums)[0]
                total += found[1:] - found[0]
        return total

    def _table(self, local_model: LocalModel, own: torch.Tensor, labels: torch.Tensor) -> TableCPD:
        if local_model not in self._tables:
            evidence, rows = self._shifts.evidence(local_model.node), self._rows
            counted = replace(evidence.rows, weights=rows.counts * local_model.mask(rows))
            self._tables[local_model] = evidence.coding.table(
                counted, local_model.node, labels[0].tolist(), float(evidence.mass(own, labels))
            )
        return self._tables[local_model]

    def work(self, rows: int) -> float:
        models, columns = sum(map(len, self._local_models)), len(self._rows.variables)
        each = determinant_work(2 * TYPICAL_MEMBERS) + work(values=rows)
        return models * each + work(values=rows * columns**2)
