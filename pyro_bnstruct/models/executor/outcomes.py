"""The distribution of some nodes under interventions and one row of evidence, world by world."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch

from ...effort import allowed, approximated
from ...seeds import torch_generator
from ...variables.codes import nearest_states
from ..ensemble import Ensemble
from ..worlds import Codes
from .particles import Particles
from .request import Request
from .scope import QUESTION_WORK, Scope, scope_of
from .summation import Summation
from .trust import check_finite, check_possible, effective_count, warn_if_few
from .weighting import Weighting

# An answer uses this many worlds if the work allows. Each tail of a 90% interval then holds 100.
WORLDS = 2000
# With large tables or many nodes, the worlds are reduced until they hold this many parameters, or
# simulated values, in all. At least `_FEWEST_WORLDS` remain, so that there is still an interval.
_FEWEST_WORLDS, _PARAMETERS, _VALUES = 200, 1 << 24, 1 << 23
# Each world's average is taken over this many simulated rows. A power of two suits Sobol points.
_PARTICLES_PER_WORLD = 512
# If a world has more than this many state probabilities (states times particles), counting the
# drawn states is as good as averaging the probabilities, and far quicker.
_MOST_EXPECTED = 1 << 14
# In the warning about few draws, one effective particle within a world counts as this many
# effective worlds. With all `WORLDS`, it then warns below 10 effective particles in a typical
# world.
_WORLDS_PER_PARTICLE = 10


@dataclass(frozen=True)
class Outcome:
    """The probabilities of the targets' joint states, or the targets' expected values.

    Attributes:
        mean: the [columns] posterior mean.
        by_world: the [worlds, columns] values in each world.
        weights: each world's probability of the evidence, scaled to sum to 1.
        log_evidence: the log probability of the evidence, averaged over the worlds. It is None if
            some evidence was left out.
    """

    mean: torch.Tensor
    by_world: torch.Tensor
    weights: torch.Tensor
    log_evidence: float | None


def outcomes(
    ensemble: Ensemble,
    request: Request,
    seed: int,
    among: torch.Tensor | None = None,
    worlds: torch.Tensor | None = None,
) -> list[Outcome]:
    """Compute the outcome under each of the request's interventions, in the same worlds.

    `among` and `worlds` choose the graphs, as in `scope_of`.
    """
    scope = scope_of(ensemble, request, QUESTION_WORK, among, worlds, with_background=True)
    count = min(WORLDS, max(_FEWEST_WORLDS, int(allowed(_PARAMETERS)) // scope.parameters()))
    certain = len(scope) == 1 and all(
        ensemble.cpd(parent_set).is_fixed for parent_set in scope.used
    )
    if sums := Summation.of(scope, request, QUESTION_WORK, 0 if certain else count):
        _note_draws(WORLDS if certain else count)
        return _summed(sums, 0 if certain and worlds is None else count, seed)
    size = max(_PARTICLES_PER_WORLD, len(scope.background.counts) if scope.background else 0)
    states = sum(len(ensemble.variables[target].states) for target in request.targets)
    columns = len(request.dos) * (
        float(scope.needed.sum(1).double() @ scope.shares) + states / 2 + 1
    )
    count = min(count, max(_FEWEST_WORLDS, int(allowed(_VALUES) / (size * columns))))
    _note_draws(count)
    return _weighted(scope, request, count, seed)


def _note_draws(count: int) -> None:
    if count < WORLDS:
        approximated(f"The interval rests on {count:,} draws of graph and parameters")


def _summed(sums: Summation, count: int, seed: int) -> list[Outcome]:
    """Compute the outcomes by variable elimination, with `count` worlds for their intervals."""
    means = sums.log_joints()[:, 0]
    check_possible(bool(means.amax(1).min() > -math.inf))
    generator = torch_generator(seed, sums.scope.ensemble.device)
    drawn = sums.by_world(sums.scope.worlds(count), generator) if count else means[:, None]
    found = []
    for mean, joints in zip(means, drawn, strict=True):
        evidence = joints.logsumexp(1)
        by_world = joints.softmax(1).where(evidence[:, None] > -math.inf, mean.softmax(0))
        weights = evidence.clamp(min=-1e300).softmax(0)
        log_evidence = float(mean.logsumexp(0)) if sums.scope.weighs_graphs else None
        found.append(Outcome(mean.softmax(0), by_world, weights, log_evidence))
        if count:
            warn_if_few(effective_count(weights), "parameter draws", "the interval", len(weights))
    return found


def _weighted(scope: Scope, request: Request, count: int, seed: int) -> list[Outcome]:
    """Estimate the outcomes by likelihood weighting in `count` worlds."""
    chunks = Weighting(scope, request, seed).one_row(scope.worlds(count), _PARTICLES_PER_WORLD)
    parts = [
        [_averages(scope.ensemble, request, *arm) for arm in zip(request.dos, chunk, strict=True)]
        for chunk in chunks
    ]
    found = []
    for arm in zip(*parts, strict=True):
        by_world, log_evidence, effective = (torch.cat(own).cpu() for own in zip(*arm, strict=True))
        check_finite(by_world)
        check_possible(bool(log_evidence.max() > -1e299))
        between = log_evidence.softmax(0)
        total = float(log_evidence.logsumexp(0)) - math.log(len(between))
        found.append(
            Outcome(between @ by_world, by_world, between, total if scope.weighs_graphs else None)
        )
        counted = min(effective_count(between), _WORLDS_PER_PARTICLE * float(between @ effective))
        warn_if_few(counted, "draws", "the answer", len(between))
    return found


def _averages(
    ensemble: Ensemble, request: Request, do: Codes, found: Particles
) -> tuple[torch.Tensor, ...]:
    """Give each world's mean outcome, log probability of the evidence and effective sample size."""
    log_weights = found.log_weights[:, 0].clamp(min=-1e300)
    within, targets = log_weights.softmax(1), request.targets
    states = [len(ensemble.variables[target].states) for target in targets]
    too_many = len(targets) > 1 or states[0] * within.shape[1] > _MOST_EXPECTED
    if all(states) and too_many and not request.only_means:
        codes = [nearest_states(ensemble.variables[v], found.values[v]) for v in targets]
        cells = sum(own * math.prod(states[i + 1 :]) for i, own in enumerate(codes))
        means = within.new_zeros(len(within), math.prod(states))
        means.scatter_add_(1, torch.as_tensor(cells).long(), within)
    else:
        columns = [
            found.expectations(v, own, do, request.only_means)
            for v, own in zip(targets, states, strict=True)
        ]
        means = (within[:, None] @ torch.cat(columns, 2))[:, 0]
    evidence = log_weights.logsumexp(1) - math.log(within.shape[1])
    return means, evidence, 1 / within.square().sum(1)
