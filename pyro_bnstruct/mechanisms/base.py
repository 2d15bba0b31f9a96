"""The protocol of a mechanism."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar

import torch

from .cpd import CPD
from .rows import Rows

TablePrior = Callable[[Rows, tuple[int, ...]], torch.Tensor | float]
"""The Dirichlet concentration of the cells of a table over (parents..., node)."""

# A mechanism must beat all plainer ones by this many nats, so that chance seldom picks it.
_MARGIN = 2.0


class Mechanism(ABC):
    """One kind of model of `node`, on the rows in which that node was not set."""

    name: ClassVar[str]
    site_dtype: ClassVar[torch.dtype] = torch.float64
    """The type of the values at the node's Pyro site."""

    def __init__(self, rows: Rows, node: int, table_prior: TablePrior) -> None:
        self.rows, self.node, self.table_prior = rows, node, table_prior
        self.variable = rows.variables[node]

    @abstractmethod
    def suits(self, parents: tuple[int, ...]) -> bool:
        """Whether it can produce these rows and is worth a fit. A family's only mechanism is
        fitted without being asked.
        """

    @abstractmethod
    def fit(self, parents: tuple[int, ...]) -> CPD:
        """The posterior of its parameters, with the marginal likelihood of the node's values."""


def best_fit(mechanisms: Sequence[Mechanism], parents: tuple[int, ...]) -> CPD:
    """The fit that the evidence chooses among mechanisms listed from the plainest on."""
    suitable = mechanisms if len(mechanisms) == 1 else [m for m in mechanisms if m.suits(parents)]
    best, *others = (mechanism.fit(parents) for mechanism in suitable)
    for cpd in others:
        if cpd.log_marginal > best.log_marginal + _MARGIN:
            best = cpd
    return best
