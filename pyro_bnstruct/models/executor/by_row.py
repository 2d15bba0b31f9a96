"""Answers for each of many rows of evidence."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch

from ...seeds import pick
from ..ensemble import Ensemble
from .particles import Particles
from .request import Request
from .scope import TABLE_WORK, Scope, scope_of
from .summation import Summation
from .weighting import Weighting


@dataclass(frozen=True)
class RowAnswers:
    """The [rows, columns] answers, with each row's log evidence and effective sample size.

    The effective sample size is infinite for a row that was answered by exact sums.
    """

    values: torch.Tensor
    log_evidence: torch.Tensor
    effective: torch.Tensor


def row_answers(ensemble: Ensemble, request: Request, level: float, seed: int) -> RowAnswers:
    """Predict at most one target from each row, and compute the row's log probability.

    A labelled target gets the probability of each state, and a numeric one its mean and interval.
    """
    seen, (do,) = request.seen, request.dos
    target = next(iter(request.targets), None)
    states = 1 if target is None else len(ensemble.variables[target].states)
    values = seen.values.new_zeros(len(seen), states or 3)
    log_evidence, effective = (
        seen.values.new_zeros(len(seen)),
        torch.full_like(values[:, 0], math.inf),
    )
    for rows, part, scope in _alike_rows(ensemble, request):
        if sums := Summation.of(scope, part, TABLE_WORK):
            joints = sums.log_joints()[0]
            values[rows], log_evidence[rows] = joints.softmax(1), joints.logsumexp(1)
            continue
        tried = target if states and not request.twin else None
        for places, found in Weighting(scope, part, seed).many_rows(tried):
            joints = found.log_weights.unflatten(2, (1 if tried is None else states, -1))
            joints = joints.logsumexp((0, 3)).cpu() - math.log(joints[:, 0, 0].numel())
            log_evidence[rows[places]], effective[rows[places]] = (
                joints.logsumexp(1),
                found.effective.cpu(),
            )
            if target is None or tried is not None:
                values[rows[places]] = joints.softmax(1)
                continue
            weights, expected = found.weights, found.by_row(found.expectations(target, states, do))
            means = (weights[:, None] @ expected.where(weights[..., None] > 0, 0))[:, 0]
            ends = [] if states else [_interval(found, target, level)]
            values[rows[places]] = torch.cat([means, *ends], 1).cpu()
    return RowAnswers(values, log_evidence, effective)


def _alike_rows(
    ensemble: Ensemble, request: Request
) -> Iterator[tuple[torch.Tensor, Request, Scope]]:
    """Split the rows into two batches, and yield each one's indices, request and scope.

    The first batch shows every node that any row shows. The second has gaps, and costs far more.
    """
    complete = ~request.seen.values[:, request.seen.somewhere].isnan().any(1)
    for rows in (complete.nonzero()[:, 0], (~complete).nonzero()[:, 0]):
        if len(rows) and ((part := request.about(rows)).targets or part.seen.somewhere):
            yield rows, part, scope_of(ensemble, part, TABLE_WORK)


def _interval(found: Particles, node: int, level: float) -> torch.Tensor:
    values, order = found.by_row(found.values[node]).sort(1)
    # `pick` returns the quantile at 1 - noise, so the larger noise gives the lower end.
    tails = values.new_tensor([(1 + level) / 2, (1 - level) / 2]).expand(len(values), -1)
    return values.gather(1, pick(found.weights.gather(1, order), tails))
