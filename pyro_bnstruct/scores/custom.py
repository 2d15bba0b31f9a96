"""A score from the user's own function of one parent set."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd
import torch

from .. import progress
from ..data.dataset import Dataset
from ..effort import work
from ..tensors import groups
from .base import Score

ParentSetFunction = Callable[[str, tuple[str, ...], pd.DataFrame], float]
# For the count of work, the user's function is assumed to make about this many calls to pandas.
_CALLS = 2.5


@dataclass(frozen=True)
class FunctionScore(Score):
    """A score that calls `function(child, parents, rows)` for each parent set.

    `rows` is a DataFrame of the rows in which the child was not set by intervention.
    """

    function: ParentSetFunction

    def work(self, data: Dataset) -> float:
        return work(calls=_CALLS)

    def local(self, data: Dataset, children: torch.Tensor, parents: torch.Tensor) -> torch.Tensor:
        scores, names = data.values.new_zeros(len(children)), data.nodes
        for child, positions in groups(children):
            if child in data.always_set:
                continue
            rows = data.take(~data.intervened[:, child]).to_frame()
            values = []
            for members in parents[positions].tolist():
                named = tuple(names[member] for member in members if member < len(names))
                values.append(float(self.function(names[child], named, rows)))
                progress.advance()
            scores[positions] = scores.new_tensor(values)
        return scores
