"""What each drawn graph says about an effect: whether it can exist, and what to adjust for."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import torch

from ...graph.paths import ancestors, descendants
from .contrast import Contrast
from .study import Study

# A parent of a treatment or the outcome keeps its linear term above this probability, however few
# the rows are. It is low because an omitted confounder biases the effect.
_LINKED_FROM = 0.05


@dataclass(frozen=True, eq=False)
class AdjustmentSets:
    """The role of each variable in each world, where a world has one of the drawn graphs.

    The first four attributes are boolean [worlds, variables], and the next three boolean [worlds].

    Attributes:
        regressors: the treatments and the adjusted variables, on which the outcome is regressed.
        between: the outcome and its ancestors that are not regressors, such as mediators. The
            effect passes through their mechanisms.
        downstream: the treatments and their descendants.
        after: the nodes `between` and the outcome's descendants, without the outcome and the
            treatments. They are not regressors, but carry information about a missing outcome.
        has_path: whether a causal path leads to the outcome from a treatment that the arms vary.
        ruled_out: whether the effect is taken to be exactly 0.
        in_sequence: whether one treatment lies upstream of another.
        linked: the covariates, and the plausible parents of a treatment or the outcome.
    """

    regressors: torch.Tensor
    between: torch.Tensor
    downstream: torch.Tensor
    after: torch.Tensor
    has_path: torch.Tensor
    ruled_out: torch.Tensor
    in_sequence: torch.Tensor
    linked: list[int]

    @classmethod
    def of(
        cls, study: Study, graphs: torch.Tensor, contrast: Contrast, asked: Collection[int]
    ) -> AdjustmentSets:
        """Find the adjustment set of each world's graph.

        A graph adjusts for every variable that descends from neither a treatment nor the outcome.
        Those include the treatments' parents, so they block all back-door paths, even where the
        graph lacks an edge that was too weak to detect.

        A variable that the constraints or tiers put after a treatment may be a mediator through
        such an edge. It is left out, unless it is among those `asked` about, which define a
        subgroup or modify the effect.
        """
        draws, outcome, treatments = study.draws, contrast.outcome, contrast.treatments
        graphs, worlds = graphs.unique(return_inverse=True)
        parents = draws.parents[draws.set_indices(graphs)]
        after_outcome = descendants(parents, [outcome])
        downstream, upstream = (find(parents, treatments) for find in (descendants, ancestors))
        causes = ancestors(parents, [outcome], treatments)

        may_cause = study.may_cause
        may_precede = (may_cause | study.earlier | ~may_cause.T)[:, treatments]
        eligible = (may_precede & ~study.earlier.T[:, treatments]).all(1)
        eligible[[node for node in asked if node < draws.nodes]] = True
        regressors = (eligible | upstream) & ~downstream & ~after_outcome
        regressors[:, treatments] = causes[:, treatments] | (
            may_cause[treatments, outcome] & ~after_outcome[:, treatments]
        )

        has_path = causes[:, contrast.changed].any(1)[worlds]
        ruled_out = ~regressors[:, contrast.changed].any(1)[worlds]
        # If nothing orders treatment and outcome, an undetected edge may point either way. So the
        # effect is ruled out in every second world that has no path between them.
        if study.is_unordered(contrast.changed, outcome):
            unordered = ~has_path & ~ruled_out
            ruled_out |= unordered & (unordered.cumsum(0) % 2 == 0)

        of_treatments = parents[:, treatments].flatten(1)
        in_sequence = torch.nn.functional.pad(downstream, (0, 1)).gather(1, of_treatments).any(1)
        covariates = len(contrast.variables) - draws.nodes

        def by_world(marks: torch.Tensor, of_covariates: bool) -> torch.Tensor:
            return torch.nn.functional.pad(marks, (0, covariates), value=of_covariates)[worlds]

        after = (causes & ~regressors) | after_outcome
        after[:, [outcome, *treatments]] = False
        direct = torch.bincount(parents[worlds][:, [outcome, *treatments]].flatten())[: draws.nodes]
        linked = (direct > _LINKED_FROM * len(worlds)).nonzero()[:, 0].tolist()
        return cls(
            by_world(regressors, True),
            by_world(causes & ~regressors, False),
            by_world(downstream, False),
            by_world(after, False),
            has_path,
            ruled_out,
            in_sequence[worlds],
            [*linked, *range(draws.nodes, len(contrast.variables))],
        )
