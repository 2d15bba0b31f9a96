"""The result of both stages."""

from __future__ import annotations

from dataclasses import dataclass

import torch

from ..mcmc.precision import EdgePrecision
from ..result import Result


@dataclass(frozen=True, eq=False, kw_only=True)
class CautiousResult(Result):
    """Graphs with cautious directions, and the `textbook` result that supplied their links.

    `precision` describes the edges of the second stage, and `sweeps` counts those of its chains. It
    is 0 if its graphs were drawn exactly.
    """

    textbook: Result
    precision: EdgePrecision
    sweeps: int

    @property
    def first_stage(self) -> Result:
        return self.textbook

    def edge_probs(self) -> torch.Tensor:
        return self.precision.probs

    def edge_errors(self) -> torch.Tensor:
        """Give the larger standard error of the two stages."""
        return self.precision.se.maximum(self.textbook.edge_errors())

    @property
    def chains(self) -> int:
        return min(self.draws.ladders, len(self.draws)) if self.textbook.chains > 1 else 1

    def notes(self) -> list[str]:
        return self.textbook.notes()

    def verdict(self) -> list[str]:
        return super().verdict() or self.textbook.verdict()

    def details(self) -> list[str]:
        how = f"{self.sweeps:,} sweeps" if self.sweeps else "Independent draws"
        return [
            "First stage, for the links:",
            *(f"  {line}" for line in self.textbook.details()),
            "Second stage, for the directions:",
            f"  {how}; largest standard error {self.precision.largest_se:.4f}, "
            f"largest R-hat {self.precision.largest_r_hat:.3f}",
        ]
