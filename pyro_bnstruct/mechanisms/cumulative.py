"""Ordered probit regression: the states are cut from the predictor plus standard normal noise."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import pandas as pd
import pyro.distributions as dist
import torch

from .cpd import Bounds, entry, state_at
from .deviates import deviate, log_normal_density, log_normal_mass
from .laplace import Expansion
from .newton import NewtonRegression
from .regression import with_shape

# A cut point this far out stands in for infinity.
_OPEN_END = 1e3


class Cumulative(NewtonRegression):
    """An ordered probit regression, whose middle cut point is fixed at 0.

    The shape parameters are the log widths of the inner states.
    """

    name = "cumulative"
    site_dtype = torch.int64
    effect_scale = 1.5

    def suits(self, parents: tuple[int, ...]) -> bool:
        """Require a parent, because without one it differs from a table only in its prior."""
        return bool(parents)

    @property
    def states(self) -> int:
        return len(self.variable.states)

    def state_of(self, y: torch.Tensor) -> torch.Tensor:
        return y.long()

    @property
    def shape_prior(self) -> list[tuple[float, float]]:
        """A vague prior on each log width, centred where all states together span 5 deviations."""
        return [(math.log(5 / self.states), 1.5)] * (self.states - 2)

    @cached_property
    def _reach(self) -> torch.Tensor:
        """The [cuts, inner states] matrix that maps the widths to the cut points."""
        cuts = torch.arange(self.states - 1, device=self.rows.weights.device)
        inner = cuts[:-1]
        return (inner < cuts[:, None]).double() - (inner < len(cuts) // 2).double()

    def cuts(self, shape: torch.Tensor) -> torch.Tensor:
        """Compute the [..., states + 1] cut points, of which the outer two stand for infinity."""
        cuts = torch.nn.functional.pad(shape.exp() @ self._reach.T, (1, 0), value=-_OPEN_END)
        return torch.nn.functional.pad(cuts, (0, 1), value=_OPEN_END)

    def first_guess(self, design: torch.Tensor) -> torch.Tensor:
        state = self.state_of(self.rows.column(self.node))
        counts = torch.bincount(state, self.rows.counts, self.states) + 0.5
        cuts, start = deviate(counts.cumsum(0)[:-1] / counts.sum()), design.new_zeros(len(design))
        start[0] = -cuts[len(cuts) // 2] if len(cuts) else 0
        return torch.cat([start, cuts.diff().log()])

    def _edges(self, linear: torch.Tensor, shape: torch.Tensor, state: torch.Tensor) -> Bounds:
        """Find the two normal deviates between which the noise gives `state`."""
        cuts, center = self.cuts(shape), linear[..., 0].clamp(-_OPEN_END / 2, _OPEN_END / 2)
        return entry(cuts, state) - center, entry(cuts, state + 1) - center

    def log_density(
        self, linear: torch.Tensor, shape: torch.Tensor, y: torch.Tensor
    ) -> torch.Tensor:
        return log_normal_mass(*self._edges(linear, shape, self.state_of(y)))

    def expansion(
        self,
        design: torch.Tensor,
        weights: torch.Tensor,
        linear: torch.Tensor,
        shape: torch.Tensor,
        y: torch.Tensor,
    ) -> Expansion:
        """Differentiate through each row's two edges, each linear in coefficients and widths."""
        state = self.state_of(y).expand(len(design), -1)
        edges = torch.stack(self._edges(linear, shape, state), 1)
        log_mass = log_normal_mass(edges[:, :1], edges[:, 1:])
        rise = (log_normal_density(edges) - log_mass).exp() * edges.new_tensor([[-1], [1]])
        # Minus the Hessian in the two edges is diag(`curvature`) + `rise` rise'.
        curvature, shift = edges * rise * weights, rise.sum(1)
        fits, columns, cuts = len(design), design.shape[1], self.states + 1

        def by_cut(values: torch.Tensor) -> torch.Tensor:
            """Sum [fits, 2 edges, channels, rows] into [fits, channels, cuts]."""
            sums, index = values.new_zeros(fits, values.shape[2], cuts), state[:, None]
            for side, own in enumerate(values.unbind(1)):
                sums.scatter_add_(2, (index + side).expand_as(own), own)
            return sums

        weighted = rise * weights
        coupled = weighted[:, :1] * rise[:, 1:] * edges.new_tensor([[1], [0]])
        slope, own, above = by_cut(
            torch.stack([weighted, curvature + weighted * rise, coupled], 2)
        ).unbind(1)
        among = torch.diag_embed(above[:, :-1], 1)
        mixed = curvature + weighted * shift[:, None]
        moves = torch.nn.functional.pad(self._reach * shape.exp(), (0, 0, 1, 1))
        by_shape = (slope[:, None] @ moves)[:, 0]
        cross = -by_cut(mixed[:, :, None] * design[:, None]) @ moves
        information = design.new_empty(fits, *[columns + moves.shape[2]] * 2)
        information[:, :columns, :columns] = (design * mixed.sum(1)[:, None]) @ design.mT
        information[:, :columns, columns:], information[:, columns:, :columns] = cross, cross.mT
        inner = moves.mT @ (among + among.mT + torch.diag_embed(own)) @ moves
        information[:, columns:, columns:] = inner - torch.diag_embed(by_shape)
        return torch.cat(
            [-(design @ (shift * weights)[..., None])[..., 0], by_shape], 1
        ), information

    def distribution(self, linear: torch.Tensor, shape: torch.Tensor) -> Any:
        edges = self.cuts(shape) - linear.clamp(-_OPEN_END / 2, _OPEN_END / 2)
        return dist.Categorical(logits=log_normal_mass(edges[..., :-1], edges[..., 1:]))

    def quantile(
        self, linear: torch.Tensor, shape: torch.Tensor, noise: torch.Tensor
    ) -> torch.Tensor:
        return state_at(self.cuts(shape).unbind(-1)[1:-1], linear[..., 0] + deviate(noise))

    def noise(self, linear: torch.Tensor, shape: torch.Tensor, y: torch.Tensor) -> Bounds:
        low, high = self._edges(linear, shape, self.state_of(y))
        return torch.special.ndtr(low), torch.special.ndtr(high)

    def _names(self) -> list[Any]:
        return list(self.variable.states)

    def in_units(self, coefficients: pd.DataFrame, shape: torch.Tensor) -> pd.DataFrame:
        cuts = self.cuts(shape.to(self._reach))[1:-1].tolist()
        named = {f"cut above {name}": cut for name, cut in zip(self._names(), cuts, strict=False)}
        return with_shape(coefficients, "probit", named)
