"""How new rows would change the scores of parent sets that shift, or that have covariates."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import reduce

import numpy as np
import torch

from ...mechanisms.cpd import CPD
from ...mechanisms.table import TableCPD, count_cells
from ..change import NewRows, by_experiments
from .evidence import Part
from .local_models import LocalModel
from .model import ShiftModel


class GroupChanges:
    """The rows' predictive probability under each of a parent set's weighted `local_models`,
    averaged.

    A node that was always set has no rows to go by, so the prior of its `cpd` judges them.
    """

    def __init__(
        self,
        shifts: ShiftModel,
        local_models: Sequence[Mapping[LocalModel, float]],
        cpd: Callable[[LocalModel], CPD],
    ) -> None:
        self._shifts, self._local_models, self._cpd = shifts, local_models, cpd
        self._children = [next(iter(own)).node for own in local_models]
        self._rows = shifts.data.with_covariates.merged
        self._tables: dict[LocalModel, TableCPD] = {}

    def __call__(self, experiments: NewRows, wanted: np.ndarray) -> torch.Tensor:
        changes = self._rows.counts.new_zeros(len(self._local_models), experiments[0][0].shape[1])
        for places, values in by_experiments(self._children, experiments, wanted):
            known: dict[object, torch.Tensor] = {}
            for place in places:
                own = self._local_models[place]
                logs = [math.log(w) + self._predictive(v, values, known) for v, w in own.items()]
                changes[place] = torch.stack(logs).logsumexp(0)
        return changes

    def _predictive(
        self, local_model: LocalModel, values: torch.Tensor, known: dict[object, torch.Tensor]
    ) -> torch.Tensor:
        """[worlds]. `known` keeps the moments that parent sets share."""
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
                columns = evidence.coding.columns(values)
                known[evidence] = evidence.coding.worth * (columns.mT @ columns).flatten(1).T
            if (
                key := (evidence, node if local_model.was_set else None, local_model.conditions)
            ) not in known:
                old = evidence.moments((~local_model.mask(self._rows)).long(), self._rows.counts, 1)
                assert old is not None
                known[key] = torch.cat([old, old + known[evidence]], 1)
            if parts := evidence.scatters(own, labels, numbers, known[key]):
                found = (part := Part.total(parts)).evidence(part.sums)[0]
                total += found[1:] - found[0]
        return total

    def _table(self, local_model: LocalModel, own: torch.Tensor, labels: torch.Tensor) -> TableCPD:
        if local_model not in self._tables:
            evidence, rows = self._shifts.evidence(local_model.node), self._rows
            coding, members = evidence.coding, [*labels[0].tolist(), local_model.node]
            blocks = {m: coding.labels[m] for m in members if m in coding.labels}
            codes = [block.codes(rows.values[:, m]) for m, block in blocks.items()]
            shape = [len(block.counts) for block in blocks.values()]
            counts = count_cells(
                rows.nodes[local_model.node], codes, shape, rows.counts * local_model.mask(rows)
            )
            shares = reduce(
                lambda table, axis: table[..., None] * axis, map(coding.shares_of, blocks)
            )
            prior = evidence.mass(own, labels) * shares
            self._tables[local_model] = TableCPD(
                rows.variables, local_model.node, tuple(blocks)[:-1], prior, counts
            )
        return self._tables[local_model]

    def work(self, rows: int) -> float:
        return (3 * rows + 2000) * sum(map(len, self._local_models)) + 60 * rows * len(
            self._rows.nodes
        )
