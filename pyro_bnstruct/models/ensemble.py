"""Drawn graphs with the CPDs of their parent sets."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import torch

from ..graph.draws import GraphDraws
from ..graph.parent_sets import pad_sets
from ..graph.paths import ancestors, descendants, longest_paths
from ..mechanisms.cpd import CPD, OWN
from ..mechanisms.table import TableCPD
from ..seeds import torch_generator
from ..variables.base import Variable

T = TypeVar("T")
_MOST_BACKGROUND_ROWS = 1 << 15


@dataclass(frozen=True, eq=False)
class Background:
    """Distinct rows of the data that the networks stand for: [rows, nodes], and their counts."""

    values: torch.Tensor
    counts: torch.Tensor

    def thinned(self) -> Background:
        """Of very many rows a random part, whose greater doubt then shows in the answer."""
        if len(self.counts) <= _MOST_BACKGROUND_ROWS:
            return self
        order = torch.randperm(len(self.counts), generator=torch_generator(0))
        kept = order[:_MOST_BACKGROUND_ROWS].to(self.counts.device)
        return Background(self.values[kept], self.counts[kept])


def _no_work(parent_sets: list[int], chosen: bool) -> float:
    return 0.0


def _no_rows() -> None:
    return None


@dataclass(frozen=True, eq=False)
class Ensemble:
    """`make(parent_set)` gives a parent set's CPD on `device`, and is asked once for each.

    `work(parent_sets, chosen)` is the units of work of making those, whether or not they have
    been made. With `chosen`, it first chooses their mechanisms, to know better. The nodes in `own`
    have mechanisms of the user's.
    """

    variables: tuple[Variable, ...]
    draws: GraphDraws
    make: Callable[[int], CPD]
    device: torch.device
    work: Callable[[list[int], bool], float] = field(default=_no_work)
    background: Callable[[], Background | None] = field(default=_no_rows)
    own: Collection[int] = ()
    _known: dict[Hashable, Any] = field(default_factory=dict, init=False)

    @classmethod
    def of_network(cls, variables: Sequence[Variable], cpds: Sequence[CPD]) -> Ensemble:
        """One graph, with a CPD for each variable."""
        parents = pad_sets([cpd.parents for cpd in cpds], len(cpds))
        draws = GraphDraws.from_rows(torch.arange(len(cpds))[None, None], parents)
        own = [cpd.node for cpd in cpds if cpd.kind == OWN]
        return cls(tuple(variables), draws, cpds.__getitem__, cpds[0].mean().device, own=own)

    def cpd(self, parent_set: int) -> CPD:
        """The CPD of a parent set of `draws`."""
        return self.once(parent_set, partial(self.make, parent_set))

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """What `compute` derives from it, kept under `key`."""
        if key not in self._known:
            self._known[key] = compute()
        return self._known[key]

    def for_single_rows(self) -> Ensemble:
        """A row meets a table once, so its mean gives the predictive probability without draws."""

        def make(parent_set: int) -> CPD:
            cpd = self.cpd(parent_set)
            return cpd.fixed_at(cpd.mean()) if isinstance(cpd, TableCPD) else cpd

        return replace(self, make=make)

    def ancestors(
        self, parent_sets: torch.Tensor, nodes: Iterable[int], cut: Collection[int]
    ) -> torch.Tensor:
        """[graphs, nodes]: `nodes` and their ancestors, once the edges into `cut` are gone."""
        return ancestors(self.draws.parents[parent_sets], nodes, cut)

    def descendants(
        self, parent_sets: torch.Tensor, nodes: Iterable[int], cut: Collection[int]
    ) -> torch.Tensor:
        """The same, for their descendants."""
        return descendants(self.draws.parents[parent_sets], nodes, cut)

    def depths(self, parent_sets: torch.Tensor) -> torch.Tensor:
        """[graphs, nodes]: the nodes on the longest path that ends at each node."""
        return longest_paths(self.draws.parents[parent_sets], torch.ones_like(parent_sets))
