"""How the rows of planned experiments would change the scores of some parent sets."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
import torch

from ..models.worlds import Worlds
from ..scores.change import NewRows, ScoreChanges
from ..variables.actions import Moved
from ..variables.codes import all_at_nearest_states
from .experiments import Experiment

Plan = Sequence[Experiment]
"""Experiments whose rows are judged together."""

# Plans are scored side by side, as further worlds, up to this many values. That bounds the memory.
_BATCH = 1 << 24
# Scoring a parent set in a world holds about this many values at once.
_VALUES_PER_SET = 8


class PlannedEvidence:
    """The change in each parent set's score that the simulated rows of a plan would bring.

    All plans use the same worlds (draws of a graph and its parameters) and the same [nodes, worlds,
    rows] noise. So a variable that no intervention reaches keeps the values, and the evidence, that
    it has when only observed.

    `members` is [parent sets, 1 + width]. It holds each parent set's child and padded parents,
    which are among the first `nodes` variables of the worlds.
    """

    def __init__(
        self,
        changes: ScoreChanges,
        members: np.ndarray,
        nodes: int,
        worlds: Worlds,
        noise: torch.Tensor,
        code_type: torch.dtype,
    ) -> None:
        self._changes, self._members, self._worlds = changes, members, worlds
        self._nodes, self._noise, self._code_type = nodes, noise, code_type
        self._natural = worlds.simulate(noise, {})

    def of(self, plans: Sequence[Plan]) -> Iterator[torch.Tensor]:
        """Yield each plan's [parent sets, worlds] changes, or NaN if a value is not finite."""
        everything = np.ones((len(self._members), self._worlds.count), bool)
        step = max(1, _BATCH // max(self._noise.numel(), _VALUES_PER_SET * everything.size))
        for rows, same in groupby(plans, lambda plan: sum(e.rows for e in plan)):
            alike, natural = list(same), self._natural[..., :rows].nan_to_num(0, 0, 0)
            observed = self._changes([(natural.to(self._code_type), ())], everything)
            for start in range(0, len(alike), step):
                yield from self._side_by_side(alike[start : start + step], observed)

    def _side_by_side(self, plans: list[Plan], observed: torch.Tensor) -> Iterator[torch.Tensor]:
        outcomes, touched, was_set, finite = zip(*map(self._outcome, plans), strict=True)
        values = torch.cat([torch.cat([v for v, _ in own], 2) for own in outcomes], 1)
        wanted = [a & ~b for a, b in zip(touched, was_set, strict=True)]
        free = self._changes([(values, ())], np.hstack(wanted)).chunk(len(plans), 1)
        for i, outcome in enumerate(outcomes):
            evidence = free[i].where(torch.from_numpy(wanted[i]).to(values.device), observed)
            # A node's own scores leave out the experiments that set it.
            own = self._of_targets(plans[i], outcome, was_set[i])
            evidence = own.where(torch.from_numpy(was_set[i]).to(values.device), evidence)
            yield evidence if finite[i] else evidence * math.nan

    def _of_targets(self, plan: Plan, outcome: NewRows, wanted: np.ndarray) -> torch.Tensor:
        """Score the parent sets of the nodes that a plan acts on.

        A shifted or scaled node is judged by the value that it would have had without the action.
        """
        evidence = self._changes(outcome, wanted)
        for node in {node for experiment in plan for node in experiment.codes}:
            undone = list(outcome)
            for place, (experiment, (values, _)) in enumerate(zip(plan, outcome, strict=True)):
                if isinstance(moved := experiment.codes.get(node), Moved) and moved.reversible:
                    undone[place] = (
                        values.index_copy(
                            0, values.new_tensor([node]).long(), moved.undone(values[node])[None]
                        ),
                        (),
                    )
            if any(new is not old for new, old in zip(undone, outcome, strict=True)):
                own = self._members[:, 0] == node
                evidence[own] = self._changes(undone, wanted & own[:, None])[own]
        return evidence

    def _outcome(self, plan: Plan) -> tuple[NewRows, np.ndarray, np.ndarray, bool]:
        """Simulate the rows of a plan.

        Returns:
            The rows; a [parent sets, worlds] mask of where the plan reaches a member; another of
            where it acts on the child; and whether all values are finite.
        """
        outcome, reached, finite, start = [], [], True, 0
        for experiment in plan:
            rows, start = slice(start, start + experiment.rows), start + experiment.rows
            reached.append(self._worlds.reach(experiment.codes))
            values = self._worlds.resimulate(
                self._natural[..., rows], self._noise[..., rows], experiment.codes, reached[-1]
            )
            if not values.sum().isfinite():
                finite, values = False, torch.zeros_like(values)
            values = all_at_nearest_states(self._worlds.variables, values)
            outcome.append((values.to(self._code_type), experiment.codes))
        touched = np.pad(np.any(reached, 0)[: self._nodes], ((0, 1), (0, 0)))[self._members].any(1)
        was_set = np.isin(self._members[:, :1], [node for e in plan for node in e.codes])
        return outcome, touched, was_set.repeat(self._worlds.count, 1), finite
