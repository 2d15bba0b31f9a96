"""The maximised log-likelihood less a cost per parameter."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch

from ..data.dataset import Dataset
from ..mechanisms.cpd import CPD
from ..mechanisms.linear import fit_classical, linear_mechanism
from ..mechanisms.registry import takes_table
from ..mechanisms.regression import Regression
from .additive import design_widths, linear_scores, linear_work
from .base import Score, by_own_rows
from .change import CPDChange, ScoreChanges
from .counting import Cells, Counter


class PenalisedScore(Score):
    """The maximised log-likelihood, less a penalty for each free parameter.

    A node is modelled by a table where its family and its parents allow one, and otherwise by a
    generalised linear model.
    """

    @abstractmethod
    def penalty(self, rows: int) -> float:
        """Give the cost of one free parameter of a node that is fitted on this many rows."""

    def _tabled(self, data: Dataset, children: torch.Tensor, parents: torch.Tensor) -> torch.Tensor:
        """Mark the parent sets that are modelled by a table."""
        labelled = torch.tensor([*(v.labelled for v in data.variables), True], device=data.device)
        allowed = torch.tensor(list(map(takes_table, data.variables)), device=data.device)
        return allowed[children.int()] & labelled[parents.int()].all(1)

    def local(self, data: Dataset, children: torch.Tensor, parents: torch.Tensor) -> torch.Tensor:
        tabled = self._tabled(data, children, parents)
        scores = data.values.new_zeros(len(children))
        if tabled.any():
            scores[tabled] = self._of_tables(data, children[tabled], parents[tabled])
        scores[~tabled] = linear_scores(self, data, children[~tabled], parents[~tabled], self._fits)
        return scores

    def _of_tables(
        self, data: Dataset, children: torch.Tensor, parents: torch.Tensor
    ) -> torch.Tensor:
        """Score labels whose parents are all labels."""

        def term(counts: torch.Tensor, cells: Cells) -> torch.Tensor:
            return torch.xlogy(counts, counts)

        states = [max(1, len(variable.states)) for variable in data.variables]
        labelled = data.values.new_tensor([variable.labelled for variable in data.variables])
        scores = data.values.new_zeros(len(children))
        for places, rows in by_own_rows(data, children):
            counter = Counter(rows.values[rows.kept] * labelled, rows.counts, states)
            whole = torch.cat([children[places, None].to(parents), parents[places]], 1)
            fit = counter.cell_sums(whole, term) - counter.cell_sums(whole[:, 1:], term)
            parameters = counter.cells(whole) - counter.cells(whole[:, 1:])
            scores[places] = fit - parameters * self.penalty(counter.total)
        return scores

    def _fits(
        self, mechanism: Regression, matrix: torch.Tensor, batches: list[torch.Tensor]
    ) -> Iterator[torch.Tensor]:
        # Centring and scaling the columns leaves the maximum as it is, and is numerically safer.
        centred = matrix[1:] - matrix[1:].mean(1, keepdim=True)
        matrix = torch.cat([matrix[:1], centred / centred.abs().amax(1, keepdim=True).clamp(min=1)])
        for fit, parameters in mechanism.linear_maxima(matrix, batches):
            yield fit - parameters * self.penalty(mechanism.rows.total)

    def changes(self, data: Dataset, cpds: Sequence[CPD]) -> ScoreChanges:
        def classical(cpd: CPD) -> CPD:
            mechanism = linear_mechanism(data.own_rows(cpd.node), cpd.node, self.table_prior)
            return fit_classical(mechanism, cpd.parents)

        return CPDChange(list(map(classical, cpds)))

    def ties(self, data: Dataset) -> bool:
        return all(map(takes_table, data.variables))

    def work(self, data: Dataset) -> float:
        """Average the work of a table and of a regression, over sets of two parents."""
        data = data.all_modelled
        count = len(data.nodes)
        children = torch.arange(count, device=data.device)
        share = float(self._tabled(data, children, children.new_full((count, 1), count)).sum())
        share = (share / count) ** 3
        return share * super().work(data) + (1 - share) * linear_work(self, data)


@dataclass(frozen=True)
class LogLik(PenalisedScore):
    """The maximised log-likelihood. It never falls when a parent is added.

    Example:
        >>> data = pd.DataFrame({"smoke": list("nnnyy") * 20, "cough": list("nnyyy") * 20})
        >>> linked, empty = (bns.DAG(data.columns, edges) for edges in ([("smoke", "cough")], []))
        >>> bns.score(linked, data, bns.LogLik()) > bns.score(empty, data, bns.LogLik())
        True
    """

    def penalty(self, rows: int) -> float:
        return 0.0


@dataclass(frozen=True)
class AIC(PenalisedScore):
    """Akaike's information criterion: the maximised log-likelihood less the number of parameters.

    Example:
        >>> data = pd.DataFrame({"smoke": list("nnnyy") * 20, "cough": list("nnyyy") * 20})
        >>> posterior = bns.learn(data, score=bns.AIC(), method="exact", seed=0)
    """

    def penalty(self, rows: int) -> float:
        return 1.0


@dataclass(frozen=True)
class BIC(PenalisedScore):
    """The Bayesian information criterion, on the log-likelihood scale.

    It is the maximised log-likelihood less log(rows) / 2 for each parameter. Only the rows in which
    a node was not set by intervention count for that node.

    Example:
        >>> data = pd.DataFrame({"smoke": list("nnnyy") * 20, "cough": list("nnyyy") * 20})
        >>> posterior = bns.learn(data, score=bns.BIC(), method="exact", seed=0)
    """

    def penalty(self, rows: int) -> float:
        return math.log(rows) / 2


@dataclass(frozen=True)
class MDL(BIC):
    """A minimum description length score: BIC with a further penalty for naming the parents.

    Every node is a generalised linear model, never a table. It scores its BIC less (1 + the
    parents' design columns) * log(variables) / 2.

    Example:
        >>> data = pd.DataFrame({"smoke": list("nnnyy") * 20, "cough": list("nnyyy") * 20})
        >>> posterior = bns.learn(data, score=bns.MDL(), method="exact", seed=0)
    """

    def _tabled(self, data: Dataset, children: torch.Tensor, parents: torch.Tensor) -> torch.Tensor:
        return torch.zeros_like(children, dtype=torch.bool)

    def ties(self, data: Dataset) -> bool:
        return False

    def local(self, data: Dataset, children: torch.Tensor, parents: torch.Tensor) -> torch.Tensor:
        columns = (1 + design_widths(data)[parents.long()].sum(1)).double()
        columns *= ~data.intervened.all(0)[children.long()]
        return super().local(data, children, parents) - columns * math.log(len(data.nodes)) / 2
