"""The families that a column can have, and the mechanisms of each."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from ..variables.base import Variable
from ..variables.labels import Labels, OrderedLabels, TwoLabels
from ..variables.numbers import Counts, Numbers
from .base import Mechanism, TablePrior, best_fit
from .count_states import CountStates
from .cpd import CPD
from .cumulative import Cumulative
from .fanning import Fanning
from .gaussian import Gaussian, UnboundedGaussian
from .histogram import Histogram
from .hurdle import Hurdle
from .logistic import Binomial, Logistic
from .lognormal import LogNormal
from .negative_binomial import NegativeBinomial
from .poisson import Poisson
from .regression import Regression
from .rows import Rows
from .skewed import Skewed
from .table import Table
from .two_humped import TwoHumped
from .weibull import Weibull


@dataclass(frozen=True)
class Family:
    """A kind of column, and the models that it may have.

    `variable` is the type of its values. The evidence chooses among the `mechanisms`, which are
    listed from the plainest on. `linear` is the regression that the linear scores fit.
    """

    variable: type[Variable]
    mechanisms: tuple[type[Mechanism], ...]
    linear: type[Regression]


_ANY_SHAPE = (
    Gaussian,
    NegativeBinomial,
    LogNormal,
    Weibull,
    Fanning,
    Skewed,
    TwoHumped,
    Hurdle,
    Histogram,
)

FAMILIES = {
    "categorical": Family(Labels, (Table, Logistic), Logistic),
    "ordinal": Family(OrderedLabels, (Table, CountStates, Cumulative), Logistic),
    "numeric": Family(Numbers, _ANY_SHAPE, UnboundedGaussian),
    "binomial": Family(TwoLabels, (Binomial,), Binomial),
    "multinomial": Family(Labels, (Logistic,), Logistic),
    "gaussian": Family(Numbers, (UnboundedGaussian,), UnboundedGaussian),
    "poisson": Family(Counts, (Poisson,), Poisson),
    "negative_binomial": Family(Counts, (NegativeBinomial,), NegativeBinomial),
}


def fit_node(rows: Rows, node: int, parents: tuple[int, ...], table_prior: TablePrior) -> CPD:
    """Fit the best mechanism of the node's family, and calibrate its means.

    A family with only one mechanism was declared by the user, so its fit is not calibrated.
    """
    kinds = FAMILIES[rows.variables[node].family].mechanisms
    cpd = best_fit([kind(rows, node, table_prior) for kind in kinds], parents)
    return cpd.calibrated() if len(kinds) > 1 else cpd


def takes_table(variable: Variable, parents: Iterable[Variable] = ()) -> bool:
    """Tell whether the variable's family allows a table, and all these parents are labels."""
    return Table in FAMILIES[variable.family].mechanisms and all(p.labelled for p in parents)
