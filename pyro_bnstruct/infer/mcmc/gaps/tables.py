"""Completed tables, each with the graph that it was drawn together with."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from ....data.dataset import Dataset
from ....data.provisional import incomplete_first
from ....graph.draws import GraphDraws
from ....mechanisms.table import MAX_CELLS
from ....scores.joint import JointScore
from ....tensors import distinct_rows
from .. import thresholds
from ..kept import KeptDraw, KeptDraws
from .completions import Completions
from .layout import STATE
from .model import GapModel
from .readout import completed_values


@dataclass(frozen=True, eq=False)
class CompletedTables(Sequence[Dataset]):
    """A sequence of imputed data sets, in which table i goes with graph i of `draws`.

    Every table has the rows of `arranged`. It is built on first use, and is the same every time.
    """

    arranged: Dataset
    model: GapModel
    kept: KeptDraw
    draws: GraphDraws
    _made: dict[int, Dataset] = field(default_factory=dict, init=False)

    @classmethod
    def of(
        cls, data: Dataset, model: GapModel, parents: torch.Tensor, kept: Sequence[KeptDraw]
    ) -> CompletedTables:
        """Gather kept draws into tables. `parents` lists the members of the model's parent sets."""
        parent_sets, cells, latent = (np.concatenate(part) for part in zip(*kept, strict=True))
        draws = GraphDraws.from_rows(
            torch.from_numpy(parent_sets).view(len(kept), -1, len(data.nodes)), parents
        )
        return cls(incomplete_first(data), model, (parent_sets, cells, latent), draws)

    @classmethod
    def under(cls, data: Dataset, score: JointScore, draws: GraphDraws) -> CompletedTables:
        """Draw tables under graphs that were inferred without sampling cells. The seed is fixed."""
        if len(crowded := draws.children[~score.fits_in_a_table(draws.children, draws.parents)]):
            raise ValueError(
                f"With missing cells, the parents of {data.nodes[crowded[0]]!r} may have "
                f"{MAX_CELLS:,} combinations of states with it. Give it fewer parents or states."
            )
        used, graphs = draws.set_indices(draws.spread(thresholds.FIXED_GRAPHS)).unique(
            return_inverse=True
        )
        model = GapModel.of(score, draws.children[used], draws.parents[used])
        chains = np.tile(graphs.numpy(), (math.ceil(thresholds.LEAST_LADDERS / len(graphs)), 1))
        rounds = thresholds.FIXED_GRAPH_DRAWS if len(graphs) == 1 else 1
        return cls.of(data, model, draws.parents[used], drawn_under(model, chains, 0, rounds))

    def __len__(self) -> int:
        return len(self.draws)

    def __getitem__(self, number: int) -> Dataset:  # type: ignore[override]
        if number not in self._made:
            self._made[number] = self.drawn(number, np.random.default_rng(number))
        return self._made[number]

    def graph(self, number: int) -> GraphDraws:
        return GraphDraws.from_matrices(list(self.draws.adjacency(torch.tensor([number])).numpy()))

    def column_versions(self, numbers: torch.Tensor) -> torch.Tensor:
        """Number the versions of each column in these tables, as [tables, nodes].

        Two tables get the same number where they are known to have the same column.
        """
        layout, cells = self.model.layout, self.kept[1][numbers.numpy()]
        found = torch.zeros(len(numbers), self.draws.nodes, dtype=torch.int64)
        for node in np.flatnonzero(np.diff(layout.cell_starts)).tolist():
            own = torch.from_numpy(cells[:, slice(*layout.cell_starts[node : node + 2])])
            found[:, node] = distinct_rows(own)[1] if layout.readings[node] == STATE else numbers
        return found

    def drawn(self, number: int, rng: np.random.Generator) -> Dataset:
        graph, cells, latent = (part[number] for part in self.kept)
        data = self.arranged
        drawn = completed_values(
            self.model, data.variables, data.intervened.numpy(), graph, (cells, latent), rng
        )
        values = data.values.clone()
        values[:, : drawn.shape[1]] = torch.from_numpy(drawn)
        return replace(data, values=values, is_merged=True)


def drawn_under(
    model: GapModel, graphs: np.ndarray, seed: int, draws: int = 1
) -> Sequence[KeptDraw]:
    """Sample the missing cells under fixed [chains, nodes] graphs.

    Cells mix more slowly the more of a column is missing, so the draws are thinned accordingly.
    """
    layout, rng, sample = model.layout, np.random.default_rng(seed), KeptDraws()
    completions = Completions.provisional(layout, len(graphs))
    shown = 1 - np.diff(layout.cell_starts).max() / layout.counts.sum()
    spacing = min(math.ceil(1 / shown**2), thresholds.MOST_SPACING)
    sweeps = np.full(len(graphs), max(thresholds.SETTLING, thresholds.FORGETTING * spacing))
    completions, _, _ = model.redrawn(completions, graphs, graphs, sweeps, rng, settling=True)
    for number in range(1, 1 + max(min(draws, thresholds.LEAST_TO_JUDGE), draws // spacing)):
        completions, _, _ = model.redrawn(
            completions, graphs, graphs, np.full_like(sweeps, spacing), rng
        )
        if (sample := sample.offered(number, graphs, completions)).every > 1:
            break
    return sample.draws
