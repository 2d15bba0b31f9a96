"""The protocol of a score."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator

import torch

from ..data.dataset import Dataset
from ..tensors import groups


class Score(ABC):
    """A decomposable score on the log-likelihood scale: higher is better."""

    @abstractmethod
    def local(self, data: Dataset, children: torch.Tensor, parents: torch.Tensor) -> torch.Tensor:
        """Score a batch of families: float64 [families], on the device of `data`.

        `children` is an integer tensor [families] of column positions. `parents` is
        [families, width], each row ascending and padded on the right with `len(data.nodes)`.
        The rows in which a child was set must be left out of that child's score.
        """

    def cell_prior(self, states: int, configurations: int) -> float:
        """The Dirichlet concentration of each cell of a table CPD that goes with this score."""
        return 1 / (states * configurations)

    def cost(self, data: Dataset) -> float:
        """Roughly the seconds that one family takes. It sizes the automatic parent limit."""
        return 4e-7 + 5e-10 * len(data.distinct_rows[0])


def by_observed_rows(
    data: Dataset, children: torch.Tensor
) -> Iterator[tuple[torch.Tensor | slice, torch.Tensor]]:
    """Group families by the rows that count for their child: (positions, mask over rows).

    Families whose child was set in every row are left out.
    """
    ever_set = data.intervened.any(0)
    if not ever_set.any():
        yield slice(None), torch.ones(len(data), dtype=torch.bool, device=data.device)
        return
    for child, positions in groups(children.where(ever_set[children.long()], -1)):
        observed = ~data.intervened[:, child] | (child < 0)
        if observed.any():
            yield positions, observed
