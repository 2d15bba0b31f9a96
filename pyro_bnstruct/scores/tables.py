"""The Bayesian Dirichlet scores of categorical data: BDeu and K2."""

from __future__ import annotations

from dataclasses import dataclass

import torch

from ..checks import listing, real_number
from ..data.dataset import Dataset
from ..mechanisms.cpd import CPD
from ..mechanisms.registry import takes_table
from ..mechanisms.table import Table
from .coding.coding import Coding
from .sets import SetScore


class DirichletScore(SetScore):
    """The marginal likelihood of contingency tables. It ignores any order of the states."""

    def check(self, data: Dataset) -> None:
        varying = (v for i, v in enumerate(data.variables) if i not in data.all_modelled.constant)
        if numbers := [variable.name for variable in varying if not variable.labelled]:
            raise ValueError(
                f"{type(self).__name__} scores categorical data, unlike the columns "
                f"{listing(numbers, 10)}. Use the default score, or change `families`."
            )

    def fit(self, data: Dataset, node: int, parents: tuple[int, ...]) -> CPD:
        """Fit the table that was scored, even for ordered states, so that queries use it too."""
        if takes_table(data.variables[node], (data.variables[p] for p in parents)):
            return Table(data.own_rows(node), node, self.table_prior).fit(parents)
        return super().fit(data, node, parents)


@dataclass(frozen=True)
class BDeu(DirichletScore):
    """The Bayesian Dirichlet equivalent uniform score, for categorical columns.

    It is the marginal likelihood under a Dirichlet prior that spreads `ess` evenly over the cells
    of each table. Markov equivalent graphs tie.

    Args:
        ess: the equivalent sample size, which is the number of rows that the prior is worth.

    Example:
        >>> data = pd.DataFrame({"smoke": list("nnnyy") * 20, "cough": list("nnyyy") * 20})
        >>> posterior = bns.learn(data, score=bns.BDeu(ess=10), method="exact", seed=0)
    """

    ess: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "ess", real_number("ess", self.ess))

    def ties(self, data: Dataset) -> bool:
        return True

    def cell_prior(self, states: int, configurations: int) -> float:
        return self.ess / (states * configurations)

    def table_mass(self, coding: Coding, families: torch.Tensor) -> torch.Tensor:
        return torch.full_like(families[:, 0], self.ess, dtype=torch.float64)


@dataclass(frozen=True)
class K2(DirichletScore):
    """Cooper and Herskovits's K2 score, for categorical columns.

    It is the marginal likelihood under a Dirichlet prior of 1 in every cell. Markov equivalent
    graphs need not tie.

    Example:
        >>> data = pd.DataFrame({"smoke": list("nnnyy") * 20, "cough": list("nnyyy") * 20})
        >>> posterior = bns.learn(data, score=bns.K2(), method="exact", seed=0)
    """

    def cell_prior(self, states: int, configurations: int) -> float:
        return 1.0

    def table_mass(self, coding: Coding, families: torch.Tensor) -> torch.Tensor:
        return coding.states[families.int()].prod(1)
