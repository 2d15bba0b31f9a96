"""Everything that `learn` was told, apart from the data."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from ..checks import name_list, real_number, unknown
from ..data.dataset import Dataset
from ..data.dependence.judgement import with_design_effects
from ..graph.dag import Edge
from ..mechanisms.cpd import CPD
from ..mechanisms.own.catalogue import Mechanisms, OwnMechanisms
from ..scores.absent import AbsentScore
from ..scores.base import Score
from ..scores.mixed import Mixed
from ..scores.registry import ScoreLike, resolve_score
from ..scores.shifts.rules import ShiftRules, Shifts
from ..scores.stored import LocalScores
from ..seeds import resolve_seed
from ..space.constraints import Candidates, Constraints, Edges, ParentLimit, Tiers, named_tiers
from ..space.gap_problem import GapProblem
from ..space.priors import Prior
from ..space.problem import Problem
from ..space.stored_problem import StoredProblem
from .bagged import Bagged
from .bootstrap import Bootstrap
from .cautious import stage
from .exact.method import Exact
from .mcmc.method import HeatedMCMC
from .result import Extension, Method, Result

CAUTIOUS, TEXTBOOK = "cautious", "textbook"
METHODS: dict[str, type[Method]] = {
    kind.name: kind for kind in (HeatedMCMC, Exact, Bagged, Bootstrap)
}


@dataclass(frozen=True, eq=False)
class Settings:
    """The arguments of `learn`, checked and copied from the caller's containers.

    If there are `stored` scores, `score` is the one that made them.
    """

    score: Score
    prior: Prior
    max_parents: int | dict[str, int] | None
    required: tuple[Edge, ...]
    forbidden: tuple[Edge, ...]
    tiers: tuple[tuple[str, ...], ...] | None
    candidates: dict[str, tuple[str, ...]] | None
    method: Method
    seed: int
    device: str
    target_column: str | None = None
    weight_column: str | None = None
    condition_column: str | None = None
    shifts: ShiftRules = field(default_factory=ShiftRules)
    mechanisms: OwnMechanisms = field(default_factory=OwnMechanisms)
    effort: float = 1.0
    directions: str = TEXTBOOK
    stored: LocalScores | None = None

    @classmethod
    def checked(
        cls,
        data: Dataset,
        *,
        score: ScoreLike | LocalScores = None,
        prior: Prior = "koivisto",
        max_parents: ParentLimit = None,
        required: Edges = (),
        forbidden: Edges = (),
        tiers: Tiers | None = None,
        candidates: Candidates | None = None,
        method: str | Method = "mcmc",
        seed: int | None = None,
        device: str | torch.device | None = None,
        targets: Any = None,
        weights: Any = None,
        conditions: str | None = None,
        shifts: Shifts | ShiftRules = "auto",
        baseline: Hashable | None = None,
        mechanisms: Mechanisms = None,
        effort: float = 1.0,
        directions: str | None = None,
    ) -> Settings:
        required, forbidden = name_list(required or ()), name_list(forbidden or ())
        if isinstance(candidates, Mapping):
            candidates = {child: tuple(name_list(names)) for child, names in candidates.items()}
        tiers = named_tiers(data.nodes, tiers, data.timeline.nodes if data.timeline else None)
        stated = Constraints.from_names(
            data.nodes, required, forbidden, tiers, max_parents, candidates
        )
        stated.check_roles(data)
        if not isinstance(method, Method):
            if not isinstance(method, str) or method not in METHODS:
                raise unknown("method", method, METHODS, "method")
            method = METHODS[method]()
        limits: int | dict[str, int] | None = None
        if isinstance(max_parents, Mapping):
            limits = {name: int(limit) for name, limit in max_parents.items()}
        elif max_parents is not None:
            limits = int(max_parents)
        stored = None
        if isinstance(score, LocalScores):
            stored, score = score, score.source
            stored = stored.for_data(data)
            # What the list leaves out must stay out when new rows are scored afresh.
            limits = stored.limit() if limits is None else limits
            candidates = _among(stored.candidates(), candidates or {}, required)
        score = resolve_score(score)
        return cls(
            score=score,
            stored=stored,
            prior=prior,
            max_parents=limits,
            required=tuple((parent, child) for parent, child in required),
            forbidden=tuple((parent, child) for parent, child in forbidden),
            tiers=tiers,
            candidates={c: tuple(names) for c, names in candidates.items()} if candidates else None,
            method=method,
            seed=resolve_seed(seed),
            device=checked_device(device),
            target_column=targets if isinstance(targets, str) else None,
            weight_column=weights if isinstance(weights, str) else None,
            condition_column=conditions,
            shifts=ShiftRules.checked(data, shifts, baseline),
            mechanisms=OwnMechanisms.checked(mechanisms, data.variables, data.nodes),
            effort=real_number("effort", effort),
            directions=_checked_directions(directions, score, method),
        )

    def judged(self, data: Dataset) -> Dataset:
        """Attach the design effects of rows that depend on each other.

        A score that the user named stays as the textbook defines it, unless there are units.
        """
        is_default = type(self.score) is Mixed and self.stored is None
        if is_default or (data.places and data.places.unit_column is not None):
            return with_design_effects(data, divides_evidence=is_default)
        return data

    def infer(self, data: Dataset) -> Result:
        problem = self.problem(data)
        return stage.inferred(problem, self.method, self.seed).concluded(problem)

    def extended(self, data: Dataset, result: Result, more: Extension) -> tuple[Settings, Result]:
        problem = self.problem(data)
        method, found = stage.extended(problem, self.method, self.seed, result, more)
        return replace(self, method=method), found.concluded(problem)

    def fit(self, data: Dataset, node: int, parents: tuple[int, ...]) -> CPD:
        """Fit the CPD of a node given these parents, by the user's mechanism or else the score."""
        own = self.mechanisms.fit(data.own_rows(node), node, parents)
        return own or self.score.fit(data, node, parents)

    def for_new_rows(self, seed: int | None = None) -> Settings:
        """Adapt these settings to other rows, dropping stored scores, fits and held shifts."""
        if isinstance(self.score, AbsentScore):
            raise ValueError(self.score.why)
        seed = self.seed if seed is None else resolve_seed(seed)
        return replace(
            self,
            stored=None,
            seed=seed,
            mechanisms=self.mechanisms.unfitted(),
            shifts=replace(self.shifts, held=None),
        )

    def with_effort(self, effort: float | None) -> Settings:
        """Give these settings with another effort, if there is one."""
        return self if effort is None else replace(self, effort=real_number("effort", effort))

    def constraints(self, nodes: tuple[str, ...]) -> Constraints:
        return Constraints.from_names(
            nodes, self.required, self.forbidden, self.tiers, self.max_parents, self.candidates
        )

    def constraints_on(self, data: Dataset) -> Constraints:
        """Combine the user's constraints with those that the data imply."""
        return self.constraints(data.nodes).on(data)

    def problem(self, data: Dataset) -> Problem:
        """Build the problem for these settings and data. Missing cells are sampled on the CPU."""
        problem = self._problem(data)
        problem.cautious = self.directions == CAUTIOUS
        return problem

    def _problem(self, data: Dataset) -> Problem:
        constraints = self.constraints(data.nodes)
        if self.stored is not None:
            on_device = data.to(self.device)
            return StoredProblem(
                on_device, self.stored, self.prior, constraints, self.shifts, self.effort
            )
        fixed = np.full(len(data.nodes), self.max_parents is not None)
        if isinstance(self.max_parents, dict):
            fixed = np.array([node in self.max_parents for node in data.nodes])
        score = self.score.with_mechanisms(self.mechanisms)
        model = score, self.prior, constraints, fixed, self.shifts, self.effort
        return Problem(data.to(self.device), *model) if data.complete else GapProblem(data, *model)


def _checked_directions(directions: str | None, score: Score, method: Method) -> str:
    """Check the kind of directions, or choose the default for this score and method."""
    climbs = isinstance(method, Bootstrap)
    if directions is None:
        return CAUTIOUS if type(score) is Mixed and not climbs else TEXTBOOK
    if directions not in (CAUTIOUS, TEXTBOOK):
        raise ValueError(f"directions is {CAUTIOUS!r} or {TEXTBOOK!r}, not {directions!r}.")
    if directions == CAUTIOUS and climbs:
        raise ValueError(
            "Cautious directions are drawn from a posterior, and hill climbing finds none. Leave "
            "out `directions`, or use method='mcmc', 'exact' or 'bagged'."
        )
    return directions


def _among(listed: Candidates, given: Candidates, required: Edges) -> Candidates:
    """Keep the candidates that both allow. A required parent stays, to be refused as unscored."""
    both = dict(given)
    for child, parents in listed.items():
        kept = [parent for parent in parents if parent in given.get(child, parents)]
        both[child] = [*kept, *(u for u, v in required if v == child and u not in kept)]
    return both


def checked_device(device: str | torch.device | None) -> str:
    """Give the name of a device, or raise an error if it is not available."""
    name = str(device or "cpu")
    count = torch.cuda.device_count() if name.startswith("cuda") else 0
    present = ["cpu", *(["cuda"] if count else []), *(f"cuda:{i}" for i in range(count))]
    if name not in present:
        raise ValueError(f"The device {name!r} is not available. Use one of {present}.")
    return name
