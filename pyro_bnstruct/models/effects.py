"""The difference between two interventions."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from ..checks import real_number
from ..seeds import pick, resolve_seed, torch_generator
from .ensemble import Ensemble
from .executor.outcomes import WORLDS, Outcome, outcomes
from .executor.request import Request
from .queries import Labels, as_asked, encode_question, interval, position_of, quantity_of


@dataclass(frozen=True, eq=False)
class Effect:
    """How much an intervention changes a state's probability, or a number's mean.

    `draws` holds the change in each drawn graph and set of parameters. It is exactly 0 where the
    graph has no causal path, which has probability `prob_no_path`. `question` has the node, `do`,
    `versus` and the state that were asked about, for the subgroup `given` and under the
    `condition`.
    """

    quantity: str
    draws: np.ndarray = field(repr=False)
    mean: float
    lower: float
    upper: float
    level: float
    prob_no_path: float
    question: tuple[str, Labels, Labels, Hashable | None] = field(repr=False)
    given: Labels = field(default=None, repr=False)
    condition: Hashable | None = field(default=None, repr=False)
    _if_path: Effect | None = field(default=None, repr=False)

    @property
    def if_path(self) -> Effect | None:
        """The effect among the graphs that have a causal path, or None if none has."""
        return self._if_path if self.prob_no_path else self

    def __repr__(self) -> str:
        lines = [f"Change in {self.quantity}", f"  P(a causal path) = {1 - self.prob_no_path:.2f}"]
        if (own := self.if_path) is not None:
            lines.append(
                f"  If there is one: mean {own.mean:,.4g}, {own.level:.0%} interval "
                f"[{own.lower:,.4g}, {own.upper:,.4g}]"
            )
        if round(self.prob_no_path, 2):
            lines.append(f"  With no causal path it is 0, so the mean of all is {self.mean:,.4g}")
        return "\n".join(lines)


def effect(
    ensemble: Ensemble,
    question: tuple[str, Labels, Labels, Hashable | None],
    given: Labels,
    condition: Hashable | None,
    level: float,
    seed: int | None,
) -> Effect:
    """The node under `do` less the node under `versus`, world by world."""
    level, seed = real_number("level", level, below=1), resolve_seed(seed)
    request, worth, quantity = effect_request(ensemble, question, given)
    node, do, versus, state = question
    question, given = (node, dict(do or {}), dict(versus or {}), state), dict(given or {})
    nothing = Effect(
        quantity, np.zeros(WORLDS), 0.0, 0.0, 0.0, level, 1.0, question, given, condition
    )
    graphs, counts = ensemble.draws.distinct
    parentages, (first, second) = ensemble.draws.parentages(graphs), request.dos
    changed = [v for v in request.acted_on if first.get(v) != second.get(v)]
    has_path = ensemble.ancestors(parentages, request.targets, request.cut)[:, changed].any(1)
    if not has_path.any():
        return nothing
    # Where the actions reach the subgroup's own values, it is chosen by those that it had without.
    reached = ensemble.descendants(parentages, request.acted_on, ())[:, request.seen.somewhere]
    request = replace(request, twin=bool(reached.any()))
    treated, control = outcomes(ensemble, request, seed, among=has_path)
    changes, weights = (treated.by_world - control.by_world) @ worth, treated.weights
    chance = float(counts[has_path].sum() / counts.sum(dtype=torch.float64))
    if request.seen.somewhere and chance < 1:
        natural = replace(request, dos=({},), twin=False)
        chance = _given_subgroup(chance, treated, *outcomes(ensemble, natural, seed, ~has_path))

    def among(share: float) -> Effect:
        """With so much of the probability on the graphs that have a path."""
        values, shares = changes, share * weights
        values, shares = (
            torch.cat([values, values.new_zeros(1)]),
            torch.cat([shares, shares.new_tensor([1 - share])]),
        )
        steps = (torch.randperm(WORLDS, generator=torch_generator(seed)).double() + 0.5) / WORLDS
        lower, upper = interval(values, shares, level).tolist()
        mean, draws = (
            share * float((treated.mean - control.mean) @ worth),
            values[pick(shares, steps)],
        )
        return replace(
            nothing,
            draws=draws.numpy(),
            mean=mean,
            lower=lower,
            upper=upper,
            prob_no_path=1 - share,
        )

    return replace(among(chance), _if_path=among(1.0))


def _given_subgroup(chance: float, with_path: Outcome, without: Outcome) -> float:
    if with_path.log_evidence is None or without.log_evidence is None:
        return chance
    odds = math.log(chance / (1 - chance)) + with_path.log_evidence - without.log_evidence
    return (1 + math.tanh(odds / 2)) / 2


def effect_request(
    ensemble: Ensemble, question: tuple[str, Labels, Labels, Hashable | None], given: Labels
) -> tuple[Request, torch.Tensor, str]:
    """With what each column of its outcome is worth, and the name of their sum."""
    node, do, versus, state = question
    target = position_of(ensemble, node)
    dos, seen = encode_question(as_asked(ensemble, [target]), {"do": do, "versus": versus}, given)
    return Request((target,), seen, dos), *quantity_of(ensemble.variables[target], state)
