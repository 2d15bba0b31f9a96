"""CPDs that carry the doubt about missing cells."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from ..data.dataset import Dataset
from ..graph.draws import GraphDraws
from ..graph.paths import paths
from ..infer.mcmc.gaps.tables import CompletedTables
from ..mechanisms.cpd import CPD
from ..scores.shifts.variants import Variant
from ..tensors import distinct_rows
from .compatible import CompatibleFits
from .fitting import Fit

# As many tables are used as make this many fits of a table, where a regression counts for more. The
# fewest leave a mean an error of a tenth of its posterior deviation.
_FITS, _REGRESSION, _FEWEST, _MOST = 6000, 6, 128, 1000
# The cells that those tables may have in all, unless that leaves fewer than a handful.
_CELLS, _HANDFUL = 1 << 25, 8
# Up to so many nodes, a graph's paths are cheap to find.
_PATH_NODES = 100
_CELL_WORK = 4e-7
_CHUNK = 1 << 22


class CompletedFits:
    """Fits on some of the completed `tables`."""

    def __init__(self, tables: CompletedTables, fit: Fit) -> None:
        self._tables, self._fit, self._data = tables, fit, tables.arranged
        self._gappy = torch.nn.functional.pad(self._data.missing.any(0), (0, 1))
        self._chosen = _balanced_sample(tables.draws, self._affordable(tables.draws))
        self._parentages = tables.draws.parentages(self._chosen)
        self._variants: dict[Variant, CompatibleFits] = {}

    def _affordable(self, draws: GraphDraws) -> int:
        members = torch.cat([draws.children[:, None], draws.parents], 1)
        ordered = torch.tensor([*(v.ordered for v in self._data.variables), False])[members].any(1)
        costs = self._gappy[members].any(1) * (1 + (_REGRESSION - 1) * ordered)
        fits = float(costs[draws.parentages(draws.spread(_MOST))].sum(1).double().mean())
        count = np.clip(_FITS / fits, _FEWEST, _MOST)
        return int(min(count, max(_HANDFUL, _CELLS / self._data.values.numel())))

    def table(self, number: int) -> Dataset:
        return self._tables[number]

    def spread_table(self, place: int) -> Dataset:
        """The table at this place among the chosen ones, which are in random order."""
        return self._tables[int(self._chosen[place % len(self._chosen)])]

    def work(self, tables: Collection[int]) -> float:
        """The nominal seconds of making these."""
        return len(tables) * _CELL_WORK * self._data.values.numel()

    def of(self, variant: Variant) -> CompatibleFits:
        """A variant's fits. Its mechanism is chosen on a table that was drawn with its parents."""
        if variant not in self._variants:
            draws, parentages = self._tables.draws, self._parentages
            parents = tuple(parent for parent in variant.parents if parent < draws.nodes)
            own = parentages[:, variant.node].tolist() if variant.node < draws.nodes else [0]
            matches = np.array([draws.parent_sets[parentage] == parents for parentage in own])
            first = int(self._chosen[matches.argmax()])
            # Parents that no graph has were asked for by name, and so are all that counts.
            share = float(matches.mean()) or 1.0
            self._variants[variant] = CompatibleFits(self._tables, variant, first, share, self._fit)
        return self._variants[variant]

    def pooled(self, variant: Variant) -> CPD:
        """One CPD with the mean and the spread of the fits on the tables."""
        return self.of(variant).pooled(
            self._chosen.tolist()[: max(_HANDFUL, len(self._chosen) // 2)]
        )

    def pairs(self) -> list[tuple[Dataset, GraphDraws]]:
        """Some of the tables, each with its graph."""
        return [(self._tables[i], self._tables.graph(i)) for i in self._chosen[:_FEWEST].tolist()]

    def tables_near(self, variants: Sequence[Variant]) -> list[int]:
        """The tables whose graphs share the most parent sets with this one."""
        draws = self._tables.draws
        parent_sets = [tuple(p for p in variant.parents if p < draws.nodes) for variant in variants]
        same = torch.tensor(
            [
                parent_sets[v] == own
                for v, own in zip(draws.children.tolist(), draws.parent_sets, strict=True)
            ]
        )
        shared = same[self._parentages].sum(1)
        return self._chosen[shared == shared.max()].tolist()

    def paired(self) -> tuple[GraphDraws, list[int]]:
        """Each table's graph, in which a parentage is another one wherever its cells differ; and
        each parentage's table.
        """
        draws, count = self._tables.draws, len(self._chosen)
        members = torch.cat([draws.children[:, None], draws.parents], 1)[self._parentages]
        variants = torch.nn.functional.pad(self._tables.variants(self._chosen), (0, 1))
        keys = torch.cat(
            [self._parentages[..., None], variants.gather(1, members.flatten(1)).view_as(members)],
            2,
        )
        first, kinds, _ = distinct_rows(keys.transpose(0, 1).flatten(0, 1))
        # In the order of their first use they come node by node, as `GraphDraws` has them.
        first, order = first.sort()
        rows = order.argsort()[kinds].view(-1, count).T
        paired = GraphDraws.from_rows(
            rows[None], draws.parents[self._parentages.T.flatten()[first]]
        )
        return paired, self._chosen[first % count].tolist()

    @cached_property
    def averaged(self) -> Dataset:
        """One table that stands for all: a few of them with a share each in the incomplete rows.

        Every row counts only as much as a pair of its cells is likely to have been seen.
        """
        data, tables = self._data, self._chosen[:_HANDFUL].tolist()
        incomplete = data.missing.any(1)
        stack = data.take(~incomplete)
        for table in tables:
            stack = stack.joined(
                self._tables[table].counted(incomplete / len(tables) * data.counts)
            )
        seen = 1 - float(data.missing.sum()) / (data.total * len(data.nodes))
        return replace(stack, counts=stack.counts * seen**2)


def _balanced_sample(draws: GraphDraws, most: int) -> torch.Tensor:
    """The numbers of at most so many graphs, with nearly the same shares of edges and paths.

    A random choice would be off by several hundredths. So the graphs are halved again and again:
    each random pair is dealt so as to even out the two halves, and a coin picks the half.
    """
    parts = []
    for graphs in torch.arange(len(draws)).split(max(1, _CHUNK // draws.nodes**2)):
        edges = draws.adjacency(graphs)
        both = [edges, paths(edges)] if draws.nodes <= _PATH_NODES else [edges]
        parts.append(torch.stack(both, 1).flatten(1).to_sparse())
    found, rng = torch.cat(parts).coalesce().indices().numpy(), np.random.default_rng(0)
    columns = np.unique(found[1], return_inverse=True)[1]
    facts = np.zeros((len(draws), columns.max(initial=0) + 1), np.int8)
    facts[found[0], columns] = 1
    halvings = max(0, math.floor(math.log2(len(draws) / most)))
    chosen = rng.permutation(len(draws))[: most << halvings]
    for _ in range(halvings):
        pairs, surplus = chosen.reshape(-1, 2), np.zeros(facts.shape[1])
        for pair in pairs:
            if surplus @ (facts[pair[0]] - facts[pair[1]]) > 0:
                pair[:] = pair[::-1].copy()
            surplus += facts[pair[0]] - facts[pair[1]]
        chosen = rng.permutation(pairs[:, rng.integers(2)])
    return torch.from_numpy(chosen)
