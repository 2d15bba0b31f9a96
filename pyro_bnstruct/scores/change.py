"""How rows that are yet to come would change the scores of some families."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import compress
from typing import Protocol

import torch

from ..data.dataset import Dataset
from ..mechanisms.cpd import CPD
from ..mechanisms.rows import Rows
from ..tensors import groups

NewRows = Sequence[tuple[torch.Tensor, Collection[int]]]
"""For each experiment, its [nodes, worlds, rows] codes and the nodes that it set."""


class ScoreChanges(Protocol):
    def __call__(self, experiments: NewRows) -> torch.Tensor:
        """[families, worlds], up to a term that all families of a node share."""

    def work(self, rows: int) -> float:
        """Roughly the nanoseconds that one world of that many rows takes."""


class CPDChange:
    """A marginal likelihood grows by the new rows' predictive probability."""

    def __init__(self, cpds: Sequence[CPD]) -> None:
        self._cpds = cpds

    def __call__(self, experiments: NewRows) -> torch.Tensor:
        like = experiments[0][0]
        changes = like.new_zeros((len(self._cpds), like.shape[1]), dtype=torch.float64)
        for places, values in _by_experiments([cpd.node for cpd in self._cpds], experiments):
            for place in places:
                cpd = self._cpds[place]
                changes[place] = cpd.log_evidence(
                    [values[p] for p in cpd.parents], values[cpd.node]
                )
        return changes

    def work(self, rows: int) -> float:
        return rows * sum(cpd.evidence_cost for cpd in self._cpds)


def _by_experiments(
    children: Sequence[int], experiments: NewRows
) -> Iterator[tuple[list[int], torch.Tensor]]:
    """Group families by the experiments that leave their child free: (positions, their codes)."""
    places: dict[tuple[bool, ...], list[int]] = {}
    for place, child in enumerate(children):
        places.setdefault(tuple(child not in targets for _, targets in experiments), []).append(
            place
        )
    for free, own in places.items():
        if counted := [values for values, _ in compress(experiments, free)]:
            yield own, torch.cat(counted, 2) if len(counted) > 1 else counted[0]


def by_free_rows(
    data: Dataset, children: torch.Tensor, experiments: NewRows
) -> Iterator[tuple[torch.Tensor, Rows, torch.Tensor]]:
    """Group families by the rows that count for their child: (positions, old rows, new codes)."""
    for places, values in _by_experiments(children.tolist(), experiments):
        own = children.new_tensor(places)
        for _, part in groups(children[own].where(data.ever_set[children[own]], -1)):
            yield own[part], data.own_rows(int(children[own[part[0]]])), values
