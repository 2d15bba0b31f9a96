"""CPDs that carry the uncertainty about missing cells, by multiple imputation."""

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

# The number of imputed tables is set so that they need about `_FITS` fits in all, where counting a
# probability table is one fit and a regression is `_REGRESSION`. With `_FEWEST` tables, the Monte
# Carlo error of a mean is under a tenth of its posterior standard deviation. `_MOST` caps the
# number where fits are cheap.
_FITS, _REGRESSION, _FEWEST, _MOST = 6000, 6, 128, 1000
# To limit memory, the tables have at most `_CELLS` cells in all. Yet `_HANDFUL` tables are always
# allowed, so that the variation between imputations shows.
_CELLS, _HANDFUL = 1 << 25, 8
# Up to this many nodes, a graph's paths are cheap to find, so they are balanced as its edges are.
_PATH_NODES = 100
# To limit memory, at most this many entries of adjacency matrices are built at once.
_CHUNK = 1 << 22


class CompletedFits(Fits):
    """Fits on a subsample of the completed `tables`, balanced to represent their graphs."""

    def __init__(self, tables: CompletedTables, settings: Settings) -> None:
        super().__init__(tables.arranged, settings)
        self._tables = tables
        self._gappy = torch.nn.functional.pad(self._data.only_nodes.missing.any(0), (0, 1))
        self._chosen = _balanced_sample(tables.draws, self._affordable(tables.draws))
        self._parent_sets = tables.draws.set_indices(self._chosen)
        self._local_models: dict[LocalModel, CompatibleFits] = {}

    def _affordable(self, draws: GraphDraws) -> int:
        """Count the tables that the limits on fits and on memory allow."""
        members = torch.cat([draws.children[:, None], draws.parents], 1)
        ordered = torch.tensor([*(v.ordered for v in self._data.node_variables), False])[
            members
        ].any(1)
        costs = self._gappy[members].any(1) * (1 + (_REGRESSION - 1) * ordered)
        fits = float(costs[draws.set_indices(draws.spread(_MOST))].sum(1).double().mean())
        count = np.clip(_FITS / fits, _FEWEST, _MOST)
        return int(min(count, max(_HANDFUL, _CELLS / self._data.values.numel())))

    def spread_table(self, place: int) -> Dataset:
        """Return the chosen table at this position, wrapping around. Their order is random."""
        return self._tables[int(self._chosen[place % len(self._chosen)])]

    def _on(self, model: LocalModel, table: int) -> CPD:
        return self.of(model).on(table)

    def work(self, keys: Sequence[FitKey], chosen: bool) -> float:
        """Count the work of these fits, and of building the tables that they need.

        The first fit of a local model chooses its mechanism, and later ones only refit it to other
        imputations. Building a table counts as one regression for each of its columns.
        """
        total = work(fitted_rows=len({table for _, table in keys}) * self._data.values.numel())
        for model, count in Counter(model for model, _ in keys).items():
            (choice, refit), own = self._choice_and_refit_work(model), self.of(model)
            choices, refits = own.first_fits
            further = (count - 1) * (own.refit_factor if chosen and count > 1 else 1)
            total += choices * choice + (refits + further) * refit
        return total

    def of(self, local_model: LocalModel) -> CompatibleFits:
        """Return the fits of a local model.

        Its mechanism is chosen on the first table whose graph has its parent set, or on the first
        of all if no graph has it.
        """
        if local_model not in self._local_models:
            draws, parent_sets = self._tables.draws, self._parent_sets
            parents = tuple(parent for parent in local_model.parents if parent < draws.nodes)
            own = (
                parent_sets[:, local_model.node].tolist() if local_model.node < draws.nodes else [0]
            )
            matches = np.array([draws.parent_tuples[parent_set] == parents for parent_set in own])
            first = int(self._chosen[matches.argmax()])
            # A parent set that no graph has was asked for explicitly, so it gets a full share.
            share = float(matches.mean()) or 1.0
            self._local_models[local_model] = CompatibleFits(
                self._tables, local_model, first, share, self._settings.fit
            )
        return self._local_models[local_model]

    def _pooled(self, model: LocalModel) -> CPD:
        return self.of(model).pooled(self._chosen.tolist()[: max(_HANDFUL, len(self._chosen) // 2)])

    def pairs(self) -> list[tuple[Dataset, GraphDraws]]:
        """List the first `_FEWEST` of the chosen tables, each with its graph."""
        return [(self._tables[i], self._tables.graph(i)) for i in self._chosen[:_FEWEST].tolist()]

    def tables_near(self, local_models: Sequence[LocalModel]) -> list[int]:
        """List the tables whose graphs share the most parent sets with these local models."""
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
        """Pair the parent sets of the chosen graphs with the tables that they are fitted on.

        Returns:
            The graph of each chosen table, and the number of each parent set's table. In these
            graphs, a parent set has a separate entry for each different imputation of the node and
            its parents.
        """
        draws, count = self._tables.draws, len(self._chosen)
        members = torch.cat([draws.children[:, None], draws.parents], 1)[self._parent_sets]
        versions = torch.nn.functional.pad(self._tables.column_versions(self._chosen), (0, 1))
        keys = torch.cat(
            [self._parent_sets[..., None], versions.gather(1, members.flatten(1)).view_as(members)],
            2,
        )
        first, kinds, _ = distinct_rows(keys.transpose(0, 1).flatten(0, 1))
        # Sorting the entries by their first use groups them by node, as `GraphDraws` requires.
        first, order = first.sort()
        rows = order.argsort()[kinds].view(-1, count).T
        paired = GraphDraws.from_rows(
            rows[None], draws.parents[self._parent_sets.T.flatten()[first]]
        )
        return paired, self._chosen[first % count].tolist()

    @cached_property
    def averaged(self) -> Dataset:
        """One weighted table that stands for all the completed ones.

        It stacks the complete rows and a few imputations of the incomplete rows, which share those
        rows' weights. All weights are then multiplied by the squared share of observed cells, which
        is about the probability that a pair of cells was observed.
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
    """Return the fits on a problem's table. Any missing cells are imputed under this graph."""
    if problem.joint is None:
        return TableFits(problem.data, settings)
    return CompletedFits(CompletedTables.under(problem.given, problem.joint, graph), settings)


def _balanced_sample(draws: GraphDraws, most: int) -> torch.Tensor:
    """Pick the numbers of at most `most` graphs, with nearly the edge and path frequencies of all.

    The frequencies in a simple random sample would be off by several hundredths. So the graphs are
    halved repeatedly: each random pair is split between two halves so as to balance them, and a
    coin picks the half to keep.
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
