"""The coded table that scores and models read."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch

from ..checks import listing, unknown
from ..mechanisms.rows import Rows
from ..tensors import distinct_rows
from ..variables.base import Variable
from .columns import variables_of, with_new_rows
from .frames import as_frame, check_columns
from .targets import Targets, intervention_mask, without_target_column


@dataclass(frozen=True, eq=False)
class Dataset:
    """Complete rows. `values` is float64 [rows, nodes] and holds state codes or numbers;
    `intervened` is boolean, of the same shape, and true where the value was set. A resample
    has the rows that it was drawn from as its `source`.
    """

    variables: tuple[Variable, ...]
    values: torch.Tensor
    intervened: torch.Tensor
    source: Dataset | None = None
    _views: dict[tuple[int, ...], Rows] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def from_frame(
        cls, data: Any, targets: Targets = None, families: Mapping[str, str] | None = None
    ) -> Dataset:
        frame = as_frame(data)
        check_columns(columns := without_target_column(frame, targets))
        mask = intervention_mask(frame, targets, list(columns))
        variables = variables_of(columns, families, mask)
        values = np.stack([variable.encode(columns[variable.name]) for variable in variables], 1)
        return cls(tuple(variables), torch.from_numpy(values), torch.from_numpy(mask))

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def nodes(self) -> tuple[str, ...]:
        return tuple(variable.name for variable in self.variables)

    @property
    def device(self) -> torch.device:
        return self.values.device

    @cached_property
    def constant(self) -> list[int]:
        """The nodes that have one value in all rows."""
        return (self.values == self.values[0]).all(0).nonzero()[:, 0].tolist()

    @cached_property
    def always_set(self) -> list[int]:
        """The nodes that were set in every row, so that no row speaks about their parents."""
        return self.intervened.all(0).nonzero()[:, 0].tolist()

    @cached_property
    def ever_set(self) -> torch.Tensor:
        """Boolean [nodes]."""
        return self.intervened.any(0)

    @cached_property
    def distinct_rows(self) -> tuple[Dataset, torch.Tensor]:
        """The rows without repeats, and how often each occurs."""
        first, _, counts = distinct_rows(torch.cat([self.values, self.intervened], 1))
        return self.take(first), counts

    def own_rows(self, node: int) -> Rows:
        """The rows in which a node was not set. All nodes that were never set share them."""
        return self._rows_without((node,) if self.ever_set[node] else ())

    @property
    def observational_rows(self) -> Rows:
        """The rows in which nothing was set."""
        return self._rows_without(tuple(self.ever_set.nonzero()[:, 0].tolist()))

    def _rows_without(self, targets: tuple[int, ...]) -> Rows:
        if targets not in self._views:
            rows, counts = self.distinct_rows
            weights = counts.double() * ~rows.intervened[:, list(targets)].any(1)
            self._views[targets] = Rows(self.variables, rows.values, rows.intervened, weights)
        return self._views[targets]

    @cached_property
    def fingerprint(self) -> str:
        """Equal for tables with the same variables and rows, in any row order."""
        rows, counts = self.distinct_rows
        digest = hashlib.sha256(
            repr([(v.name, v.family, v.states) for v in self.variables]).encode()
        )
        for tensor in (rows.values, rows.intervened, counts):
            digest.update(tensor.cpu().numpy().tobytes())
        return digest.hexdigest()

    def conditions(self) -> tuple[torch.Tensor, torch.Tensor]:
        """The distinct sets of targets, [conditions, nodes], and each row's position among them."""
        return torch.unique(self.intervened, dim=0, return_inverse=True)

    def take(self, rows: torch.Tensor) -> Dataset:
        """Some rows, with the same states."""
        rows = rows.to(self.device)
        return Dataset(self.variables, self.values[rows], self.intervened[rows])

    def to(self, device: torch.device | str) -> Dataset:
        if torch.device(device) == self.device:
            return self
        return Dataset(self.variables, self.values.to(device), self.intervened.to(device))

    def joined(self, values: torch.Tensor, intervened: torch.Tensor) -> Dataset:
        """These rows, followed by more coded rows."""
        return Dataset(
            self.variables,
            torch.cat([self.values, values.to(self.device)]),
            torch.cat([self.intervened, intervened.to(self.device)]),
        )

    def extended(self, data: Any, targets: Targets = None) -> Dataset:
        """These rows, followed by those of `data`. Variables grow to hold them, if they may."""
        frame = as_frame(data)
        check_columns(columns := without_target_column(frame, targets))
        for name in columns:
            if name not in self.nodes:
                raise unknown("column", name, self.nodes, "the new rows")
        if absent := [name for name in self.nodes if name not in columns]:
            raise ValueError(f"The new rows lack the columns {listing(absent)}. Add them.")
        mask = np.vstack([self.intervened.numpy(), intervention_mask(frame, targets, self.nodes)])
        variables, values = [], []
        for old, codes, was_set in zip(self.variables, self.values.numpy().T, mask.T, strict=True):
            variable = with_new_rows(old, codes, columns[old.name], was_set)
            if variable.states != old.states:
                codes = variable.encode(pd.Series(old.decode(codes), name=old.name))
            variables.append(variable)
            values.append(np.concatenate([codes, variable.encode(columns[old.name])]))
        return Dataset(
            tuple(variables), torch.from_numpy(np.stack(values, 1)), torch.from_numpy(mask)
        )

    def to_frame(self) -> pd.DataFrame:
        """The rows in the user's labels and units."""
        return decode_rows(self.variables, self.values)

    def target_frame(self) -> pd.DataFrame:
        """The intervention mask, as `targets` accepts it."""
        return pd.DataFrame(self.intervened.cpu().numpy(), columns=list(self.nodes), copy=True)


def decode_rows(variables: Sequence[Variable], values: torch.Tensor) -> pd.DataFrame:
    """A frame of labels and numbers from [rows, nodes] codes."""
    codes = values.cpu().numpy()
    return pd.DataFrame({v.name: v.decode(codes[:, i]) for i, v in enumerate(variables)})
