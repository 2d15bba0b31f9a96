"""How much an experiment would narrow down an effect."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from .. import progress
from ..models.effects.adjustment import Adjustment
from ..models.effects.choice import estimator_for, even_worlds
from ..models.effects.contrast import Subgroup
from ..models.effects.effect import Effect
from ..models.effects.questions import EffectQuestion
from ..models.worlds import Codes, Worlds
from ..posterior.posterior import GraphPosterior
from ..seeds import child_seed, torch_generator, uniform
from ..variables.codes import as_numbers, state_shares
from .evidence import Plan
from .experiments import Estimate, checked_simulations

# The default number of worlds, which must far exceed the number of moments that are regressed on,
# and the quasi-random rows that each world's effect is averaged over.
_SIMULATIONS, _ROWS_PER_EFFECT = 4000, 256
# An experiment's rows are summarised by the first two moments of at most `_COLUMNS` columns, which
# is 90 numbers. A categorical variable gives indicator columns for at most `_STATES` states.
_COLUMNS, _STATES = 12, 4
# A variable is summarised if it is an ancestor of the outcome in more than `_RELEVANT` of
# `_ANCESTOR_GRAPHS` graphs. The rest say little about the effect, and would use up columns.
_RELEVANT, _ANCESTOR_GRAPHS = 0.05, 500
# Standardised values are clipped here, so that one wild world cannot swamp the moments.
_LARGEST_VALUE = 1e3
# The forecast is cross-validated in `_FOLDS` folds. It is recalibrated in `_STEPS` bins, because an
# effect that may be absent has two modes, which a linear forecast misses.
_FOLDS, _STEPS = 5, 16
# However few simulations are asked for, a fold gets this many, so that no bin is empty.
_FEWEST_PER_FOLD = 20
# The regression's variance after an experiment is averaged over this many simulated outcomes.
_DESIGNS = 8
# If the graphs decide less than this share of the variance, they are not worth a forecast.
_NEGLIGIBLE = 1e-6
# Worlds are simulated in chunks of about this many values, to bound the memory.
_CHUNK = 1 << 22


class EffectGain:
    """An estimator of how much experiments would narrow down the size of an effect.

    The gain is half the log of the effect's present variance over its expected variance afterwards.

    Each simulated world, a draw of a graph and its parameters, has an effect and new rows. A
    regression forecasts the effect from the rows' moments, and its out-of-sample error bounds the
    variance afterwards from above.

    For an effect by covariate adjustment, the moments forecast only what the graph decides: the
    estimate under the world's adjustment set. The variance around that is the adjustment
    regression's, which shrinks as the new rows add to its information.
    """

    def __init__(
        self, posterior: GraphPosterior, effect: Effect, simulations: int | None, seed: int
    ) -> None:
        if not isinstance(effect, Effect):
            raise ValueError(
                "effect takes what posterior.effect returns without `by`, and got a "
                f"{type(effect).__name__}."
            )
        if effect.given:
            raise ValueError("Experiments aim at an effect in all units. Leave out its `given`.")
        self._networks, self._seed = posterior.fitted.networks, seed
        self._count = (
            _SIMULATIONS
            if simulations is None
            else max(checked_simulations(simulations), _FEWEST_PER_FOLD * _FOLDS)
        )
        self._condition = posterior.fitted.condition_index(effect.condition)
        self._ensemble = self._networks.ensemble(self._condition)
        study = posterior.fitted.study(self._condition)
        question = EffectQuestion(study, lambda: self._ensemble, *effect.question)
        contrast, everyone = question.contrast()[0], Subgroup()
        self._node, self._worth, self._arms = contrast.outcome, contrast.worth, contrast.arms
        self._graphs = even_worlds(study.draws.spread(self._count), self._count)
        estimator = estimator_for(
            study, question.ensemble, contrast, [everyone], seed, self._graphs
        )
        self._adjustment = estimator if isinstance(estimator, Adjustment) else None
        self._means = (
            self._adjustment.by_world(self._arms, everyone)[0] if self._adjustment else None
        )
        parent_sets = self._ensemble.draws.set_indices(
            self._ensemble.draws.spread(_ANCESTOR_GRAPHS)
        )
        merit = self._ensemble.ancestors(parent_sets, [self._node], ()).double().mean(0)
        merit[[self._node, *self._arms[0], *self._arms[1]]] = 2
        self._relevant = [
            v for v in merit.argsort(descending=True, stable=True).tolist() if merit[v] > _RELEVANT
        ]

    def estimates(self, plans: Sequence[Plan]) -> list[Estimate]:
        """Estimate the gain of each plan."""
        draws, rows = self._ensemble.draws, max(e.rows for plan in plans for e in plan)
        chunks = self._graphs.split(max(1, _CHUNK // (draws.nodes * max(rows, _ROWS_PER_EFFECT))))
        progress.stage("Simulating experiments", len(chunks) * len(plans))
        effects, summaries = zip(
            *(self._simulated(own, plans, i) for i, own in enumerate(chunks)), strict=True
        )
        means = torch.cat(effects) if self._means is None else self._means
        before = self._variance_after([])
        return [
            _gain(means.numpy(), torch.cat(own).numpy(), before, self._variance_after(plan))
            for plan, own in zip(plans, zip(*summaries, strict=True), strict=True)
        ]

    def _variance_after(self, plan: Plan) -> float:
        """Estimate the adjustment regression's variance after a plan, given the adjustment set."""
        if self._adjustment is None:
            return 0.0
        worlds = self._worlds(even_worlds(self._graphs, _DESIGNS), [plan], 0)
        outcomes = zip(plan, self._outcomes(worlds, plan, 0), strict=True)
        new_rows = [(own.condition, own.codes, values) for own, values in outcomes]
        return float(self._adjustment.variances(new_rows).mean())

    def _worlds(
        self, graphs: torch.Tensor, plans: Sequence[Plan], number: int
    ) -> dict[int | None, Worlds]:
        """Draw the same worlds under each condition that the effect or an experiment has."""
        generator = torch_generator(child_seed(self._seed, number))
        base = Worlds(self._ensemble, self._ensemble.draws.set_indices(graphs), generator)
        worlds = {self._condition: base}
        for condition in (experiment.condition for plan in plans for experiment in plan):
            if condition not in worlds:
                own = self._networks.ensemble(condition)
                worlds[condition] = Worlds(own, own.draws.set_indices(graphs), generator, like=base)
        return worlds

    def _outcomes(
        self, worlds: dict[int | None, Worlds], plan: Plan, number: int
    ) -> Iterator[torch.Tensor]:
        """Simulate the [nodes, worlds, rows] values of each experiment of a plan."""
        for place, experiment in enumerate(plan):
            own = worlds[experiment.condition]
            generator = torch_generator(child_seed(self._seed, number, place))
            noise = uniform(generator, own.nodes, own.count, experiment.rows)
            yield own.simulate(noise, experiment.codes)

    def _simulated(
        self, graphs: torch.Tensor, plans: Sequence[Plan], number: int
    ) -> tuple[torch.Tensor, list[torch.Tensor]]:
        """Simulate each world's effect, and each plan's [worlds, moments] summary of its rows.

        The effects are empty under adjustment, which has estimated them already.
        """
        worlds, summaries = self._worlds(graphs, plans, number), []
        for plan in plans:
            outcomes = self._outcomes(worlds, plan, number)
            summaries.append(torch.cat(list(map(self._moments, outcomes)), 1))
            progress.advance()
        if self._adjustment is not None:
            return torch.empty(0), summaries
        treated, control = (self._mean(worlds[self._condition], do) for do in self._arms)
        return treated - control, summaries

    def _mean(self, worlds: Worlds, do: Codes) -> torch.Tensor:
        """Estimate each world's mean outcome under `do`.

        All worlds use the same Sobol points, so that their integration errors hardly differ.
        """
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
        own = values[self._node]
        return (state_shares(own, states) @ self._worth if states else own).mean(1)

    def _moments(self, values: torch.Tensor) -> torch.Tensor:
        """Summarise each world's rows by the first two moments of the relevant variables."""
        rows, columns = self._networks.data.all_rows, []
        for node in self._relevant:
            variable, data = rows.variables[node], rows.marginal(node)
            if variable.ordered:
                data = data.mapped(lambda codes, own=variable: as_numbers(own, codes))  # type: ignore[misc]
                columns.append(
                    data.standardised(as_numbers(variable, values[node])).clamp(
                        -_LARGEST_VALUE, _LARGEST_VALUE
                    )
                )
            else:
                commonest = data.values[data.counts.argsort(descending=True, stable=True)][:-1]
                columns += [(values[node] == state).double() for state in commonest[:_STATES]]
        design = torch.stack([torch.ones_like(values[0]), *columns[:_COLUMNS]], 1)
        first, second = torch.triu_indices(design.shape[1], design.shape[1])
        return (design @ design.mT)[:, first, second] / design.shape[2]


def _gain(effects: np.ndarray, moments: np.ndarray, before: float, after: float) -> Estimate:
    """Estimate the gain from the worlds' effects and the moments of their rows.

    `before` and `after` are the variances around those effects, without and with the new rows.
    """
    effects = effects - effects.mean()
    errors = effects**2
    if not (variance := errors.mean() + before) > 1e-20 * max(1, np.abs(effects).max() ** 2):
        return Estimate(0.0, 0.0)
    if errors.mean() > _NEGLIGIBLE * variance:
        errors = _forecast_errors(effects, moments)
    after = max(errors.mean() + after, 1e-12 * variance)
    se = (effects**2 / variance - errors / after).std() / 2 / len(effects) ** 0.5
    return Estimate(max(0.0, math.log(variance / after) / 2), float(se))


def _forecast_errors(effects: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """Cross-validate a forecast of the effects from the moments, and return its squared errors."""
    moments = (moments - moments.mean(0)) / (moments.std(0) + 1e-9)
    errors = np.empty_like(effects)
    folds = np.random.default_rng(0).permutation(len(effects)) % _FOLDS
    for held in (folds == fold for fold in range(_FOLDS)):
        gram = moments[~held].T @ moments[~held] + 1e-6 * len(effects) * np.eye(moments.shape[1])
        forecast = moments @ np.linalg.solve(gram, moments[~held].T @ effects[~held])
        steps = np.array_split(np.flatnonzero(~held)[forecast[~held].argsort()], _STEPS)
        places, misses = np.transpose(
            [(forecast[s].mean(), (effects - forecast)[s].mean()) for s in steps]
        )
        errors[held] = (effects - forecast - np.interp(forecast, places, misses))[held] ** 2
    return errors
