"""A few adjustment sets that stand for all, where there are too many to fit each in full."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import torch

from ...effort import allowed
from ...mechanisms.terms import Term
from ...tensors import distinct_rows, groups
from .contrast import Contrast
from .fit import table_of, usable_weights
from .least_squares import Design
from .outcome_terms import straight_term
from .sets import AdjustmentSets
from .study import Study

# At an effort of 1, the linear estimates may take this many operations: columns cubed for each set.
_LINEAR_WORK = 4e9
# The number of sets with a linear estimate of their own is kept within these bounds. The upper one
# shows the spread of all sets to within about a twentieth.
_MOST_LINEAR, _FEWEST_LINEAR = 400, 16


@dataclass(frozen=True, eq=False)
class Strata:
    """The assignment of each world to one of the few adjustment sets that are fitted in full.

    A world uses the fit of the set in the world `stand_ins[world]`, which is -1 if its effect is
    ruled out. To that it adds the difference between the linear regressions under its own set and
    under the stand-in's. `offsets` holds those [worlds, columns] differences, in the coefficients
    of the treatments' linear `terms`.
    """

    stand_ins: torch.Tensor
    terms: list[Term]
    offsets: torch.Tensor

    @classmethod
    def of(cls, study: Study, contrast: Contrast, sets: AdjustmentSets, most: int) -> Strata:
        """Choose at most `most` sets to stand for all.

        If there are more, they are sorted along the first principal component of their linear
        estimates, and cut into strata of equal probability. Each stratum's median stands for it.
        """
        open_ = (~sets.ruled_out).nonzero()[:, 0]
        stand_ins = torch.full((len(sets.ruled_out),), -1)
        nothing = cls(stand_ins, [], torch.zeros(len(stand_ins), 0, dtype=torch.float64))
        if not len(open_):
            return nothing
        limits = sets.between[open_, : study.draws.nodes] & study.differs.any(0)
        first, kinds, _ = distinct_rows(torch.cat([sets.regressors[open_], limits], 1))
        if len(first) <= most:
            stand_ins[open_] = open_[first[kinds]]
            return nothing

        rows = table_of(study, contrast, study.data.counts)
        others = sets.regressors[open_].any(0).nonzero()[:, 0].tolist()
        nodes = [*contrast.treatments, *(v for v in others if v not in contrast.treatments)]
        terms = [straight_term(rows, node) for node in nodes]
        columns = sum(len(term.sizes) for term in terms)
        count = int(min(max(allowed(_LINEAR_WORK) / columns**3, _FEWEST_LINEAR), _MOST_LINEAR))
        if len(first) > count:
            # Similar sets are neighbours in this order. Each run of worlds takes its middle set.
            ordered, order = kinds.sort(stable=True)
            parts = torch.arange(len(kinds)) * count // len(kinds)
            middles = ((torch.arange(count) + 0.5) * len(kinds) / count).long()
            used, own = ordered[middles][parts].unique(return_inverse=True)
            first, kinds = first[used], kinds.scatter(0, order, own)
        slopes = _linear_slopes(study, contrast, sets, open_[first], limits[first], terms)

        centred = slopes[kinds] - slopes[kinds].mean(0)
        axis = torch.linalg.eigh(centred.T @ centred)[1][:, -1]
        order = (centred @ axis).argsort(stable=True)
        strata = torch.arange(len(order)) * most // len(order)
        medians = kinds[order[((torch.arange(most) + 0.5) * len(order) / most).long()]]
        standing = kinds.scatter(0, order, medians[strata])
        stand_ins[open_] = open_[first[standing]]
        offsets = slopes.new_zeros(len(stand_ins), slopes.shape[1])
        offsets[open_] = slopes[kinds] - slopes[standing]
        return cls(stand_ins, terms[: len(contrast.treatments)], offsets)


def _linear_slopes(
    study: Study,
    contrast: Contrast,
    sets: AdjustmentSets,
    worlds: torch.Tensor,
    limits: torch.Tensor,
    terms: Sequence[Term],
) -> torch.Tensor:
    """Compute the treatments' [worlds, columns] linear coefficients under each world's set.

    Worlds with equal `limits` use the same rows, so they share one Gram matrix.
    """
    ends = list(accumulate((len(term.sizes) for term in terms), initial=1))
    owners = torch.tensor([term.nodes[0] for term in terms for _ in term.sizes])
    rows = table_of(study, contrast, study.data.counts)
    design, y = Design(terms, rows.values), rows.values[:, contrast.outcome]
    slopes = y.new_zeros(len(worlds), ends[-1])
    for _, places in groups(distinct_rows(limits)[1]):
        weights = usable_weights(study, contrast.outcome, sets.between[worlds[places[0]]], ())
        gram, sums = design.gram(weights), design.sums(weights * y)
        gram += 1e-3 * torch.eye(len(gram)).to(gram)
        for place in places.tolist():
            used = torch.nn.functional.pad(sets.regressors[worlds[place], owners], (1, 0), value=1)
            slopes[place, used] = torch.linalg.solve(gram[used][:, used], sums[used])
    return slopes[:, 1 : ends[len(contrast.treatments)]]
