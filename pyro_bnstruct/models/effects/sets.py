"""What each drawn graph says about an effect: whether it can exist, and what to adjust for."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import torch

from ...graph.paths import ancestors, descendants
from .contrast import Contrast
from .study import Study

# A parent of this probability is worth its columns, however few the rows are.
_LINKED_FROM = 0.05


@dataclass(frozen=True, eq=False)
class AdjustmentSets:
    """Each world has one graph. The matrices are boolean [worlds, variables].

    The outcome is regressed on the `regressors`, which are the treatments and the variables that
    are adjusted for. The effect passes through the mechanisms of the nodes `between`, and the
    nodes `downstream` follow a treatment. The other nodes between, and the outcome's descendants,
    come `after` the regressors and tell about the outcome. The effect is exactly 0 in the worlds
    that are `ruled_out`.
    """

    regressors: torch.Tensor
    between: torch.Tensor
    downstream: torch.Tensor
    after: torch.Tensor
    has_path: torch.Tensor
    ruled_out: torch.Tensor
    in_sequence: torch.Tensor
    """Whether one treatment lies upstream of another."""
    linked: list[int]
    """The covariates, and the variables that are likely parents of a treatment or the outcome."""

    @classmethod
    def of(
        cls, study: Study, graphs: torch.Tensor, contrast: Contrast, asked: Collection[int]
    ) -> AdjustmentSets:
        """A graph adjusts for every variable that descends from neither a treatment nor the
        outcome. Those include the treatments' parents, so they block all back-door paths, and they
        do so even where the graph lacks an edge that was too weak to show.

        A variable that can only come after a treatment may be a mediator by such an edge, and is
        left out, unless a subgroup is `asked` about by it.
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
        # If nothing orders the two, an edge that was too weak to show may point either way.
        if may_cause[outcome, contrast.changed].all():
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
