"""The protocol of a score."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import torch

from ..data.dataset import Dataset
from ..effort import work
from ..graph.parent_sets import with_common_parents
from ..mechanisms.cpd import CPD
from ..mechanisms.own.catalogue import OwnMechanisms
from ..mechanisms.registry import fit_node
from ..mechanisms.rows import Rows
from ..tensors import groups
from .change import CPDChange, ScoreChanges
from .coding.coding import Coding


class Score(ABC):
    """A decomposable score on the log-likelihood scale: higher is better."""

    @abstractmethod
    def local(self, data: Dataset, children: torch.Tensor, parents: torch.Tensor) -> torch.Tensor:
        """Score a batch of parent sets: float64 [parent sets], on the device of `data`.

        `children` is an integer tensor [parent sets] of column positions. `parents` is
        [parent sets, width], each row ascending and padded on the right with `len(data.nodes)`.
        The rows in which a child was set must be left out of that child's score.
        """

    def adjusted(
        self, data: Dataset, children: torch.Tensor, parents: torch.Tensor
    ) -> torch.Tensor:
        """Score parent sets given the covariates too. `local` sees those as further parents."""
        parents = with_common_parents(parents, len(data.nodes), len(data.covariates))
        return self.local(data.all_modelled, children, parents)

    def coding(self, data: Dataset, rows: Rows, missing: torch.Tensor | None = None) -> Coding:
        """Code some rows of a table as this score sees them. Shifts are judged in that coding.

        Any cells that were `missing` hold provisional values.
        """
        return Coding.plain(rows, len(data.covariates))

    def cell_prior(self, states: int, configurations: int) -> float:
        """The Dirichlet concentration of each cell of a table CPD that goes with this score."""
        return 1 / (states * configurations)

    def table_prior(self, rows: Rows, members: tuple[int, ...]) -> torch.Tensor | float:
        """The same, for the table of (parents..., node)."""
        *configurations, states = (len(rows.variables[member].states) for member in members)
        return self.cell_prior(states, math.prod(configurations))

    def fit(self, data: Dataset, node: int, parents: tuple[int, ...]) -> CPD:
        """The CPD that answers queries about a parent set."""
        return fit_node(data.own_rows(node), node, parents, self.table_prior)

    def with_mechanisms(self, own: OwnMechanisms) -> Score:
        """This score, where some nodes have the user's mechanisms. Most scores fit none."""
        return self

    def changes(self, data: Dataset, cpds: Sequence[CPD]) -> ScoreChanges:
        """How new rows would change the scores of these CPDs' parent sets."""
        return CPDChange(cpds)

    def ties(self, data: Dataset) -> bool:
        """Whether equivalent graphs score the same. If not, the fit alone can orient an edge."""
        return False

    def work(self, data: Dataset) -> float:
        """Count the work of scoring one parent set. It sizes the automatic parent limit."""
        return work(parent_sets=1, counted_rows=len(data.merged))


def by_own_rows(
    data: Dataset, children: torch.Tensor
) -> Iterator[tuple[torch.Tensor | slice, Rows]]:
    """Group parent sets by the rows that count for their child: (positions, rows).

    Parent sets whose child was set in every row are left out.
    """
    if not data.ever_set.any():
        yield slice(None), data.own_rows(0)
        return
    for _, positions in groups(children.where(data.ever_set[children.long()], -1)):
        if (rows := data.own_rows(int(children[positions[0]]))).total:
            yield positions, rows
