"""Each node's marginal likelihood under the mechanism that answers queries about it."""

from __future__ import annotations

from dataclasses import dataclass, field

import torch

from .. import progress
from ..checks import real_number
from ..data.dataset import Dataset
from ..mechanisms.own.catalogue import OwnMechanisms
from ..mechanisms.registry import FAMILIES
from ..mechanisms.work import regression_work
from .base import Score


@dataclass(frozen=True)
class Evidence(Score):
    """The marginal likelihood of each node under the mechanism that answers queries about it.

    Markov equivalent graphs need not tie: the direction whose mechanisms fit better wins, rightly
    or not. Every parent set needs a fit of its own, so this score is slow.

    Args:
        ess: the equivalent sample size of the BDeu prior on table CPDs.

    Example:
        >>> data = pd.DataFrame({"smoke": list("nnnyy") * 20, "cough": list("nnyyy") * 20})
        >>> posterior = bns.learn(data, score=bns.Evidence(ess=1), method="exact", seed=0)
    """

    ess: float = 5.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "ess", real_number("ess", self.ess))

    def cell_prior(self, states: int, configurations: int) -> float:
        return self.ess / (states * configurations)

    def local(self, data: Dataset, children: torch.Tensor, parents: torch.Tensor) -> torch.Tensor:
        scores, nodes = [], len(data.nodes)
        for child, members in zip(children.tolist(), parents.tolist(), strict=True):
            own = tuple(member for member in members if member < nodes)
            scores.append(
                0.0 if child in data.always_set else self._of_parent_set(data, child, own)
            )
            progress.advance()
        return data.values.new_tensor(scores)

    def _of_parent_set(self, data: Dataset, node: int, parents: tuple[int, ...]) -> float:
        return self.fit(data, node, parents).log_marginal

    def with_mechanisms(self, own: OwnMechanisms) -> Score:
        return _OwnEvidence(self.ess, own) if own.names else self

    def work(self, data: Dataset) -> float:
        fits = sum(len(FAMILIES[v.family].mechanisms) for v in data.node_variables)
        return fits / len(data.nodes) * regression_work(len(data.merged))


@dataclass(frozen=True)
class _OwnEvidence(Evidence):
    """The `Evidence` score where some nodes have the user's own mechanisms."""

    own: OwnMechanisms = field(default_factory=OwnMechanisms)

    def _of_parent_set(self, data: Dataset, node: int, parents: tuple[int, ...]) -> float:
        found = self.own.log_marginal(data.own_rows(node), node, parents)
        return super()._of_parent_set(data, node, parents) if found is None else found

    def work(self, data: Dataset) -> float:
        own = sum(map(self.own.fit_work, self.own.names))
        return super().work(data) + own / len(data.nodes)
