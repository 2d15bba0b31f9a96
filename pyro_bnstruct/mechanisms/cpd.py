"""The interface of a fitted mechanism: a conditional distribution with uncertain parameters."""

from __future__ import annotations

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from ..seeds import torch_generator
from ..variables.base import Variable
from ..variables.codes import nearest_states
from .rows import Rows

SampleSite = Callable[[str, Any], torch.Tensor]
"""A function that samples a parameter site, given a prefix for its name and a distribution."""
Parents = Sequence[torch.Tensor]
"""The values of each parent."""
Bounds = tuple[torch.Tensor, torch.Tensor]
"""The lower and the upper ends of intervals."""

OWN = "own"
"""The `kind` of a mechanism that the user wrote."""

# The mean of this many draws has an error of about a thirtieth of the posterior standard deviation.
_TYPICAL_DRAWS = 1024
# A batch holds about this many values, which bounds the memory.
_CHUNK = 1 << 22


class CPD(ABC):
    """The distribution of `node` given `parents`, and the posterior of its parameters.

    One set of parameters is one tensor, and a *world* is one draw of it. Methods that work on many
    worlds take `parameters` with a leading axis of worlds, and each parent's values as [worlds,
    rows]. `kind` names the mechanism, and `log_marginal` is the log marginal likelihood of the rows
    that it was fitted on.
    """

    has_rows = True
    """Whether it was fitted on at least one row."""
    refit_factor = 1.0
    """The work of a refit, as a multiple of a plain regression's."""

    def __init__(
        self,
        kind: str,
        variables: Sequence[Variable],
        node: int,
        parents: tuple[int, ...],
        log_marginal: float,
    ) -> None:
        self.kind, self.variables, self.node, self.parents = kind, variables, node, parents
        self.log_marginal = log_marginal
        self._fixed: torch.Tensor | None = None
        self._mean_table: torch.Tensor | None = None

    def fixed_at(self, parameters: torch.Tensor) -> Self:
        """Return a copy whose parameters are fixed at these values."""
        fixed = copy.copy(self)
        fixed._fixed, fixed._mean_table = parameters, None
        return fixed

    def calibrated(self) -> CPD:
        """Return the model, adjusted if need be so that its conditional means match its rows'."""
        return self

    def mean(self) -> torch.Tensor:
        """Return the posterior mean of the parameters, or their fixed values."""
        return self._mean() if self._fixed is None else self._fixed

    @property
    def is_fixed(self) -> bool:
        return self._fixed is not None

    @cached_property
    def size(self) -> int:
        """The number of its parameters."""
        return self.mean().numel()

    def draw(self, worlds: int, generator: torch.Generator) -> torch.Tensor:
        """Draw the parameters of each of several worlds."""
        if self._fixed is None:
            return self._draw(worlds, generator)
        return self._fixed.expand(worlds, *self._fixed.shape)

    def sites(self, sample: SampleSite) -> torch.Tensor:
        """Draw the parameters through Pyro sample sites."""
        return self._sites(sample) if self._fixed is None else self._fixed

    def own_states(self, values: torch.Tensor) -> torch.Tensor:
        """Move each value that lies between or beyond the node's states to the nearest state."""
        return nearest_states(self.variables[self.node], values)

    def log_prob(
        self, parameters: torch.Tensor, parents: Parents, values: torch.Tensor
    ) -> torch.Tensor:
        """Compute the log probability of each value, as [worlds, rows]."""
        return self.distribution(parameters[:, None], parents).log_prob(values)

    def expectations(self, parameters: torch.Tensor, parents: Parents) -> torch.Tensor:
        """Compute each state's probability, or a number's mean, as [worlds, rows, columns].

        A label has one column for each state, and a number has a single column.
        """
        site = self.distribution(parameters[:, None], parents)
        if not self.variables[self.node].labelled:
            return site.mean[..., None]
        # A Bernoulli site holds the probability of the second state alone.
        probs = site.probs
        return probs if probs.dim() > 2 else torch.stack([1 - probs, probs], -1)

    def broadcast(
        self,
        parameters: torch.Tensor,
        parents: Parents,
        method: Callable[[torch.Tensor, Parents, torch.Tensor], torch.Tensor],
        values: torch.Tensor,
    ) -> torch.Tensor:
        """Apply a method of [worlds, rows] to batches of any shape, such as a Pyro site has."""
        own = self.mean().shape
        batch = parameters.shape[: parameters.dim() - len(own)]
        shape = torch.broadcast_shapes(batch, values.shape, *(p.shape for p in parents))
        worlds = 1 if batch.numel() == 1 else shape.numel()
        parameters = parameters if worlds == 1 else parameters.expand(*shape, *own)
        values, *causes = (part.expand(shape).reshape(worlds, -1) for part in (values, *parents))
        found = method(parameters.reshape(worlds, *own), causes, values)
        return found.reshape((*shape, *found.shape[2:]))

    @property
    def table_shape(self) -> list[int]:
        """The numbers of states of (parents..., node), with 0 for a numeric variable."""
        return [len(self.variables[member].states) for member in (*self.parents, self.node)]

    def tables(self, parameters: torch.Tensor) -> torch.Tensor:
        """Tabulate the probabilities as [worlds, *table_shape]. Every parent must be a label."""
        shape, device = self.table_shape, parameters.device
        cells = torch.arange(math.prod(shape[:-1]), device=device)
        grid = (
            [codes[None] for codes in torch.unravel_index(cells, shape[:-1])] if shape[1:] else []
        )
        parts = parameters.split(max(1, _CHUNK // math.prod(shape)))
        return torch.cat([self.expectations(part, grid) for part in parts]).view(-1, *shape)

    def mean_table(self) -> torch.Tensor:
        """Estimate the posterior mean of `tables`. Every call gives the same result."""
        if self._mean_table is None:
            self._mean_table = self.tables(self.typical()).mean(0)
        return self._mean_table

    def typical(self) -> torch.Tensor:
        """Draw parameters with a fixed seed, so that every call gives the same draws."""
        count = 1 if self.is_fixed else _TYPICAL_DRAWS
        return self.draw(count, torch_generator(0, self.mean().device))

    def log_predictive(self, parents: Parents, values: torch.Tensor) -> torch.Tensor:
        """Compute the posterior predictive log probability of each table of [tables, rows] values.

        The rows of one table share one draw of the parameters. Unlike `log_evidence`, this is the
        probability of the values as recorded, after any rounding and clipping, and it has
        gradients.
        """
        columns, sums = [column.reshape(1, -1) for column in (values, *parents)], []
        for draws in self.typical().split(max(1, _CHUNK // values.numel())):
            own, *causes = (column.expand(len(draws), -1) for column in columns)
            sums.append(self.log_prob(draws, causes, own).unflatten(1, values.shape).sum(2))
        return torch.cat(sums).logsumexp(0) - math.log(sum(map(len, sums)))

    @cached_property
    def is_smooth(self) -> bool:
        """Whether `quantile` is continuous in the parents' values."""
        parents = [self.mean().new_zeros(1)] * len(self.parents)
        return bool(self.distribution(self.mean(), parents).has_rsample)

    @abstractmethod
    def _mean(self) -> torch.Tensor: ...

    @abstractmethod
    def _draw(self, worlds: int, generator: torch.Generator) -> torch.Tensor: ...

    @abstractmethod
    def _sites(self, sample: SampleSite) -> torch.Tensor: ...

    @abstractmethod
    def prior(self) -> CPD:
        """Return the same model, with the prior of its parameters in place of the posterior."""

    @abstractmethod
    def widened(self, level: float, slopes: Mapping[int, float]) -> CPD:
        """Return the same model, with parameters as uncertain as dependent rows leave them.

        The variance of the node's `level` is multiplied by that factor, and the variance of each
        parent's coefficients by its entry in `slopes`. A model that has no such parts takes the
        first factor for all its parameters.
        """

    @abstractmethod
    def refitted(self, rows: Rows) -> CPD:
        """Fit the same model and prior to other rows. Each parameter keeps its meaning."""

    @abstractmethod
    def pooled(self, fits: Sequence[Self]) -> CPD:
        """Pool several refits into one model, with the mean and the spread of their mixture."""

    @abstractmethod
    def distribution(self, parameters: torch.Tensor, parents: Parents) -> Any:
        """Build the node's Pyro distribution. The parameters' batch broadcasts with the parents."""

    @abstractmethod
    def quantile(
        self, parameters: torch.Tensor, parents: Parents, noise: torch.Tensor
    ) -> torch.Tensor:
        """Map uniform `noise` to the node's [worlds, rows] values, by the inverse CDF."""

    @abstractmethod
    def noise(self, parameters: torch.Tensor, parents: Parents, values: torch.Tensor) -> Bounds:
        """Find the lowest and the highest noise at which `quantile` gives `values`."""

    @abstractmethod
    def log_evidence(self, parents: Parents, values: torch.Tensor) -> torch.Tensor:
        """Compute the log probability of each world's rows, with the parameters integrated out."""

    @abstractmethod
    def evidence_work(self, rows: int) -> float:
        """Count the work of `log_evidence` for one world with so many rows."""

    @abstractmethod
    def to_frame(self) -> pd.DataFrame:
        """Tabulate the posterior means of the parameters, with their names."""


def log_gamma_draws(shapes: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    """Draw the logarithms of Gamma(shapes, 1) variates.

    They are computed as log Gamma(a + 1) + log(U) / a, which cannot underflow.
    """
    noise = torch.rand(shapes.shape, generator=generator, dtype=shapes.dtype, device=shapes.device)
    return torch._standard_gamma(shapes + 1, generator).log() + (-noise).log1p() / shapes


def state_at(cumulative: Sequence[torch.Tensor], noise: torch.Tensor) -> torch.Tensor:
    """Find the state at `noise`, given the cumulative probabilities of all states but the last."""
    state = torch.zeros_like(noise)
    for bound in cumulative:
        state += noise >= bound
    return state


def state_noise(probs: torch.Tensor, states: torch.Tensor) -> Bounds:
    """Find the range of noise that leads to `states`, given [..., all states] probabilities."""
    upper = entry(probs.cumsum(-1), states)
    return (upper - entry(probs, states)).clamp(min=0), upper


def entry(table: torch.Tensor, index: torch.Tensor) -> torch.Tensor:
    """Look up table[..., index], broadcasting the leading axes of the two."""
    shape = np.broadcast_shapes(table.shape[:-1], index.shape)
    return table.expand(*shape, -1).gather(-1, index.long().expand(shape)[..., None])[..., 0]
