"""The rows that a node is fitted on."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import torch

from ..seeds import torch_generator
from ..tensors import distinct_rows
from ..variables.base import Variable

T = TypeVar("T")
# Fewer rows than this are not merged, because the work of a fit hardly depends on their number.
_MANY_ROWS = 2000
# A detection limit needs this many equal values. Rounding alone can make fewer the commonest.
_FEWEST_AT_LIMIT = 10


@dataclass(frozen=True, eq=False)
class Marginal:
    """A column's distinct `values`, in ascending order, and how often each occurs."""

    values: torch.Tensor
    counts: torch.Tensor

    @classmethod
    def of(cls, column: torch.Tensor, weights: torch.Tensor) -> Marginal:
        values, inverse = torch.unique(column, return_inverse=True)
        return cls(values, torch.bincount(inverse, weights))

    @cached_property
    def total(self) -> float:
        return float(self.counts.sum())

    @cached_property
    def low(self) -> float:
        return float(self.values[0])

    @cached_property
    def high(self) -> float:
        return float(self.values[-1])

    @property
    def constant(self) -> bool:
        return len(self.values) == 1

    @cached_property
    def whole(self) -> bool:
        return bool((self.values == self.values.round()).all())

    @cached_property
    def mean(self) -> float:
        return float(self.values @ (self.counts / self.total))

    @cached_property
    def scale(self) -> float:
        """The sample standard deviation (with n - 1), or 1 for a constant column."""
        if self.constant:
            return 1.0
        # Dividing by the range first keeps the squares of extreme units finite.
        unit = self.high - self.low
        squares = ((self.values - self.mean) / unit).square() @ self.counts
        return unit * float(squares / (self.total - 1)) ** 0.5

    @cached_property
    def ranks(self) -> torch.Tensor:
        """Each value's mid-rank, scaled to lie between 0 and 1."""
        return (self.counts.cumsum(0) - self.counts / 2) / self.total

    @cached_property
    def spacing(self) -> float:
        """The median gap between neighbouring values, which says how finely they were recorded."""
        return 1.0 if self.constant else float(self.values.diff().median())

    @cached_property
    def commonest_share(self) -> float:
        return float(self.counts.max()) / self.total

    @cached_property
    def has_limit(self) -> bool:
        """Whether a measurement piles up at its least value, as at an instrument's limit."""
        piled = self.counts[0] >= _FEWEST_AT_LIMIT and self.counts.argmax() == 0
        return self.low > 0 and not self.whole and bool(piled)

    def standardised(self, values: torch.Tensor) -> torch.Tensor:
        return (values.double() - self.mean) / self.scale

    def quantile(self, share: float) -> float:
        return float(self.values[int((self.counts.cumsum(0) < share * self.total).sum())])

    def mapped(self, rising: Callable[[torch.Tensor], torch.Tensor]) -> Marginal:
        return Marginal.of(rising(self.values), self.counts)


@dataclass(frozen=True, eq=False)
class Rows:
    """A weighted view of a table's distinct rows. A row counts if its weight is not 0.

    `values` and `intervened` are [rows, nodes], as in a `Dataset`. `recoded` holds columns that
    replace those in `values`. `strata` labels groups of rows between which any column's
    distribution may differ. `drifting` has the columns of a series that will soon leave the range
    of these rows, and for each whether it grows as an amount does, and not as time does.
    `feeds_back` says that the rows are a series, whose values become causes in turn.
    """

    variables: tuple[Variable, ...]
    values: torch.Tensor
    intervened: torch.Tensor
    weights: torch.Tensor
    recoded: Mapping[int, torch.Tensor] = field(default_factory=dict)
    strata: torch.Tensor | None = None
    drifting: Mapping[int, bool] = field(default_factory=dict)
    feeds_back: bool = False
    _known: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def kept(self) -> torch.Tensor:
        """The positions of the rows that count."""
        return self.weights.nonzero()[:, 0]

    @cached_property
    def counts(self) -> torch.Tensor:
        """The weights of the rows that count."""
        return self.weights[self.kept]

    @cached_property
    def total(self) -> int:
        return round(float(self.weights.sum()))

    def column(self, node: int) -> torch.Tensor:
        """Return a node's codes in the rows that count."""
        return self.recoded.get(node, self.values[:, node])[self.kept]

    @cached_property
    def columns(self) -> Mapping[int, torch.Tensor]:
        """Every node's `column`, each made when it is first asked for."""
        return _Columns(self)

    def marginal(self, node: int) -> Marginal:
        """Tabulate a column. If no row counts, all rows are used, so that it still has a scale."""

        def tabulate() -> Marginal:
            if self.total:
                return Marginal.of(self.column(node), self.counts)
            return Marginal.of(self.values[:, node], torch.ones_like(self.weights))

        return self.once(("marginal", node), tabulate)

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Call `compute` once for these rows, and cache its result under `key`."""
        if key not in self._known:
            self._known[key] = compute()
        return self._known[key]

    def merged(self, members: tuple[int, ...]) -> Rows:
        """Merge the rows that agree on these columns, if that is likely to save work."""
        if len(self.kept) < _MANY_ROWS or 2 * max(
            len(self.marginal(m).values) for m in members
        ) > len(self.kept):
            return self
        first, inverse, _ = distinct_rows(torch.stack(list(map(self.column, members)), 1))
        weights = torch.zeros_like(self.weights)
        weights[self.kept[first]] = torch.bincount(inverse, self.counts)
        return replace(self, weights=weights)

    def sample(self, size: int) -> Rows:
        """Subsample to a total weight of about `size`. Every call gives the same sample."""
        generator = torch_generator(0, self.weights.device)
        chance = torch.full_like(self.weights, size / self.total)
        return replace(self, weights=torch.binomial(self.weights, chance, generator))

    def part(
        self, node: int, variable: Variable, column: torch.Tensor, weights: torch.Tensor
    ) -> Rows:
        """Replace the weights, and one node's variable and column. Both tensors cover all rows."""
        variables = (*self.variables[:node], variable, *self.variables[node + 1 :])
        return replace(self, variables=variables, weights=weights, recoded={node: column})


class _Columns(dict[int, torch.Tensor]):
    def __init__(self, rows: Rows) -> None:
        self._rows = rows

    def __missing__(self, node: int) -> torch.Tensor:
        self[node] = self._rows.column(node)
        return self[node]
