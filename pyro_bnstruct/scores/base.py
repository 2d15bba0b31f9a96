"""The base class of all scores."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator

import torch

from ..data.dataset import Dataset
from ..effort import work
from ..graph.parent_sets import with_common_parents
from ..mechanisms.cpd import CPD
from ..mechanisms.own.catalogue import OwnMechanisms
from ..mechanisms.registry import fit_node
from ..mechanisms.rows import Rows
from ..tensors import groups
from .change import CPDChange, LazyCPDs, ScoreChanges
from .coding.coding import Coding


class Score(ABC):
    """A decomposable score on the log-likelihood scale: higher is better.

    To write your own, subclass it and define `local`, which scores a batch of parent sets. Pass an
    instance to `learn` as `score`.

    Example:
        >>> class FewParents(bns.Score):
        ...     def local(self, data, children, parents):
        ...         return -(parents < len(data.nodes)).sum(1).double()
        >>> dag = bns.DAG(["a", "b"], [("a", "b")])
        >>> bns.score(dag, pd.DataFrame({"a": [0, 1, 1], "b": [0, 1, 0]}), FewParents())
        -1.0
    """

    @abstractmethod
    def local(self, data: Dataset, children: torch.Tensor, parents: torch.Tensor) -> torch.Tensor:
        """Score a batch of parent sets.

        The rows in which a child was set by intervention must be left out of that child's score.

        Args:
            data: the encoded table. `data.values` and the mask `data.intervened` have the shape
                [rows, variables], and `data.nodes` names the columns.
            children: the column position of each child, as integers of shape [parent sets].
            parents: the column positions of its parents, of shape [parent sets, width]. Each row
                is ascending, and is padded on the right with `len(data.nodes)`.

        Returns:
            A float64 tensor of shape [parent sets], on the device of `data`. Minus infinity rules
            a parent set out.
        """

    def adjusted(
        self, data: Dataset, children: torch.Tensor, parents: torch.Tensor
    ) -> torch.Tensor:
        """Score parent sets given the covariates too, which `local` sees as further parents."""
        parents = with_common_parents(parents, len(data.nodes), len(data.covariates))
        return self.local(data.all_modelled, children, parents)

    def coding(self, data: Dataset, rows: Rows, missing: torch.Tensor | None = None) -> Coding:
        """Code some rows of a table as this score sees them.

        Shifts are judged in the same coding. Any cells marked as `missing` hold provisional values.
        """
        return Coding.plain(rows, len(data.covariates))

    def cell_prior(self, states: int, configurations: int) -> float:
        """Give the Dirichlet concentration of each cell of a table CPD under this score."""
        return 1 / (states * configurations)

    def table_prior(self, rows: Rows, members: tuple[int, ...]) -> torch.Tensor | float:
        """Give the Dirichlet concentrations of the table over `members`: (parents..., node)."""
        *configurations, states = (len(rows.variables[member].states) for member in members)
        return self.cell_prior(states, math.prod(configurations))

    def fit(self, data: Dataset, node: int, parents: tuple[int, ...]) -> CPD:
        """Fit the CPD that answers queries about a node with these parents."""
        return fit_node(data.own_rows(node), node, parents, self.table_prior)

    def with_mechanisms(self, own: OwnMechanisms) -> Score:
        """Give a score that uses the user's own mechanisms. Most scores ignore them."""
        return self

    def changes(self, data: Dataset, cpds: LazyCPDs) -> ScoreChanges:
        """Prepare to compute how new rows would change the scores of these CPDs' parent sets."""
        return CPDChange(list(cpds))

    def ties(self, data: Dataset) -> bool:
        """Say whether the score is score-equivalent: whether Markov equivalent graphs tie.

        If they do not, the fit alone can orient an edge.
        """
        return False

    def work(self, data: Dataset) -> float:
        """Count the work of scoring one parent set. It sizes the automatic parent limit."""
        return work(parent_sets=1, counted_rows=len(data.merged))


def by_own_rows(
    data: Dataset, children: torch.Tensor
) -> Iterator[tuple[torch.Tensor | slice, Rows]]:
    """Group parent sets by the rows in which their child was not set by intervention.

    Each group is a pair of (positions in the batch, rows). Parent sets whose child was set in every
    row are left out.
    """
    if not data.ever_set.any():
        yield slice(None), data.own_rows(0)
        return
    for _, positions in groups(children.where(data.ever_set[children.long()], -1)):
        if (rows := data.own_rows(int(children[positions[0]]))).total:
            yield positions, rows
