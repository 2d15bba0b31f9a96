"""Natural effects by two nested regressions, which need no model of the mediators' distribution.

The first is that of the outcome on the treatment, the mediators and their confounders. The second
is the one behind the total effect. As a linear smoother, it turns any function of a row into its
mean under an arm. Applied to the first regression's columns, it gives the means that the mediation
formula needs.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch

from ...effort import allowed, approximated
from ...graph.paths import ancestors, descendants
from ...seeds import normal, torch_generator
from ...tensors import distinct_rows, groups
from ...variables.actions import Moved
from ..effects.choice import check_graphs, check_question, even_worlds
from ..effects.contrast import Contrast, Subgroup
from ..effects.fit import AdjustedFit, Unsuited
from ..effects.least_squares import Design
from ..effects.outcome import OutcomeModel
from ..effects.sets import AdjustmentSets
from ..effects.study import Study
from ..worlds import Codes

# At an effort of 1, at most this many different graphs get their two regressions.
_MOST_FITS = 12
# The graphs of the worlds are taken from this many.
_GRAPHS = 4000


class Parts(NamedTuple):
    """The [worlds, 2] direct and indirect effects: their `means`, and one of their `draws`."""

    means: torch.Tensor
    draws: torch.Tensor


def by_regression(study: Study, contrast: Contrast, mediators: list[int], seed: int) -> Parts:
    """Split the effect in each world, or raise `Unsuited`."""
    check_question(study, contrast)
    treated, control = contrast.arms
    if mediators[-1] >= study.draws.nodes:
        raise Unsuited("a column in `adjust` is a mediator")
    if any(
        v in control for v in contrast.natural if v not in treated or isinstance(treated[v], Moved)
    ):
        raise Unsuited("the first arm needs a natural value that the second replaces")
    graphs = even_worlds(study.draws.spread(_GRAPHS))
    sets = AdjustmentSets.of(study, graphs, contrast, ())
    check_graphs(study, contrast, sets, Subgroup())
    roles, generator = _Roles.of(study, graphs, contrast, sets, mediators), torch_generator(seed)
    parts, totals = Parts(*torch.zeros(2, len(graphs), 2, dtype=torch.float64)), {}

    def fitted(world: int, regressors: torch.Tensor, through: Sequence[int] = ()) -> AdjustedFit:
        nodes, after = (
            own.nonzero()[:, 0].tolist() for own in (regressors, sets.after[world] & ~regressors)
        )
        linked, whole = [*sets.linked, *through], [Subgroup(modifiers=tuple(through))]
        return AdjustedFit.of(
            study, contrast, nodes, sets.between[world], after, linked, whole, False
        )

    for world, worlds in roles.strata(sets.ruled_out):
        if (key := roles.of_total[world].numpy().tobytes()) not in totals:
            totals[key] = fitted(world, roles.of_total[world])
        through = roles.mediating[world].nonzero()[:, 0].tolist()
        inner = fitted(world, roles.of_outcome[world], through) if through else totals[key]
        found = _split(totals[key], inner, through, len(worlds), generator)
        parts.means[worlds], parts.draws[worlds] = found
    return parts


@dataclass(frozen=True, eq=False)
class _Roles:
    """The [worlds, variables] regressors of the two regressions, and the mediators that can act."""

    of_total: torch.Tensor
    of_outcome: torch.Tensor
    mediating: torch.Tensor

    @classmethod
    def of(
        cls,
        study: Study,
        graphs: torch.Tensor,
        contrast: Contrast,
        sets: AdjustmentSets,
        mediators: list[int],
    ) -> _Roles:
        """Let a mediator act unless the graph or the constraints put it elsewhere.

        So an edge that is too weak to show still counts. The outcome's regression also adjusts for
        all that the graph and the tiers allow to precede the mediators.
        """
        draws, outcome, may_cause = study.draws, contrast.outcome, study.may_cause
        parents, covariates = draws.parents[draws.set_indices(graphs)], len(study.data.covariates)
        after_outcome = descendants(parents, [outcome])
        mediating = torch.zeros_like(after_outcome)
        mediating[:, mediators] = (may_cause[contrast.changed].any(0) & may_cause[:, outcome])[
            mediators
        ]
        mediating &= ~ancestors(parents, contrast.treatments) & ~after_outcome
        later = after_outcome.clone()
        for mediator in mediators:
            later |= descendants(parents, [mediator]) & mediating[:, [mediator]]
        confounding = ~later & (~study.earlier[mediators].any(0) | ancestors(parents, mediators))
        confounding[:, contrast.treatments] = False
        mediating, confounding = (
            torch.nn.functional.pad(own, (0, covariates)) for own in (mediating, confounding)
        )
        of_total = sets.regressors & ~mediating
        of_outcome = of_total | mediating | (confounding & mediating.any(1, keepdim=True))
        return cls(of_total, of_outcome, mediating)

    def strata(self, ruled_out: torch.Tensor) -> list[tuple[int, torch.Tensor]]:
        """Group the worlds that have an effect, and name the one that each group is fitted for."""
        if not len(open_ := (~ruled_out).nonzero()[:, 0]):
            return []
        marks = torch.cat([self.mediating, self.of_total, self.of_outcome], 1)[open_]
        first, kinds, _ = distinct_rows(marks)
        if len(first) > (most := math.ceil(allowed(_MOST_FITS))):
            approximated(f"The graphs' adjustment sets shared at most {most} pairs of regressions")
            # Worlds with the same mediators, and then with similar sets, are neighbours.
            by_mediators = distinct_rows(self.mediating[open_])[1]
            order = (by_mediators * len(first) + kinds).argsort(stable=True)
            middles = ((torch.arange(most) + 0.5) * len(order) / most).long()
            kinds = kinds.scatter(
                0, order, kinds[order[middles]][torch.arange(len(order)) * most // len(order)]
            )
        return [(int(open_[first[kind]]), open_[own]) for kind, own in groups(kinds)]


def _split(
    total: AdjustedFit,
    inner: AdjustedFit,
    through: list[int],
    count: int,
    generator: torch.Generator,
) -> Parts:
    """Estimate the two parts under one pair of regressions, and draw them `count` times.

    Each part is the product of the inner coefficients with a vector of mean columns. Both factors
    are drawn, so a part whose two paths are weak has the skewed interval of a product.
    """
    arms, model, ridge = total.contrast.arms, inner.model, inner.ridge
    values = inner.rows.values[inner.rows.kept]
    smoother = _Smoother(total, inner)
    observed, treated = (_columns(model, arm, values) for arm in ({}, arms[0]))
    # A propensity score follows the variables in the design, and is a function of the mediators.
    mediated = [False] + [
        bool(through) and any(node in through or node >= values.shape[1] for node in term.nodes)
        for term in model.terms
        for _ in range(term.columns(dict(enumerate(model.with_scores(values[:1]).T))).shape[-1])
    ]
    # The smoother itself moves a treatment that keeps its natural value.
    is_moved = any(isinstance(action, Moved) for action in arms[0].values())
    whole = smoother.mean(0, observed) - smoother.mean(1, observed)
    indirect = smoother.mean(0, observed if is_moved else treated) - smoother.mean(1, treated)
    indirect = indirect * torch.tensor(mediated)
    # The first row holds the mean columns, and the others the rows' shares of their error.
    both = model.scale * torch.cat([whole - indirect, indirect], 1)
    errors = both[1:].T @ both[1:]
    spread, axes = torch.linalg.eigh(errors)
    columns = (
        both[0] + (normal(generator, count, len(spread)) * spread.clamp(min=0).sqrt()) @ axes.T
    )
    coefficients = ridge.draw(normal(generator, count, len(ridge.coefficients)))
    means = both[0].view(2, -1) @ ridge.coefficients
    draws = (columns.view(count, 2, -1) * coefficients[:, None]).sum(2)
    # What the inner regression misses of the total passes no mediator.
    direction, _ = total.direction(arms, *total.units(Subgroup()))
    missed = means.new_tensor([direction @ total.ridge.coefficients - means.sum(), 0])
    return Parts(means + missed, draws + missed)


def _columns(model: OutcomeModel, arm: Codes, values: torch.Tensor) -> torch.Tensor:
    """Give each row's [rows, columns] design with its treatments as an arm sets them."""
    rows, scored = torch.arange(len(values)), model.with_scores(values)
    parts = (
        chance * Design(model.terms, acted).of_rows(rows)
        for chance, acted in model.under(arm, scored)
    )
    return sum(parts, values.new_zeros(()))


class _Smoother:
    """The regression behind a total effect, refitted to any columns on the inner fit's rows."""

    def __init__(self, total: AdjustedFit, inner: AdjustedFit) -> None:
        model, rows = total.model, inner.rows
        assert model.penalties is not None
        values, self._weights = rows.values[rows.kept], rows.counts[:, None]
        self._design = _columns(model, {}, values)
        gram = self._design.T @ (self._weights * self._design) + model.penalties.diag()
        self._solver = torch.linalg.solve(gram, self._design.T)
        self._leverages = (self._solver.T * self._design).sum(1, keepdim=True)
        self._by_arm = [_columns(model, arm, values) for arm in total.contrast.arms]
        clusters = inner.model.clusters
        self._clusters = None if clusters is None else clusters.numbers[rows.kept]

    def mean(self, arm: int, columns: torch.Tensor) -> torch.Tensor:
        """Estimate the mean of [rows, columns] values under an arm.

        The first row of the result is that mean. The others are the influences of the rows, or of
        their clusters, whose sum of products is its sandwich covariance.
        """
        weights, own = self._weights, self._by_arm[arm]
        slopes, center = self._solver @ (weights * columns), (weights * own).sum(0) / weights.sum()
        residuals = (columns - self._design @ slopes) / (1 - self._leverages).clamp(min=1e-3).sqrt()
        influences = (center @ self._solver)[:, None] * residuals
        influences += (own - center) @ slopes / weights.sum()
        if self._clusters is None:
            return torch.cat([(center @ slopes)[None], weights.sqrt() * influences])
        sums = influences.new_zeros(int(self._clusters.max()) + 1, columns.shape[1])
        sums.index_add_(0, self._clusters, weights * influences)
        # Few clusters understate a variance, and estimate it poorly. Each costs about two of them.
        return torch.cat(
            [(center @ slopes)[None], sums * (len(sums) / max(1, len(sums) - 4)) ** 0.5]
        )
