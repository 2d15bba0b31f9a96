"""The base classes of the methods of inference and of their results."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
import torch

from ..checks import ConvergenceWarning
from ..graph.draws import GraphDraws
from ..space.constraints import Constraints
from ..space.problem import Problem


@dataclass(frozen=True, eq=False, kw_only=True)
class Result:
    """The graphs that a method drew, with their `scores`.

    `space` has the parent sets that they were drawn from, and `doubts` the reasons why the run has
    not converged. Under cautious directions, `places` has the order that each graph was drawn in,
    as int16 [graphs, nodes]. A method's own subclass adds its diagnostics.
    """

    draws: GraphDraws
    scores: torch.Tensor
    space: Constraints
    doubts: tuple[str, ...] = ()
    interrupted: bool = False
    pruning_bound: float = 0.0
    shift_chances: torch.Tensor | None = None
    places: torch.Tensor | None = None

    def concluded(self, problem: Problem) -> Self:
        """Add the problem's own doubts, and the probabilities of shifts.

        Those are [parent sets, conditions], and are read here while the problem has them at hand.
        """
        chances = problem.shift_chances(self.draws)
        return replace(self.doubting(*problem.doubts), shift_chances=chances)

    @property
    def of_method(self) -> Result:
        """The result of the method itself, without a second stage for cautious directions."""
        return self

    def edge_probs(self) -> torch.Tensor:
        """Give the probability of each edge, as [parent, child]."""
        return self.draws.edge_probs()

    def edge_errors(self) -> torch.Tensor:
        """Give the standard errors of `edge_probs`."""
        probs = self.edge_probs()
        return (probs * (1 - probs) / len(self.draws)).sqrt()

    @property
    def chains(self) -> int:
        """How many sequences the draws form. Independent draws are one."""
        return 1

    def notes(self) -> list[str]:
        """List what a reader of the posterior should know about how it was made."""
        return []

    def verdict(self) -> list[str]:
        return ["NOT CONVERGED: " + "; ".join(self.doubts) + "."] if self.doubts else []

    def details(self) -> list[str]:
        """Give the lines of diagnostics for a summary."""
        quantiles = np.quantile(self.scores.numpy(), [0, 0.05, 0.5, 0.95, 1])
        lines = ["Score (min, 5%, median, 95%, max): " + ", ".join(f"{q:.1f}" for q in quantiles)]
        if self.pruning_bound:
            lines.append(f"Pruning changed no probability by more than {self.pruning_bound:.4f}")
        return lines + self.method_details()

    def method_details(self) -> list[str]:
        """Give the lines of `details` that are particular to the method."""
        return []

    def doubting(self, *doubts: str) -> Self:
        return replace(self, doubts=self.doubts + doubts)

    def stopped_by(self, cause: str, interrupted: bool = False) -> Self:
        return replace(self.doubting(f"the run was ended by {cause}"), interrupted=interrupted)


@dataclass(frozen=True)
class Extension:
    """What `extend` was asked for: so many more `draws` or else a `precision`, within limits."""

    draws: int | None = None
    precision: float | None = None
    max_sweeps: int | None = None
    time_limit: float | None = None


class Method(ABC):
    """A method that infers graphs for a problem. `name` stands for it in `learn` and in files."""

    name: ClassVar[str]
    title: ClassVar[str]

    @abstractmethod
    def run(self, problem: Problem, seed: int) -> Result: ...

    def extended(
        self, problem: Problem, seed: int, result: Result, more: Extension
    ) -> tuple[Method, Result]:
        """Go on from a result of this method. Also give the method that describes the new one."""
        raise ValueError(
            f"A posterior from method={self.name!r} has no sampling error that a longer run would "
            "reduce, so it cannot be extended. For more draws, learn again and ask for them."
        )

    def drawing(self, count: int) -> Method | None:
        """Set this method to make `count` posterior draws, or return None if it cannot."""
        return None


def not_converged(doubts: tuple[str, ...]) -> ConvergenceWarning:
    """Build the warning for a result that has doubts."""
    return ConvergenceWarning(
        f"The run has not converged, so its edge probabilities may be wrong: {'; '.join(doubts)}. "
        "Leave the ladder, warm-up and draws to the defaults, raise `effort`, go on with "
        "pyro_bnstruct.extend, or use method='exact' on up to 20 variables without missing cells."
    )
