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
# Each world is simulated on every background row, so their number is capped to limit the work.
_MOST_BACKGROUND_ROWS = 1 << 15


@dataclass(frozen=True, eq=False)
class Background:
    """The distinct rows of the data, as [rows, nodes] `values`, and their `counts`.

    To save fitting, a query may take the causes that it does not affect from these rows.
    """

    values: torch.Tensor
    counts: torch.Tensor

    def thinned(self) -> Background:
        """Subsample very many rows. The added uncertainty then shows in the answer's interval."""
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
    """Drawn graphs, with CPDs that are fitted when they are first needed.

    Attributes:
        variables: the variables, in the order of the graphs' nodes.
        draws: the graphs. A parent set is referred to by its index in them.
        make: fits the CPD of a parent set, and is called once for each.
        device: the device of the CPDs.
        work: `work(parent_sets, chosen)` counts the units of work of fitting those parent sets,
            whether or not they have been fitted. With `chosen`, it may first choose their
            mechanisms, which makes the count more accurate.
        background: returns the data's rows, if they can stand in for unmodelled causes.
        own: the nodes whose mechanisms the user wrote.
        has_past: whether some nodes are earlier values. The graphs leave those independent of each
            other, so they are best taken from the background.
    """

    variables: tuple[Variable, ...]
    draws: GraphDraws
    make: Callable[[int], CPD]
    device: torch.device
    work: Callable[[list[int], bool], float] = field(default=_no_work)
    background: Callable[[], Background | None] = field(default=_no_rows)
    own: Collection[int] = ()
    has_past: bool = False
    _known: dict[Hashable, Any] = field(default_factory=dict, init=False)

    @classmethod
    def of_network(cls, variables: Sequence[Variable], cpds: Sequence[CPD]) -> Ensemble:
        """Build the ensemble of a single graph, from a CPD for each variable."""
        parents = pad_sets([cpd.parents for cpd in cpds], len(cpds))
        draws = GraphDraws.from_rows(torch.arange(len(cpds))[None, None], parents)
        own = [cpd.node for cpd in cpds if cpd.kind == OWN]
        return cls(tuple(variables), draws, cpds.__getitem__, cpds[0].mean().device, own=own)

    def cpd(self, parent_set: int) -> CPD:
        """Return the CPD of the parent set with this index in `draws`."""
        return self.once(parent_set, partial(self.make, parent_set))

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return the result of `compute`, which is cached on this ensemble under `key`."""
        if key not in self._known:
            self._known[key] = compute()
        return self._known[key]

    def for_single_rows(self) -> Ensemble:
        """Return a copy whose probability tables are fixed at their means.

        One row's probability is linear in each table, so the mean table gives its predictive
        probability exactly, without draws.
        """

        def make(parent_set: int) -> CPD:
            cpd = self.cpd(parent_set)
            return cpd.fixed_at(cpd.mean()) if isinstance(cpd, TableCPD) else cpd

        return replace(self, make=make)

    def ancestors(
        self, parent_sets: torch.Tensor, nodes: Iterable[int], cut: Collection[int]
    ) -> torch.Tensor:
        """Mark `nodes` and their ancestors, as [graphs, nodes], without the edges into `cut`."""
        return ancestors(self.draws.parents[parent_sets], nodes, cut)

    def descendants(
        self, parent_sets: torch.Tensor, nodes: Iterable[int], cut: Collection[int]
    ) -> torch.Tensor:
        """Mark `nodes` and their descendants, as [graphs, nodes], without the edges into `cut`."""
        return descendants(self.draws.parents[parent_sets], nodes, cut)

    def depths(self, parent_sets: torch.Tensor) -> torch.Tensor:
        """Count the nodes on the longest path that ends at each node, as [graphs, nodes]."""
        return longest_paths(self.draws.parents[parent_sets], torch.ones_like(parent_sets))
