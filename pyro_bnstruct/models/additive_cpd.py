"""Generalised linear models of a node, in the user's units."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import pandas as pd
import pyro.distributions as dist
import torch

from ..data.dataset import Dataset
from ..scores.glm import cholesky, find_modes, half_logdet, likelihood_of
from ..scores.linear import linear_posterior
from ..scores.predictors import COEFFICIENT_VARIANCE, Predictors
from ..seeds import normal
from .cpd import CPD, SampleSite, log_gamma_draws, state_at
from .normal_fit import needs_refit, variational_normal
from .poisson import poisson_quantile

_RATE_RANGE = 10
_CHUNK = 1 << 21


class AdditiveCPD(CPD):
    """Coefficients apply to the columns of `Predictors`, with a normal posterior."""

    def __init__(self, data: Dataset, node: int, parents: tuple[int, ...]) -> None:
        super().__init__(node, parents)
        self._predictors, self._variable = Predictors(data), data.variables[node]
        rows, weights = data.distinct_rows
        observed = ~rows.intervened[:, node]
        values = rows.values[observed].T
        design = self._design([values[parent] for parent in parents], values[node])
        self._fit(design, values[node], weights[observed].double())

    @abstractmethod
    def _fit(self, design: torch.Tensor, y: torch.Tensor, weights: torch.Tensor) -> None:
        """Set the posterior from a [rows, columns] design."""

    def _design(self, parents: Sequence[torch.Tensor], like: torch.Tensor) -> torch.Tensor:
        """[..., columns], broadcast over the parents and `like`."""
        columns = [
            column
            for parent, values in zip(self.parents, parents, strict=True)
            for column in self._predictors.columns(parent, values)
        ]
        ones = torch.ones_like(like, dtype=torch.float64)
        return torch.stack(torch.broadcast_tensors(ones, *columns), -1)

    def _linear(self, coefficients: torch.Tensor, parents: Sequence[torch.Tensor]) -> torch.Tensor:
        """[..., outputs] from flat [..., outputs * columns] coefficients."""
        design = self._design(parents, coefficients.new_ones(()))
        outputs = coefficients.shape[-1] // design.shape[-1]
        matrix = coefficients.unflatten(-1, (outputs, design.shape[-1]))
        return (matrix * design[..., None, :]).sum(-1)

    def _labelled(self, coefficients: torch.Tensor, outputs: Sequence[Any]) -> pd.DataFrame:
        """Coefficients per unit of each parent, with one column for each output."""
        predictors, names, centers, scales = self._predictors, ["(intercept)"], [0.0], [1.0]
        for parent in self.parents:
            variable = predictors.variables[parent]
            terms = [f"{variable.name}={state}" for state in variable.states[1:]]
            names += terms if variable.labelled else [variable.name]
            centers += [float(predictors.center[parent])] * predictors.widths[parent]
            scales += [float(predictors.scale[parent])] * predictors.widths[parent]
        matrix = coefficients.view(len(outputs), len(names)) / coefficients.new_tensor(scales)
        matrix[:, 0] -= matrix @ coefficients.new_tensor(centers)
        return pd.DataFrame(matrix.T.cpu().numpy(), names, list(outputs))


class GLMCPD(AdditiveCPD):
    """A binomial, multinomial or Poisson node. Parameters are the flattened coefficients."""

    def __init__(self, data: Dataset, node: int, parents: tuple[int, ...]) -> None:
        super().__init__(data, node, parents)
        if self._variable.family == "poisson":
            self.ceiling = _RATE_RANGE * (1 + float(data.values[:, node].max()))

    def _rate(self, linear: torch.Tensor) -> torch.Tensor:
        """exp(linear), levelling off smoothly above the ceiling.

        Pure exponentials of exponentials, or of a vague prior, have means that no data resemble.
        """
        excess = linear[..., 0] - math.log(self.ceiling)
        return self.ceiling * (excess.clamp(-700, 0).exp() + excess.clamp(min=0).log1p())

    def _fit(self, design: torch.Tensor, y: torch.Tensor, weights: torch.Tensor) -> None:
        self._likelihood = likelihood_of(self._variable)
        size = self._likelihood.outputs * design.shape[1]
        prior = torch.eye(size).to(design) / COEFFICIENT_VARIANCE
        self._center, self._precision = design.new_zeros(size), prior
        if size and len(y):
            mode = find_modes(self._likelihood, design.T[None], y[None], weights, prior)
            self._center, self._precision = mode.coefficients[0], mode.factor[0] @ mode.factor[0].T
        self._root = _covariance_root(self._precision)
        if size and len(y) and needs_refit(design, self._root):
            self._center, self._root = variational_normal(
                self._likelihood, design, y, weights, self._center, self._root
            )
            self._precision = torch.cholesky_inverse(self._root)

    def _mean(self) -> torch.Tensor:
        return self._center

    def _draw(self, worlds: int, generator: torch.Generator) -> torch.Tensor:
        return self._center + normal(generator, worlds, len(self._center)) @ self._root.T

    def _sites(self, sample: SampleSite) -> torch.Tensor:
        if len(self._center) == 0:
            return self._center
        return sample("", dist.MultivariateNormal(self._center, scale_tril=self._root))

    def distribution(self, parameters: torch.Tensor, parents: Sequence[torch.Tensor]) -> Any:
        linear = self._linear(parameters, parents)
        if self._variable.family == "poisson":
            return dist.Poisson(self._rate(linear))
        if self._variable.family == "binomial" and linear.shape[-1] == 1:
            return dist.Bernoulli(logits=linear[..., 0])
        return dist.Categorical(logits=torch.nn.functional.pad(linear, (1, 0)))

    def quantile(
        self, parameters: torch.Tensor, parents: Sequence[torch.Tensor], noise: torch.Tensor
    ) -> torch.Tensor:
        linear = self._linear(parameters[:, None], parents)
        if self._variable.family == "poisson":
            return poisson_quantile(self._rate(linear), noise)
        if linear.shape[-1] == 1:
            return state_at([(-linear[..., 0]).sigmoid()], noise)
        probs = torch.nn.functional.pad(linear, (1, 0)).softmax(-1)
        return state_at(probs.cumsum(-1).unbind(-1)[:-1], noise)

    def log_evidence(self, parents: Sequence[torch.Tensor], values: torch.Tensor) -> torch.Tensor:
        if len(self._center) == 0:
            return self._center.new_zeros(len(values))
        design, weights = self._design(parents, values).mT, self._center.new_ones(values.shape[1])
        size = max(1, _CHUNK // (len(self._center) * self._likelihood.outputs * len(weights)))
        prior = self._precision, self._center
        modes = (
            find_modes(self._likelihood, x.contiguous(), y, weights, *prior, tolerance=1e-3)
            for x, y in zip(design.split(size), values.double().split(size), strict=True)
        )
        # A fit fails only on rows that are astronomically unlikely under this family.
        return torch.cat([mode.log_marginal for mode in modes]).nan_to_num(-1e30, neginf=-1e30)

    @property
    def evidence_cost(self) -> float:
        return 120 + 30 * len(self._center) * self._likelihood.outputs

    def to_frame(self) -> pd.DataFrame:
        """Coefficients of the log rate, or of each state's log odds against the first state."""
        labelled = self._variable.labelled
        return self._labelled(self.mean(), self._variable.states[1:] if labelled else ["log rate"])


class GaussianCPD(AdditiveCPD):
    """A normal-gamma posterior. Parameters are the coefficients and then the precision, both for
    the standardised node.
    """

    def _fit(self, design: torch.Tensor, y: torch.Tensor, weights: torch.Tensor) -> None:
        both = torch.cat([design, self._predictors.standardised(self.node, y)[:, None]], 1)
        found = linear_posterior(((both.T * weights) @ both)[None], float(weights.sum()))
        self._center, self._shape = found.coefficients[0], found.shape[0]
        self._rate = self._shape / found.precision[0]
        # The coefficients' precision matrix is this times the node's precision.
        self._scatter = found.factor[0] @ found.factor[0].T / found.precision[0]
        self._root = _covariance_root(self._scatter)

    def _mean(self) -> torch.Tensor:
        return torch.cat([self._center, (self._shape / self._rate)[None]])

    def _draw(self, worlds: int, generator: torch.Generator) -> torch.Tensor:
        precision = log_gamma_draws(self._shape.expand(worlds, 1), generator).exp() / self._rate
        offsets = normal(generator, worlds, len(self._center)) @ self._root.T / precision.sqrt()
        return torch.cat([self._center + offsets, precision], 1)

    def _sites(self, sample: SampleSite) -> torch.Tensor:
        precision = sample("precision/", dist.Gamma(self._shape, self._rate))[..., None]
        root = self._root / precision.sqrt()[..., None]
        coefficients = sample("", dist.MultivariateNormal(self._center, scale_tril=root))
        batch = torch.broadcast_shapes(coefficients.shape[:-1], precision.shape[:-1])
        return torch.cat([coefficients.expand(*batch, -1), precision.expand(*batch, -1)], -1)

    def distribution(self, parameters: torch.Tensor, parents: Sequence[torch.Tensor]) -> Any:
        center, scale = self._predictors.center[self.node], self._predictors.scale[self.node]
        mean = self._linear(parameters[..., :-1], parents)[..., 0]
        return dist.Normal(center + scale * mean, scale / parameters[..., -1].sqrt())

    def quantile(
        self, parameters: torch.Tensor, parents: Sequence[torch.Tensor], noise: torch.Tensor
    ) -> torch.Tensor:
        inside = noise.double().clamp(1e-15, 1 - 1e-15)
        return self.distribution(parameters[:, None], parents).icdf(inside)

    def log_evidence(self, parents: Sequence[torch.Tensor], values: torch.Tensor) -> torch.Tensor:
        design, rows = self._design(parents, values), values.shape[1]
        residual = self._predictors.standardised(self.node, values) - design @ self._center
        factor = cholesky(self._scatter + design.mT @ design)
        pull = torch.linalg.solve_triangular(factor, design.mT @ residual[..., None], upper=False)
        squares = (residual.square().sum(1) - pull.square().sum((1, 2))).clamp(min=0)
        shape = self._shape + rows / 2
        return (
            shape.lgamma()
            - self._shape.lgamma()
            + self._shape * self._rate.log()
            - shape * (self._rate + squares / 2).log()
            - half_logdet(self._root)
            - half_logdet(factor)
            - rows * (math.log(2 * math.pi) / 2 + self._predictors.scale[self.node].log())
        )

    @property
    def evidence_cost(self) -> float:
        return 4 + 4 * len(self._center)

    def to_frame(self) -> pd.DataFrame:
        """Coefficients of the mean, and then the residual deviation."""
        scale = float(self._predictors.scale[self.node])
        frame = self._labelled(self.mean()[:-1] * scale, ["mean"])
        frame.iloc[0] += float(self._predictors.center[self.node])
        deviation = scale / math.sqrt(self.mean()[-1])
        return pd.concat([frame, pd.DataFrame({"mean": deviation}, ["(residual sd)"])])


def _covariance_root(precision: torch.Tensor) -> torch.Tensor:
    """The lower Cholesky factor of the inverse, without forming the inverse."""
    upper = cholesky(precision.flip(0, 1)).flip(0, 1)
    identity = torch.eye(len(precision)).to(precision)
    return torch.linalg.solve_triangular(upper.T, identity, upper=False)
