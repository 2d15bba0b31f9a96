"""The interface of a mechanism, and the choice among mechanisms by their evidence."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar

import torch

from .cpd import CPD
from .rows import Rows

TablePrior = Callable[[Rows, tuple[int, ...]], torch.Tensor | float]
"""A function that gives the Dirichlet concentrations of a table over (parents..., node)."""

# A mechanism must beat the leader among the plainer ones by this many nats of evidence, so that
# chance seldom picks it.
_MARGIN = 2.0
# This many rows tell a numeric column's distributions apart. A table with over twice as many is
# subsampled for the choice, and only the winner is fitted on all rows.
ROWS_TO_CHOOSE = 5000


class Mechanism(ABC):
    """One kind of model of `node`, on the rows in which that node was not set."""

    name: ClassVar[str]
    site_dtype: ClassVar[torch.dtype] = torch.float64
    """The type of the values at the node's Pyro site."""
    last_resort: ClassVar[bool] = False
    """Whether it is so costly that it is only tried with parents if it wins without any."""

    def __init__(self, rows: Rows, node: int, table_prior: TablePrior) -> None:
        self.rows, self.node, self.table_prior = rows, node, table_prior
        self.variable = rows.variables[node]

    def for_parents(self, parents: tuple[int, ...]) -> Mechanism:
        """Return this mechanism on as few rows as give the same fit with these parents."""
        return self

    @abstractmethod
    def suits(self, parents: tuple[int, ...]) -> bool:
        """Tell whether the mechanism can produce these rows, and is worth fitting.

        A family's only mechanism is fitted without this check.
        """

    @abstractmethod
    def fit(self, parents: tuple[int, ...]) -> CPD:
        """Fit the posterior of the parameters, and the marginal likelihood of the node's values."""


def best_fit(mechanisms: Sequence[Mechanism], parents: tuple[int, ...]) -> CPD:
    """Fit the mechanism that the evidence favours. The plainest must be listed first."""
    if len(mechanisms) == 1:
        return mechanisms[0].for_parents(parents).fit(parents)
    rows, trials = mechanisms[0].rows, mechanisms
    if sampled := len(rows.kept) > 2 * ROWS_TO_CHOOSE and not mechanisms[0].variable.labelled:
        rows = rows.once("sample", partial(rows.sample, ROWS_TO_CHOOSE))
        trials = [type(m)(rows, m.node, m.table_prior) for m in mechanisms]
    if parents and trials[-1].last_resort:
        alone = rows.once(("alone", trials[0].node), partial(_ranked, trials, ()))
        trials = trials if alone[0][0] == len(trials) - 1 else trials[:-1]
    fits = _ranked(trials, parents)
    if not sampled:
        return fits[0][1]
    ranked = (mechanisms[place].for_parents(parents) for place, _ in fits)
    return next((m for m in ranked if m.suits(parents)), mechanisms[-1]).fit(parents)


def _ranked(mechanisms: Sequence[Mechanism], parents: tuple[int, ...]) -> list[tuple[int, CPD]]:
    """Fit the mechanisms that suit, and list each one's index and fit, with the winner first."""
    fits: list[tuple[int, CPD]] = []
    for place, mechanism in enumerate(m.for_parents(parents) for m in mechanisms):
        if mechanism.suits(parents):
            cpd = mechanism.fit(parents)
            wins = not fits or cpd.log_marginal > fits[0][1].log_marginal + _MARGIN
            fits.insert(0 if wins else len(fits), (place, cpd))
    return fits
