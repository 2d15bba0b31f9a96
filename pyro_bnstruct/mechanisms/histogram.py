"""A numeric column of any distribution, modelled as a histogram whose bins are ordered states."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import torch

from .cpd import Bounds
from .cumulative import Cumulative
from .deviates import deviate
from .outcome import Outcome, Support
from .regression import RegressionCPD
from .rows import Marginal

# Each bin adds a parameter, so the number of bins is capped at this.
_MOST_BINS = 24
# A column with at most this many distinct values, each seen this often on average, is taken to have
# no other values.
_MOST_LEVELS, _ROWS_PER_LEVEL = 32, 5
# Two measurements can be equal by chance, so a value must be seen this often to be an atom.
_STICKS = 3


@dataclass(frozen=True, eq=False)
class Bins:
    """The bins of a histogram, into which `edges` divides the data's range.

    A bin's values are uniform from its `low` to its `high`. These are equal for an atom, which is a
    single value with a probability of its own.
    """

    edges: torch.Tensor
    low: torch.Tensor
    high: torch.Tensor

    @classmethod
    def of(cls, data: Marginal) -> Bins:
        """Cut the data at equal steps of their normal scores, so that tail bins hold few rows.

        The number of steps follows the Rice rule, 2 n^(1/3). A value that has half of an average
        bin's rows becomes an atom.
        """
        values, bins = data.values, min(_MOST_BINS, max(2, round(2 * data.total ** (1 / 3))))
        atoms = data.counts >= max(_STICKS, data.total / (2 * bins))
        atoms |= len(values) <= max(1, min(_MOST_LEVELS, data.total / _ROWS_PER_LEVEL))
        scores = deviate(data.ranks)
        steps = ((scores - scores[0]) / (scores[-1] - scores[0] + 1e-9) * bins).floor()
        ends = (steps.diff() > 0) | atoms[1:] | atoms[:-1]
        inner = ((values[1:] + values[:-1]) / 2)[ends]
        half = data.whole / 2
        inner = inner.floor() + half if data.whole else inner
        edges = torch.cat([values[:1] - half, inner, values[-1:] + half])
        first = torch.nn.functional.pad(ends, (1, 0), value=True)
        low, high = (values[first].where(atoms[first], side) for side in (edges[:-1], edges[1:]))
        return cls(edges, low, high)


class Histogram(Cumulative):
    """An ordered probit regression on the bins of a numeric column.

    It can follow ties, bounds and several modes, and never leaves the data's range. A value outside
    that range counts as one in the nearest bin.
    """

    name = "histogram"
    site_dtype = torch.float64
    last_resort = True

    def suits(self, parents: tuple[int, ...]) -> bool:
        return True

    @cached_property
    def bins(self) -> Bins:
        return self.rows.once(("bins", self.node), partial(Bins.of, self.marginal))

    @property
    def states(self) -> int:
        return len(self.bins.low)

    def state_of(self, y: torch.Tensor) -> torch.Tensor:
        return torch.bucketize(y.contiguous(), self.bins.edges[1:-1])

    def _log_widths(self, y: torch.Tensor, of_atoms: float) -> torch.Tensor:
        widths = self.bins.high - self.bins.low
        return widths.where(widths > 0, of_atoms).log()[self.state_of(y)]

    def log_widths(self, y: torch.Tensor) -> torch.Tensor:
        """Return the log width of each value's bin.

        An atom counts as wide as the data's spacing, so that the evidence is comparable with a
        density's.
        """
        return self._log_widths(y, self.marginal.spacing)

    def fit(self, parents: tuple[int, ...]) -> RegressionCPD:
        """Fit the regression, and charge the evidence for the position of each atom.

        The position was read from the data. It costs the log of the number of places that the atom
        could have had between its neighbours.
        """
        cpd, bins = super().fit(parents), self.bins
        places = bins.edges.diff()[bins.low == bins.high] / self.marginal.spacing
        cpd.log_marginal -= float(places.clamp(min=1).log().sum()) * cpd.has_rows
        return cpd

    def log_prob(self, linear: torch.Tensor, shape: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return self.log_density(linear, shape, y) - self._log_widths(y, 1)

    def quantile(
        self, linear: torch.Tensor, shape: torch.Tensor, noise: torch.Tensor
    ) -> torch.Tensor:
        state = super().quantile(linear, shape, noise).long()
        below, above = map(torch.special.ndtr, self._edges(linear, shape, state))
        along = ((noise - below) / (above - below)).nan_to_num(0.5).clamp(1e-9, 1 - 1e-9)
        values = self.bins.low[state].lerp(self.bins.high[state], along)
        return values.round() if self.marginal.whole else values

    def noise(self, linear: torch.Tensor, shape: torch.Tensor, y: torch.Tensor) -> Bounds:
        (below, above), state = super().noise(linear, shape, y), self.state_of(y)
        low, half = self.bins.low[state], self.marginal.whole / 2
        width = self.bins.high[state] - low
        first = ((y - half - low) / width).clamp(0, 1).where(width > 0, 0)
        last = ((y + half - low) / width).clamp(0, 1).where(width > 0, 1)
        return below.lerp(above, first), below.lerp(above, last)

    def mean(self, linear: torch.Tensor, shape: torch.Tensor) -> torch.Tensor:
        middles = (self.bins.low + self.bins.high) / 2
        mean = middles[0].expand(linear.shape[:-1])
        for cut, step in zip(self.cuts(shape).unbind(-1)[1:-1], middles.diff(), strict=True):
            mean = mean + step * torch.special.ndtr(linear[..., 0] - cut)
        return mean

    def distribution(self, linear: torch.Tensor, shape: torch.Tensor) -> Any:
        data = self.marginal
        support = (
            Support(data.low, data.high, data.whole) if data.low >= 0 else Support(whole=data.whole)
        )
        quantile, log_prob, mean = (
            partial(function, linear, shape)
            for function in (self.quantile, self.log_prob, self.mean)
        )
        return Outcome(linear[..., 0], support, quantile, log_prob, mean)

    def _names(self) -> list[Any]:
        return [f"{edge:.6g}" for edge in self.bins.edges[1:].tolist()]
