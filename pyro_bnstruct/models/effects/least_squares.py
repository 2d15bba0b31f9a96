"""Ridge regression with a sandwich covariance, on any number of rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch

from ...mechanisms.rows import Marginal
from ...mechanisms.terms import ColumnSource, design_matrix
from ...tensors import cholesky

# The values of a design that are held at once.
_CHUNK = 1 << 23
# Few designs are wider, so the columns of a short table need not be counted.
_MANY_COLUMNS = 1024
# An outcome is a rare event if less than this share of the rows differ from its usual value.
_RARE = 0.15


class Design:
    """The columns that some terms make of [rows, variables] codes, in chunks of rows."""

    def __init__(self, terms: Sequence[ColumnSource], values: torch.Tensor) -> None:
        self._terms, self._values = terms, values

    def _matrix(self, rows: slice) -> torch.Tensor:
        values = self._values[rows]
        return design_matrix(self._terms, dict(enumerate(values.T.contiguous())), values[:, 0])

    @cached_property
    def _first(self) -> torch.Tensor:
        """The first chunk is kept. For all but very long tables, it is the only one."""
        small = len(self._values) * _MANY_COLUMNS <= _CHUNK
        return self._matrix(slice(None if small else _CHUNK // len(self._matrix(slice(1)))))

    def chunks(self) -> Iterator[tuple[slice, torch.Tensor]]:
        """Yield some rows' places, and their [columns, rows] design."""
        step = self._first.shape[1]
        yield slice(step), self._first
        for start in range(step, len(self._values), step):
            yield (rows := slice(start, start + step)), self._matrix(rows)

    def gram(self, weights: torch.Tensor) -> torch.Tensor:
        return sum(((x * weights[rows]) @ x.T for rows, x in self.chunks()), weights.new_zeros(()))

    def sums(self, weights: torch.Tensor) -> torch.Tensor:
        return sum((x @ weights[rows] for rows, x in self.chunks()), weights.new_zeros(()))

    def times(self, coefficients: torch.Tensor) -> torch.Tensor:
        return torch.cat([x.T @ coefficients for _, x in self.chunks()])


@dataclass(frozen=True, eq=False)
class RidgeFit:
    """The `coefficients` have the robust `covariance`. If all rows had the residual `variance`,
    they would have that times the `inverse` of the penalised Gram matrix. The residuals have `free`
    degrees of freedom.
    """

    coefficients: torch.Tensor
    covariance: torch.Tensor
    inverse: torch.Tensor
    variance: float
    free: float

    @classmethod
    def of(
        cls, design: Design, y: torch.Tensor, weights: torch.Tensor, penalties: torch.Tensor
    ) -> RidgeFit:
        """Each row's squared residual is corrected for its leverage (HC2), and gains the common
        variance times that leverage. So a group's variance is as if it held one typical row more.

        A small group may hold none of a rare event, and look certain. So the covariance is then at
        least what it would be if every group had the further rows that hold one.
        """
        inverse = torch.cholesky_inverse(cholesky(design.gram(weights) + torch.diag(penalties)))
        coefficients = inverse @ design.sums(weights * y)
        squares = (y - design.times(coefficients)).square()
        leverages = torch.cat([(inverse @ x * x).sum(0) for _, x in design.chunks()])
        free = max(1.0, float(weights @ (1 - leverages)))
        variance = float(squares @ weights) / free
        own = squares / (1 - leverages).clamp(min=1e-3) + variance * leverages
        ridge = variance * torch.diag(penalties)
        meat = design.gram(weights * own) + ridge
        events = 1 - Marginal.of(y, weights).commonest_share
        if 0 < events < _RARE:
            pull = leverages / events
            meat = _larger(
                meat, design.gram(weights * (own + pull * variance) / (1 + pull)) + ridge
            )
        return cls(coefficients, inverse @ meat @ inverse, inverse, variance, free)

    @classmethod
    def pooled(cls, fits: Sequence[RidgeFit]) -> RidgeFit:
        """The fits on several completions of one table, by Rubin's rules."""
        coefficients = torch.stack([fit.coefficients for fit in fits])
        within = torch.stack([fit.covariance for fit in fits]).mean(0)
        covariance = within + (1 + 1 / len(fits)) * coefficients.T.cov()
        variance = sum(fit.variance for fit in fits) / len(fits)
        return cls(coefficients.mean(0), covariance, fits[-1].inverse, variance, fits[-1].free)

    def draw(self, noise: torch.Tensor) -> torch.Tensor:
        """[draws, columns] coefficients, from standard normal noise of that shape."""
        values, axes = self._spectrum
        return self.coefficients + (noise * values.clamp(min=0).sqrt()) @ axes.T

    @cached_property
    def _spectrum(self) -> tuple[torch.Tensor, torch.Tensor]:
        return torch.linalg.eigh(self.covariance)


def _larger(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    """The larger of two covariance matrices along each of the axes that they share."""
    root = cholesky(first + second)
    whitened = torch.linalg.solve_triangular(root, first, upper=False)
    shares, axes = torch.linalg.eigh(torch.linalg.solve_triangular(root, whitened.T, upper=False))
    return (root @ axes * shares.maximum(1 - shares)) @ (root @ axes).T
