"""Effects through the mechanisms of the drawn graphs."""

from __future__ import annotations

import math
from dataclasses import replace

import torch

from ...graph.paths import descendants
from ...tensors import distinct_rows
from ..ensemble import Ensemble
from ..executor.outcomes import WORLDS, Outcome, outcomes
from ..executor.request import Request, Seen
from ..executor.scope import TABLE_WORK, scope_of
from ..executor.trust import check_finite
from ..executor.weighting import Weighting
from ..queries import interval
from .contrast import Change, Contrast, Draws, Estimator, Subgroup, Support

# Whether a variable lies downstream of another is judged by the majority of this many graphs, which
# gives the share a Monte Carlo error of about 0.02 at most.
_GRAPHS = 500


class Network(Estimator):
    """The estimator that runs each world's mechanisms under both arms.

    A graph without a causal path gives exactly 0. It has no model of the treatment, so it reports
    the `overlap` that it is given.
    """

    name = "network"

    def __init__(
        self,
        ensemble: Ensemble,
        contrast: Contrast,
        seed: int,
        reason: str | None = None,
        overlap: float = math.nan,
    ) -> None:
        self._ensemble, self._contrast, self._seed = ensemble, contrast, seed
        self.reason, self._overlap = reason, overlap

    def _request(self, seen: Seen) -> Request:
        contrast = self._contrast
        levels = contrast.variables[contrast.outcome].levels
        moved = contrast.outcome in contrast.treatments and levels == tuple(contrast.worth.tolist())
        return Request((contrast.outcome,), seen, contrast.arms, only_means=moved)

    def change(self, subgroup: Subgroup) -> Change:
        ensemble, contrast, seed = self._ensemble, self._contrast, self._seed
        request = self._request(Seen.one_row(len(ensemble.variables), subgroup.given))
        graphs, counts = ensemble.draws.distinct
        parent_sets, seen = ensemble.draws.set_indices(graphs), request.seen.somewhere
        causes = ensemble.ancestors(parent_sets, request.targets, request.cut)
        if not (has_path := causes[:, contrast.changed or contrast.treatments].any(1)).any():
            return Change(Draws.equal(0.0, torch.zeros(WORLDS, dtype=torch.float64)), None, 1, 1)
        # If the actions can change the subgroup's variables, its units are picked by the values
        # that they would have without the actions. That is a counterfactual question.
        reached = ensemble.ancestors(parent_sets, seen, ())[:, request.acted_on]
        request = replace(request, twin=bool(reached.any()))
        treated, control = outcomes(ensemble, request, seed, among=has_path)
        mean = float((treated.mean - control.mean) @ contrast.worth)
        if_path = Draws(
            mean, (treated.by_world - control.by_world) @ contrast.worth, treated.weights
        )
        chance = float(counts[has_path].sum() / counts.sum(dtype=torch.float64))
        if seen and chance < 1:
            natural = replace(request, dos=({},), twin=False)
            chance = _given_subgroup(chance, treated, *outcomes(ensemble, natural, seed, ~has_path))
        values = torch.nn.functional.pad(if_path.values, (0, 1))
        weights = torch.nn.functional.pad(chance * if_path.weights, (0, 1), value=1 - chance)
        return Change(Draws(chance * mean, values, weights), if_path, 1 - chance, 1 - chance)

    def support(self, subgroup: Subgroup) -> Support:
        return Support(overlap=self._overlap)

    def by_row(self, rows: torch.Tensor, level: float) -> torch.Tensor:
        """Estimate each row's effect, given its cells that the treatments and outcome do not cause.

        A cell is ignored if its variable is a treatment or the outcome, or descends from one in
        most graphs. A treatment is kept if its natural value matters.
        """
        ensemble, contrast, draws = self._ensemble, self._contrast, self._ensemble.draws
        parents = draws.parents[draws.set_indices(draws.spread(_GRAPHS))]
        reached = descendants(parents, [contrast.outcome, *contrast.treatments]).double().mean(0)
        hidden = reached > 0.5
        hidden[contrast.natural] = False
        first, kinds, _ = distinct_rows(rows := rows.masked_fill(hidden, torch.nan))
        request = self._request(Seen(rows[first]))
        seen = request.seen.somewhere
        twin = bool(
            ensemble.ancestors(draws.set_indices(draws.distinct[0]), seen, ())[
                :, request.acted_on
            ].any()
        )
        request = replace(request, twin=twin)
        states, found = (
            len(ensemble.variables[contrast.outcome].states),
            rows.new_empty(len(first), 3),
        )
        weighting = Weighting(scope_of(ensemble, request, TABLE_WORK), request, self._seed)
        for places, arms in weighting.rows_by_world():
            means = []
            for arm, own in zip(contrast.arms, arms, strict=True):
                expected = (
                    own.expectations(contrast.outcome, states, arm, request.only_means)
                    @ contrast.worth
                )
                within = own.log_weights.clamp(min=-1e300).softmax(2)
                means.append((within * expected.view_as(within)).sum(2))
            changes = (means[0] - means[1]).cpu()
            ends = torch.from_numpy(interval(changes, torch.ones(len(changes)), level))
            found[places] = torch.cat([changes.mean(0, keepdim=True), ends]).T
        check_finite(found)
        return found[kinds]


def _given_subgroup(chance: float, with_path: Outcome, without: Outcome) -> float:
    """Update the probability of a causal path on the subgroup's values, by Bayes' rule."""
    if with_path.log_evidence is None or without.log_evidence is None:
        return chance
    odds = math.log(chance / (1 - chance)) + with_path.log_evidence - without.log_evidence
    return (1 + math.tanh(odds / 2)) / 2
