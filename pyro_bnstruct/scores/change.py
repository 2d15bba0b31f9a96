"""How future rows would change the scores of some parent sets, for experimental design.

A "world" is one simulated outcome of the planned experiments.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Protocol

import numpy as np
import torch

from ..data.dataset import Dataset
from ..mechanisms.cpd import CPD
from ..mechanisms.rows import Rows
from ..tensors import groups

NewRows = Sequence[tuple[torch.Tensor, Collection[int]]]
"""Each experiment's simulated codes, of shape [nodes, worlds, rows], and the nodes that it set."""


class ScoreChanges(Protocol):
    """A function from new rows to the changes in the scores of a fixed list of parent sets."""

    def __call__(self, experiments: NewRows, wanted: np.ndarray) -> torch.Tensor:
        """Compute the change in each score, with the shape [parent sets, worlds].

        The result may omit a term that all parent sets of a node share. `wanted` is a mask of the
        same shape, and entries outside it need not be computed.
        """

    def work(self, rows: int) -> float:
        """Count the work of one world with this many new rows."""


@dataclass(frozen=True)
class LazyCPDs(Sequence[CPD]):
    """The CPDs of some `families` of (node, parents). Each is fitted only if it is asked for."""

    families: Sequence[tuple[int, tuple[int, ...]]]
    fit: Callable[[int], CPD]

    def __len__(self) -> int:
        return len(self.families)

    def __getitem__(self, place: int) -> CPD:  # type: ignore[override]
        return self.fit(range(len(self))[place])


class CPDChange:
    """The change in a log marginal likelihood: the new rows' log predictive probability."""

    def __init__(self, cpds: Sequence[CPD]) -> None:
        self._cpds = cpds

    def __call__(self, experiments: NewRows, wanted: np.ndarray) -> torch.Tensor:
        like = experiments[0][0]
        changes = like.new_zeros((len(self._cpds), like.shape[1]), dtype=torch.float64)
        for places, values in by_experiments([cpd.node for cpd in self._cpds], experiments, wanted):
            for place in places:
                fill_evidence(changes[place], self._cpds[place], values, wanted[place])
        return changes

    def work(self, rows: int) -> float:
        return sum(cpd.evidence_work(rows) for cpd in self._cpds)


def fill_evidence(
    out: torch.Tensor,
    cpd: CPD,
    codes: torch.Tensor | Mapping[int, torch.Tensor],
    wanted: np.ndarray,
) -> None:
    """Write the log predictive probability of the new rows into `out`, for the wanted worlds.

    `codes[node]` has the shape [worlds, rows].
    """
    worlds = torch.from_numpy(np.flatnonzero(wanted)).to(out.device)
    *parents, own = (
        codes[node] if wanted.all() else codes[node].index_select(0, worlds)
        for node in (*cpd.parents, cpd.node)
    )
    out[worlds] = cpd.log_evidence(parents, own).to(out)


def by_experiments(
    children: Sequence[int], experiments: NewRows, wanted: np.ndarray
) -> Iterator[tuple[list[int], torch.Tensor]]:
    """Group the wanted parent sets by the experiments that do not set their child.

    Each group is a pair of (positions, the codes of those experiments joined along the rows).
    """
    places: dict[tuple[bool, ...], list[int]] = {}
    for place in np.flatnonzero(wanted.any(1)).tolist():
        child = children[place]
        places.setdefault(tuple(child not in targets for _, targets in experiments), []).append(
            place
        )
    for free, own in places.items():
        if counted := [values for values, _ in compress(experiments, free)]:
            yield own, torch.cat(counted, 2) if len(counted) > 1 else counted[0]


def by_free_rows(
    data: Dataset, children: torch.Tensor, experiments: NewRows, wanted: np.ndarray
) -> Iterator[tuple[torch.Tensor, Rows, torch.Tensor]]:
    """Group the wanted parent sets by the old and new rows in which their child is not set.

    Each group is a triple of (positions, old rows, new codes).
    """
    for places, values in by_experiments(children.tolist(), experiments, wanted):
        own = children.new_tensor(places)
        for _, part in groups(children[own].where(data.ever_set[children[own]], -1)):
            yield own[part], data.own_rows(int(children[own[part[0]]])), values
