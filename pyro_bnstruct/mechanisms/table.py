"""A conditional probability table, with a Dirichlet distribution on each row."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cached_property, reduce
from typing import Any, Self

import pandas as pd
import pyro.distributions as dist
import torch
from pyro.ops.indexing import Vindex

from ..effort import work
from ..variables.base import Variable
from ..variables.codes import is_off_states
from .base import Mechanism
from .cpd import CPD, Bounds, Parents, SampleSite, entry, log_gamma_draws, state_at, state_noise
from .rows import Rows

# A larger table is refused before it is allocated. One of this size takes 128 MiB for each draw.
MAX_CELLS = 1 << 24
# A binary node with this many binary parents already has `MAX_CELLS` cells.
_MAX_PARENTS = 23
# A batch holds about this many values, which bounds the memory.
_CHUNK = 1 << 22


class Table(Mechanism):
    name = "table"
    site_dtype = torch.int64

    def suits(self, parents: tuple[int, ...]) -> bool:
        """Tell whether the node and its parents are all labels, and a table could win.

        If any of them is ordered, a table with more cells than rows stands no chance against a
        regression. A node without parents may always have a table.
        """
        members = [self.rows.variables[member] for member in (*parents, self.node)]
        if not all(member.labelled for member in members):
            return False
        roomy = math.prod(len(member.states) for member in members) <= self.rows.total
        return roomy or not parents or not any(member.ordered for member in members)

    def fit(self, parents: tuple[int, ...]) -> TableCPD:
        rows, members = self.rows, (*parents, self.node)
        shape = [len(rows.variables[member].states) for member in members]
        counts = count_cells(
            self.variable.name, list(map(rows.column, members)), shape, rows.counts
        )
        return TableCPD(rows.variables, self.node, parents, self.table_prior(rows, members), counts)


def count_cells(
    name: str, codes: Sequence[torch.Tensor], shape: Sequence[int], weights: torch.Tensor
) -> torch.Tensor:
    """Count the weighted codes of (parents..., node) into a float64 contingency table."""
    if (cells := math.prod(shape)) > MAX_CELLS or len(shape) - 1 > _MAX_PARENTS:
        raise ValueError(
            f"The table of {name!r} would have {cells:,} cells over {len(shape) - 1} parents; the "
            f"limits are {MAX_CELLS:,} and {_MAX_PARENTS}. Give it fewer parents or states."
        )
    return torch.bincount(_cell_index(codes, shape).long(), weights, cells).view(*shape).double()


class StableDirichlet(dist.Dirichlet):
    """A Dirichlet distribution that samples in log space.

    For tiny concentrations, torch's Dirichlet returns uniform rows where the truth is nearly
    one-hot.
    """

    def rsample(self, sample_shape: Sequence[int] = ()) -> torch.Tensor:
        shapes = self.concentration.expand(self.shape(torch.Size(sample_shape)))
        gammas = dist.Gamma(shapes + 1, 1.0).rsample()
        logs = gammas.log() + (-torch.rand_like(shapes)).log1p() / shapes
        # The density is infinite at zero.
        return logs.softmax(-1).clamp(min=torch.finfo(logs.dtype).tiny)


class TableCPD(CPD):
    """A fitted table. Its parameters and `concentration` are [*parents' states, node's states]."""

    def __init__(
        self,
        variables: Sequence[Variable],
        node: int,
        parents: tuple[int, ...],
        prior: torch.Tensor | float,
        counts: torch.Tensor,
    ) -> None:
        self._prior, self.concentration = prior, counts + prior
        before = torch.as_tensor(prior, dtype=counts.dtype, device=counts.device)
        evidence = _log_beta(self.concentration) - _log_beta(before.expand_as(counts))
        super().__init__(Table.name, variables, node, parents, float(evidence.sum()))

    def prior(self) -> TableCPD:
        empty = torch.zeros_like(self.concentration)
        return TableCPD(self.variables, self.node, self.parents, self._prior, empty)

    def widened(self, level: float, slopes: Mapping[int, float]) -> TableCPD:
        counts = self.concentration / level - self._prior
        return TableCPD(self.variables, self.node, self.parents, self._prior, counts)

    def refitted(self, rows: Rows) -> TableCPD:
        codes, name = (
            [rows.column(m) for m in (*self.parents, self.node)],
            self.variables[self.node].name,
        )
        counts = count_cells(name, codes, self.concentration.shape, rows.counts)
        return TableCPD(self.variables, self.node, self.parents, self._prior, counts)

    def pooled(self, fits: Sequence[Self]) -> TableCPD:
        """Give each row the Dirichlet that matches the mixture's mean and summed variance."""
        mean, squares = torch.zeros(2, *self.concentration.shape).to(self.concentration)
        for fit in fits:
            own = fit.concentration
            mean += fit.mean() / len(fits)
            squares += fit.mean() * (own + 1) / (own.sum(-1, keepdim=True) + 1) / len(fits)
        variance = (squares - mean**2).sum(-1, keepdim=True)
        total = ((1 - squares.sum(-1, keepdim=True)) / variance).nan_to_num(1, 1, 1)
        return TableCPD(
            self.variables, self.node, self.parents, self._prior, total * mean - self._prior
        )

    def tables(self, parameters: torch.Tensor) -> torch.Tensor:
        return parameters

    def mean_table(self) -> torch.Tensor:
        return self.mean()

    def _mean(self) -> torch.Tensor:
        return self.concentration / self.concentration.sum(-1, keepdim=True)

    def _draw(self, worlds: int, generator: torch.Generator) -> torch.Tensor:
        shapes = self.concentration.expand(worlds, *self.concentration.shape)
        return log_gamma_draws(shapes, generator).softmax(-1)

    def _sites(self, sample: SampleSite) -> torch.Tensor:
        return sample("", StableDirichlet(self.concentration).to_event(len(self.parents)))

    def _off_states(self, parents: Parents) -> list[int]:
        """List the indices of the parents that hold a number between or beyond their states."""
        pairs = enumerate(zip(self.parents, parents, strict=True))
        return [place for place, (v, codes) in pairs if is_off_states(self.variables[v], codes)]

    def _probs(self, parameters: torch.Tensor, parents: Parents) -> torch.Tensor:
        """Look up the node's [..., states] probabilities at these values of the parents.

        They are interpolated between two states of a parent. Beyond its states, they are those of
        the nearest one.
        """
        if not (off := self._off_states(parents)):
            return Vindex(parameters)[(..., *(parent.long() for parent in parents), slice(None))]
        before, codes, after = parents[: off[0]], parents[off[0]], parents[off[0] + 1 :]
        codes = codes.clamp(0, self.concentration.shape[off[0]] - 1)
        low, high = (
            self._probs(parameters, [*before, side, *after])
            for side in (codes.floor(), codes.ceil())
        )
        return low.lerp(high, codes.frac()[..., None].to(low))

    def log_prob(
        self, parameters: torch.Tensor, parents: Parents, values: torch.Tensor
    ) -> torch.Tensor:
        values = self.own_states(values)
        if self._off_states(parents):
            return entry(self._probs(parameters[:, None], parents), values).log()
        cells = _cell_index([*parents, values], self.concentration.shape).long()
        return parameters.flatten(1).gather(1, cells.expand(len(parameters), -1)).log()

    def distribution(self, parameters: torch.Tensor, parents: Parents) -> Any:
        # Given probabilities, Categorical would turn an impossible state into an unlikely one.
        return dist.Categorical(logits=self._probs(parameters, parents).log())

    def quantile(
        self, parameters: torch.Tensor, parents: Parents, noise: torch.Tensor
    ) -> torch.Tensor:
        if self._off_states(parents):
            below = self._probs(parameters[:, None], parents).cumsum(-1)
            return state_at(below.unbind(-1)[:-1], noise)
        shape = self.concentration.shape
        bounds = parameters.reshape(len(noise), -1, shape[-1]).cumsum(2).to(noise).unbind(2)[:-1]
        if not parents:
            return state_at(bounds, noise)
        row = _cell_index(parents, shape[:-1]).long()
        return state_at([bound.gather(1, row) for bound in bounds], noise)

    def noise(self, parameters: torch.Tensor, parents: Parents, values: torch.Tensor) -> Bounds:
        return state_noise(self._probs(parameters[:, None], parents), self.own_states(values))

    def log_predictive(self, parents: Parents, values: torch.Tensor) -> torch.Tensor:
        exact = not (self.is_fixed or self._off_states(parents))
        return (self.log_evidence if exact else super().log_predictive)(parents, values)

    def log_evidence(self, parents: Parents, values: torch.Tensor) -> torch.Tensor:
        shape, cells = self.concentration.shape, self.concentration.numel()
        rows, results = values.shape[1], []
        for cell in _cell_index([*parents, values], shape).split(max(1, _CHUNK // cells)):
            counts = torch.zeros(len(cell), cells, dtype=torch.int32, device=cell.device)
            counts.scatter_add_(1, cell.long(), counts.new_ones(1, 1).expand_as(cell))
            totals = reduce(torch.add, counts.view(len(cell), -1, shape[-1]).unbind(2))
            results.append(self._log_rising(torch.cat([counts, totals], 1), rows))
        return torch.cat(results)

    def _log_rising(self, counts: torch.Tensor, most: int) -> torch.Tensor:
        """Compute each world's Dirichlet-multinomial log evidence from its counts.

        `counts` is [worlds, places]: the cells, followed by the totals of the parents'
        configurations. None exceeds `most`. The result sums lgamma(prior + count) - lgamma(prior)
        over the cells, and subtracts the same sum over the totals.
        """
        priors, signs = self._places
        # A lookup table of rising factorials gives the same result, and pays only for many worlds.
        if most > 8 * len(counts):
            return ((priors + counts).lgamma() - priors.lgamma()) @ signs
        factors = (priors[:, None] + torch.arange(most, device=priors.device)).log_()
        table = torch.nn.functional.pad(factors.cumsum_(1), (1, 0))
        counts = counts + torch.arange(0, table.numel(), most + 1).to(counts)
        return table.view(-1).index_select(0, counts.view(-1)).view_as(counts) @ signs

    @cached_property
    def _places(self) -> tuple[torch.Tensor, torch.Tensor]:
        parts = self.concentration.flatten(), self.concentration.sum(-1).flatten()
        return torch.cat(parts), torch.cat([torch.ones_like(parts[0]), -torch.ones_like(parts[1])])

    def evidence_work(self, rows: int) -> float:
        return work(counted_rows=rows * (1 + len(self.parents)), values=self.concentration.numel())

    def to_frame(self) -> pd.DataFrame:
        """One row for each configuration of the parents, and one column for each state."""
        variable, parents = self.variables[self.node], [self.variables[p] for p in self.parents]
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


def _log_beta(concentration: torch.Tensor) -> torch.Tensor:
    return concentration.lgamma().sum(-1) - concentration.sum(-1).lgamma()


def fixed_table(
    variables: Sequence[Variable], node: int, parents: tuple[int, ...], probs: torch.Tensor
) -> CPD:
    """Make the CPD of a known table, whose axes are the parents and then the node.

    Published tables are rounded, so each row is scaled to sum to 1.
    """
    probs = probs / probs.sum(-1, keepdim=True)
    return TableCPD(variables, node, parents, 1.0, probs).fixed_at(probs)
