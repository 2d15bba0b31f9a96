"""The variables that the default score takes as labels."""

from __future__ import annotations

from dataclasses import dataclass

import torch

from ...mechanisms.rows import Rows

# A number with this share of its rows at one value counts as a label. A few rows would carry its
# variance, and a coincidence between two such numbers would look like a strong correlation.
_NEARLY_CONSTANT = 0.9
# A state can count as rare only if it is this many times rarer than an equal share would make it,
# so that balanced labels keep the BDeu prior even in small tables.
_TIMES_RARER = 5


@dataclass(frozen=True, eq=False)
class LabelBlock:
    """The states of a categorical variable, and the indicator columns that stand for them.

    `counts` says how often each state occurs. A nearly constant number has up to three states: its
    `usual` value, and the other values split at their `median`.
    """

    counts: torch.Tensor
    usual: float | None = None
    median: float = 0.0

    @classmethod
    def of(cls, rows: Rows, node: int) -> LabelBlock | None:
        """Make a variable's block, or give None if it should be coded as a number."""
        variable, data = rows.variables[node], rows.marginal(node)
        if not variable.ordered:
            return cls.of_states(rows, node)
        if len(data.values) > 2 and data.commonest_share < _NEARLY_CONSTANT:
            return None
        usual = data.values[data.counts.argmax()]
        rest = data.counts.where(data.values != usual, 0).cumsum(0)
        median = data.values[(rest < rest[-1] / 2).sum()]
        block = cls(data.counts.new_empty(3), float(usual), float(median))
        return cls(torch.bincount(block.codes(data.values), data.counts), block.usual, block.median)

    @classmethod
    def of_states(cls, rows: Rows, node: int) -> LabelBlock:
        data = rows.marginal(node)
        return cls(
            torch.bincount(data.values.long(), data.counts, len(rows.variables[node].states))
        )

    @classmethod
    def single(cls, device: torch.device) -> LabelBlock:
        """Make the block of a constant, which has one state and no columns."""
        return cls(torch.ones(1, dtype=torch.float64, device=device), usual=0.0)

    def codes(self, values: torch.Tensor) -> torch.Tensor:
        if self.usual is None:
            return values.int()
        return ((values != self.usual) * (1 + (values > self.median))).clamp(
            max=len(self.counts) - 1
        )

    @property
    def width(self) -> int:
        return int((self.counts > 0).sum()) - 1

    def columns(self, values: torch.Tensor) -> torch.Tensor:
        """Make standardised indicators of all states that occur but the first, as [..., width]."""
        states = self.counts.nonzero()[1:, 0]
        shares = self.counts[states] / self.counts.sum()
        return ((self.codes(values)[..., None] == states).double() - shares) / (
            shares * (1 - shares)
        ).sqrt()

    @property
    def uneven_shares(self) -> torch.Tensor | None:
        """The states' smoothed frequencies if half of them or more are rare, and otherwise None.

        They replace equal shares of the prior mass. Those would be so far off that any parent which
        thins them out is rewarded, and unrelated rare events would be linked. That sets in at
        counts below the order of the square root of the number of rows.
        """
        total, states = float(self.counts.sum()), len(self.counts)
        rare = self.counts < min(total**0.5 / 2, total / states / _TIMES_RARER)
        return (self.counts + 1) / (total + states) if 2 * rare.sum() >= states else None
