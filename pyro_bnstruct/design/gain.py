"""Choosing how many graphs and simulations an estimate of information gain needs."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

import torch

from ..checks import ConvergenceWarning, warn_caller, whole_number
from ..effort import allowed, approximated
from ..graph.dag import Edge
from ..infer.result import Result
from ..models.effects.effect import Effect
from ..models.networks import Networks
from ..posterior.posterior import GraphPosterior
from ..scores.absent import AbsentScore
from ..seeds import child_seed
from .effect_size import EffectGain
from .evidence import Plan
from .experiments import Estimate, Experiment, checked_simulations
from .information import GraphSample
from .question import Question

# Outcomes are weighed against `_GRAPHS` graphs, since the lower bound cannot exceed the log of
# their number. A costly problem halves that, down to `_FEWEST_GRAPHS`. A second pass multiplies the
# graphs or the simulations by `_GROWTH`, which halves a Monte Carlo error.
_GRAPHS, _FEWEST_GRAPHS, _GROWTH = 4000, 500, 4
# Each candidate gets as many simulated outcomes as the work allows, between these two numbers.
_SIMULATIONS, _FEWEST_SIMULATIONS = 1600, 128
# The units of work that the first pass may take.
_WORK = 7.0
# Among many candidates, this share, the best, get more simulations: their order is what matters.
_LEADING_SHARE = 0.04
# Bounds are too far apart to rank by if their gap exceeds both this many nats and this share of
# the lower bound.
_GAP_NATS, _GAP_SHARE = 0.2, 0.1
# However costly the problem, this many candidates with such bounds are tried on more graphs.
_FEWEST_RETRIED = 3


def information_gain(
    posterior: GraphPosterior,
    experiments: Sequence[Experiment],
    seed: int,
    n_jobs: int | None,
    *,
    edges: Iterable[Edge] | None = None,
    causes: Edge | Iterable[Edge] | None = None,
    effect: Effect | None = None,
    simulations: int | None = None,
    graphs: int | None = None,
) -> list[Estimate]:
    """Estimate each experiment's expected information gain, in nats."""
    gain = gain_about(posterior, edges, causes, effect, simulations, graphs, seed, n_jobs)
    return gain.estimates([[experiment] for experiment in experiments])


def gain_about(
    posterior: GraphPosterior,
    edges: Iterable[Edge] | None,
    causes: Edge | Iterable[Edge] | None,
    effect: Effect | None,
    simulations: int | None,
    graphs: int | None,
    seed: int,
    n_jobs: int | None,
) -> InformationGain | EffectGain:
    """Make the estimator of the gain about the graph, a question about it, or an effect's size."""
    question = Question.from_names(posterior.nodes, edges, causes)
    if effect is None:
        return InformationGain(posterior, question, simulations, graphs, seed, n_jobs)
    if question is not None or graphs is not None:
        raise ValueError("`effect` goes with none of edges, causes and graphs. Leave them out.")
    return EffectGain(posterior, effect, simulations, seed)


class InformationGain:
    """An estimator of information gain that draws more graphs where its bounds are far apart."""

    def __init__(
        self,
        posterior: GraphPosterior,
        question: Question | None,
        simulations: int | None,
        graphs: int | None,
        seed: int,
        n_jobs: int | None,
    ) -> None:
        self._posterior, self._question, self._seed = posterior, question, seed
        self._simulations = None if simulations is None else checked_simulations(simulations)
        self._n_jobs = n_jobs
        if graphs is not None:
            graphs = whole_number("graphs", graphs, least=2, most=250_000)
        self._graphs = graphs

    def estimates(self, plans: Sequence[Plan]) -> list[Estimate]:
        """Estimate the gain of each plan, and warn if some bounds stay far apart."""
        rows = [sum(experiment.rows for experiment in plan) for plan in plans]
        sample = self._first_sample(rows)
        found: list[Estimate] = []

        def estimate(sample: GraphSample, positions: list[int], simulations: int) -> None:
            own = [plans[position] for position in positions]
            closer = sample.estimates(own, simulations, self._seed, self._n_jobs)
            for position, each in zip(positions, closer, strict=True):
                found[position] = each

        affordable = max(_FEWEST_SIMULATIONS, int(allowed(_WORK) / sum(map(sample.work, rows))))
        simulations = self._simulations or min(_SIMULATIONS, affordable)
        if self._simulations is None and simulations < _SIMULATIONS:
            approximated(f"Most candidates got only {simulations:,} simulated outcomes")
        found += sample.estimates(plans, simulations, self._seed, self._n_jobs)
        if self._simulations is None and len(plans) * _LEADING_SHARE >= 1:
            leaders = sorted(range(len(plans)), key=lambda i: -found[i].gain)
            count = math.ceil(_LEADING_SHARE * len(plans))
            estimate(sample, leaders[:count], _GROWTH * simulations)
        if self._posterior.method == "bootstrap":
            return [Estimate(each.gain, each.se) for each in found]

        if parted := _parted(found):
            larger = self._sample(self._longer_run, _GROWTH * self._graph_count)
            # The highest upper bounds come first, since a costly problem cannot retry them all.
            room = int(allowed(_WORK) / 2 / (simulations * larger.work(max(rows))))
            again = sorted(parted, key=lambda i: -found[i].upper)[: max(_FEWEST_RETRIED, room)]
            estimate(larger, again, simulations)
        if parted := _parted(found):
            warn_caller(
                ConvergenceWarning(
                    f"The bounds on the gain of {len(parted)} of {len(plans)} candidates stay up "
                    f"to {max(found[i].upper - found[i].lower for i in parted):.2f} nats apart "
                    "after drawing more graphs, so their order is uncertain. Raise `graphs` or "
                    "`effort`, ask about fewer rows or chosen edges, or use criterion='refit'."
                )
            )
        return found

    def _sample(self, result: Result, count: int) -> GraphSample:
        draws = result.draws
        networks, settings = self._posterior.fitted.averaged, self._posterior.settings
        if draws is not networks.draws or torch.device(settings.device) != networks.data.device:
            networks = Networks.of(networks.shifts.to(settings.device), settings, draws)
        orders = None if result.places is None else (settings.problem(networks.data), result.places)
        return GraphSample(networks, count, self._question, orders)

    def _first_sample(self, rows: list[int]) -> GraphSample:
        """Take as many graphs as were asked for, or as leave enough work for the simulations."""
        self._graph_count = self._graphs or _GRAPHS
        result = self._posterior.result
        if self._graphs and self._graphs > len(result.draws):
            result = self._longer_run
        while True:
            sample = self._sample(result, self._graph_count)
            work = _FEWEST_SIMULATIONS / 2 * sum(map(sample.work, rows))
            if self._graphs or self._graph_count <= _FEWEST_GRAPHS or work <= allowed(_WORK):
                if not self._graphs and len(result.draws) > self._graph_count < _GRAPHS:
                    approximated(f"Outcomes were weighed against only {len(sample):,} graphs")
                return sample
            self._graph_count //= 2

    @cached_property
    def _longer_run(self) -> Result:
        """The posterior's own result if its draws suffice, and else that of a fresh, longer run."""
        posterior, count = self._posterior, _GROWTH * self._graph_count
        settings, method = posterior.settings, posterior.settings.method
        scored = settings.stored is not None or not isinstance(settings.score, AbsentScore)
        longer = method.drawing(count) if scored else None
        if len(posterior.draws) >= count or longer is None:
            return posterior.result
        settings = replace(settings, method=longer, seed=child_seed(self._seed, 1 << 20))
        found = settings.infer(posterior.dataset)
        if found.interrupted:
            raise KeyboardInterrupt
        return found


def _parted(estimates: list[Estimate]) -> list[int]:
    """List the positions of the estimates whose bounds are too far apart."""
    gaps = ((e.upper - e.lower, max(_GAP_NATS, _GAP_SHARE * e.lower)) for e in estimates)
    return [position for position, (gap, most) in enumerate(gaps) if gap > most]
