"""Structure priors. Each is a product of weights, one for each node's parent set."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from ..checks import node_index, real_number, unknown

PRIOR_NAMES = ("koivisto", "uniform")


@dataclass(frozen=True, eq=False)
class EdgePrior:
    """A structure prior from your beliefs about single edges.

    A graph has the weight exp(-strength * sum of abs(adjacency - beliefs)). This prior replaces the
    default one, so without any opinions it is uniform over DAGs.

    Args:
        beliefs: a DataFrame labelled by variable, with row = parent and entries from 0 (absent) to
            1 (present). 0.5 is no opinion, and so is a variable that the frame leaves out. The
            diagonal is ignored.
        strength: how much the beliefs count. A belief of 1 multiplies the odds of its edge by
            exp(strength).

    Example:
        >>> data = pd.DataFrame({"smoke": list("nnnyy") * 20, "cough": list("nnyyy") * 20})
        >>> prior = bns.EdgePrior(pd.DataFrame({"cough": [1.0]}, index=["smoke"]), strength=3)
        >>> posterior = bns.learn(data, prior=prior, method="exact", seed=0)
        >>> posterior.prob(present=[("smoke", "cough")]) > 0.9
        True
    """

    beliefs: pd.DataFrame
    strength: float = 1.0

    def __post_init__(self) -> None:
        if not isinstance(self.beliefs, pd.DataFrame):
            raise ValueError("beliefs must be a DataFrame labelled by variable, with row = parent.")
        if self.beliefs.index.has_duplicates or self.beliefs.columns.has_duplicates:
            raise ValueError("beliefs names a variable twice. Give each one row and one column.")
        beliefs = self.beliefs.apply(pd.to_numeric, errors="coerce").astype(float)
        diagonal = np.equal.outer(beliefs.index.to_numpy(), beliefs.columns.to_numpy())
        beliefs = beliefs.mask(diagonal, 0.5)
        if (invalid := ~((beliefs >= 0) & (beliefs <= 1)).to_numpy()).any():
            row, column = np.argwhere(invalid)[0]
            raise ValueError(
                f"The belief in {beliefs.index[row]!r} -> {beliefs.columns[column]!r} is "
                f"{self.beliefs.iloc[row, column]}. Use a number from 0 to 1; 0.5 is no opinion."
            )
        object.__setattr__(self, "beliefs", beliefs)
        object.__setattr__(self, "strength", real_number("strength", self.strength, zero=True))


Prior = str | EdgePrior


class PriorWeights:
    """A structure prior on given nodes, as log weights by set size, by edge, and by child."""

    def __init__(self, prior: Prior, nodes: Sequence[str], device: torch.device) -> None:
        n = len(nodes)
        self._by_size = torch.zeros(n + 1, dtype=torch.float64, device=device)
        self._by_edge: torch.Tensor | None = None
        self._by_child = self._by_size.new_zeros(n)
        if isinstance(prior, EdgePrior):
            for name in (*prior.beliefs.index, *prior.beliefs.columns):
                node_index(nodes, name, "beliefs")
            frame = prior.beliefs.reindex(index=list(nodes), columns=list(nodes), fill_value=0.5)
            beliefs = torch.tensor(frame.to_numpy(copy=True), device=device).fill_diagonal_(0)
            self._by_child = -prior.strength * beliefs.sum(0)
            by_edge = prior.strength * (2 * beliefs - 1)
            self._by_edge = torch.nn.functional.pad(by_edge, (0, 0, 0, 1))
        elif not isinstance(prior, str) or prior not in PRIOR_NAMES:
            raise unknown("prior", prior, [*PRIOR_NAMES, "EdgePrior(beliefs)"], "prior")
        elif prior == "koivisto":
            log_factorial = torch.arange(1, n + 1).to(self._by_size).lgamma()
            self._by_size[:n] = log_factorial + log_factorial.flip(0) - log_factorial[-1]

    def charged(self, costs: torch.Tensor) -> PriorWeights:
        """Lower the log weight of every set by the [parent, child] `costs` of its edges."""
        costs = torch.nn.functional.pad(costs.to(self._by_size), (0, 0, 0, 1))
        other = copy.copy(self)
        other._by_edge = -costs if self._by_edge is None else self._by_edge - costs
        return other

    def log_weights(self, children: torch.Tensor, parents: torch.Tensor) -> torch.Tensor:
        """Give the log prior weight of each padded parent set.

        `children` holds the child of each set, or one child for all.
        """
        weights = self._by_size[(parents < len(self._by_size) - 1).sum(-1)]
        if self._by_edge is None:
            return weights
        by_edge = self._by_edge[parents.long(), children.long()[..., None]].sum(-1)
        return weights + by_edge + self._by_child[children.long()]
