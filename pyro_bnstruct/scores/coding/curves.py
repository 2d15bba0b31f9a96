"""The block of a numeric variable: its value on its scale, and any nonlinear terms.

The value on the scale is called its "score", as in "normal score". The nonlinear terms, or
"curves", are functions of its rank. A curve is kept if another variable is seen to depend on it.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch

from .scales import Scale

# The candidate curves, likeliest first, are the square of the normal score and cos(j * pi * rank)
# for these frequencies j. Frequency 1 does not lead, because it is nearly the score itself.
_PARABOLA = 0
_WAVES = (_PARABOLA, 2, 3, 1, 4, 5, 6, 7, 8)
# A curve is admitted if its t^2 / 2 exceeds the first number. Chance passes that for about one
# number in 70, in a table of ten. With more tested columns than the second, the threshold rises
# with their logarithm, as in a Bonferroni correction.
_ADMITS_AT, _USUAL_COLUMNS = 7.0, 20
# This ridge keeps a near copy of a variable from hiding the curve that both follow.
_RIDGE = 0.05
# With fewer rows for each column, partial correlations are too noisy, and plain ones are tested.
_ROWS_PER_COLUMN = 3
# A curve with less residual variance than this only repeats the columns that the block has.
_NOTHING_NEW = 1e-6


@dataclass(frozen=True, eq=False)
class NumberBlock:
    """The columns that stand for one numeric variable.

    The matrix `mixing` turns (1, score, the curves that `waves` lists) into columns that
    are orthonormal on the rows that the block was made from.
    """

    scale: Scale
    waves: tuple[int, ...]
    mixing: torch.Tensor

    @property
    def width(self) -> int:
        return self.mixing.shape[1]

    def columns(self, codes: torch.Tensor) -> torch.Tensor:
        """Turn codes of any shape into columns of shape [..., width]."""
        return _features(self.scale, self.waves, codes) @ self.mixing


def _features(scale: Scale, waves: tuple[int, ...], codes: torch.Tensor) -> torch.Tensor:
    score = scale.score(codes)
    rank = scale.rank(codes) if waves else score
    return torch.stack([torch.ones_like(score), score, *(_curve(rank, j) for j in waves)], -1)


def _curve(rank: torch.Tensor, frequency: int) -> torch.Tensor:
    if frequency == _PARABOLA:
        return torch.special.ndtri(rank).square()
    return (frequency * math.pi * rank).cos()


def straight_block(scale: Scale, codes: torch.Tensor, shares: torch.Tensor) -> NumberBlock:
    """Make a block of the standardised score alone. The row weights `shares` sum to 1."""
    score = scale.score(codes)
    mean = score @ shares
    deviation = ((score - mean).square() @ shares).sqrt()
    return NumberBlock(scale, (), torch.stack([-mean, torch.ones_like(mean)])[:, None] / deviation)


def given_the_others(columns: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """Replace each of the [rows, columns] values by its residual given the others."""
    if weights.sum() < _ROWS_PER_COLUMN * (count := columns.shape[1]):
        return columns
    covariance = (columns.T * (weights / weights.sum())) @ columns
    precision = (covariance + _RIDGE * torch.eye(count).to(columns)).inverse()
    return columns @ (precision / precision.diagonal())


class CurveScreen:
    """A test of one variable's curves against the linear columns of all variables at once.

    `straight` holds those columns, with the shape [rows, columns]. Only the ones marked as `tested`
    can admit a curve. `caution` multiplies the evidence that a curve needs. A curve is tested
    against the columns' `residuals`.
    """

    def __init__(
        self,
        straight: torch.Tensor,
        tested: torch.Tensor,
        weights: torch.Tensor,
        caution: float,
        strata: torch.Tensor | None,
        residuals: Callable[[torch.Tensor, torch.Tensor], torch.Tensor],
    ) -> None:
        self._weights, self._shares, self._strata = weights, weights / weights.sum(), strata
        self._straight = straight = self._within(straight)
        self._partial, count = residuals(straight, weights)[:, tested], int(tested.sum())
        self._squares = self._partial.square()
        self._threshold = 2 * caution * (_ADMITS_AT + math.log(max(1, count / _USUAL_COLUMNS)))

    def _within(self, columns: torch.Tensor, line: torch.Tensor | None = None) -> torch.Tensor:
        """Subtract each stratum's mean from the columns, or its regression on `line`.

        Means or slopes that differ between strata would otherwise be mistaken for curves.
        """
        if self._strata is None:
            return columns
        line = torch.ones_like(self._weights) if line is None else line
        squares = torch.bincount(self._strata, self._weights * line**2).clamp(min=1e-12)[:, None]
        sums = columns.new_zeros(len(squares), columns.shape[1])
        sums.index_add_(0, self._strata, columns * (self._weights * line)[:, None])
        return columns - (sums / squares)[self._strata] * line[:, None]

    def curved(
        self,
        block: NumberBlock,
        codes: torch.Tensor,
        own: int,
        granted: tuple[int, ...],
        design_effect: float,
    ) -> NumberBlock:
        """Add curves to a linear block by forward selection.

        `own` is the position of the block's column among the linear ones. The frequencies in
        `granted` are admitted without a test. The others' evidence is divided by `design_effect`.
        """
        features = _features(block.scale, _WAVES, codes)
        gram, identity = (
            (features.T * self._shares) @ features,
            torch.eye(features.shape[1]).to(features),
        )
        basis = torch.cat([identity[:, :1], identity[:, :2] @ block.mixing], 1)
        used, untried = [0, 1], list(range(2, len(gram)))
        while untried:
            curves = identity[:, untried] - basis @ (basis.T @ gram[:, untried])
            variances = (curves * (gram @ curves)).sum(0)
            strengths = self._strengths(features @ curves, own)
            passing = strengths > design_effect * self._threshold
            passing |= passing.new_tensor([_WAVES[i - 2] in granted for i in untried])
            passing &= variances > _NOTHING_NEW
            if not passing.any():
                break
            first = int(passing.int().argmax())
            basis = torch.cat([basis, curves[:, first, None] / variances[first].sqrt()], 1)
            used, untried = [*used, untried[first]], untried[first + 1 :]
        return NumberBlock(block.scale, tuple(_WAVES[i - 2] for i in used[2:]), basis[used, 1:])

    def _strengths(self, curves: torch.Tensor, own: int) -> torch.Tensor:
        """Give each curve's largest t^2 against the tested columns of other variables.

        The variance is heteroscedasticity-robust: it comes from the same products as the
        covariance, so that a few extreme rows cannot pass the test.
        """
        curves = self._within(self._within(curves), self._straight[:, own]).T.contiguous()
        weighted = curves * self._weights
        squares = (weighted @ self._partial).square() / ((weighted * curves) @ self._squares)
        squares[:, own] = 0
        return squares.nan_to_num(0).amax(1)
