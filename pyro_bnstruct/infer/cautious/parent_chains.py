"""Gibbs steps on the parents of some nodes, with one chain for each node and order."""

from __future__ import annotations

from typing import NamedTuple

import torch

from ...graph.parent_sets import distinct_by_node
from ...seeds import child_seed, hashed_uniform
from ...space.constraints import Constraints
from ...space.table import ScoreTable
from ...tensors import distinct
from ..mcmc.orders.parents import draw_parents
from .parent_lists import Listed, Sets
from .weighing import Weighing

# The number of orders on which edges are probed is the first number over the nodes, within the
# other two. So a wide table costs less.
_PROBED_NODES, _FEWEST_PROBED, _MOST_PROBED = 6000, 16, 200
# To bound the memory, at most this many edges of all orders are probed at once.
_CHUNK = 1 << 21


class _Step(NamedTuple):
    """Some `edges` of some `chains`, each with its probability of being turned on or off.

    The chain would then have the set `proposed` among `sets`, which has the score in `scores`.
    """

    chains: torch.Tensor
    edges: torch.Tensor
    chances: torch.Tensor
    proposed: torch.Tensor
    scores: torch.Tensor
    sets: Sets


class ParentChains:
    """The parents of some `nodes` under each of the orders with these [orders, all nodes] `places`.

    The chain of order i and the jth of `nodes` has the number i * len(nodes) + j. It holds a row of
    a growing list of parent sets, which begins with those of `table`.

    Matrices of edges are [all nodes as parents, `nodes`], and masks of nodes cover `nodes`.
    """

    def __init__(
        self,
        table: ScoreTable,
        space: Constraints,
        weighing: Weighing,
        places: torch.Tensor,
        seed: int,
        nodes: torch.Tensor,
    ) -> None:
        self._table, self._weighing, self._places, self._nodes = table, weighing, places, nodes
        self._seed, self._all, self.orders = seed, table.nodes, len(places)
        self._widest, self._listed = (
            weighing.problem.widest_space,
            Listed(space, weighing.incomplete),
        )
        self._sets = self._listed.sets_of(table)
        self._sweeps = 0
        self._rows = self._from_table(nodes).flatten()
        self._scores = table.scores.cpu()[self._rows]
        self._scored_by: Weighing | None = None

    def _noise(
        self, orders: torch.Tensor, children: torch.Tensor, parents: torch.Tensor | int
    ) -> torch.Tensor:
        """Give these edges' uniform numbers in this sweep. The padding's is the table's."""
        numbers = (orders * self._all + children) * (self._all + 1) + parents
        return hashed_uniform(torch.tensor(child_seed(self._seed, self._sweeps)), numbers)

    def _from_table(self, nodes: torch.Tensor) -> torch.Tensor:
        device = self._table.device
        noise = self._noise(torch.arange(self.orders)[:, None], nodes, self._all).to(device)
        rows, _ = draw_parents(self._table, self._places.to(device), noise, nodes.tolist())
        return rows.cpu()

    def weigh_by(self, weighing: Weighing) -> None:
        """Go on under these weights, and rescore the present sets that missing cells bear on."""
        if weighing is self._scored_by or not weighing.incomplete.any():
            return
        self._weighing = self._scored_by = weighing
        chains = self._sets.strangers[self._rows].nonzero()[:, 0]
        used, which = self._rows[chains].unique(return_inverse=True)
        sets, orders = self._sets.at(used), chains // len(self._nodes)
        self._scores[chains] = weighing.local(orders, sets.children, sets.parents, which)

    def reach_beyond_the_table(self) -> torch.Tensor:
        """Mark the nodes that may have a parent set which is not listed."""
        return self._listed.falls_short_of(self._widest)[self._nodes]

    def edge_probs(self) -> torch.Tensor:
        counts = torch.bincount(self._rows)
        sets, counts = self._sets.at(rows := counts.nonzero()[:, 0]), counts[rows]
        edges = sets.parents.long() * self._all + sets.children[:, None]
        weights = counts.double()[:, None].expand_as(edges).flatten()
        sums = torch.bincount(edges.flatten(), weights, (self._all + 1) * self._all)
        return sums.view(-1, self._all)[:-1, self._nodes] / self.orders

    def redraw_listed(self, wanted: torch.Tensor) -> None:
        """Make a Gibbs step among the listed sets, in the chains of these nodes that are at one."""
        chains = torch.arange(len(self._rows)).view(self.orders, -1)[:, wanted].flatten()
        fresh, listed = self._from_table(self._nodes[wanted]).flatten(), self._listed(self._sets)
        taken = listed[fresh] & listed[self._rows[chains]]
        self._rows[chains[taken]] = fresh[taken]
        self._scores[chains[taken]] = self._table.scores.cpu()[fresh[taken]]

    def restlessness(self, wanted: torch.Tensor) -> torch.Tensor:
        """Estimate the share of the graphs in which a step would change these nodes' edges."""
        count = min(max(_PROBED_NODES // self._all, _FEWEST_PROBED), _MOST_PROBED)
        probed = torch.linspace(0, self.orders - 1, count).long().unique()
        optional = torch.from_numpy(self._widest.allowed & ~self._widest.required)
        columns, parents = (optional[:, self._nodes] & wanted).T.nonzero(as_tuple=True)
        sums = []
        for part in torch.arange(len(parents)).split(max(1, _CHUNK // count)):
            step = self._step(probed, parents[part], columns[part])
            sums.append(torch.bincount(step.edges, step.chances, len(part)).double())
        shares = torch.zeros(self._all, len(self._nodes), dtype=torch.float64)
        return shares.index_put_((parents, columns), torch.cat(sums) / len(probed))

    def sweep(self, edges: torch.Tensor) -> None:
        """Make a Gibbs step on each of these edges. All nodes take their kth edge together."""
        turns, orders = edges.cumsum(0).where(edges, 0), torch.arange(self.orders)
        for turn in range(1, int(turns.max()) + 1):
            parents, columns = (turns == turn).nonzero(as_tuple=True)
            step = self._step(orders, parents, columns)
            children = self._nodes[columns][step.edges]
            noise = self._noise(step.chains // len(self._nodes), children, parents[step.edges])
            taken = (noise < step.chances).nonzero()[:, 0]
            used, rows = step.proposed[taken].unique(return_inverse=True)
            self._rows[step.chains[taken]] = len(self._sets.children) + rows
            self._scores[step.chains[taken]] = step.scores[taken]
            self._sets = self._sets.followed_by(step.sets.at(used), self._all)
        self._sweeps += 1
        self._drop_unused_sets()

    def _drop_unused_sets(self) -> None:
        kept = torch.bincount(self._rows, minlength=len(self._sets.children)) > 0
        kept[: len(self._table.scores)] = True
        self._sets, self._rows = self._only(kept)

    def _only(self, kept: torch.Tensor) -> tuple[Sets, torch.Tensor]:
        """Give the marked sets, and each chain's row among them."""
        return self._sets.at(kept.nonzero()[:, 0]), (kept.cumsum(0) - 1)[self._rows]

    def _step(self, orders: torch.Tensor, parents: torch.Tensor, columns: torch.Tensor) -> _Step:
        """Weigh turning each of these edges on or off, in those of the `orders` that it follows.

        A step between two listed sets is left out, as is one past a limit of the problem.
        """
        places, children = self._places[orders].T, self._nodes[columns]
        edges, which = (places[parents] < places[children]).nonzero(as_tuple=True)
        chains = orders[which] * len(self._nodes) + columns[edges]
        first, proposed = distinct(self._rows[chains] * len(parents) + edges)
        old = self._sets.at(self._rows[chains[first]])
        new = self._listed.toggled(old, parents[edges[first]])

        allowed = new.sizes <= torch.from_numpy(self._widest.limits)[new.children]
        wanted = allowed & ~(self._listed(old) & self._listed(new))
        kept = wanted[proposed].nonzero()[:, 0]
        chains, edges, proposed = chains[kept], edges[kept], (wanted.cumsum(0) - 1)[proposed[kept]]
        old, new = (sets.at(wanted.nonzero()[:, 0]) for sets in (old, new))

        orders = chains // len(self._nodes)
        scores = self._weighing.local(orders, new.children, new.parents, proposed)
        priors = self._weighing.log_priors(new.children, new.parents)
        priors -= self._weighing.log_priors(old.children, old.parents)
        chances = (scores - self._scores[chains] + priors[proposed]).sigmoid()
        return _Step(chains, edges, chances, proposed, scores, new)

    @property
    def scores(self) -> torch.Tensor:
        """The scores of the present sets, as [orders, nodes]."""
        return self._scores.view(self.orders, -1)

    def parent_sets(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Give the chains' [orders, nodes] rows of a list of distinct sets, and that list."""
        sets, rows = self._only(torch.bincount(self._rows) > 0)
        first, numbers = distinct_by_node(sets.children, sets.parents, self._all)
        return numbers[rows].view(self.orders, -1), sets.parents[first]
