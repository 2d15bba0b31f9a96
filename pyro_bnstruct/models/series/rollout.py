"""A dynamic network's worlds, run from step to step."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from ...data.dataset import Dataset
from ...data.series.lags import varies_in_time
from ...data.series.timeline import Timeline
from ...seeds import pick, uniform
from ...variables.actions import Moved
from ...variables.codes import state_shares
from ..ensemble import Ensemble
from ..executor.request import Request, Seen
from ..executor.scope import TABLE_WORK, scope_of
from ..worlds import Codes, Worlds
from .history import History

Row = dict[int, torch.Tensor]
"""The values of one row of a lagged table, by column. They broadcast with each other."""


@dataclass(frozen=True, eq=False)
class Dynamics:
    """How each row of the lagged table `data` leads to the next."""

    data: Dataset

    @property
    def timeline(self) -> Timeline:
        assert self.data.timeline is not None
        return self.data.timeline

    @cached_property
    def of_series(self) -> list[int]:
        """The column of each of the series' own columns."""
        assert self.data.series is not None
        covariates = self.data.covariates[: len(self.data.series.covariates)]
        return [*range(self.timeline.nodes), *covariates]

    @cached_property
    def drawn(self) -> list[int]:
        """The columns that get a new value at each step: all that vary within a unit."""
        series = self.data.series
        assert series is not None
        covariates = (self.of_series[v] for v in series.covariates if varies_in_time(series, v))
        return [*self.timeline.varying, *covariates]

    def first(self, steps_before: torch.Tensor, step: np.ndarray) -> Row:
        """Give the known values at a `step`, from the [steps, columns, units] codes before it."""
        row = dict(zip(self.of_series, steps_before[-1], strict=True))
        for node, lag in self.timeline.lagged:
            row[self.timeline.column(node, lag)] = steps_before[-lag, node]
        return self._known(row, step)

    def following(self, row: Row, step: np.ndarray) -> Row:
        """Give the values that are known at a `step`, from the whole row before it."""
        first, lagged = self.timeline.nodes, self.timeline.lagged
        earlier = (row[self.timeline.column(node, lag - 1)] for node, lag in lagged)
        return self._known(row | dict(enumerate(earlier, first)), step)

    def _known(self, row: Row, step: np.ndarray) -> Row:
        codes = torch.from_numpy(self.timeline.cycle_codes(step)).T
        row = row | dict(enumerate(codes, len(self.data.variables) - len(codes)))
        return {column: own for column, own in row.items() if column not in self.drawn}


class Rollout:
    """So many worlds of a dynamic network, each of which keeps its parameters over all steps."""

    def __init__(
        self, dynamics: Dynamics, ensemble: Ensemble, count: int, generator: torch.Generator
    ) -> None:
        self.dynamics, self._generator, columns = dynamics, generator, len(ensemble.variables)
        known = dict.fromkeys(set(range(columns)) - set(dynamics.drawn), 0.0)
        request = Request(tuple(dynamics.drawn), Seen.one_row(columns, {}), [known])
        scope = scope_of(ensemble, request, TABLE_WORK)
        # A single world is drawn at random, and many are spread evenly over the graphs.
        places = (
            scope.worlds(count) if count > 1 else pick(scope.shares, uniform(generator, 1).cpu())
        )
        parent_sets = ensemble.draws.set_indices(scope.graphs[places])
        self.worlds = Worlds(ensemble, parent_sets, generator, scope.needed[places])

    def noise(self, rows: int, mirrored: bool = False) -> torch.Tensor:
        """Draw one step's noise. If it is `mirrored`, its halves are antithetic."""
        noise = uniform(self._generator, self.worlds.nodes, self.worlds.count, rows >> mirrored)
        return torch.cat([noise, 1 - noise], 2) if mirrored else noise

    def step(self, known: Row, do: Codes, noise: torch.Tensor) -> Row:
        """Complete a row, as [worlds, rows] values of each column."""
        return dict(enumerate(self.worlds.simulate(noise, {**known, **do})))

    def after(self, history: History, dos: Sequence[Codes], pairs: int) -> Iterator[Row]:
        """Yield the rows that follow a history, one for each intervention in `dos`.

        Each world runs so many antithetic `pairs` of paths for each unit, or one path for 0. The
        units take turns along the rows. A cell that the history lacks is drawn given its parents.
        """
        dynamics, lags = self.dynamics, self.dynamics.timeline.lags
        seen, carried = (
            own.repeat(1, 1, max(1, 2 * pairs)) for own in (history.seen, history.carried)
        )
        step = np.tile(history.ends.steps, max(1, 2 * pairs)) + 1 + lags - len(seen)
        replayed = [self._as_seen(own) for own in seen[lags:]]
        known = dynamics.first(carried[:lags], step)
        for number, do in enumerate([*replayed, *dos]):
            row = self.step(known, do, self.noise(len(step), mirrored=pairs > 0))
            known = dynamics.following(row, step := step + 1)
            if number >= len(replayed):
                yield row

    def _as_seen(self, codes: torch.Tensor) -> Codes:
        """Make the actions that put each seen cell in the place of the drawn one."""
        pairs = zip(self.dynamics.of_series, codes, strict=True)
        return {
            column: Moved(own.isnan().double(), own.nan_to_num(0))
            for column, own in pairs
            if column in self.dynamics.drawn
        }

    def chances(self, row: Row, node: int, do: Codes) -> torch.Tensor:
        """Give a label's [worlds, rows, states] probabilities, or a number's mean, in this row."""
        states = len(self.worlds.variables[node].states)
        if node not in do and node in self.dynamics.drawn:
            return self.worlds.expectations(row, node, states)
        return (
            state_shares(row[node], states, extrapolates=True) if states else row[node][..., None]
        )
