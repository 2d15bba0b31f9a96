"""Covariates with too many levels for a table are regressed out of the other columns instead.

Econometricians call that absorbing fixed effects.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from ...data.dataset import Dataset
from ...mechanisms.rows import Rows
from ...tensors import interpolate
from .coding import Block

# Every combination of categorical covariates is a stratum of each table. With more strata than
# this, or fewer rows in each, the cells are too sparse to show a link.
_MOST_STRATA, _ROWS_PER_STRATUM = 12, 50
# A numeric covariate enters by its value and by this many cosines of its rank, so that a smooth
# nonlinear effect is removed too.
_WAVES = 4


def absorbs(data: Dataset) -> bool:
    """Say whether the table's covariates are regressed out."""
    strata = math.prod(len(data.variables[column].states) or 1 for column in data.covariates)
    return strata > max(2, min(_MOST_STRATA, data.total / _ROWS_PER_STRATUM))


class CovariateRegression:
    """The least-squares regression of the nodes' `blocks` on the covariates, in some `rows`.

    If cells were `missing`, each block's regression uses only the rows in which its variable was
    observed. Calling it with codes of shape [variables, ..., rows] gives the fitted values, of
    shape [..., rows, columns].
    """

    def __init__(
        self, data: Dataset, rows: Rows, blocks: Mapping[int, Block], missing: torch.Tensor | None
    ) -> None:
        self._rows, self._covariates = data.all_rows, data.covariates
        design, weights = self._design(rows.values.T), rows.weights.cpu().numpy()
        solved, parts = {}, []
        for node, block in blocks.items():
            own = weights if missing is None else weights * ~missing[:, node].numpy()
            weighted = design.T.multiply(own)
            if (key := own.tobytes()) not in solved:
                values, axes = np.linalg.eigh((weighted @ design).toarray())
                kept = values > 1e-9 * values[-1]
                solved[key] = (axes[:, kept] / values[kept]) @ axes[:, kept].T, int(kept.sum())
            columns = block.columns(rows.values[:, node]).cpu().numpy()
            parts.append(solved[key][0] @ (weighted @ columns))
        self._coefficients = np.hstack(parts)
        rank = max(rank for _, rank in solved.values())
        self.worth = max(1, rows.total - rank + 1) / rows.total
        """The share of the rows' degrees of freedom that the regression leaves."""

    def __call__(self, codes: torch.Tensor) -> torch.Tensor:
        found = self._design(codes.flatten(1)) @ self._coefficients
        return torch.from_numpy(found).to(codes.device).view(*codes.shape[1:], -1)

    def _design(self, codes: torch.Tensor) -> Any:
        """Make the sparse [rows, terms] design from [variables, rows] codes."""
        from scipy import sparse

        parts = [sparse.csr_array(np.ones((codes.shape[1], 1)))]
        for column in self._covariates:
            variable, own = self._rows.variables[column], codes[column]
            if variable.labelled:
                identity = sparse.eye_array(len(variable.states), format="csr")
                parts.append(identity[own.long().cpu().numpy()])
            elif not (data := self._rows.marginal(column)).constant:
                angle = math.pi * interpolate(data.values, data.ranks, own.double())
                waves = [(j * angle).cos() for j in range(1, _WAVES + 1)]
                terms = torch.stack([data.standardised(own), *waves], 1)
                parts.append(sparse.csr_array(terms.cpu().numpy()))
        return sparse.hstack(parts, format="csr")
