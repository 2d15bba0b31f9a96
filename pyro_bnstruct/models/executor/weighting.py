"""Likelihood weighting of a scope's worlds, in chunks."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, product

import numpy as np
import torch

from ... import progress
from ...effort import allowed, approximated
from ...mechanisms.cpd import log_gamma_draws
from ...seeds import child_seed, torch_generator
from ...threads import in_parallel, thread_count
from ..worlds import Codes, Worlds
from .particles import Particles, Weigher, Windows
from .request import Request
from .scope import Scope, given_the_world

# About this many simulated values, and this many parameters, are held at once, to bound memory.
_CHUNK, _PARAMETERS = 1 << 21, 1 << 23
# The pilot run that finds the proposal's `Windows` has this many worlds, and particles in each.
_PILOT_WORLDS, _PILOT_SIZE = 64, 64
# A world whose weights are normalised by themselves needs this many particles, because that
# estimate is biased with few. An answer needs this many such worlds.
_FEWEST_PARTICLES, _FEWEST_WORLDS = 64, 32
# The targets' joint states are enumerated, in place of being drawn, if they are at most this many.
# Each one takes a copy of the particles.
_MOST_TRIED = 16
# A table of rows may simulate this many values in all. The two ranges take precedence: they bound
# the number of worlds, and the number of one row's particles over all worlds.
_TABLE_VALUES, _WORLDS, _PARTICLES = 1 << 24, (256, 2048), (512, 1 << 15)
# A counterfactual value counts as this many simulated ones, because it is inverted to its noise and
# then computed forwards twice.
_TWIN_COST = 8


class Weighting:
    """Likelihood weighting with randomised quasi-Monte Carlo noise.

    The noise comes from one scrambled Sobol sequence. The error of a world's average is then far
    smaller than the uncertainty between worlds, which an interval is meant to show.
    """

    def __init__(self, scope: Scope, request: Request, seed: int) -> None:
        self._scope, self._request, self._device = scope, request, scope.ensemble.device
        self._generator = torch_generator(seed, self._device)
        self._nodes = sorted({*scope.members, *request.targets})
        self._again = request.acted_on if request.twin else []
        self._points = torch.quasirandom.SobolEngine(
            max(1, len(self._nodes) + len(self._again)), scramble=True, seed=child_seed(seed, 0)
        )

    def one_row(self, places: torch.Tensor, size: int) -> Iterator[list[Particles]]:
        """Yield the particles under each intervention, for one chunk of worlds after another.

        `places` has the index of each world's graph, and each world gets about `size` particles.
        """
        request, rows, weighs = self._request, self._scope.background, self._scope.weighs_graphs
        tried, states = self._worth_trying()
        size = max(_FEWEST_PARTICLES, 1 << (size // states).bit_length() - 1)
        size = size if rows is None else len(rows.counts) * -(-size // len(rows.counts))
        arms = [{}] if request.twin else request.dos
        windows, undrawn = [self._windows(do) for do in arms], self._childless_numbers()
        step = _CHUNK // (size * states * len(self._nodes))
        for part in places.split(max(1, min(step, _PARAMETERS // self._scope.parameters()))):
            worlds, (points, again) = self._worlds(part), self._next_points(len(part), size)
            points, preset = self._trying(tried, points)
            background, log_shares = self._background(len(part), size)
            found = []
            for do, own in zip(arms, windows, strict=True):
                worlds.warn_if_unlearned({*do, *request.seen.everywhere})
                weigher = Weigher(worlds, points, do, preset, background, undrawn=undrawn)
                each = weigher.particles(request.seen, own)
                logs = each.log_weights + log_shares
                found.append(
                    replace(each, log_weights=logs if weighs else given_the_world(logs, 2))
                )
            yield [found[0].twins(do, again) for do in request.dos] if request.twin else found

    def _childless_numbers(self) -> set[int]:
        """Find the numeric targets that need not be drawn, because nothing uses their values."""
        request, ensemble = self._request, self._scope.ensemble
        parents = ensemble.draws.parents[self._scope.used].unique().tolist()
        numbers = {target for target in request.targets if not ensemble.variables[target].labelled}
        taken = {*parents, *request.acted_on, *request.seen.somewhere}
        return set() if request.twin else numbers - taken

    def _worth_trying(self) -> tuple[tuple[int, ...], int]:
        """Choose the targets whose joint states are enumerated, and count those states.

        Enumeration pays where rare states would otherwise have to be counted among the draws, which
        is with evidence or with several targets. Elsewhere the result is `((), 1)`.
        """
        request, variables = self._request, self._scope.ensemble.variables
        states = math.prod(len(variables[target].states) for target in request.targets)
        taken = {*request.acted_on, *request.seen.somewhere}
        free = not (request.twin or self._scope.background or taken & {*request.targets})
        counted = len(request.targets) > 1 or request.seen.somewhere
        return (
            (request.targets, states) if free and counted and 0 < states <= _MOST_TRIED else ((), 1)
        )

    def _trying(
        self, labels: Sequence[int], points: dict[int, torch.Tensor]
    ) -> tuple[dict[int, torch.Tensor], dict[int, torch.Tensor]]:
        """Repeat the points for each joint state of the labels, and give the labels' codes too."""
        like, variables = next(iter(points.values())), self._scope.ensemble.variables
        states = list(product(*(range(len(variables[label].states)) for label in labels)))
        codes = like.new_tensor(states).repeat_interleave(like.shape[1], 0).T
        points = {node: own.repeat(1, len(states)) for node, own in points.items()}
        return points, dict(zip(labels, codes, strict=True))

    def many_rows(self, tried: int | None = None) -> Iterator[tuple[torch.Tensor, Particles]]:
        """Yield batches of row indices with their particles, until every row is done.

        If a node is `tried`, its states are enumerated: a row's particles in each world form one
        block for each state, in order.
        """
        request, seen = self._request, self._request.seen
        if not request.twin:
            self._scope = replace(self._scope, ensemble=self._scope.ensemble.for_single_rows())
        states = 1 if tried is None else len(self._scope.ensemble.variables[tried].states)
        budget = int(allowed(_TABLE_VALUES)) // (
            len(seen) * len(self._nodes) * (_TWIN_COST if request.twin else 1)
        )
        count = min(_power_within(budget, _WORLDS), _PARAMETERS // self._scope.parameters() + 1)
        size = max(1, _power_within(budget // states, _PARTICLES) // count)
        if {*self._nodes} <= {*seen.everywhere, tried} and not request.twin:
            size = 1
        elif not self._scope.weighs_graphs and size < _FEWEST_PARTICLES:
            count, size = max(_FEWEST_WORLDS, count * size // _FEWEST_PARTICLES), _FEWEST_PARTICLES
        worlds, (points, again) = (
            self._worlds(self._scope.worlds(count)),
            self._next_points(count, size),
        )
        if budget < (_WORLDS[1] if size == 1 else states * _PARTICLES[1]):
            approximated("The rows were so many that each got fewer draws than it would by itself")
        worlds.warn_if_unlearned(seen.everywhere)
        points, preset = self._trying([] if tried is None else [tried], points)
        weigher = Weigher(worlds, points, {}, preset, weighs_worlds=self._scope.weighs_graphs)
        step = max(1, _CHUNK * 2 // (count * size * states * len(self._nodes)))

        def weighed(rows: torch.Tensor) -> list[tuple[torch.Tensor, Particles]]:
            progress.still_working("Weighing rows")
            return [
                (rows[places], found.twins(request.dos[0], again) if request.twin else found)
                for places, found, _ in weigher.adapted(seen.take(rows))
            ]

        batches = torch.arange(len(seen)).split(step)
        # The user's own mechanisms may not be safe to run side by side.
        at_once = 1 if self._scope.ensemble.own else thread_count()
        for first in range(0, len(batches), at_once):
            yield from chain(*in_parallel(weighed, batches[first : first + at_once]))

    def rows_by_world(self) -> Iterator[tuple[torch.Tensor, list[Particles]]]:
        """Yield batches of row indices with their particles under each intervention.

        Each world has enough particles for an average of its own.
        """
        request, seen = self._request, self._request.seen
        count = _power_within(int(allowed(_WORLDS[0])), (_FEWEST_WORLDS, _WORLDS[1]))
        count = min(count, _PARAMETERS // self._scope.parameters() + 1)
        worlds = self._worlds(self._scope.worlds(count))
        points, again = self._next_points(count, _FEWEST_PARTICLES)
        step = max(1, _CHUNK // (count * _FEWEST_PARTICLES * len(self._nodes)))
        for rows in torch.arange(len(seen)).split(step):
            arms = [{}] if request.twin else request.dos
            found = [Weigher(worlds, points, do).particles(seen.take(rows), {}) for do in arms]
            yield rows, [found[0].twins(do, again) for do in request.dos] if request.twin else found

    def _worlds(self, places: torch.Tensor) -> Worlds:
        scope = self._scope
        parent_sets = scope.ensemble.draws.set_indices(scope.graphs[places])
        return Worlds(scope.ensemble, parent_sets, self._generator, scope.needed[places])

    def _next_points(self, worlds: int, size: int) -> tuple[dict[int, torch.Tensor], ...]:
        """Draw uniform [worlds, size] points by node, in antithetic pairs where possible.

        The first dictionary is for the mechanisms, and the second for the actions of a
        counterfactual.
        """
        mirrored = size % 2 == 0 and self._scope.background is None
        points = self._points.draw(worlds * size // (1 + mirrored), dtype=torch.float64)
        points = points.T.reshape(len(points.T), worlds, -1).to(self._device)
        if mirrored:
            points = torch.cat([points, (1 - points).clamp(max=1 - 1e-15)], 2)
        own, again = points[: len(self._nodes)], points[len(self._nodes) :]
        return dict(zip(self._nodes, own, strict=True)), dict(zip(self._again, again, strict=False))

    def _background(
        self, worlds: int, size: int
    ) -> tuple[Mapping[int, torch.Tensor], torch.Tensor]:
        """Give the particles the values of the data's rows, weighed by a Bayesian bootstrap.

        It returns the values by node, and [worlds, 1, size] log weights. Without a background there
        are no values, and the log weight is 0.
        """
        if (rows := self._scope.background) is None:
            return {}, torch.zeros(1, 1, 1, dtype=torch.float64, device=self._device)
        count = len(rows.counts)
        order = torch.arange(size) % count if size >= count else torch.arange(size) * count // size
        logs = log_gamma_draws(rows.counts.expand(worlds, -1), self._generator)[:, order]
        values = {node: rows.values[order, node] for node in self._nodes}
        return values, (logs.log_softmax(1) + np.log(size))[:, None]

    def _windows(self, do: Codes) -> Windows:
        """Find by a pilot run where the evidence puts the hidden numeric nodes."""
        if not self._request.seen.somewhere:
            return {}
        count = min(_PILOT_WORLDS, _PARAMETERS // self._scope.parameters() + 1)
        worlds = self._worlds(self._scope.worlds(count))
        size = _PILOT_WORLDS * _PILOT_SIZE // worlds.count
        points, background = self._next_points(worlds.count, size)[0], self._background(1, size)[0]
        weigher = Weigher(worlds, points, do, {}, background, self._scope.weighs_graphs)
        ((_, _, windows),) = weigher.adapted(self._request.seen)
        self._points.reset()
        return windows


def _power_within(count: int, bounds: tuple[int, int]) -> int:
    """Clip a count to the bounds, and round it down to a power of two.

    Stretches of a Sobol sequence are balanced at those lengths.
    """
    return 1 << int(np.clip(count, *bounds)).bit_length() - 1
