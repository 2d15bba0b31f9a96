"""The BGe score of Gaussian data."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from .. import progress
from ..checks import listing
from ..data.dataset import Dataset
from ..graph.parent_sets import pad_sets
from ..mechanisms.cpd import CPD
from ..mechanisms.rows import Marginal, Rows
from ..tensors import groups, half_logdet
from ..variables.codes import as_numbers
from .base import Score, by_own_rows
from .change import NewRows, ScoreChanges, by_free_rows
from .coding import Coding
from .joint import CONSTANT, JOINT, JointScore

# bnlearn's defaults: iss.mu = 1 and iss.w = variables + 2 give this prior scatter on the diagonal.
_PRIOR_SCATTER = 0.5
_CHUNK = 1 << 16


@dataclass(frozen=True)
class BGe(Score):
    """The marginal likelihood under a normal-Wishart prior, on standardised columns."""

    def ties(self, data: Dataset) -> bool:
        return True

    def cost(self, data: Dataset) -> float:
        return 1.5e-6

    def local(self, data: Dataset, children: torch.Tensor, parents: torch.Tensor) -> torch.Tensor:
        _check_numbers(data)
        scores = data.values.new_zeros(len(children))
        for positions, rows in by_own_rows(data, children):
            moments = _Moments(rows)
            scores[positions] = moments.scores(children[positions], parents[positions])
        return scores

    def changes(self, data: Dataset, cpds: Sequence[CPD]) -> ScoreChanges:
        return _BGeChanges(data, cpds)

    def coding(self, data: Dataset, node: int) -> Coding:
        return Coding.plain(data.with_covariates.own_rows(node), data.covariate_nodes, levels=True)

    def joint(self, filled: Dataset, missing: torch.Tensor) -> JointScore:
        _check_numbers(filled.with_covariates)
        return _JointBGe(
            filled,
            missing,
            Coding.plain(filled.with_covariates.all_rows, filled.covariate_nodes, levels=True),
        )


def _check_numbers(data: Dataset) -> None:
    varying = (v for node, v in enumerate(data.variables) if node not in data.constant)
    if labels := [v.name for v in varying if v.labelled and v.levels is None]:
        raise ValueError(
            f"BGe scores Gaussian data, unlike the columns {listing(labels, 10)}. "
            "Use the default score, or change `families`."
        )


class _Moments:
    """Of the columns, standardised on these rows."""

    def __init__(self, rows: Rows) -> None:
        self._variables, self._count = rows.variables, rows.total
        self._marginals = [
            rows.marginal(node).mapped(partial(as_numbers, variable))
            for node, variable in enumerate(rows.variables)
        ]
        values = self._standardised(rows.values[rows.kept].T)
        self._products = (values * rows.counts) @ values.T

    def _standardised(self, codes: torch.Tensor) -> torch.Tensor:
        """[..., nodes, rows] from [nodes, ..., rows]."""
        parts = zip(self._variables, self._marginals, codes, strict=True)
        return torch.stack([m.standardised(as_numbers(v, own)) for v, m, own in parts], -2)

    def scores(
        self, children: torch.Tensor, parents: torch.Tensor, more: torch.Tensor | None = None
    ) -> torch.Tensor:
        """[parent sets], or [worlds, parent sets] with `more` rows as [nodes, worlds, rows]."""
        scatter, count, nodes = self._products, self._count, len(self._products)
        if more is not None:
            values, count = self._standardised(more), count + more.shape[2]
            total = values.sum(2, keepdim=True)
            scatter = scatter + values @ values.mT - total @ total.mT / (count + 1)
        scatter = scatter + _PRIOR_SCATTER * torch.eye(nodes).to(scatter)
        scores = scatter.new_empty(*scatter.shape[:-2], len(children))
        for size, places in groups((parents < nodes).sum(1)):
            for part in places.split(max(1, _CHUNK * nodes**2 // scatter.numel())):
                parent_set = torch.cat([parents[part, :size], children[part, None]], 1).long()
                block = scatter[..., parent_set[:, :, None], parent_set[:, None]]
                scores[..., part] = _from_scatter(block, count)
                progress.advance(len(part) if more is None else 0)
        return scores


class _BGeChanges:
    def __init__(self, data: Dataset, cpds: Sequence[CPD]) -> None:
        self._data = data
        self._children = torch.tensor([cpd.node for cpd in cpds], device=data.device)
        self._parents = pad_sets([cpd.parents for cpd in cpds], len(data.nodes)).to(data.device)

    def __call__(self, experiments: NewRows, wanted: np.ndarray) -> torch.Tensor:
        changes = self._data.values.new_zeros(len(self._children), experiments[0][0].shape[1])
        for places, rows, values in by_free_rows(self._data, self._children, experiments, wanted):
            moments = rows.once("moments", partial(_Moments, rows))
            parent_set = self._children[places], self._parents[places]
            changes[places] = (moments.scores(*parent_set, values) - moments.scores(*parent_set)).T
        return changes

    def work(self, rows: int) -> float:
        return 600 * len(self._children) + rows * len(self._data.nodes) ** 2 / 4


class _JointBGe(JointScore):
    """The observed cells alone standardise a column, so that the prior is the same throughout."""

    def _centres_and_scales(self, counts: torch.Tensor) -> torch.Tensor:
        """[2, nodes + 1], in the units of the blocks' columns."""
        found = counts.new_tensor([[0], [1]]).repeat(1, len(self.coding.blocks) + 1)
        for node, block in self.coding.numbers.items():
            if (seen := (counts > 0) & ~self.missing[:, node]).any():
                own = Marginal.of(block.columns(self.values[seen, node])[:, 0], counts[seen])
                found[:, node] = counts.new_tensor([own.mean, own.scale])
        return found

    def prior_scatter(self, counts: torch.Tensor, columns: torch.Tensor) -> torch.Tensor:
        centres, scales = self._centres_and_scales(counts)[:, list(self.coding.numbers)]
        row = torch.nn.functional.pad(centres, (1, 0), value=1)
        return row.outer(row) + torch.nn.functional.pad(_PRIOR_SCATTER * scales**2, (1, 0)).diag()

    def coefficients(
        self, counts: torch.Tensor, children: torch.Tensor, sets: torch.Tensor, whole: bool
    ) -> torch.Tensor:
        rows, found = round(float(counts.sum())), counts.new_zeros(len(sets), 4)
        sizes = torch.isin(sets, torch.tensor(list(self.coding.numbers))).sum(1)
        constants = counts.new_tensor([0, *(_constant(p, rows) for p in range(sets.shape[1]))])
        log_scales = self._centres_and_scales(counts)[1].log()[sets].sum(1)
        found[:, JOINT] = -(rows + 2 + sizes).double() / 2
        found[:, CONSTANT] = constants.cumsum(0)[sizes] - 2 * found[:, JOINT] * log_scales
        return found


def _constant(parents: int, rows: int) -> float:
    freedom = 3 + parents
    return (
        math.lgamma((rows + freedom) / 2)
        - math.lgamma(freedom / 2)
        - (rows * math.log(math.pi) + math.log(rows + 1)) / 2
        + (freedom + parents) * math.log(_PRIOR_SCATTER) / 2
    )


def _from_scatter(scatter: torch.Tensor, rows: int) -> torch.Tensor:
    """Score posterior scatter matrices of (parents..., child)."""
    parents, factor = scatter.shape[-1] - 1, torch.linalg.cholesky(scatter)
    fit = (rows + 3 + parents) * factor[..., -1, -1].log() + half_logdet(factor[..., :-1, :-1])
    return _constant(parents, rows) - fit
