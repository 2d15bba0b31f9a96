"""The coded table that scores and models read."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch

from ..checks import listing, unknown
from ..mechanisms.rows import Rows
from ..tensors import distinct_rows
from ..variables.base import Variable, plain
from .columns import variables_of, with_new_rows
from .frames import as_frame, checked_columns
from .targets import Targets, intervention_mask, without_target_column
from .weights import Weights, check_total, row_counts


@dataclass(frozen=True, eq=False)
class Dataset:
    """`values` is float64 [rows, nodes] and holds state codes or numbers, or NaN in a missing cell;
    `intervened` is boolean, of the same shape, and true where the value was set. `counts` is
    float64 [rows], and says how often each occurred. A resample has the rows that it was drawn
    from as its `source`. A table that `is_merged` has too few equal rows to be worth a search.
    """

    variables: tuple[Variable, ...]
    values: torch.Tensor
    intervened: torch.Tensor
    counts: torch.Tensor
    _: KW_ONLY
    source: Dataset | None = None
    is_merged: bool = False
    _views: dict[tuple[int, ...], Rows] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def from_frame(
        cls,
        data: Any,
        targets: Targets = None,
        families: Mapping[str, str] | None = None,
        weights: Weights = None,
    ) -> Dataset:
        columns, mask, counts = _parts(data, targets, weights)
        variables = variables_of(columns, families, mask, counts)
        values = np.stack([_encoded(variable, columns[variable.name]) for variable in variables], 1)
        found = cls(tuple(variables), *map(torch.from_numpy, (values, mask, counts)))
        found._check_learnable(columns.index)
        return found

    def _check_learnable(self, last_rows: pd.Index) -> None:
        """Set values and natural ones each need an example, for a missing one to be drawn."""
        for was_set in (True, False) if not self.complete else ():
            among = self.intervened == was_set
            unseen = (among & self.missing).any(0) & ~(among & ~self.missing).any(0)
            for node in unseen.nonzero()[:1, 0].tolist():
                row = last_rows[int(among[-len(last_rows) :, node].int().argmax())]
                raise ValueError(
                    f"{self.nodes[node]!r} is missing in every row in which it was "
                    f"{'set' if was_set else 'not set'}, such as row {plain(row)!r}. "
                    + ("Fill in the value that was set." if was_set else "Drop those rows, or it.")
                )

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def total(self) -> int:
        """The number of rows, with their repeats."""
        return round(float(self.counts.sum()))

    @cached_property
    def missing(self) -> torch.Tensor:
        return self.values.isnan()

    @cached_property
    def complete(self) -> bool:
        return not self.missing.any()

    def require_complete(self, what: str, instead: str = "learn with method='mcmc'") -> None:
        if not self.complete:
            names = [self.nodes[node] for node in self.missing.any(0).nonzero()[:, 0].tolist()]
            raise ValueError(
                f"{what} needs complete rows, but cells are missing in {listing(names, 10)}. "
                f"Use {instead}, the default, which takes them into account."
            )

    @cached_property
    def nodes(self) -> tuple[str, ...]:
        return tuple(variable.name for variable in self.variables)

    @property
    def device(self) -> torch.device:
        return self.values.device

    @cached_property
    def constant(self) -> list[int]:
        """The nodes that show one value only."""
        first = self.values.gather(0, self.missing.byte().argmin(0)[None])
        return ((self.values == first) | self.missing).all(0).nonzero()[:, 0].tolist()

    @cached_property
    def always_set(self) -> list[int]:
        """The nodes that were set in every row, so that no row speaks about their parents."""
        return self.intervened.all(0).nonzero()[:, 0].tolist()

    @cached_property
    def ever_set(self) -> torch.Tensor:
        """Boolean [nodes]."""
        return self.intervened.any(0)

    @cached_property
    def merged(self) -> Dataset:
        """With equal rows as one."""
        if self.is_merged:
            return self
        first, inverse, _ = distinct_rows(torch.cat([self.values, self.intervened], 1))
        return self.take(first).counted(torch.bincount(inverse, self.counts))

    def own_rows(self, node: int) -> Rows:
        """The rows in which a node was not set. All nodes that were never set share them."""
        return self._rows_without((node,) if self.ever_set[node] else ())

    @property
    def all_rows(self) -> Rows:
        return self._rows_without(())

    @property
    def observational_rows(self) -> Rows:
        """The rows in which nothing was set."""
        return self._rows_without(tuple(self.ever_set.nonzero()[:, 0].tolist()))

    def _rows_without(self, targets: tuple[int, ...]) -> Rows:
        if targets not in self._views:
            rows = self.merged
            weights = rows.counts * ~rows.intervened[:, list(targets)].any(1)
            self._views[targets] = Rows(self.variables, rows.values, rows.intervened, weights)
        return self._views[targets]

    @cached_property
    def fingerprint(self) -> str:
        """Equal for tables with the same variables and rows, in any row order."""
        rows = self.merged
        digest = hashlib.sha256(
            repr([(v.name, v.family, v.states) for v in self.variables]).encode()
        )
        for tensor in (rows.values, rows.intervened, rows.counts):
            digest.update(tensor.cpu().numpy().tobytes())
        return digest.hexdigest()

    def conditions(self) -> tuple[torch.Tensor, torch.Tensor]:
        """The distinct sets of targets, [conditions, nodes], and each row's position among them."""
        return torch.unique(self.intervened, dim=0, return_inverse=True)

    def take(self, rows: torch.Tensor) -> Dataset:
        """Some rows, with the same states."""
        rows = rows.to(self.device)
        return Dataset(self.variables, self.values[rows], self.intervened[rows], self.counts[rows])

    def counted(self, counts: torch.Tensor) -> Dataset:
        """These rows, each so many times."""
        return Dataset(self.variables, self.values, self.intervened, counts).take(counts > 0)

    @cached_property
    def repeated(self) -> Dataset:
        """With each repeat as a row of its own."""
        if self.total == len(self):
            return self
        rows = self.take(torch.repeat_interleave(self.counts.long()))
        return replace(rows, counts=torch.ones_like(rows.counts), source=self.source)

    def to(self, device: torch.device | str) -> Dataset:
        if torch.device(device) == self.device:
            return self
        tensors = (self.values, self.intervened, self.counts)
        return Dataset(self.variables, *(tensor.to(device) for tensor in tensors))

    def joined(self, other: Dataset) -> Dataset:
        """These rows, followed by those of the same variables."""
        other = other.to(self.device)
        return Dataset(
            self.variables,
            torch.cat([self.values, other.values]),
            torch.cat([self.intervened, other.intervened]),
            torch.cat([self.counts, other.counts]),
        )

    def extended(self, data: Any, targets: Targets = None, weights: Weights = None) -> Dataset:
        """These rows, followed by those of `data`, in which a column that it lacks is missing.
        Variables grow to hold them, if they may.
        """
        columns, mask, counts = _parts(data, targets, weights, self.nodes)
        check_total(self.total + counts.sum())
        mask, counts = (
            np.vstack([self.intervened.numpy(), mask]),
            np.append(self.counts.numpy(), counts),
        )
        variables, values = [], []
        for old, codes, was_set in zip(self.variables, self.values.numpy().T, mask.T, strict=True):
            new, seen = columns[old.name], ~np.isnan(codes)
            shown = was_set[np.append(seen, new.notna())]
            variable = with_new_rows(old, codes[seen], new.dropna(), shown)
            if variable.states != old.states:
                codes = _encoded(variable, _decoded(old, codes))
            variables.append(variable)
            values.append(np.concatenate([codes, _encoded(variable, new)]))
        both = Dataset(
            tuple(variables), *map(torch.from_numpy, (np.stack(values, 1), mask, counts))
        )
        both._check_learnable(columns.index)
        return both

    def to_frame(self) -> pd.DataFrame:
        """The rows in the user's labels and units."""
        return decode_rows(self.variables, self.values)

    def target_frame(self) -> pd.DataFrame:
        """The intervention mask, as `targets` accepts it."""
        return pd.DataFrame(self.intervened.cpu().numpy(), columns=list(self.nodes), copy=True)


def decode_rows(variables: Sequence[Variable], values: torch.Tensor) -> pd.DataFrame:
    """A frame of labels and numbers from [rows, nodes] codes."""
    codes = values.cpu().numpy()
    return pd.DataFrame({v.name: _decoded(v, codes[:, i]) for i, v in enumerate(variables)})


def _parts(
    data: Any, targets: Targets, weights: Weights, nodes: Sequence[str] | None = None
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """The variables' columns, which cells were set, and the counts, of the rows that occurred."""
    frame = as_frame(data)
    counts, columns = row_counts(frame, weights), without_target_column(frame, targets)
    columns = checked_columns(columns.drop(columns=[weights] if isinstance(weights, str) else []))
    if nodes is not None:
        for name in (name for name in columns if name not in nodes):
            raise unknown("column", name, nodes, "the new rows")
        columns = columns.reindex(columns=list(nodes))
    mask, occurred = intervention_mask(frame, targets, list(columns)), counts > 0
    return columns if occurred.all() else columns[occurred], mask[occurred], counts[occurred]


def _encoded(variable: Variable, column: pd.Series) -> np.ndarray:
    codes, seen = np.full(len(column), np.nan), column.notna().to_numpy()
    if seen.any():
        codes[seen] = variable.encode(column[seen])
    return codes


def _decoded(variable: Variable, codes: np.ndarray) -> pd.Series:
    seen = np.flatnonzero(~np.isnan(codes))
    column = pd.Series(variable.decode(codes[seen]), seen, name=variable.name)
    return column.reindex(pd.RangeIndex(len(codes))).set_axis(pd.RangeIndex(len(codes)))
