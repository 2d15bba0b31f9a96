"""The result of both stages."""

from __future__ import annotations

from dataclasses import dataclass

import torch

from ..exact.method import ExactResult
from ..mcmc.precision import EdgePrecision
from ..mcmc.result import ChainResult
from ..result import Result


@dataclass(frozen=True, eq=False, kw_only=True)
class CautiousResult(Result):
    """Graphs with cautious directions, whose edges `precision` describes.

    `beneath` is the method's own result. Under MCMC it has the chains that supplied the orders or,
    with missing cells, the completed tables. Under exact inference it has the textbook evidence.
    """

    beneath: Result
    precision: EdgePrecision

    @property
    def of_method(self) -> Result:
        return self.beneath

    def edge_probs(self) -> torch.Tensor:
        return self.precision.probs

    def edge_errors(self) -> torch.Tensor:
        return self.precision.se

    @property
    def chains(self) -> int:
        return min(self.draws.ladders, len(self.draws)) if self.beneath.chains > 1 else 1

    def notes(self) -> list[str]:
        if not isinstance(self.beneath, ExactResult):
            return self.beneath.notes()
        return [f"`log_evidence` may be too low: {doubt}." for doubt in self.beneath.doubts]

    def verdict(self) -> list[str]:
        return super().verdict() or ["Converged."] * isinstance(self.beneath, ChainResult)

    def method_details(self) -> list[str]:
        return self.beneath.method_details()
