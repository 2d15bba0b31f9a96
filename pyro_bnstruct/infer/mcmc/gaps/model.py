"""The joint density of some parent sets and the missing cells, with parameters integrated out.

A label is drawn from the counts of the other rows, which is a collapsed Gibbs step. For numbers,
the log density is nearly linear in the products of a batch's rows. So a batch is proposed from the
normal distribution that the other rows give it, and a Metropolis-Hastings step corrects the rest.
That step would hold outlying cells in place, so it is skipped while they are `settling` in warm-up.

Cells that were drawn under one graph favour it over any other. So a chain can also make an annealed
jump to another graph: the log density moves from the old graph's to the new one's in equal steps,
with a sweep over the cells at each. The changes at those steps add up to the log acceptance ratio
(Neal, 2001; Nilmeier et al., 2011). Every sweep goes forwards or backwards at random, which makes
it reversible.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import torch

from ....scores.joint import JointScore
from ....tensors import distinct
from ..wrappers import cells as in_c
from .batches import Batches
from .completions import Completions
from .layout import Layout
from .terms import Terms


@dataclass(frozen=True, eq=False)
class GapModel:
    """The scores of parent sets given the missing cells, and draws of the cells given graphs.

    A parent set is known by its index in `terms`, and a graph is one such index for each node.
    """

    layout: Layout
    batches: Batches
    terms: Terms

    @classmethod
    def of(cls, score: JointScore, children: torch.Tensor, parents: torch.Tensor) -> GapModel:
        layout = Layout.of(score)
        return cls(layout, Batches.of(layout), Terms.of(score, layout, children, parents))

    def of_other_sets(
        self, score: JointScore, children: torch.Tensor, parents: torch.Tensor
    ) -> GapModel:
        return replace(self, terms=Terms.of(score, self.layout, children, parents))

    def _values(self, completions: Completions, asked: np.ndarray) -> np.ndarray:
        return in_c.term_values(self.layout, self.batches, self.terms, completions, asked)

    def scores(
        self, completions: Completions, parent_sets: np.ndarray, wanted: np.ndarray | bool = True
    ) -> np.ndarray:
        """Score each chain's own parent sets, as [chains, count]. Those not `wanted` get 0."""
        asked = np.where(
            np.asarray(wanted)[..., None, None], self.terms.parent_sets[parent_sets], -1
        )
        values = self._values(completions, asked.reshape(len(completions), -1))
        return -np.diff(values.reshape(asked.shape)).sum((-2, -1))

    def scores_on(
        self, completions: Completions, owners: torch.Tensor, parent_sets: torch.Tensor
    ) -> torch.Tensor:
        """Score each parent set on the one of the completions that `owners` names."""
        first, same = distinct(owners * len(self.terms.parent_sets) + parent_sets)
        owners, counts = owners[first], torch.bincount(owners[first], minlength=len(completions))
        cells = owners, torch.arange(len(first)) - (counts.cumsum(0) - counts)[owners]
        asked = torch.full((len(completions), int(counts.max())), -1)
        asked[cells] = parent_sets[first]
        scores = self.scores(completions, asked.numpy(), (asked >= 0).numpy())
        return torch.from_numpy(scores)[cells][same]

    def common_scores(self, completions: Completions, parent_sets: np.ndarray) -> np.ndarray:
        """Score one list of parent sets in all chains, which is much quicker than `scores`."""
        asked, places = np.unique(self.terms.parent_sets[parent_sets].ravel(), return_inverse=True)
        values = self._values(completions, asked)
        return -np.diff(values[:, places.reshape(len(parent_sets), -1, 2)]).sum((2, 3))

    def redrawn(
        self,
        completions: Completions,
        before: np.ndarray,
        after: np.ndarray,
        sweeps: np.ndarray,
        rng: np.random.Generator,
        settling: bool = False,
    ) -> tuple[Completions, np.ndarray, np.ndarray]:
        """Redraw each chain's cells in `sweeps` that anneal from one graph to another.

        The graphs `before` and `after` may be the same, which gives plain sweeps.

        Returns:
            The new cells, the log ratio by which to accept the annealed jump, and the share of the
            cells' draws that were accepted.
        """
        drawn, seeds = (
            completions[np.arange(len(completions))],
            rng.integers(2**63, size=len(sweeps)),
        )
        counted = self.terms.of_graphs(before, after)
        log_ratio, accepted = in_c.redraw(
            self.layout, self.batches, self.terms, drawn, counted, sweeps, seeds, settling
        ).T
        if (changed := before != after).any():
            log_ratio += (
                self.scores(completions, after, changed) - self.scores(completions, before, changed)
            ).sum(1)
        return drawn, log_ratio, accepted
