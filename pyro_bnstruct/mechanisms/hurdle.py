"""Hurdle models, for amounts that often lie at a floor.

One regression, the gate, says whether a value exceeds the floor, and another says by how much.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Self

import pandas as pd
import torch

from ..tensors import groups
from ..variables.labels import Labels
from .base import Mechanism, best_fit
from .cpd import CPD, Bounds, Parents, SampleSite
from .gaussian import Gaussian
from .histogram import Histogram
from .logistic import Binomial
from .lognormal import LogNormal
from .negative_binomial import NegativeBinomial
from .outcome import Outcome, Support
from .regression import RegressionCPD
from .rows import Marginal, Rows
from .weibull import Weibull

# Each of the two models needs this many rows to say anything.
_FEWEST_ROWS = 10
_AMOUNTS = (Gaussian, NegativeBinomial, LogNormal, Weibull, Histogram)


class Hurdle(Mechanism):
    """A hurdle model whose floor is 0, or an instrument's detection limit.

    For whole numbers, the amount is the excess over the floor less 1, so that it starts at 0 as a
    count distribution does.
    """

    name = "hurdle"

    def suits(self, parents: tuple[int, ...]) -> bool:
        data = self.rows.marginal(self.node)
        lowest = float(data.counts[0]) if data.low == 0 or data.has_limit else 0
        return min(lowest, self.rows.total - lowest) >= _FEWEST_ROWS

    def fit(self, parents: tuple[int, ...]) -> HurdleCPD:
        data, prior = self.rows.marginal(self.node), self.table_prior
        gates, amounts = self.rows.once(
            ("hurdle", self.node), partial(_parts, self.rows, self.node, data)
        )
        gate = best_fit([Binomial(gates, self.node, prior)], parents)
        amount = best_fit([kind(amounts, self.node, prior) for kind in _AMOUNTS], parents)
        assert isinstance(gate, RegressionCPD) and isinstance(amount, RegressionCPD)
        return HurdleCPD(gate, amount, data)


def _parts(rows: Rows, node: int, data: Marginal) -> tuple[Rows, Rows]:
    """Make the rows on which the gate is fitted, and those on which the amount is."""
    values, variable = rows.values[:, node] - data.low, rows.variables[node]
    gate = Labels(variable.name, "binomial", states=(0, 1))
    return (
        rows.part(node, gate, (values > 0).double(), rows.weights),
        rows.part(node, variable, values - int(data.whole), rows.weights * (values > 0)),
    )


class HurdleCPD(CPD):
    """A fitted hurdle model, whose parameters are the gate's followed by the amount's.

    The floor counts as wide as the spacing of the `data`, so that the evidence is comparable with a
    density's.
    """

    def __init__(self, gate: RegressionCPD, amount: RegressionCPD, data: Marginal) -> None:
        self._gate, self._amount, self._data = gate, amount, data
        self._floor, self._least = data.low, data.low + int(data.whole)
        evidence = gate.log_marginal + amount.log_marginal
        evidence -= float(data.counts[0]) * math.log(data.spacing)
        kind = f"{Hurdle.name} ({amount.kind})"
        super().__init__(kind, amount.variables, amount.node, amount.parents, evidence)
        self.refit_factor = gate.refit_factor + amount.refit_factor

    def prior(self) -> HurdleCPD:
        return HurdleCPD(self._gate.prior(), self._amount.prior(), self._data)

    def calibrated(self) -> HurdleCPD:
        return HurdleCPD(self._gate, self._amount.calibrated(), self._data)

    def widened(self, level: float, slopes: Mapping[int, float]) -> HurdleCPD:
        gate, amount = (part.widened(level, slopes) for part in (self._gate, self._amount))
        return HurdleCPD(gate, amount, self._data)

    def refitted(self, rows: Rows) -> HurdleCPD:
        gates, amounts = _parts(rows, self.node, self._data)
        return HurdleCPD(self._gate.refitted(gates), self._amount.refitted(amounts), self._data)

    def pooled(self, fits: Sequence[Self]) -> HurdleCPD:
        gate = self._gate.pooled([fit._gate for fit in fits])
        return HurdleCPD(gate, self._amount.pooled([fit._amount for fit in fits]), self._data)

    def _mean(self) -> torch.Tensor:
        return torch.cat([self._gate.mean(), self._amount.mean()])

    def _draw(self, worlds: int, generator: torch.Generator) -> torch.Tensor:
        return torch.cat([part.draw(worlds, generator) for part in (self._gate, self._amount)], 1)

    def _sites(self, sample: SampleSite) -> torch.Tensor:
        gate = self._gate.sites(lambda role, prior: sample(f"nonzero/{role}", prior))
        amount = self._amount.sites(sample)
        batch = torch.broadcast_shapes(gate.shape[:-1], amount.shape[:-1])
        return torch.cat([gate.expand(*batch, -1), amount.expand(*batch, -1)], -1)

    def _predict(self, parameters: torch.Tensor, parents: Parents) -> tuple[torch.Tensor, ...]:
        """Compute the log odds of exceeding the floor, and the amount's predictor and shape."""
        size = len(self._gate.mean())
        log_odds, _ = self._gate.predict(parameters[..., :size], parents)
        return log_odds[..., 0], *self._amount.predict(parameters[..., size:], parents)

    def distribution(self, parameters: torch.Tensor, parents: Parents) -> Any:
        log_odds, linear, shape = self._predict(parameters, parents)
        amount, zero, floor = self._amount.mechanism, (-log_odds).sigmoid(), self._floor

        def quantile(noise: torch.Tensor) -> torch.Tensor:
            beyond = ((noise - zero) / (1 - zero)).nan_to_num(0).clamp(0, 1)
            return (amount.quantile(linear, shape, beyond) + self._least).where(
                noise >= zero, floor
            )

        def log_prob(y: torch.Tensor) -> torch.Tensor:
            gate = torch.nn.functional.logsigmoid(log_odds.where(y > floor, -log_odds))
            return gate + amount.log_prob(linear, shape, y - self._least).where(y > floor, 0)

        def mean() -> torch.Tensor:
            return zero * floor + (1 - zero) * (
                amount.distribution(linear, shape).mean + self._least
            )

        return Outcome(log_odds, Support(floor, whole=self._data.whole), quantile, log_prob, mean)

    def quantile(
        self, parameters: torch.Tensor, parents: Parents, noise: torch.Tensor
    ) -> torch.Tensor:
        return self.distribution(parameters[:, None], parents).icdf(noise)

    def noise(self, parameters: torch.Tensor, parents: Parents, values: torch.Tensor) -> Bounds:
        log_odds, linear, shape = self._predict(parameters[:, None], parents)
        zero, amounts = (-log_odds).sigmoid(), (values.double() - self._least).clamp(min=0)
        low, high = (
            zero + (1 - zero) * u for u in self._amount.mechanism.noise(linear, shape, amounts)
        )
        return low.where(values > self._floor, 0), high.where(values > self._floor, zero)

    def log_evidence(self, parents: Parents, values: torch.Tensor) -> torch.Tensor:
        """Add the gate's and the amount's evidence, batching worlds with equally many amounts."""
        some = values > self._floor
        evidence = self._gate.log_evidence(parents, some.double())
        evidence -= (~some).sum(1).double() * math.log(self._data.spacing)
        for count, worlds in groups(some.sum(1)):
            if count:
                pick = partial(_picked, worlds, some[worlds])
                own = self._amount.log_evidence(
                    list(map(pick, parents)), pick(values) - self._least
                )
                evidence[worlds] += own
        return evidence

    def evidence_work(self, rows: int) -> float:
        return self._gate.evidence_work(rows) + self._amount.evidence_work(rows)

    def to_frame(self) -> pd.DataFrame:
        """Tabulate the gate's log odds in one column, and the amount's predictor in another."""
        size = len(self._gate.mean())
        gate = self._gate.fixed_at(self.mean()[:size]).to_frame().iloc[:, 0]
        amount = self._amount.fixed_at(self.mean()[size:]).to_frame()
        amount = amount.add_suffix(" of the amount" + f" less {self._least:g}" * bool(self._least))
        return pd.concat([gate.rename("log odds of any"), amount], axis=1)


def _picked(worlds: torch.Tensor, mask: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    return values[worlds][mask].view(len(worlds), -1)
