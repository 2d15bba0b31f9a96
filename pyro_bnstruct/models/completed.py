"""CPDs that carry the doubt about missing cells."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from ..data.dataset import Dataset
from ..effort import work
from ..graph.draws import GraphDraws
from ..graph.paths import paths
from ..infer.mcmc.gaps.tables import CompletedTables
from ..infer.settings import Settings
from ..mechanisms.cpd import CPD
from ..scores.shifts.local_models import LocalModel
from ..space.problem import Problem
from ..tensors import distinct_rows
from .compatible import CompatibleFits
from .fitting import FitKey, Fits, TableFits

# As many tables are used as make this many fits of a table, where a regression counts for more. The
# fewest leave a mean an error of a tenth of its posterior deviation.
_FITS, _REGRESSION, _FEWEST, _MOST = 6000, 6, 128, 1000
# The cells that those tables may have in all, unless that leaves fewer than a handful.
_CELLS, _HANDFUL = 1 << 25, 8
# Up to so many nodes, a graph's paths are cheap to find.
_PATH_NODES = 100
_CHUNK = 1 << 22


class CompletedFits(Fits):
    """Fits on some of the completed `tables`."""

    def __init__(self, tables: CompletedTables, settings: Settings) -> None:
        super().__init__(tables.arranged, settings)
        self._tables = tables
        self._gappy = torch.nn.functional.pad(self._data.only_nodes.missing.any(0), (0, 1))
        self._chosen = _balanced_sample(tables.draws, self._affordable(tables.draws))
        self._parent_sets = tables.draws.set_indices(self._chosen)
        self._local_models: dict[LocalModel, CompatibleFits] = {}

    def _affordable(self, draws: GraphDraws) -> int:
        members = torch.cat([draws.children[:, None], draws.parents], 1)
        ordered = torch.tensor([*(v.ordered for v in self._data.node_variables), False])[
            members
        ].any(1)
        costs = self._gappy[members].any(1) * (1 + (_REGRESSION - 1) * ordered)
        fits = float(costs[draws.set_indices(draws.spread(_MOST))].sum(1).double().mean())
        count = np.clip(_FITS / fits, _FEWEST, _MOST)
        return int(min(count, max(_HANDFUL, _CELLS / self._data.values.numel())))

    def spread_table(self, place: int) -> Dataset:
        """The table at this place among the chosen ones, which are in random order."""
        return self._tables[int(self._chosen[place % len(self._chosen)])]

    def on(self, model: LocalModel, table: int) -> CPD:
        return self.of(model).on(table)

    def work(self, keys: Sequence[FitKey], chosen: bool) -> float:
        """The first fit of a local model chooses its mechanism, and others only follow new cells.

        Reading out a table takes a regression for each of its columns.
        """
        total = work(fitted_rows=len({table for _, table in keys}) * self._data.values.numel())
        for model, count in Counter(model for model, _ in keys).items():
            (choice, refit), own = self._choice_and_refit_work(model), self.of(model)
            choices, refits = own.first_fits
            further = (count - 1) * (own.refit_factor if chosen and count > 1 else 1)
            total += choices * choice + (refits + further) * refit
        return total

    def of(self, local_model: LocalModel) -> CompatibleFits:
        """A local model's fits. Its mechanism is chosen on a table that was drawn with its
        parents.
        """
        if local_model not in self._local_models:
            draws, parent_sets = self._tables.draws, self._parent_sets
            parents = tuple(parent for parent in local_model.parents if parent < draws.nodes)
            own = (
                parent_sets[:, local_model.node].tolist() if local_model.node < draws.nodes else [0]
            )
            matches = np.array([draws.parent_tuples[parent_set] == parents for parent_set in own])
            first = int(self._chosen[matches.argmax()])
            # Parents that no graph has were asked for by name, and so are all that counts.
            share = float(matches.mean()) or 1.0
            self._local_models[local_model] = CompatibleFits(
                self._tables, local_model, first, share, self._settings.fit
            )
        return self._local_models[local_model]

    def pooled(self, model: LocalModel) -> CPD:
        return self.of(model).pooled(self._chosen.tolist()[: max(_HANDFUL, len(self._chosen) // 2)])

    def pairs(self) -> list[tuple[Dataset, GraphDraws]]:
        """Some of the tables, each with its graph."""
        return [(self._tables[i], self._tables.graph(i)) for i in self._chosen[:_FEWEST].tolist()]

    def tables_near(self, local_models: Sequence[LocalModel]) -> list[int]:
        """The tables whose graphs share the most parent sets with this one."""
        draws = self._tables.draws
        wanted = [
            tuple(p for p in local_model.parents if p < draws.nodes) for local_model in local_models
        ]
        same = torch.tensor(
            [
                wanted[v] == own
                for v, own in zip(draws.children.tolist(), draws.parent_tuples, strict=True)
            ]
        )
        shared = same[self._parent_sets].sum(1)
        return self._chosen[shared == shared.max()].tolist()

    def paired(self) -> tuple[GraphDraws, list[int]]:
        """Each table's graph, in which a parent set is another one wherever its cells differ; and
        each parent set's table.
        """
        draws, count = self._tables.draws, len(self._chosen)
        members = torch.cat([draws.children[:, None], draws.parents], 1)[self._parent_sets]
        versions = torch.nn.functional.pad(self._tables.column_versions(self._chosen), (0, 1))
        keys = torch.cat(
            [self._parent_sets[..., None], versions.gather(1, members.flatten(1)).view_as(members)],
            2,
        )
        first, kinds, _ = distinct_rows(keys.transpose(0, 1).flatten(0, 1))
        # In the order of their first use they come node by node, as `GraphDraws` has them.
        first, order = first.sort()
        rows = order.argsort()[kinds].view(-1, count).T
        paired = GraphDraws.from_rows(
            rows[None], draws.parents[self._parent_sets.T.flatten()[first]]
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


def fits_for(problem: Problem, settings: Settings, graph: GraphDraws) -> Fits:
    """Give the fits on a problem's table. Any missing cells are drawn under this graph."""
    if problem.joint is None:
        return TableFits(problem.data, settings)
    return CompletedFits(CompletedTables.under(problem.given, problem.joint, graph), settings)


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
