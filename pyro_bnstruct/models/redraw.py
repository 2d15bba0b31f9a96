"""Redrawing missing cells under the regression that is fitted to them.

The sampler imputes cells under the score's model, which is additive. Those cells would bias a
regression with an interaction or a log link towards that simpler model. So the cells of its node
and of its parents are redrawn under the regression itself, times a linear-normal working model of
the other variables. This is Bartlett's substantive-model-compatible imputation, carried out by
iterated importance resampling.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import torch

from ..infer.mcmc.gaps.layout import LINEAR
from ..infer.mcmc.gaps.tables import CompletedTables
from ..mechanisms.cpd import CPD
from ..mechanisms.offers import MANY_STATES, straight_factors
from ..mechanisms.rows import Rows
from ..mechanisms.terms import Factor
from ..seeds import normal, pick, uniform
from ..variables.numbers import Numbers

# The chain takes `_STEPS_PER_SHARE` times the share of incomplete rows in steps, and `_MOST_STEPS`
# at most, to limit the work. The factor is large because the fraction of missing information can be
# a few times that share, if the missing cells lie in a tail.
_STEPS_PER_SHARE, _MOST_STEPS = 25, 8
# A cell is resampled from its present value and this many candidates. More would mix faster, at
# proportionally more work.
_CANDIDATES = 24
# To limit the work, a working model with over twice this many rows is fitted on about this many.
_ROWS = 20_000
# The working model's variances are inflated by a ridge. `_RIDGE` keeps the covariance invertible,
# although a label's indicators sum to 1. `_RIDGE_PER_COLUMN`, times the ratio of columns to rows,
# shrinks the correlations of a wide table, which has few rows for each column.
_RIDGE, _RIDGE_PER_COLUMN = 1e-3, 0.1


@dataclass(frozen=True, eq=False)
class Gaps:
    """The [rows, variables] mask of `missing` cells, and the variables imputed as `normal`."""

    missing: torch.Tensor
    normal: Collection[int]

    @classmethod
    def of(cls, tables: CompletedTables) -> Gaps:
        data, readings = tables.arranged, tables.model.layout.readings
        fine = (
            v
            for v, own in enumerate(data.node_variables)
            if isinstance(own, Numbers) and not own.whole
        )
        return cls(data.missing, [node for node in fine if readings[node] == LINEAR])


def steps_to_forget(incomplete_share: float) -> int:
    """Count the steps of data augmentation that it takes to forget the sampler's imputations.

    A step draws cells and parameters in turn. It multiplies the bias from the score's model by the
    fraction of missing information.
    """
    return min(math.ceil(_STEPS_PER_SHARE * incomplete_share), _MOST_STEPS)


class Law(Protocol):
    """A node's conditional distribution given its parents, at one draw of its parameters.

    In its methods, `values` are the current [rows, variables] codes, and `places` are the positions
    of the rows that are being redrawn.
    """

    explained: Sequence[int]
    """The labelled parents whose probabilities, given the other parents, it also models."""

    def weigh(
        self, values: torch.Tensor, places: torch.Tensor, parent: int, candidates: torch.Tensor
    ) -> torch.Tensor:
        """Compute the node's log-likelihood at [candidates, places] codes of one parent."""

    def take(self, places: torch.Tensor, choices: torch.Tensor) -> None:
        """Record which of the candidates from the last call of `weigh` each row has taken."""

    def draw(self, values: torch.Tensor, places: torch.Tensor, noise: torch.Tensor) -> torch.Tensor:
        """Turn uniform noise of the shape [candidates, places] into values of the node."""


class MechanismLaw:
    """The conditional distribution of a fitted CPD, at one draw of its parameters."""

    explained: Sequence[int] = ()

    def __init__(self, cpd: CPD, generator: torch.Generator) -> None:
        self._cpd, self._parameters = cpd, cpd.draw(1, generator)

    def _tiled(self, values: torch.Tensor, places: torch.Tensor, times: int) -> torch.Tensor:
        """Repeat these rows' codes `times` times, as [parents and node, 1, times * places]."""
        return values[places][:, [*self._cpd.parents, self._cpd.node]].T.repeat(1, times)[:, None]

    def weigh(
        self, values: torch.Tensor, places: torch.Tensor, parent: int, candidates: torch.Tensor
    ) -> torch.Tensor:
        *parents, own = self._tiled(values, places, len(candidates))
        parents[self._cpd.parents.index(parent)] = candidates.reshape(1, -1)
        return self._cpd.log_prob(self._parameters, parents, own).view_as(candidates)

    def take(self, places: torch.Tensor, choices: torch.Tensor) -> None:
        pass

    def draw(self, values: torch.Tensor, places: torch.Tensor, noise: torch.Tensor) -> torch.Tensor:
        *parents, _ = self._tiled(values, places, len(noise))
        return self._cpd.quantile(self._parameters, parents, noise.view(1, -1)).view_as(noise)


def redrawn(
    rows: Rows,
    sampled: Rows,
    gaps: Gaps,
    node: int,
    parents: Sequence[int],
    before: Collection[int],
    after: Collection[int],
    law: Law,
    generator: torch.Generator,
) -> Rows:
    """Return the completed `rows` with new draws in the missing cells of a node and its parents.

    The node's candidates come from `law`, and those of a parent that `law` explains are uniform
    over its states. A normal parent's candidates lie around its present value (Tjelmeland's
    multiple proposals). Any other parent's come from its column as it was `sampled`, because among
    the chain's own cells a value in a tail could never come back once it was given up.

    The working model also covers the variables that come `before` the node, which inform its
    parents, and those that come `after` it, which inform the node too. A value that an intervention
    set follows no such model, and is not redrawn.
    """
    missing = gaps.missing & ~rows.intervened & (rows.weights > 0)[:, None]
    values = rows.values.clone()
    if not missing[:, [*parents, node]].any():
        return rows
    first = sorted({*before, *parents} - {*law.explained})
    rest = _WorkingModel(rows, missing.any(1), first, [*law.explained, node], after)
    for member in (*parents, node):
        if not len(places := missing[:, member].nonzero()[:, 0]):
            continue
        noise = uniform(generator, _CANDIDATES, len(places))
        from_marginal = member != node and member not in (*law.explained, *gaps.normal)
        if member == node:
            fresh = law.draw(values, places, noise).to(values)
        elif member in law.explained:
            states = rows.marginal(member).values
            fresh = states[(noise * len(states)).long()]
        elif member in gaps.normal:
            steps = sampled.marginal(member).scale * normal(generator, len(noise) + 1, len(places))
            fresh = values[places, member] + steps[0] + steps[1:]
        else:
            fresh = sampled.column(member)[pick(sampled.counts, noise.flatten())].view_as(noise)
        candidates = torch.cat([values[None, places, member], fresh])
        logs = rest.weigh(places, member, candidates, from_marginal)
        if member != node:
            logs += law.weigh(values, places, member, candidates)
        chances = logs.nan_to_num(-1e300, neginf=-1e300).softmax(0).T
        choices = pick(chances, uniform(generator, len(places), 1))[:, 0]
        values[places, member] = candidates.gather(0, choices[None])[0]
        rest.take(places, member, values[places, member])
        if member != node:
            law.take(places, choices)
    return replace(rows, values=values)


class _WorkingModel:
    """A linear-normal model of the variables whose distribution no `Law` gives.

    Its density is p(before) p(after | lawful, before), where the `lawful` variables are those that
    the `Law` models. Its logarithm is one quadratic form in the variables' centred columns.
    """

    def __init__(
        self,
        rows: Rows,
        incomplete: torch.Tensor,
        before: Sequence[int],
        lawful: Sequence[int],
        after: Collection[int],
    ) -> None:
        some = rows.sample(_ROWS) if len(rows.kept) > 2 * _ROWS else rows
        self._factors = {v: _factors(some, v) for v in (*before, *lawful, *after)}
        self._spans, end = {}, 0
        for member, own in self._factors.items():
            self._spans[member] = slice(end, end := end + len(own))
        raw = torch.cat([self._raw(v, some.column(v)) for v in self._factors], 1)
        self._center = some.counts @ raw / some.total
        covariance = (raw - self._center).T * some.counts @ (raw - self._center) / some.total
        ridge = _RIDGE + _RIDGE_PER_COLUMN * end / some.total
        self._covariance = covariance + ridge * torch.diag(covariance.diagonal() + 1e-9)
        self._form, spans = self._covariance.inverse(), [self._spans[v] for v in lawful]
        for sign, size in ((-1, spans[-1].stop), (1, spans[0].start)):
            self._form[:size, :size] += sign * self._covariance[:size, :size].inverse()
        self._places = incomplete.cumsum(0) - 1
        parts = [self._raw(v, rows.values[incomplete, v]) for v in self._factors]
        self._columns = torch.cat(parts, 1) - self._center

    def _raw(self, member: int, codes: torch.Tensor) -> torch.Tensor:
        parts = [factor.columns({member: codes}) for factor in self._factors[member]]
        return torch.cat([codes.new_empty(*codes.shape, 0), *parts], -1)

    def weigh(
        self, places: torch.Tensor, member: int, candidates: torch.Tensor, from_marginal: bool
    ) -> torch.Tensor:
        """Compute the log weights of [candidates, places] codes of one variable.

        If the candidates were proposed `from_marginal`, the variable's own marginal density is
        divided out, so that only the other variables weigh them.
        """
        span, present = self._spans[member], self._columns[self._places[places]]
        form = self._form[span, span]
        pull = present @ self._form[:, span] - present[:, span] @ form
        if from_marginal:
            form = form - self._covariance[span, span].inverse()
        columns = self._raw(member, candidates) - self._center[span]
        return -((columns @ form / 2 + pull) * columns).sum(-1)

    def take(self, places: torch.Tensor, member: int, codes: torch.Tensor) -> None:
        span = self._spans[member]
        self._columns[self._places[places], span] = self._raw(member, codes) - self._center[span]


def _factors(rows: Rows, node: int) -> list[Factor]:
    """List the factors that give a variable's columns in the working model.

    A label with very many states gets none, so only the node's regression weighs its candidates.
    """
    factors = straight_factors(rows, node)
    return factors if len(factors) <= 2 * MANY_STATES else []
