"""How much an experiment would narrow down an effect."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import torch

from .. import progress
from ..mechanisms.terms import as_numbers
from ..models.effects import Effect, effect_request
from ..models.worlds import Codes, Worlds
from ..posterior.posterior import GraphPosterior
from ..seeds import child_seed, torch_generator, uniform
from .evidence import Plan
from .experiments import Estimate, checked_simulations

_SIMULATIONS, _ROWS_PER_EFFECT = 4000, 256
# The rows are summed up by the moments of at most so many columns, which is 90 numbers.
_COLUMNS, _STATES = 12, 4
# The forecast from those is mended in so many steps, as an effect that may be absent has two modes.
_FOLDS, _STEPS = 5, 16
_CHUNK = 1 << 22


class EffectGain:
    """The gain is half the log of the effect's variance now over its expected variance afterwards.

    Worlds are drawn with their effect and their new rows. The error of forecasting the one from
    the moments of the other, out of sample, bounds the variance afterwards from above.
    """

    def __init__(
        self, posterior: GraphPosterior, effect: Effect, simulations: int | None, seed: int
    ) -> None:
        if not isinstance(effect, Effect):
            raise ValueError(f"effect takes what posterior.effect returns, not {effect!r}.")
        if effect.given:
            raise ValueError("Experiments aim at an effect in all units. Leave out its `given`.")
        self._networks, self._seed = posterior.fitted.networks, seed
        self._count = (
            _SIMULATIONS
            if simulations is None
            else max(checked_simulations(simulations), 20 * _FOLDS)
        )
        self._condition = posterior.fitted.condition_index(effect.condition)
        self._ensemble = self._networks.ensemble(self._condition)
        request, self._worth, _ = effect_request(self._ensemble, effect.question, None)
        (self._node,), self._arms = request.targets, request.dos
        parentages = self._ensemble.draws.parentages(self._ensemble.draws.spread(500))
        merit = self._ensemble.ancestors(parentages, [self._node], ()).double().mean(0)
        merit[[self._node, *self._arms[0], *self._arms[1]]] = 2
        self._relevant = [
            v for v in merit.argsort(descending=True, stable=True).tolist() if merit[v] > 0.05
        ]

    def estimates(self, plans: Sequence[Plan]) -> list[Estimate]:
        draws, rows = self._ensemble.draws, max(e.rows for plan in plans for e in plan)
        graphs = draws.spread(self._count)
        graphs = graphs.repeat(math.ceil(self._count / len(graphs)))[: self._count]
        chunks = graphs.split(max(1, _CHUNK // (draws.nodes * max(rows, _ROWS_PER_EFFECT))))
        progress.stage("Simulating experiments", len(chunks) * len(plans))
        effects, summaries = zip(
            *(self._simulated(own, plans, i) for i, own in enumerate(chunks)), strict=True
        )
        return [
            _gain(torch.cat(effects).numpy(), torch.cat(own).numpy())
            for own in zip(*summaries, strict=True)
        ]

    def _simulated(
        self, graphs: torch.Tensor, plans: Sequence[Plan], number: int
    ) -> tuple[torch.Tensor, list[torch.Tensor]]:
        """Each world's effect, and for each plan the [worlds, moments] of its rows."""
        generator = torch_generator(child_seed(self._seed, number))
        base = Worlds(self._ensemble, self._ensemble.draws.parentages(graphs), generator)
        worlds, summaries = {self._condition: base}, []
        for plan in plans:
            parts = []
            for place, experiment in enumerate(plan):
                if (condition := experiment.condition) not in worlds:
                    own = self._networks.ensemble(condition)
                    worlds[condition] = Worlds(
                        own, own.draws.parentages(graphs), generator, like=base
                    )
                noise = uniform(
                    torch_generator(child_seed(self._seed, number, place)),
                    base.nodes,
                    base.count,
                    experiment.rows,
                )
                parts.append(self._moments(worlds[condition].simulate(noise, experiment.codes)))
            summaries.append(torch.cat(parts, 1))
            progress.advance()
        treated, control = (self._mean(base, do) for do in self._arms)
        return treated - control, summaries

    def _mean(self, worlds: Worlds, do: Codes) -> torch.Tensor:
        """All worlds meet the same points, so that their errors hardly differ."""
        engine = torch.quasirandom.SobolEngine(worlds.nodes, scramble=True, seed=0)
        noise = (
            engine.draw(_ROWS_PER_EFFECT, dtype=torch.float64).T[:, None].repeat(1, worlds.count, 1)
        )
        values, states = (
            worlds.simulate(noise, do),
            len(self._ensemble.variables[self._node].states),
        )
        if self._node not in do:
            return worlds.expectations(values, self._node, states).mean(1) @ self._worth
        return (self._worth[values[self._node].long()] if states else values[self._node]).mean(1)

    def _moments(self, values: torch.Tensor) -> torch.Tensor:
        rows, columns = self._networks.data.with_covariates.all_rows, []
        for node in self._relevant:
            variable, data = rows.variables[node], rows.marginal(node)
            if variable.ordered:
                data = data.mapped(lambda codes, own=variable: as_numbers(own, codes))  # type: ignore[misc]
                columns.append(
                    data.standardised(as_numbers(variable, values[node])).clamp(-1e3, 1e3)
                )
            else:
                commonest = data.values[data.counts.argsort(descending=True, stable=True)][:-1]
                columns += [(values[node] == state).double() for state in commonest[:_STATES]]
        design = torch.stack([torch.ones_like(values[0]), *columns[:_COLUMNS]], 1)
        first, second = torch.triu_indices(design.shape[1], design.shape[1])
        return (design @ design.mT)[:, first, second] / design.shape[2]


def _gain(effects: np.ndarray, moments: np.ndarray) -> Estimate:
    effects = effects - effects.mean()
    if not (variance := effects.var()) > 1e-20 * max(1, np.abs(effects).max() ** 2):
        return Estimate(0.0, 0.0)
    moments = (moments - moments.mean(0)) / (moments.std(0) + 1e-9)
    errors, folds = (
        np.empty_like(effects),
        np.random.default_rng(0).permutation(len(effects)) % _FOLDS,
    )
    for held in (folds == fold for fold in range(_FOLDS)):
        gram = moments[~held].T @ moments[~held] + 1e-6 * len(effects) * np.eye(moments.shape[1])
        forecast = moments @ np.linalg.solve(gram, moments[~held].T @ effects[~held])
        steps = np.array_split(np.flatnonzero(~held)[forecast[~held].argsort()], _STEPS)
        places, misses = np.transpose(
            [(forecast[s].mean(), (effects - forecast)[s].mean()) for s in steps]
        )
        errors[held] = (effects - forecast - np.interp(forecast, places, misses))[held] ** 2
    after = max(errors.mean(), 1e-12 * variance)
    se = (effects**2 / variance - errors / after).std() / 2 / len(effects) ** 0.5
    return Estimate(max(0.0, math.log(variance / after) / 2), float(se))
