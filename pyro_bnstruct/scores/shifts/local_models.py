"""The rows on which a node's parameters are fitted, under each pattern of shifts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import torch

from ...data.dataset import Dataset

# A shift whose probability is this close to 0 or 1 is taken as certain, as the rest changes no
# answer visibly.
_NEGLIGIBLE = 0.02
# Up to this many uncertain shifts, every combination is fitted. With more, the number of fits is
# capped by a Latin hypercube sample of this many combinations.
_COMBINED, _PATTERNS = 3, 8


@dataclass(frozen=True)
class LocalModel:
    """A node and its parents, covariates included, with the rows that they are fitted on.

    The rows are those of some `conditions`, or of all if that is None. Among them it takes the rows
    in which the node was set by intervention if `was_set`, and otherwise those in which it was not.
    """

    node: int
    parents: tuple[int, ...]
    conditions: tuple[int, ...] | None = None
    was_set: bool = False
    is_cut: bool = False
    """Whether it describes the experimenter's choice of values, rather than a mechanism."""

    def mask(self, data: Dataset) -> torch.Tensor:
        """Mark this model's rows in a table that includes the covariates."""
        rows, codes = data.intervened[:, self.node] == self.was_set, data.conditions.codes
        return (
            rows
            if self.conditions is None
            else rows & torch.isin(codes, codes.new_tensor(self.conditions))
        )

    def rows(self, data: Dataset) -> Dataset:
        """Give a table in which exactly this model's rows count for the node."""
        if self.conditions is None:
            return data

        def taken() -> Dataset:
            part = data.merged.take(self.mask(data.merged))
            return replace(part, intervened=torch.zeros_like(part.intervened))

        owner = self.node if data.ever_set[self.node] else None
        return data.all_rows.once(("local model", owner, self.conditions, self.was_set), taken)


def patterns(chances: np.ndarray) -> list[tuple[float, np.ndarray]]:
    """List patterns of shifts as (weight, mask of conditions), from independent probabilities."""
    uncertain = np.flatnonzero(abs(chances - 0.5) < 0.5 - _NEGLIGIBLE)
    if len(uncertain) <= _COMBINED:
        sides = np.array(list(product([False, True], repeat=len(uncertain))), bool)
        weights = np.where(sides, chances[uncertain], 1 - chances[uncertain]).prod(1)
    else:
        steps = np.tile((np.arange(_PATTERNS) + 0.5) / _PATTERNS, (len(uncertain), 1))
        sides = chances[uncertain] > np.random.default_rng(0).permuted(steps, axis=1).T
        weights = np.full(_PATTERNS, 1 / _PATTERNS)
    masks = np.tile(chances > 0.5, (len(sides), 1))
    masks[:, uncertain] = sides
    return list(zip(weights.tolist(), masks, strict=True))


def local_models_of(
    data: Dataset,
    node: int,
    parents: tuple[int, ...],
    chances: np.ndarray,
    condition: int | None,
) -> Iterator[tuple[float, LocalModel]]:
    """Yield a parent set's local models with their weights, one for each pattern of shifts.

    They describe the node in `condition`, or its unshifted mechanism if that is None. The patterns
    come in the same order for every condition.
    """
    parents = data.regressors(parents)
    free = (data.conditions.free_rows[:, node] > 0).cpu().numpy()
    for weight, shifted in patterns(chances):
        if condition is not None and not free[condition]:
            follows = bool(shifted[condition])
            yield (
                weight,
                LocalModel(node, parents if follows else (), (condition,), True, not follows),
            )
        elif condition is not None and shifted[condition]:
            yield weight, LocalModel(node, parents, (condition,))
        else:
            rest = tuple(np.flatnonzero(free & ~shifted).tolist())
            yield weight, LocalModel(node, parents, rest if (free & shifted).any() else None)


def likeliest_local_models(
    data: Dataset, adjacency: np.ndarray, chances: np.ndarray, condition: int | None
) -> list[LocalModel]:
    """Give each node of a graph its local model under the likeliest pattern of shifts.

    `chances` holds the probabilities of the shifts, with the shape [nodes, conditions].
    """
    parents = (tuple(np.flatnonzero(column).tolist()) for column in adjacency.T)
    return [
        next(local_models_of(data, node, own, chances[node].round(), condition))[1]
        for node, own in enumerate(parents)
    ]


def merged(local_models: Iterator[tuple[float, LocalModel]]) -> dict[LocalModel, float]:
    """Sum the weights of equal local models."""
    weights: dict[LocalModel, float] = defaultdict(float)
    for weight, local_model in local_models:
        weights[local_model] += weight
    return weights


def covariate_models(data: Dataset) -> list[LocalModel]:
    """Factor the covariates' joint distribution by the chain rule, with the labels first."""
    order = sorted(data.covariates, key=lambda column: not data.variables[column].labelled)
    return [LocalModel(v, tuple(sorted(order[: order.index(v)]))) for v in data.covariates]
