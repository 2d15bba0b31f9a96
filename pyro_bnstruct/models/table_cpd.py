"""A table of probabilities with a Dirichlet distribution on each row."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd
import pyro.distributions as dist
import torch
from pyro.ops.indexing import Vindex

from ..data.dataset import Dataset
from ..data.variables import Variable
from ..scores.base import Score
from .cpd import CPD, SampleSite, log_gamma_draws, state_at

MAX_CELLS = 1 << 24
_CHUNK = 1 << 22


class StableDirichlet(dist.Dirichlet):
    """Samples in log space. torch's Dirichlet returns uniform rows for tiny concentrations, where
    the truth is nearly one-hot.
    """

    def rsample(self, sample_shape: Sequence[int] = ()) -> torch.Tensor:
        shapes = self.concentration.expand(self._extended_shape(torch.Size(sample_shape)))
        gammas = dist.Gamma(shapes + 1, 1.0).rsample()
        logs = gammas.log() + (-torch.rand_like(shapes)).log1p() / shapes
        # The density is infinite at zero.
        return logs.softmax(-1).clamp(min=torch.finfo(logs.dtype).tiny)


class TableCPD(CPD):
    """Parameters are [*parents' states, node's states]; so is `concentration`."""

    def __init__(
        self,
        variables: Sequence[Variable],
        node: int,
        parents: tuple[int, ...],
        concentration: torch.Tensor,
    ) -> None:
        super().__init__(node, parents)
        self._variables, self.concentration = variables, concentration

    @classmethod
    def fit(cls, data: Dataset, node: int, parents: tuple[int, ...], score: Score) -> TableCPD:
        """The posterior under the score's prior, given the rows in which the node was not set."""
        shape = [len(data.variables[member].states) for member in (*parents, node)]
        if (cells := math.prod(shape)) > MAX_CELLS or len(shape) > 24:
            raise ValueError(
                f"The table of {data.nodes[node]!r} would have {cells:,} cells over {len(parents)} "
                f"parents; the limits are {MAX_CELLS:,} and 23. Give it fewer parents or states."
            )
        rows = data.values[:, [*parents, node]][~data.intervened[:, node]]
        counts = torch.bincount(_cell_index(rows.unbind(1), shape).long(), minlength=cells)
        prior = score.cell_prior(shape[-1], cells // shape[-1])
        return cls(data.variables, node, parents, counts.view(shape).double() + prior)

    def _mean(self) -> torch.Tensor:
        return self.concentration / self.concentration.sum(-1, keepdim=True)

    def _draw(self, worlds: int, generator: torch.Generator) -> torch.Tensor:
        shapes = self.concentration.expand(worlds, *self.concentration.shape)
        return log_gamma_draws(shapes, generator).softmax(-1)

    def _sites(self, sample: SampleSite) -> torch.Tensor:
        return sample("", StableDirichlet(self.concentration).to_event(len(self.parents)))

    def distribution(self, parameters: torch.Tensor, parents: Sequence[torch.Tensor]) -> Any:
        index = (..., *(parent.long() for parent in parents), slice(None))
        # Given probabilities, Categorical would turn an impossible state into an unlikely one.
        return dist.Categorical(logits=Vindex(parameters)[index].log())

    def quantile(
        self, parameters: torch.Tensor, parents: Sequence[torch.Tensor], noise: torch.Tensor
    ) -> torch.Tensor:
        shape = self.concentration.shape
        bounds = parameters.reshape(len(noise), -1, shape[-1]).cumsum(2).to(noise).unbind(2)[:-1]
        if not parents:
            return state_at(bounds, noise)
        row = _cell_index(parents, shape[:-1]).long()
        return state_at([bound.gather(1, row) for bound in bounds], noise)

    def log_evidence(self, parents: Sequence[torch.Tensor], values: torch.Tensor) -> torch.Tensor:
        shape, cells = self.concentration.shape, self.concentration.numel()
        prior = self.concentration.view(-1, shape[-1])
        results = []
        for cell in _cell_index([*parents, values], shape).split(max(1, _CHUNK // cells)):
            counts = torch.zeros(len(cell), cells, dtype=torch.int64, device=cell.device)
            counts.scatter_add_(1, cell.long(), counts.new_ones(1, 1).expand_as(cell))
            totals = sum(counts.view(len(cell), -1, shape[-1]).unbind(2), counts.new_zeros(()))
            rows = cell.shape[1]
            results.append(
                _log_rising_sums(prior.flatten(), counts, rows)
                - _log_rising_sums(prior.sum(1), totals, rows)
            )
        return torch.cat(results)

    @property
    def evidence_cost(self) -> float:
        return 1 + self.concentration.numel() / 100

    def to_frame(self) -> pd.DataFrame:
        """One row for each configuration of the parents, and one column for each state."""
        variable, parents = self._variables[self.node], [self._variables[p] for p in self.parents]
        index = None
        if parents:
            names = [parent.name for parent in parents]
            index = pd.MultiIndex.from_product([p.state_index() for p in parents], names=names)
            index = index if len(parents) > 1 else index.get_level_values(0)
        table = self.mean().reshape(-1, len(variable.states)).cpu().numpy()
        return pd.DataFrame(table, index, variable.state_index().rename(variable.name), copy=True)


def _cell_index(codes: Sequence[torch.Tensor], shape: Sequence[int]) -> torch.Tensor:
    cell = codes[0].int()
    for code, states in zip(codes[1:], shape[1:], strict=True):
        cell = torch.add(code.int(), cell, alpha=states)
    return cell


def _log_rising_sums(prior: torch.Tensor, counts: torch.Tensor, most: int) -> torch.Tensor:
    """Sum lgamma(prior + count) - lgamma(prior) over the cells of [worlds, cells] counts."""
    if most > 8 * len(counts):
        return ((prior + counts).lgamma() - prior.lgamma()).sum(1)
    factors = (prior + torch.arange(most, device=prior.device)[:, None]).log_()
    return torch.nn.functional.pad(factors.cumsum(0), (0, 0, 1, 0)).gather(0, counts).sum(1)
