"""Ridge regression with a sandwich covariance, on any number of rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch

from ...mechanisms.rows import Marginal
from ...mechanisms.terms import ColumnSource, design_matrix
from ...tensors import cholesky, groups

# At most this many values of a design matrix are built at once, to bound memory.
_CHUNK = 1 << 23
# Few designs are wider than this. A table that fits in one chunk at this width is taken whole,
# without counting its columns.
_MANY_COLUMNS = 1024
# An outcome is a rare event if less than this share of the rows differ from its commonest value.
# The covariance then gets the floor that `RidgeFit.of` describes.
_RARE = 0.15
# With few clusters, normal draws are widened to match Student's t at this quantile: the upper end
# of the default interval.
_MATCHED_QUANTILE = 0.95


class Design:
    """The design matrix of some terms on [rows, variables] codes, built in chunks of rows."""

    def __init__(self, terms: Sequence[ColumnSource], values: torch.Tensor) -> None:
        self._terms, self._values = terms, values

    def _matrix(self, rows: slice | torch.Tensor) -> torch.Tensor:
        values = self._values[rows]
        return design_matrix(self._terms, dict(enumerate(values.T.contiguous())), values[:, 0])

    @cached_property
    def _first(self) -> torch.Tensor:
        """The first chunk, which is cached. Only very long tables have another."""
        small = len(self._values) * _MANY_COLUMNS <= _CHUNK
        return self._matrix(slice(None if small else _CHUNK // len(self._matrix(slice(1)))))

    def chunks(self) -> Iterator[tuple[slice, torch.Tensor]]:
        """Yield each chunk's slice of the rows, and its [columns, rows] design matrix."""
        step = self._first.shape[1]
        yield slice(step), self._first
        for start in range(step, len(self._values), step):
            yield (rows := slice(start, start + step)), self._matrix(rows)

    def of_rows(self, rows: torch.Tensor) -> torch.Tensor:
        """Build the [..., columns] design of the rows at these positions."""
        return self._matrix(rows.flatten()).T.reshape(*rows.shape, -1)

    def gram(self, weights: torch.Tensor) -> torch.Tensor:
        """Compute X'WX, where X is the [rows, columns] design and W holds the row weights."""
        return sum(((x * weights[rows]) @ x.T for rows, x in self.chunks()), weights.new_zeros(()))

    def sums(self, weights: torch.Tensor) -> torch.Tensor:
        """Compute each column's weighted sum over the rows."""
        return sum((x @ weights[rows] for rows, x in self.chunks()), weights.new_zeros(()))

    def times(self, coefficients: torch.Tensor) -> torch.Tensor:
        """Compute each row's linear predictor."""
        return torch.cat([x.T @ coefficients for _, x in self.chunks()])


@dataclass(frozen=True, eq=False)
class RidgeFit:
    """A fitted ridge regression.

    Attributes:
        coefficients: the estimates.
        covariance: their sandwich covariance, which is robust to unequal variances.
        inverse: the inverse of the penalised Gram matrix. Times `variance`, it is the covariance
            that the estimates would have if all rows had the same residual variance.
        variance: the residual variance.
        free: the residual degrees of freedom.
    """

    coefficients: torch.Tensor
    covariance: torch.Tensor
    inverse: torch.Tensor
    variance: float
    free: float

    @classmethod
    def of(
        cls,
        design: Design,
        y: torch.Tensor,
        weights: torch.Tensor,
        penalties: torch.Tensor,
        clusters: torch.Tensor | None = None,
    ) -> RidgeFit:
        """Regress `y` on the design, with a weight for each row and a penalty for each column.

        In the sandwich, each row's squared residual is corrected for its leverage (HC2), and the
        common variance times that leverage is added. A group's variance is then as if the group
        held one more typical row.

        A small group may hold no case of a rare event, and so look certain. For a rare event, the
        covariance is therefore at least what it would be if every group had enough further typical
        rows to expect one case.

        If `clusters` numbers groups of rows, the sandwich goes by those.
        """
        inverse = torch.cholesky_inverse(cholesky(design.gram(weights) + torch.diag(penalties)))
        coefficients = inverse @ design.sums(weights * y)
        squares = (residuals := y - design.times(coefficients)).square()
        leverages = torch.cat([(inverse @ x * x).sum(0) for _, x in design.chunks()])
        free = max(1.0, float(weights @ (1 - leverages)))
        variance = float(squares @ weights) / free
        own = squares / (1 - leverages).clamp(min=1e-3) + variance * leverages
        ridge = variance * torch.diag(penalties)
        if clusters is None:
            meat = design.gram(weights * own) + ridge
        else:
            meat = _cluster_meat(design, residuals, weights, inverse, clusters)
            meat += design.gram(weights * variance * leverages) + ridge
        events = 1 - Marginal.of(y, weights).commonest_share
        if 0 < events < _RARE:
            pull = leverages / events
            meat = _larger(
                meat, design.gram(weights * (own + pull * variance) / (1 + pull)) + ridge
            )
        return cls(coefficients, inverse @ meat @ inverse, inverse, variance, free)

    @classmethod
    def pooled(cls, fits: Sequence[RidgeFit]) -> RidgeFit:
        """Pool the fits on several imputations of one table, by Rubin's rules."""
        coefficients = torch.stack([fit.coefficients for fit in fits])
        within = torch.stack([fit.covariance for fit in fits]).mean(0)
        covariance = within + (1 + 1 / len(fits)) * coefficients.T.cov()
        variance = sum(fit.variance for fit in fits) / len(fits)
        return cls(coefficients.mean(0), covariance, fits[-1].inverse, variance, fits[-1].free)

    def first(self, count: int) -> RidgeFit:
        """Keep the first `count` coefficients, with the others integrated out."""
        covariance, inverse = (own[:count, :count] for own in (self.covariance, self.inverse))
        return RidgeFit(self.coefficients[:count], covariance, inverse, self.variance, self.free)

    def draw(self, noise: torch.Tensor) -> torch.Tensor:
        """Turn standard normal [draws, columns] noise into draws of the coefficients."""
        values, axes = self._spectrum
        return self.coefficients + (noise * values.clamp(min=0).sqrt()) @ axes.T

    @cached_property
    def _spectrum(self) -> tuple[torch.Tensor, torch.Tensor]:
        return torch.linalg.eigh(self.covariance)


def _cluster_meat(
    design: Design,
    residuals: torch.Tensor,
    weights: torch.Tensor,
    inverse: torch.Tensor,
    clusters: torch.Tensor,
) -> torch.Tensor:
    """Sum the outer products of the clusters' scores, corrected for their leverage (CR2).

    Few clusters estimate a variance poorly, so the sum is scaled as Student's t requires. Its
    degrees of freedom follow from the effective number of clusters behind the first slope, which is
    small if few of them are treated.
    """
    from scipy.special import ndtri, stdtrit

    root, order = cholesky(inverse), clusters.argsort(stable=True)
    sizes = clusters[order].unique_consecutive(return_counts=True)[1]
    starts, meat, shares = sizes.cumsum(0) - sizes, torch.zeros_like(inverse), []
    for size, alike in groups(sizes):
        for part in alike.split(max(1, _CHUNK // (size * len(inverse)))):
            rows = order[starts[part, None] + torch.arange(size)]
            scaled = design.of_rows(rows) * weights[rows, None].sqrt()
            left, singular, right = torch.linalg.svd(scaled @ root, full_matrices=False)
            along = ((residuals * weights.sqrt())[rows][:, None] @ left)[:, 0]
            along *= singular / (1 - singular**2).clamp(min=1e-3).sqrt()
            scores = (along[:, None] @ right)[:, 0]
            meat += scores.T @ scores
            shares.append((scaled @ inverse[1]).square().sum(1))
    share = torch.cat(shares)
    free = max(1.0, float(share.sum() ** 2 / share.square().sum()) - 1)
    meat = torch.linalg.solve_triangular(root.T, meat, upper=True)
    meat = torch.linalg.solve_triangular(root.T, meat.T, upper=True)
    return (stdtrit(free, _MATCHED_QUANTILE) / ndtri(_MATCHED_QUANTILE)) ** 2 * meat


def _larger(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    """Take the larger of two covariances along each axis of their joint diagonalisation."""
    root = cholesky(first + second)
    whitened = torch.linalg.solve_triangular(root, first, upper=False)
    shares, axes = torch.linalg.eigh(torch.linalg.solve_triangular(root, whitened.T, upper=False))
    return (root @ axes * shares.maximum(1 - shares)) @ (root @ axes).T
