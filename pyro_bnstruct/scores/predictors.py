"""How parents enter an additive model, and the priors of its parameters (those of abn)."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import accumulate

import torch

from ..data.dataset import Dataset
from ..tensors import groups

COEFFICIENT_VARIANCE = 1000.0
PRECISION_SHAPE, PRECISION_RATE = 1.0, 5e-5


class Predictors:
    """A labelled parent enters by an indicator for each state but the first, a Gaussian one
    standardised, and a count as it is. Column 0 of every design is the intercept.
    """

    def __init__(self, data: Dataset) -> None:
        self.variables = data.variables
        self.center, self.scale = data.center_and_scale
        self.widths = [len(v.states) - 1 if v.labelled else 1 for v in data.variables]

    def standardised(self, node: int, values: torch.Tensor) -> torch.Tensor:
        return (values - self.center[node]) / self.scale[node]

    def columns(self, node: int, values: torch.Tensor) -> list[torch.Tensor]:
        """The design columns of a node's values, each in the shape of `values`."""
        if self.variables[node].labelled:
            return [(values == state + 1).double() for state in range(self.widths[node])]
        return [self.standardised(node, values.double())]

    def matrix(self, values: torch.Tensor) -> torch.Tensor:
        """[columns, rows]: the intercept and every node's columns, from [rows, nodes] values."""
        columns = [c for node, column in enumerate(values.T) for c in self.columns(node, column)]
        return torch.stack([values.new_ones(len(values)), *columns])

    def width(self, parents: torch.Tensor) -> torch.Tensor:
        """The number of design columns that each padded parent set brings."""
        return torch.tensor([*self.widths, 0], device=parents.device)[parents.long()].sum(1)

    def by_width(self, parents: torch.Tensor) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        """Group parent sets by width: their positions, and their [sets, columns] of `matrix`."""
        widths = torch.tensor([1, *self.widths, 0], device=parents.device)
        firsts = torch.tensor(list(accumulate([1, *self.widths], initial=0)), device=parents.device)
        for width, positions in groups(self.width(parents)):
            terms = torch.nn.functional.pad(parents[positions].long() + 1, (1, 0)).flatten()
            counts = widths[terms]
            term = torch.repeat_interleave(counts)
            within = torch.arange(len(term), device=term.device) - (counts.cumsum(0) - counts)[term]
            yield positions, (firsts[terms[term]] + within).view(-1, width + 1)
