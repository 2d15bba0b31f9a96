"""A user's function with the posterior of its parameters."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd
import pyro.distributions as dist
import torch

from ...effort import work
from ...seeds import normal, uniform
from ...tensors import cholesky
from ..cpd import CPD, OWN, Bounds, Parents, SampleSite, entry, state_at, state_noise
from ..outcome import Outcome, Support
from ..rows import Rows
from .fit import Fit, Joint
from .function import Function, isolated
from .grid import CELLS, grid, looked_up

Fitter = Callable[[Joint, Rows, torch.Tensor | None], Fit]
"""A function that fits a joint density on some rows, from an optional starting point."""

# A batch holds about this many values, which bounds the memory.
_CHUNK = 1 << 21
# This many draws stand in for the prior, which need not be normal.
_PRIOR_DRAWS = 1000
# If a distribution has no finite `mean`, the average of this many quantiles stands in for it.
_QUANTILES = 64
# The evidence of new rows evaluates the user's function as often as so many plain fits would.
_PASSES_PER_EVIDENCE = 10


class OwnCPD(CPD):
    """A fitted mechanism of the user's.

    Its parameters are the unconstrained values of all its sample sites, concatenated in order.
    """

    def __init__(self, function: Function, rows: Rows, fit: Fit, fitter: Fitter) -> None:
        super().__init__(OWN, function.variables, function.node, function.parents, fit.log_marginal)
        self._function, self._rows, self._fit, self._fitter = function, rows, fit, fitter
        self._is_prior, self._states = False, len(self.variables[self.node].states)
        self.has_rows = rows.total > 0
        self._usual = rows.marginal(self.node).mean, rows.marginal(self.node).scale
        with isolated():
            self._law = function.at(fit.center, [p.to(fit.center) for p in function.some_parents])[
                0
            ]

    def _with(self, fit: Fit) -> OwnCPD:
        return OwnCPD(self._function, self._rows, fit, self._fitter)

    def prior(self) -> OwnCPD:
        with isolated():
            draws = Joint(self._function, self._rows).prior_draws(_PRIOR_DRAWS)
        prior = self._with(replace(self._fit, draws=draws, log_marginal=0.0))
        prior._is_prior = True
        return prior

    def widened(self, level: float, slopes: Mapping[int, float]) -> OwnCPD:
        fit, center, scale = self._fit, self._mean(), level**0.5
        draws = None if fit.draws is None else center + scale * (fit.draws - center)
        return self._with(replace(fit, root=scale * fit.root, draws=draws))

    def refitted(self, rows: Rows) -> OwnCPD:
        return self._with(self._fitter(Joint(self._function, rows), rows, self._fit.center))

    def pooled(self, fits: Sequence[Self]) -> OwnCPD:
        own = [cpd._fit for cpd in fits]
        if draws := [fit.draws for fit in own if fit.draws is not None]:
            return self._with(replace(self._fit, draws=torch.cat(draws)))
        centers = torch.stack([fit.center for fit in own])
        offsets = centers - centers.mean(0)
        covariance = sum((fit.root @ fit.root.T for fit in own), offsets.T @ offsets) / len(own)
        return self._with(replace(self._fit, center=centers.mean(0), root=cholesky(covariance)))

    def _mean(self) -> torch.Tensor:
        return self._fit.center if self._fit.draws is None else self._fit.draws.mean(0)

    def _draw(self, worlds: int, generator: torch.Generator) -> torch.Tensor:
        fit = self._fit
        if fit.draws is not None:
            return fit.draws[(uniform(generator, worlds) * len(fit.draws)).long()]
        return fit.center + normal(generator, worlds, len(fit.center)) @ fit.root.T

    def _sites(self, sample: SampleSite) -> torch.Tensor:
        fit = self._fit
        if len(fit.center) == 0:
            return fit.center
        if self._is_prior:
            return self._function.through_sites(sample)
        if fit.draws is None:
            return sample("", dist.MultivariateNormal(fit.center, scale_tril=fit.root))
        return fit.draws[sample("", dist.Categorical(logits=fit.center.new_zeros(len(fit.draws))))]

    def _by_world(
        self,
        reading: Callable[[Any, torch.Tensor], torch.Tensor],
        parameters: torch.Tensor,
        parents: Parents,
        values: torch.Tensor,
        width: int = 1,
    ) -> torch.Tensor:
        """Apply `reading` to each world's distribution and values, giving [worlds, rows, ...].

        `width` is how many numbers the reading holds for each value, which sets the batch size.
        """
        shape = torch.broadcast_shapes(
            (len(parameters), 1), values.shape, *(p.shape for p in parents)
        )
        columns = torch.stack([own.double().expand(shape) for own in (values, *parents)], 1)
        function = self._function.for_codes(parents)

        def one(vector: torch.Tensor, own: torch.Tensor) -> torch.Tensor:
            return reading(function.at(vector, own[1:].unbind())[0], own[0]).double()

        rows = max(1, min(shape[1], _CHUNK // width))
        step, parts = max(1, _CHUNK // (width * rows)), []
        with isolated():
            for vectors, own in zip(parameters.split(step), columns.split(step), strict=True):
                pieces = [function.each(one, vectors, piece) for piece in own.split(rows, 2)]
                parts.append(torch.cat(pieces, 1))
        return torch.cat(parts)

    def _logits(
        self, parameters: torch.Tensor, parents: Parents, like: torch.Tensor
    ) -> torch.Tensor:
        """Compute each state's log probability, as [worlds, rows, states]."""
        states = torch.arange(self._states).to(parameters)[:, None]

        def reading(law: Any, row: torch.Tensor) -> torch.Tensor:
            return self._function.log_prob(law, states + 0 * row).T

        zeros = torch.zeros_like(like)
        return self._by_world(reading, parameters, parents, zeros, self._states).log_softmax(-1)

    def _grid(self, law: Any, like: torch.Tensor) -> torch.Tensor:
        return grid(law, partial(self._function.log_prob, law), like, self._usual)

    def _has(self, method: Callable[[Any], Any]) -> bool:
        try:
            return bool(method(self._law).isfinite().all())
        except NotImplementedError:
            return False

    @cached_property
    def _inverts(self) -> bool:
        half = self._fit.center.new_tensor(0.5)
        return self._has(lambda law: law.cdf(law.icdf(half)))

    def log_prob(
        self, parameters: torch.Tensor, parents: Parents, values: torch.Tensor
    ) -> torch.Tensor:
        if self._states:
            return entry(self._logits(parameters, parents, values), self.own_states(values))
        return self._by_world(self._function.log_prob, parameters, parents, values)

    def expectations(self, parameters: torch.Tensor, parents: Parents) -> torch.Tensor:
        like = parameters.new_zeros(1, 1)
        if self._states:
            return self._logits(parameters, parents, like).exp()
        if self._has(lambda law: law.mean):
            means = self._by_world(lambda law, row: law.mean + row, parameters, parents, like)
            return means[..., None]
        steps = ((torch.arange(_QUANTILES) + 0.5) / _QUANTILES).tolist()
        total = sum(self.quantile(parameters, parents, like + step) for step in steps)
        return torch.as_tensor(total)[..., None] / _QUANTILES

    def quantile(
        self, parameters: torch.Tensor, parents: Parents, noise: torch.Tensor
    ) -> torch.Tensor:
        if self._states:
            below = self._logits(parameters, parents, noise).exp().cumsum(-1)
            return state_at(below.unbind(-1)[:-1], noise)
        noise = noise.double().clamp(1e-15, 1 - 1e-15)
        if self._inverts:
            return self._by_world(lambda law, u: law.icdf(u), parameters, parents, noise)

        def reading(law: Any, u: torch.Tensor) -> torch.Tensor:
            edges, below = self._grid(law, u)
            return looked_up(below, edges, u)

        values = self._by_world(reading, parameters, parents, noise, CELLS)
        return (values + 0.5).floor() if self._law.support.is_discrete else values

    def noise(self, parameters: torch.Tensor, parents: Parents, values: torch.Tensor) -> Bounds:
        if self._states:
            chances = self._logits(parameters, parents, values).exp()
            return state_noise(chances, self.own_states(values))
        if self._inverts:
            below = self._by_world(lambda law, y: law.cdf(y), parameters, parents, values)
            return below.nan_to_num(0).clamp(0, 1), below.nan_to_num(0).clamp(0, 1)
        half = self._law.support.is_discrete / 2

        def reading(law: Any, y: torch.Tensor) -> torch.Tensor:
            edges, below = self._grid(law, y)
            return torch.stack([looked_up(edges, below, y + side) for side in (-half, half)], 1)

        low, high = self._by_world(reading, parameters, parents, values, CELLS).unbind(2)
        return low, high

    def distribution(self, parameters: torch.Tensor, parents: Parents) -> Any:
        shape = torch.broadcast_shapes(parameters.shape[:-1], *(p.shape for p in parents))
        batch, call = parameters.new_zeros(shape), partial(self.broadcast, parameters, parents)
        if self._states:
            return dist.Categorical(logits=call(self._logits, batch))
        whole = self._law.support.is_discrete
        low = getattr(self._law.support, "lower_bound", -torch.inf)
        return Outcome(
            batch,
            Support(low if isinstance(low, int | float) else -torch.inf, whole=whole),
            partial(call, self.quantile),
            partial(call, self.log_prob),
            lambda: call(
                lambda vectors, causes, like: self.expectations(vectors, causes)[..., 0] + like,
                batch,
            ),
            not whole,
        )

    def log_evidence(self, parents: Parents, values: torch.Tensor) -> torch.Tensor:
        return self.log_predictive(parents, values)

    def evidence_work(self, rows: int) -> float:
        return work(fitted_rows=_PASSES_PER_EVIDENCE * rows)

    def to_frame(self) -> pd.DataFrame:
        """Tabulate each parameter's mean and standard deviation, on its constrained scale."""
        parents = [parent.to(self._fit.center) for parent in self._function.some_parents]

        def bounded(vector: torch.Tensor) -> torch.Tensor:
            sites = self._function.at(vector, parents)[2]
            return torch.cat([vector[:0], *(value.flatten() for value in sites.values())])

        with isolated():
            sites = self._function.at(self._fit.center, parents)[2]
            draws = self._function.each(bounded, self.typical()).cpu().numpy()
        names = [
            f"{name}{list(index) if index else ''}"
            for name, value in sites.items()
            for index in np.ndindex(value.shape)
        ]
        return pd.DataFrame({"mean": draws.mean(0), "sd": draws.std(0)}, names)
