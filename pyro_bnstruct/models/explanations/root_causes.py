"""Whose own noise made a node unusual in a row.

Each variable's noise in the row is recovered from its mechanism (abduction). Its contribution is
its Shapley value in the game that puts those noises, one by one, in the place of ordinary ones. A
variable that only passes a fault on has ordinary noise, and so contributes little.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch

from ... import progress
from ...effort import allowed, approximated
from ...seeds import pick, resolve_seed, torch_generator, uniform
from ...variables.actions import Moved
from ...variables.codes import as_numbers
from ..asked_rows import RoleColumns, asked_codes, asked_frame
from ..ensemble import Ensemble
from ..executor.particles import Weigher
from ..executor.request import Request, Seen
from ..executor.scope import TABLE_WORK, scope_of
from ..queries import position_of
from ..worlds import Worlds

# Each world draws one order of the variables and its reverse. This many give a share to about 0.02,
# and a long table gets fewer, down to the second number. So many are all that a row with gaps gets.
_WORLDS, _FEWEST_WORLDS = 256, 32
# A table may take this many simulated values in all.
_VALUES = 1 << 27
# In each world, the missing cells of a row are resampled from this many particles. A fault puts
# them far in a tail, where fewer would shift the blame to the seen cells.
_PARTICLES = 1024
# At most this many values are held at once, to bound the memory.
_CHUNK = 1 << 22
# The variables that may be causes are judged on this many graphs.
_GRAPHS = 1000


def root_causes(
    ensemble: Ensemble, roles: RoleColumns, rows: Any, node: str, seed: int
) -> pd.DataFrame:
    """Tabulate each variable's share of what makes `node` unusual in each row."""
    target, frame = position_of(ensemble, node), asked_frame(rows, ensemble.variables, roles)
    values = torch.from_numpy(asked_codes(frame, ensemble.variables, roles))
    draws, generator = ensemble.draws, torch_generator(resolve_seed(seed), ensemble.device)
    causes = ensemble.ancestors(draws.set_indices(draws.spread(_GRAPHS)), [target], ())
    size = 2 * float(causes.sum(1).double().square().mean()) * max(1, len(frame))
    count = int(
        np.clip(allowed(_VALUES) / size, _FEWEST_WORLDS, max(_FEWEST_WORLDS, allowed(_WORLDS)))
    )
    if count < _WORLDS:
        approximated(f"The shares rest on {count} draws of graph and parameters")
    shares, shown = torch.full_like(values, torch.nan), ~values[:, target].isnan()
    has_gaps = values[:, causes.any(0)].isnan().any(1)
    for gaps, worlds in ((False, count), (True, _FEWEST_WORLDS)):
        if (own := shown & (has_gaps == gaps)).any():
            game = _Game.of(ensemble, target, Seen(values[own]), gaps, worlds, generator)
            shares[own] = game.shares()
    table = pd.DataFrame(shares.numpy(), frame.index, [v.name for v in ensemble.variables])
    table.attrs["node"] = node
    return table


@dataclass(frozen=True, eq=False)
class _Game:
    """Some worlds, in each of which the `seen` rows have the `target` that is to be explained."""

    worlds: Worlds
    target: int
    seen: Seen
    has_gaps: bool
    generator: torch.Generator

    @classmethod
    def of(
        cls,
        ensemble: Ensemble,
        target: int,
        seen: Seen,
        has_gaps: bool,
        count: int,
        generator: torch.Generator,
    ) -> _Game:
        """Fit the target's causes, and if cells are missing also what tells about those."""
        nodes = len(ensemble.variables)
        request = Request((target,), Seen.one_row(nodes, {}))
        if has_gaps:
            request = Request(
                (target,), seen, [dict.fromkeys(range(nodes), Moved(1, 0))], twin=True
            )
        scope = scope_of(ensemble, request, TABLE_WORK)
        places = scope.worlds(count)
        parent_sets = ensemble.draws.set_indices(scope.graphs[places])
        worlds = Worlds(ensemble, parent_sets, generator, scope.needed[places])
        return cls(worlds, target, seen, has_gaps, generator)

    def shares(self) -> torch.Tensor:
        """Give the [rows, variables] shares. Noise that pulled the other way has none."""
        found = torch.empty_like(self.seen.values)
        for rows, values in self._completed():
            progress.still_working("Tracing rows")
            found[rows] = self._contributions(values).cpu()
        toward = (found * found.sum(1, keepdim=True).sign()).clamp(min=0)
        # A value that no noise moves is as usual as can be, and is left to the node itself.
        toward[:, self.target] += toward.sum(1) == 0
        return toward / toward.sum(1, keepdim=True)

    def _completed(self) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        """Yield batches of rows, as their positions and their [nodes, worlds, rows] values.

        A faulty row is unlikely under every graph, so it does not weigh the worlds.
        """
        worlds, generator, seen = self.worlds, self.generator, self.seen
        size = _PARTICLES if self.has_gaps else 2
        batches = torch.arange(len(seen)).split(
            max(1, _CHUNK // (worlds.nodes * worlds.count * size))
        )
        points = dict(enumerate(uniform(generator, worlds.nodes, worlds.count, size)))
        for rows in batches:
            if not self.has_gaps:
                values = seen.values[rows].T.nan_to_num(0).to(generator.device)
                yield rows, values[:, None].expand(-1, worlds.count, -1)
                continue
            weigher = Weigher(worlds, points, {}, weighs_worlds=False)
            for places, found, _ in weigher.adapted(seen.take(rows)):
                weights = found.log_weights.exp()
                taken = pick(weights, uniform(generator, *weights.shape[:2], 1))
                cells = (found.values[v].reshape(weights.shape).gather(2, taken) for v in points)
                yield rows[places], torch.stack(list(cells))[..., 0]

    def _contributions(self, actual: torch.Tensor) -> torch.Tensor:
        """Estimate the [rows, variables] Shapley values by permutation sampling.

        Each row is played twice in each world, with opposite orders and antithetic ordinary noise.
        """
        worlds, generator, rows = self.worlds, self.generator, actual.shape[2]
        causes = worlds.causes_of([self.target])
        parts = list(filter(None, (group.among(causes[group.cpd.node]) for group in worlds.groups)))
        actual = actual.repeat(1, 1, 2)
        noise, beyond = uniform(generator, *actual.shape), torch.zeros_like(actual)
        for group in parts:
            cpd, at = group.cpd, (group.cpd.node, group.worlds)
            low, high = cpd.noise(group.parameters, parents := group.parents_in(actual), actual[at])
            noise[at] = low.lerp(high, noise[at])
            # Uniform noise cannot reproduce a value far in a tail, so what it misses is added.
            if cpd.variables[cpd.node].takes_any_number or not cpd.variables[cpd.node].labelled:
                beyond[at] = actual[at] - cpd.quantile(group.parameters, parents, noise[at])

        def twice(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
            return torch.stack([first, second], 2).repeat_interleave(rows, 2)

        is_cause = torch.from_numpy(causes.copy()).to(noise.device)
        ordinary, keys = uniform(generator, 2, worlds.nodes, worlds.count)
        ordinary = twice(ordinary, (1 - ordinary).clamp(max=1 - 1e-15))
        turns = twice(*(own.where(is_cause, 2).argsort(0).argsort(0) for own in (keys, 1 - keys)))
        worths = []
        for turn in range(int(is_cause.sum(0).max()) + 1):
            values, is_actual = torch.zeros_like(actual), turns < turn
            own_noise, own_beyond = noise.where(is_actual, ordinary), beyond * is_actual
            for group in parts:
                at = group.cpd.node, group.worlds
                drawn = group.cpd.quantile(
                    group.parameters, group.parents_in(values), own_noise[at]
                )
                values[at] = drawn + own_beyond[at]
            worths.append(self._worth(values[self.target], actual[self.target]))
        gains = torch.nn.functional.pad(
            torch.stack(worths).diff(dim=0), (0, 0, 0, 0, 0, worlds.nodes)
        )
        gains = gains.nan_to_num(0, 0, 0).gather(0, turns) * is_cause[..., None]
        return gains.mean(1).view(-1, 2, rows).mean(1).T

    def _worth(self, values: torch.Tensor, actual: torch.Tensor) -> torch.Tensor:
        """Measure the target as a number if it has an order, or else as being the seen state."""
        variable = self.worlds.variables[self.target]
        return as_numbers(variable, values) if variable.ordered else (values == actual).double()
