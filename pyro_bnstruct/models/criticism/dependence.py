"""Tests of whether other variables, or products of two, still predict a node's residuals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from ...mechanisms.deviates import deviate
from ...mechanisms.rows import Marginal
from ...variables.base import Variable

# A label enters by at most this many of its commonest states, and no variable is added once there
# are this many columns. Both bound the work, because every pair of columns is tested.
_STATES, _COLUMNS = 4, 400


@dataclass(frozen=True)
class Dependence:
    """The strongest of a number of `tests`, with its one or two `nodes` and its robust t statistic.

    The same node twice stands for a curve. `share` is roughly the share of the residuals' variance
    that it explains.
    """

    nodes: tuple[int, ...] = ()
    statistic: float = 0.0
    share: float = 0.0
    tests: int = 1


@dataclass(frozen=True, eq=False)
class Predictors:
    """A centered [rows, columns] matrix with 0 in each missing cell, and each column's node."""

    columns: torch.Tensor
    nodes: list[int]

    @classmethod
    def of(cls, table: torch.Tensor, variables: Sequence[Variable], nodes: list[int]) -> Predictors:
        """Encode ordered nodes by the normal scores of their ranks, and labels by indicators."""
        columns, owners = [table[:, :0]], list[int]()
        for node in nodes:
            seen = ~table[:, node].isnan()
            if len(owners) >= _COLUMNS or not seen.any():
                continue
            values = table[:, node].nan_to_num(0).contiguous()
            data = Marginal.of(values[seen], seen[seen].double())
            if variables[node].ordered:
                places = torch.bucketize(values, data.values[:-1])
                own = deviate(data.ranks)[places, None]
            else:
                commonest = data.values[data.counts.argsort(descending=True, stable=True)]
                own = (
                    values[:, None] == commonest[: min(_STATES, 2 * len(commonest) - 3)]
                ).double()
            columns.append((own - own[seen].mean(0)) * seen[:, None])
            owners += [node] * own.shape[1]
        return cls(torch.cat(columns, 1), owners)

    def strongest(
        self, residuals: torch.Tensor, variances: torch.Tensor, products: bool
    ) -> Dependence:
        """Find the column, or with `products` also the pair, that best predicts the residuals.

        Each statistic is a sum of residuals times predictors, over its standard deviation. The
        sum's variance is the empirical one or that of the model's `variances`, whichever is larger.
        The empirical one alone is far too small among rows in which a rare event happens not to
        occur.
        """
        if not self.nodes:
            return Dependence()
        residuals = residuals - residuals.mean()
        ones = torch.ones_like(residuals)[:, None]
        others = torch.cat([ones, self.columns], 1) if products else ones
        sums = (self.columns.T * residuals) @ others
        both = torch.stack([residuals.square(), variances])[:, None]
        squares = ((self.columns.T.square() * both) @ others.square()).amax(0)
        statistics = (sums / squares.sqrt()).nan_to_num(0).abs()
        first, second = divmod(int(statistics.argmax()), others.shape[1])
        nodes = (self.nodes[first], *([self.nodes[second - 1]] if second else []))
        best, count = float(statistics.max()), len(self.nodes)
        tests = count + products * count * (count + 1) // 2
        return Dependence(nodes, best, best**2 / len(residuals), tests)
