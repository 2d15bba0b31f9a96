"""A number's block: its score, and the curves that another variable is seen to follow."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch

from .scales import Scale

# Candidates are cos(j pi rank) for these j, likeliest first: the first is nearly the score itself.
_WAVES = (2, 3, 1, 4, 5, 6, 7, 8)
# The t^2 / 2 that admits a curve. Chance passes it for about one number in 200, in a table of
# ten. It rises with the logarithm of the tests from twice that size on.
_ADMITS_AT, _USUAL_COLUMNS = 7.0, 20
# Real curves mostly show in one of the slowest waves. A faster one alone needs this share more.
_SLOWEST_FEW, _LONE_RIPPLE = 3, 0.5
# A near copy of a variable must not hide the curve that both follow.
_RIDGE = 0.05
# With fewer rows for each column, the variables are tried one by one.
_ROWS_PER_COLUMN = 3
_NOTHING_NEW = 1e-6


@dataclass(frozen=True, eq=False)
class NumberBlock:
    """`mixing` turns (1, score, the cosines of `waves`) into columns that are orthonormal on the
    rows that it was made from.
    """

    scale: Scale
    waves: tuple[int, ...]
    mixing: torch.Tensor

    @property
    def width(self) -> int:
        return self.mixing.shape[1]

    def columns(self, codes: torch.Tensor) -> torch.Tensor:
        """[..., width]."""
        return _features(self.scale, self.waves, codes) @ self.mixing


def _features(scale: Scale, waves: tuple[int, ...], codes: torch.Tensor) -> torch.Tensor:
    score = scale.score(codes)
    angle = math.pi * scale.rank(codes) if waves else score
    return torch.stack([torch.ones_like(score), score, *((j * angle).cos() for j in waves)], -1)


def straight_block(scale: Scale, codes: torch.Tensor, shares: torch.Tensor) -> NumberBlock:
    """The standardised score alone. `shares` weighs the rows, and sums to 1."""
    score = scale.score(codes)
    mean = score @ shares
    deviation = ((score - mean).square() @ shares).sqrt()
    return NumberBlock(scale, (), torch.stack([-mean, torch.ones_like(mean)])[:, None] / deviation)


class CurveScreen:
    """Tests curves against the [rows, columns] `straight` columns of all variables at once.

    Only the `tested` columns can admit a curve. `caution` multiplies the evidence that it needs.
    """

    def __init__(
        self,
        straight: torch.Tensor,
        tested: torch.Tensor,
        weights: torch.Tensor,
        caution: float,
        strata: torch.Tensor | None,
    ) -> None:
        self._weights, self._shares, self._strata = weights, weights / weights.sum(), strata
        self._straight = straight = self._within(straight)
        count = straight.shape[1]
        # Each column, less what the others explain of it.
        self._partial = straight
        if weights.sum() >= _ROWS_PER_COLUMN * count:
            covariance = (straight.T * self._shares) @ straight
            self._partial = (
                straight @ (covariance + _RIDGE * torch.eye(count).to(straight)).inverse()
            )
        self._partial, count = self._partial[:, tested], int(tested.sum())
        self._squares = self._partial.square()
        self._threshold = 2 * caution * (_ADMITS_AT + math.log(max(1, count / _USUAL_COLUMNS)))

    def _within(self, columns: torch.Tensor, line: torch.Tensor | None = None) -> torch.Tensor:
        """Less each stratum's mean, or its slope on a `line`: those that differ pass for curves."""
        if self._strata is None:
            return columns
        line = torch.ones_like(self._weights) if line is None else line
        squares = torch.bincount(self._strata, self._weights * line**2).clamp(min=1e-12)[:, None]
        sums = columns.new_zeros(len(squares), columns.shape[1])
        sums.index_add_(0, self._strata, columns * (self._weights * line)[:, None])
        return columns - (sums / squares)[self._strata] * line[:, None]

    def curved(
        self, block: NumberBlock, codes: torch.Tensor, own: int, granted: tuple[int, ...]
    ) -> NumberBlock:
        """A straight block, whose column is `own`, with the curves that pass or are `granted`."""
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
            lone = [len(used) == 2 and _WAVES[i - 2] > _SLOWEST_FEW for i in untried]
            needed = self._threshold * (1 + _LONE_RIPPLE * gram.new_tensor(lone))
            passing = self._strengths(features @ curves, own) > needed
            passing |= passing.new_tensor([_WAVES[i - 2] in granted for i in untried])
            passing &= variances > _NOTHING_NEW
            if not passing.any():
                break
            first = int(passing.int().argmax())
            basis = torch.cat([basis, curves[:, first, None] / variances[first].sqrt()], 1)
            used, untried = [*used, untried[first]], untried[first + 1 :]
        return NumberBlock(block.scale, tuple(_WAVES[i - 2] for i in used[2:]), basis[used, 1:])

    def _strengths(self, curves: torch.Tensor, own: int) -> torch.Tensor:
        """Each curve's largest t^2. Its variance comes from the same products, so that a few
        extreme rows cannot pass.
        """
        curves = self._within(self._within(curves), self._straight[:, own]).T.contiguous()
        weighted = curves * self._weights
        squares = (weighted @ self._partial).square() / ((weighted * curves) @ self._squares)
        squares[:, own] = 0
        return squares.nan_to_num(0).amax(1)
