"""A score as a density of completed tables, under which missing cells can be sampled."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np
import torch

from ..data.dataset import Dataset
from .coding import Coding

MASS, JOINT, APART, CONSTANT = range(4)


class JointScore(ABC):
    """A parent set scores F(parent set) - F(parents), where F of a set of variables in some rows is

        T(its labels) + joint * G(set) + apart * the sum of G(each number alone) + constant.

    T is the Dirichlet evidence of a table with `mass` prior rows, and 0 without any. G is the log
    determinant of the numbers' scatter, given the labels. A missing number is a missing block of
    columns, each free to take any real value: so the density has the same total under every graph,
    and a drawn cell is no evidence.

    `filled` has provisional values in the `missing` cells. The variables are those of the `coding`,
    and so may include covariates. Methods are told their rows by `counts`, which is 0 for others.
    In the conditions that `apart` marks, [conditions, nodes], a node has a score of its own.
    """

    def __init__(self, filled: Dataset, missing: torch.Tensor, coding: Coding) -> None:
        self.filled, self.coding, self.values = filled, coding, filled.with_covariates.values
        self.missing = torch.nn.functional.pad(missing, (0, len(coding.covariates)))
        self.apart = np.zeros((len(filled.conditions), len(filled.nodes)), bool)

    @abstractmethod
    def coefficients(
        self, counts: torch.Tensor, children: torch.Tensor, sets: torch.Tensor, whole: bool
    ) -> torch.Tensor:
        """[sets, 4]: mass, joint, apart and constant, of `whole` parent sets or of their
        parents.
        """

    def prior_scatter(self, counts: torch.Tensor, columns: torch.Tensor) -> torch.Tensor:
        """What to add to the products of the [rows, 1 + width] `columns`, whose first is 1."""
        return columns.new_zeros(columns.shape[1], columns.shape[1])

    def own_law(self, counts: torch.Tensor) -> float:
        """The `joint` coefficient of a number by itself, if the score leaves that out."""
        return 0.0
