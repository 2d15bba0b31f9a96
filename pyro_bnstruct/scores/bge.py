"""The BGe score of Gaussian data."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial

import torch

from ..checks import listing
from ..data.dataset import Dataset
from ..graph.parent_sets import member_sums
from ..mechanisms.rows import Marginal, Rows
from .coding.coding import Coding
from .sets import Coefficients, SetScore
from .statistics import CodedRows, Statistics

# bnlearn's defaults, iss.mu = 1 and iss.w = variables + 2, give this prior scatter on the diagonal.
_PRIOR_SCATTER = 0.5


@dataclass(frozen=True)
class BGe(SetScore):
    """The Bayesian Gaussian equivalent score, for numeric columns.

    It is the marginal likelihood of a linear Gaussian network under a normal-Wishart prior, with
    bnlearn's defaults, on standardised columns. Markov equivalent graphs tie.

    Example:
        >>> x, noise = np.random.default_rng(0).normal(size=(2, 200))
        >>> data = pd.DataFrame({"x": x, "y": x + noise})
        >>> posterior = bns.learn(data, score=bns.BGe(), method="exact", seed=0)
        >>> round(posterior.prob(present=[("x", "y")]), 1)
        0.5
    """

    def ties(self, data: Dataset) -> bool:
        return True

    def check(self, data: Dataset) -> None:
        varying = (v for i, v in enumerate(data.variables) if i not in data.all_modelled.constant)
        if labels := [v.name for v in varying if v.labelled and v.levels is None]:
            raise ValueError(
                f"BGe scores Gaussian data, unlike the columns {listing(labels, 10)}. "
                "Use the default score, or change `families`."
            )

    def coding(self, data: Dataset, rows: Rows, missing: torch.Tensor | None = None) -> Coding:
        return Coding.plain(rows, len(data.covariates), levels=True)

    def table_mass(self, coding: Coding, families: torch.Tensor) -> torch.Tensor:
        return torch.zeros_like(families[:, 0], dtype=torch.float64)

    def prior(self, rows: CodedRows) -> Statistics:
        """Give one row at the columns' means, plus a scatter in proportion to their variances."""
        centres, scales = _centres_and_scales(rows)[:, list(rows.coding.numbers)]
        row = torch.nn.functional.pad(centres, (1, 0), value=1)
        scatter = torch.nn.functional.pad(_PRIOR_SCATTER * scales**2, (1, 0)).diag()
        return Statistics(row.outer(row) + scatter)

    def coefficients(self, rows: CodedRows, sets: torch.Tensor, more: int = 0) -> Coefficients:
        count, sizes = rows.total + more, rows.coding.is_number[sets.int()].sum(1)
        constants = rows.counts.new_tensor(
            [0, *map(partial(_constant, count), range(sets.shape[1]))]
        )
        joint = -(count + 2 + sizes).double() / 2
        log_scales = member_sums(_centres_and_scales(rows)[1].log(), sets)
        constant = constants.cumsum(0)[sizes] - 2 * joint * log_scales
        return Coefficients(joint, torch.zeros_like(joint), constant)


def _centres_and_scales(rows: CodedRows) -> torch.Tensor:
    """Give each number's mean and standard deviation in the units of its coded column.

    The result has the shape [2, variables + 1]. Only observed cells count, so that the prior is the
    same however the missing cells are filled in.
    """

    def measure() -> torch.Tensor:
        found = rows.counts.new_tensor([[0], [1]]).repeat(1, rows.coding.padding + 1)
        for node, block in rows.coding.numbers.items():
            seen = rows.counts > 0
            seen = seen if rows.missing is None else seen & ~rows.missing[:, node]
            if seen.any():
                own = Marginal.of(block.columns(rows.values[seen, node])[:, 0], rows.counts[seen])
                found[:, node] = found.new_tensor([own.mean, own.scale])
        return found

    return rows.once("centres and scales", measure)


def _constant(rows: int, parents: int) -> float:
    """Give the part of a node's score that depends only on the numbers of rows and of parents."""
    freedom = 3 + parents
    return (
        math.lgamma((rows + freedom) / 2)
        - math.lgamma(freedom / 2)
        - (rows * math.log(math.pi) + math.log(rows + 1)) / 2
        + (freedom + parents) * math.log(_PRIOR_SCATTER) / 2
    )
