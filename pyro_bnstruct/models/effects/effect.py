"""The result of a question about one effect."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import torch

from ...checks import listing
from ...effort import approximations
from ...seeds import pick, torch_generator
from ..executor.outcomes import WORLDS
from ..queries import Labels
from .contrast import Change, Draws, Estimator, Subgroup

# Extrapolation is reported only beyond this share of the units, because any table has a few rows at
# its edge.
_NOTED = 0.02
# The printed result names at most this many adjusted variables.
_NAMES_SHOWN = 12


@dataclass(frozen=True, eq=False)
class Effect:
    """How much an intervention changes a state's probability, or a numeric variable's mean.

    `GraphPosterior.effect` returns it. Print it for a summary in words. If it hangs on an open
    direction, the summary asks the best question about that.

    Attributes:
        quantity: what changes, such as `P(sick = yes)` or `E[weight]`.
        draws: equally weighted posterior draws of the change, over graphs and parameters.
        mean, lower, upper: its posterior mean, and the ends of its central interval.
        level: the probability of that interval.
        prob_no_path: the probability that the graph has no causal path to the outcome.
        prob_zero: the share of the `draws` that are exactly 0. Adjustment also estimates an effect
            that is too weak to show as an edge, so this can be less than `prob_no_path`.
        estimator: "adjustment" or "network".
        adjusted: each variable's probability of being adjusted for.
        overlap: the share of the units for which the data hold comparable rows under both arms.
        extrapolated: a rule such as `age > 60` that picks out the other units, if one does.
        robustness: the share of the residual variance, of both treatment and outcome, that a hidden
            common cause must explain to erase the effect (Cinelli and Hazlett's robustness value).
        strongest: the name of the strongest adjusted variable, and its strength on that scale.
        question: the node, `do`, `versus` and `state` that were asked about.
        given, condition: the subgroup and the condition that were asked about.
        approximations: one sentence for each approximation that the limit on work forced.

    The "network" estimator adjusts for nothing, and leaves `robustness` as NaN. Its `overlap` is
    NaN too, or 0 if it answered because other variables determine the treatment.

    Example:
        >>> data = bns.datasets.asia().simulate(500, seed=0)[["smoke", "bronc", "dysp"]]
        >>> posterior = bns.learn(data, method="exact", seed=0)
        >>> arms = {"do": {"bronc": "yes"}, "versus": {"bronc": "no"}}
        >>> effect = posterior.effect("dysp", **arms, state="yes", seed=0)
        >>> effect.quantity, effect.lower <= effect.mean <= effect.upper
        ('P(dysp = yes)', True)
    """

    quantity: str
    draws: np.ndarray = field(repr=False)
    mean: float
    lower: float
    upper: float
    level: float
    prob_no_path: float
    prob_zero: float
    estimator: str
    adjusted: pd.Series = field(repr=False)
    overlap: float
    extrapolated: str | None
    robustness: float
    strongest: tuple[str, float] | None
    question: tuple[str, Labels, Labels, Hashable | None] = field(repr=False)
    given: Labels = field(default=None, repr=False)
    condition: Hashable | None = field(default=None, repr=False)
    approximations: tuple[str, ...] = ()
    _reason: str | None = field(default=None, repr=False)
    _if_path: Effect | None = field(default=None, repr=False)
    _best_question: str | None = field(default=None, repr=False)

    @classmethod
    def of(
        cls,
        estimator: Estimator,
        subgroups: Sequence[tuple[float, Subgroup]],
        quantity: str,
        question: tuple[str, Labels, Labels, Hashable | None],
        given: Labels,
        condition: Hashable | None,
        level: float,
        seed: int,
    ) -> Effect:
        """Summarise an estimator's answer, with equally weighted draws.

        It is the mean over the `subgroups`, each with its probability. The support is that of the
        likeliest.
        """
        change = Change.mixed([(chance, estimator.change(own)) for chance, own in subgroups])
        support = estimator.support(max(subgroups, key=lambda pair: pair[0])[1])
        steps = (torch.randperm(WORLDS, generator=torch_generator(seed)).double() + 0.5) / WORLDS
        node, do, versus, state = question

        def among(draws: Draws, prob_no_path: float, prob_zero: float) -> Effect:
            values, order = draws.values.sort()
            return cls(
                quantity,
                values[pick(draws.weights[order], steps)].numpy(),
                draws.mean,
                *draws.interval(level),
                level,
                prob_no_path,
                prob_zero,
                estimator.name,
                pd.Series(support.adjusted, dtype=float, name="adjusted"),
                support.overlap,
                support.extrapolated,
                support.robustness,
                support.strongest,
                (node, dict(do or {}), dict(versus or {}), state),
                dict(given or {}),
                condition,
                approximations(),
                estimator.reason,
            )

        if_path = among(change.if_path, 0.0, 0.0) if change.if_path else None
        return replace(
            among(change.overall, change.prob_no_path, change.prob_zero), _if_path=if_path
        )

    @property
    def if_path(self) -> Effect | None:
        """The effect among the graphs that have a causal path, or None if none has."""
        return self._if_path if self.prob_no_path else self

    def __repr__(self) -> str:
        node, do, versus, _ = self.question
        units = "as a probability" if self.quantity.startswith("P(") else f"in units of {node}"
        units = f", {units}" if self.quantity[-1] in ")]" else ""
        among = f"the units with {_settings(self.given)}" if self.given else "all units"
        among += "" if self.condition is None else f", under the condition {self.condition!r}"
        lines = [
            f"Change in {self.quantity}{units}",
            f"Under {_settings(do)}, versus {_settings(versus)}, in {among}",
            self._figures().capitalize(),
            *self._path_lines(),
            *(self._support_lines() if self.prob_zero < 1 else ()),
            *self.approximations,
        ]
        if self._best_question:
            lines.append(f"It hangs on a direction. {self._best_question}")
        return "\n  ".join(lines)

    def _figures(self) -> str:
        ends = f"[{self.lower:,.4g}, {self.upper:,.4g}]"
        return f"mean {self.mean:,.4g}, {self.level:.0%} interval {ends}"

    def _path_lines(self) -> list[str]:
        lines = [f"P(a causal path) = {1 - self.prob_no_path:.2f}"]
        if round(self.prob_no_path - self.prob_zero, 2):
            lines[0] += "; an effect too weak to show as an edge is estimated all the same"
        if round(self.prob_zero, 2):
            lines.append(f"It is 0 in {self.prob_zero:.0%} of the graphs, with no causal path")
            lines += [f"If there is one: {self.if_path._figures()}"] if self.if_path else []
        return lines

    def _support_lines(self) -> list[str]:
        if self.estimator == "network":
            because = f", because {self._reason}" if self._reason else ""
            return [f"Estimated through the network's mechanisms{because}"]
        chances = self.adjusted[self.adjusted.round(2) > 0].sort_values(
            ascending=False, kind="stable"
        )
        names = [name if p > 0.995 else f"{name} ({p:.0%})" for name, p in chances.items()]
        lines = [f"Estimated by adjustment for: {listing(names, _NAMES_SHOWN, str) or 'nothing'}"]
        if self.overlap < 1 - _NOTED:
            who = f", mostly those with {self.extrapolated}" if self.extrapolated else ""
            lines.append(f"Extrapolated for {1 - self.overlap:.0%} of the units{who}")
        if not math.isnan(self.robustness):
            lines.append(
                f"To erase it, a hidden common cause must explain {self.robustness:.1%} of both "
                "treatment and outcome"
            )
        if self.strongest:
            name, strength = self.strongest
            lines.append(f"The strongest observed one, {name}, is worth {strength:.1%}")
        return lines


def _settings(values: Labels) -> str:
    return ", ".join(f"{name} = {value}" for name, value in (values or {}).items()) or "no change"
