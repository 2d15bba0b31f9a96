"""The default score beside covariates with too many levels to stand in its tables."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from ...data.dataset import Dataset
from ...mechanisms.rows import Marginal, Rows
from ...tensors import interpolate
from ...variables.codes import as_numbers
from ..coding import Coding
from .blocks import Blocks
from .labels import LabelBlock

# A table is split by every combination of labelled covariates. Beyond so many, or with fewer rows
# in each, its cells are too sparse to show a link.
_MOST_STRATA, _ROWS_PER_STRATUM = 12, 50
# A number that is taken out bends along so many cosines of its rank.
_WAVES = 4


def absorbs(data: Dataset) -> bool:
    covariates = [v for v in data.context.covariates if v.labelled]
    strata = math.prod(len(variable.states) for variable in covariates)
    return strata > max(2, min(_MOST_STRATA, data.total / _ROWS_PER_STRATUM))


class AbsorbedBlocks(Blocks):
    """Every variable is its columns, less their regression on the covariates. No table is left.

    A variable's regression uses only the rows that show it, if some cells were `missing`.
    """

    def __init__(self, data: Dataset, rows: Rows, missing: torch.Tensor | None = None) -> None:
        super().__init__(data, rows)
        self.all_blocks = dict(sorted(self._blocks.items()))
        self._lay_out({}, self.all_blocks)
        self._covariates, self._whole = data.context.covariates, data.merged.with_covariates.values
        self._marginals = [
            Marginal.of(as_numbers(variable, codes), data.merged.counts)
            for variable, codes in zip(self._covariates, self._whole.T[self.nodes :], strict=True)
        ]
        self._missing = missing

    @classmethod
    def of(cls, data: Dataset, rows: Rows) -> Blocks:
        return rows.once("absorbed", lambda: cls(data, rows))

    def coding(self, covariates: tuple[int, ...] = ()) -> Coding:
        empty = {v: LabelBlock.single() for v, block in self.all_blocks.items() if not block.width}
        numbers = {v: block for v, block in self.all_blocks.items() if block.width}
        own = replace(super().coding(), labels=empty, numbers=numbers, shares={})
        return replace(own, offsets=self.offsets, worth=self.worth)

    def _design(self, codes: torch.Tensor) -> Any:
        """Sparse [rows, terms], from [variables, rows] codes."""
        from scipy import sparse

        parts = [sparse.csr_array(np.ones((codes.shape[1], 1)))]
        for variable, data, own in zip(
            self._covariates, self._marginals, codes[self.nodes :], strict=True
        ):
            if variable.labelled:
                parts.append(
                    sparse.eye_array(len(variable.states), format="csr")[own.long().cpu().numpy()]
                )
            elif not data.constant:
                angle = math.pi * interpolate(data.values, data.ranks, own.double())
                waves = [(j * angle).cos() for j in range(1, _WAVES + 1)]
                parts.append(
                    sparse.csr_array(torch.stack([data.standardised(own), *waves], 1).cpu().numpy())
                )
        return sparse.hstack(parts, format="csr")

    @cached_property
    def _regression(self) -> tuple[np.ndarray, int]:
        """The [terms, columns] coefficients, and how many terms the rows can tell apart."""
        design, weights, solved, parts = (
            self._design(self._whole.T),
            self.rows.weights.cpu().numpy(),
            {},
            [],
        )
        for node, block in self.all_blocks.items():
            own = weights if self._missing is None else weights * ~self._missing[:, node].numpy()
            weighted = design.T.multiply(own)
            if (key := own.tobytes()) not in solved:
                values, axes = np.linalg.eigh((weighted @ design).toarray())
                kept = values > 1e-9 * values[-1]
                solved[key] = (axes[:, kept] / values[kept]) @ axes[:, kept].T, int(kept.sum())
            parts.append(
                solved[key][0] @ (weighted @ block.columns(self._whole[:, node]).cpu().numpy())
            )
        return np.hstack(parts), max(rank for _, rank in solved.values())

    def offsets(self, codes: torch.Tensor) -> torch.Tensor:
        """[..., rows, columns], from [variables, ..., rows] codes that include the covariates'."""
        found = self._design(codes.flatten(1)) @ self._regression[0]
        return torch.from_numpy(found).to(codes.device).view(*codes.shape[1:], -1)

    @property
    def worth(self) -> float:
        return max(1, self.rows.total - self._regression[1] + 1) / self.rows.total

    def _codes(self, rows: torch.Tensor) -> torch.Tensor:
        return self._whole[rows].T

    def _columns(self, codes: torch.Tensor) -> torch.Tensor:
        return super()._columns(codes) - self.offsets(codes)
