"""Conditional dependence between blocks under a normal law, with labels as their indicators."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import torch

from ... import progress
from ...graph.parent_sets import set_keys
from ...tensors import distinct
from ..coding.coding import Coding
from ..coding.labels import LabelBlock
from ..statistics import RIDGE, Statistics
from .sample import Sample

Charge = Callable[[int, int, float], float]
"""The nats that the score charges for a link between blocks of two widths, in so many rows."""


class Dependence:
    """The log likelihood ratios between a sample's variables, given the `covariates` among them.

    A set of variables is a row of their positions, in which `padding` stands for none.

    Attributes:
        charges: what a link of each pair costs, with a last row and column for the padding.
    """

    def __init__(self, sample: Sample, covariates: Sequence[int], charge: Charge) -> None:
        self.padding, cpu = max(sample.blocks) + 1, torch.device("cpu")
        self.covariates, self._total = tuple(covariates), sample.total * sample.worth
        rest = {v: LabelBlock.single(cpu) for v in range(self.padding) if v not in sample.blocks}
        self._coding = Coding(rest, sample.blocks, cpu)
        blocks = (sample.columns[node] for node in sorted(sample.blocks))
        columns = torch.from_numpy(np.column_stack([np.ones(len(sample.weights)), *blocks]))
        ridge = Statistics(RIDGE * sample.total * torch.eye(self._coding.width).double())
        self._statistics = Statistics.of_columns(columns, torch.from_numpy(sample.weights)) + ridge
        widths, which = np.unique(self._coding.widths.numpy(), return_inverse=True)
        table = [[a * b and charge(a, b, self._total) for a in widths] for b in widths]
        self.charges = np.array(table)[which[:, None], which]

    def between(self, first: np.ndarray, second: np.ndarray, given: np.ndarray) -> np.ndarray:
        """Give the dependence in nats between rows of two sets, each given its row of a third."""
        common = np.hstack([given, np.tile(np.array(self.covariates, int), (len(given), 1))])
        sets = np.tile(np.hstack([first, second, common]), (4, 1, 1))
        ends = first.shape[1], first.shape[1] + second.shape[1]
        sets[1::2, :, : ends[0]] = sets[2:, :, ends[0] : ends[1]] = self.padding
        listed = torch.from_numpy(sets).flatten(0, 1)
        holders, inverse = distinct(set_keys(listed, self.padding))
        with progress.shown(False):
            logs = self._statistics.log_determinants(self._coding, listed[holders])[inverse]
        both, without_first, without_second, neither = logs.view(4, -1).numpy()
        return self._total / 2 * (without_first + without_second - both - neither)

    def gains(self, nodes: np.ndarray, others: np.ndarray, given: np.ndarray) -> np.ndarray:
        """Give what linking each node to one other gains, given its row of a set."""
        return self.between(nodes[:, None], others[:, None], given) - self.charges[nodes, others]
