"""The effect of setting a variable at one step on an outcome some steps later.

It is estimated by a local projection (Jordà): the later outcome is one more node of the present
step, and is regressed on the treatment and on what each graph says to adjust for. So a weak edge on
the way does not count as 0. Where adjustment cannot answer, the network is run over the steps.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import torch

from ...checks import node_index, whole_number
from ...data.roles import Role
from ...data.series.timeline import Timeline
from ...graph.draws import GraphDraws
from ...graph.paths import ancestors
from ...seeds import pick, torch_generator, uniform
from ...variables.base import Variable
from ..effects.choice import adjustment_for
from ..effects.contrast import Change, Contrast, Draws, Estimator, Subgroup, Support
from ..effects.fit import Unsuited
from ..effects.questions import EffectQuestion
from ..effects.study import Study
from ..ensemble import Ensemble
from ..executor.trust import check_finite
from ..redraw import Gaps
from .rollout import Dynamics, Rollout

T = TypeVar("T")

MAX_HORIZON = 1000
# The share of this many graphs that have a path has a Monte Carlo error below 0.02.
_GRAPHS = 1000
# A projection needs this share of the rows to be followed by enough undisturbed steps. With fewer,
# the network, which learns from every step, is far more precise.
_LEAST_SHARE = 0.25
# The network is run in so many worlds, each from so many of the data's rows.
_WORLDS, _STARTS = 1000, 64


@dataclass(frozen=True, eq=False)
class HorizonQuestion(EffectQuestion):
    """A question about the node `present`, so many `steps` after the intervention."""

    dynamics: Dynamics
    present: int
    steps: int

    @classmethod
    def of(cls, now: EffectQuestion, dynamics: Dynamics, horizon: int) -> EffectQuestion:
        """Move the outcome of a question to a later step."""
        if not (steps := whole_number("horizon", horizon, least=0, most=MAX_HORIZON)):
            return now
        assert now.study is not None
        varying = [dynamics.data.nodes[node] for node in dynamics.timeline.varying]
        node = dynamics.timeline.varying[node_index(varying, now.node, "an effect at a horizon")]
        study = _projected(now.study, dynamics, node, steps)
        later = study.data.nodes[-1]
        return cls(study, now.ensemble, later, now.do, now.versus, now.state, dynamics, node, steps)

    @property
    def variables(self) -> Sequence[Variable]:
        assert self.study is not None
        return self.study.data.variables

    def _estimator(
        self,
        contrast: Contrast,
        subgroups: Sequence[Subgroup],
        seed: int,
        modifiers: Collection[int] = (),
    ) -> Estimator:
        assert self.study is not None
        try:
            if self.study.data.total < _LEAST_SHARE * self.dynamics.data.total:
                raise Unsuited("too few steps are followed by so many undisturbed ones")
            return adjustment_for(self.study, contrast, subgroups, seed, modifiers=modifiers)
        except Unsuited as unsuited:
            return Response(self, self.ensemble(), contrast, seed, str(unsuited))


def _projected(study: Study, dynamics: Dynamics, node: int, steps: int) -> Study:
    """Add to a study the value of a node so many steps later, as its last node.

    A row counts only if all those steps follow it, and none was disturbed by another experiment.
    """
    data, nodes, timeline = study.data, study.draws.nodes, dynamics.timeline
    assert data.places is not None
    following, later = torch.from_numpy(data.places.later(1, data.places)), torch.arange(len(data))
    usable, is_disturbed = torch.ones(len(data), dtype=torch.bool), study.differs.any(1)
    for _ in range(steps):
        later = following[later]
        usable &= (later >= 0) & ~is_disturbed[later]
    usable &= ~data.missing[later, node]
    outcome = data.values[later, node].where(usable, study.completed(0)[:, node])

    def inserted(table: torch.Tensor, column: torch.Tensor) -> torch.Tensor:
        return torch.cat([table[:, :nodes], column[:, None], table[:, nodes:]], 1)

    def with_item(items: Sequence[T], item: T) -> list[T]:
        return [*items[:nodes], item, *items[nodes:]]

    variable = replace(data.variables[node], name=f"{data.nodes[node]}[t+{steps}]")
    if (effects := data.design_effects) is not None:
        effects = replace(
            effects,
            as_outcome=with_item(effects.as_outcome, effects.as_outcome[node]),
            as_cause=with_item(effects.as_cause, effects.as_cause[node]),
        )
    data = replace(
        data,
        variables=tuple(with_item(data.variables, variable)),
        roles=tuple(with_item(data.roles, Role.MODELLED)),
        values=inserted(data.values, outcome),
        intervened=inserted(data.intervened, torch.zeros_like(usable)),
        counts=data.counts * usable,
        design_effects=effects,
    )
    graphs = study.draws.adjacency(study.draws.spread(_GRAPHS)).numpy()
    return replace(
        study,
        data=data,
        completed=lambda number: inserted(study.completed(number), outcome),
        gaps=Gaps(data.missing, study.gaps.normal),
        draws=GraphDraws.from_matrices(list(_with_later_node(graphs, timeline, node, steps))),
        allowed=_with_later_node(study.allowed[None], timeline, node, steps)[0],
        tiers=np.append(study.tiers, np.nan),
        shift_probs=np.pad(study.shift_probs, ((0, 0), (0, 1))),
        own=[nodes] * bool(study.own),
    )


def _with_later_node(graphs: np.ndarray, timeline: Timeline, node: int, steps: int) -> np.ndarray:
    """Add a node's later value to [graphs, parent, child] matrices.

    Its parents are the values of the present row that the following steps pass on to it.
    """
    matters = np.zeros(graphs.shape[:2], bool)
    matters[:, node], varying = True, list(timeline.varying)
    before = [timeline.column(own, lag - 1) for own, lag in timeline.lagged]
    for _ in range(steps):
        while ((more := (graphs & matters[:, None]).any(2)) & ~matters).any():
            matters |= more
        lagged = matters[:, timeline.nodes :].copy()
        matters[:, timeline.nodes :] = matters[:, varying] = False
        matters[:, before] = lagged
    found = np.pad(graphs, ((0, 0), (0, 1), (0, 1)))
    found[:, :-1, -1] = matters
    return found


class Response(Estimator):
    """The estimator that runs each world over the steps, under both arms with the same noise."""

    name = "network"

    def __init__(
        self, question: HorizonQuestion, ensemble: Ensemble, contrast: Contrast, seed: int, why: str
    ) -> None:
        self._question, self._ensemble, self._contrast = question, ensemble, contrast
        self._seed, self.reason = seed, why

    def change(self, subgroup: Subgroup) -> Change:
        if subgroup.given:
            raise self._only_overall()
        question, contrast, dynamics = self._question, self._contrast, self._question.dynamics
        assert question.study is not None and question.study.data.places is not None
        places = question.study.data.places
        generator = torch_generator(self._seed)
        rollout = Rollout(dynamics, self._ensemble, _WORLDS, generator)
        starts = pick(torch.ones(len(places.units)).double(), uniform(generator, _STARTS))
        values, step = question.study.completed(0)[starts].T, places.steps[starts.numpy()]

        # The contrast has the later outcome between the nodes and the covariates.
        def in_the_table(by_column: Mapping[int, T]) -> dict[int, T]:
            later = contrast.outcome
            return {v - (v > later): own for v, own in by_column.items() if v != later}

        first = {
            v: own
            for v, own in in_the_table(dict(enumerate(values))).items()
            if v not in dynamics.drawn
        }
        noise = rollout.noise(_STARTS)
        rows = [rollout.step(first, in_the_table(arm), noise) for arm in contrast.arms]
        for _ in range(question.steps):
            noise, step = rollout.noise(_STARTS), step + 1
            rows = [rollout.step(dynamics.following(row, step), {}, noise) for row in rows]
        treated, control = (rollout.chances(row, question.present, {}) for row in rows)
        check_finite(changes := (treated - control).mean(1) @ contrast.worth)
        draws, moved = question.study.draws, changes[changes != 0]
        causes = ancestors(draws.parents[draws.set_indices()], [contrast.outcome])
        share = 1 - float(
            causes[:, [v for v in contrast.changed if v < draws.nodes]].any(1).double().mean()
        )
        if_path = Draws.equal(float(moved.mean()), moved) if len(moved) else None
        return Change(Draws.equal(float(changes.mean()), changes), if_path, share, share)

    def support(self, subgroup: Subgroup) -> Support:
        return Support()

    def by_row(self, rows: torch.Tensor, level: float) -> torch.Tensor:
        raise self._only_overall()

    def _only_overall(self) -> ValueError:
        return ValueError(
            f"At this horizon only the overall effect can be estimated, because {self.reason}. "
            "Compare forecasts from the histories that you mean, with and without `do`."
        )
