"""The coded table that scores and models read."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import torch

from ..checks import listing, node_index, unknown
from ..tensors import distinct_rows
from .targets import Targets, intervention_mask, without_target_column
from .variables import Variable, infer_variable

MAX_VARIABLES = 1000


@dataclass(frozen=True, eq=False)
class Dataset:
    """Complete rows. `values` is float64 [rows, nodes] and holds state codes or numbers;
    `intervened` is boolean, of the same shape, and true where the value was set.
    """

    variables: tuple[Variable, ...]
    values: torch.Tensor
    intervened: torch.Tensor

    @classmethod
    def from_frame(
        cls, frame: pd.DataFrame, targets: Targets = None, families: Mapping[str, str] | None = None
    ) -> Dataset:
        columns = _variable_columns(frame, targets)
        if families is not None and not isinstance(families, Mapping):
            raise ValueError(f"families must be a dict of column: family, not {families!r}.")
        families = families or {}
        for name in families:
            node_index(list(columns), name, "families")
        variables = [infer_variable(c, columns[c], families.get(c)) for c in columns]
        if any(variable.family != "categorical" for variable in variables):
            variables = [
                replace(v, family="multinomial") if v.family == "categorical" else v
                for v in variables
            ]
        return cls._encode(variables, frame, targets)

    @classmethod
    def _encode(
        cls, variables: Sequence[Variable], frame: pd.DataFrame, targets: Targets
    ) -> Dataset:
        values = np.stack([variable.encode(frame[variable.name]) for variable in variables], 1)
        mask = intervention_mask(frame, targets, [variable.name for variable in variables])
        return cls(tuple(variables), torch.from_numpy(values), torch.from_numpy(mask))

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def nodes(self) -> tuple[str, ...]:
        return tuple(variable.name for variable in self.variables)

    @property
    def device(self) -> torch.device:
        return self.values.device

    @property
    def categorical(self) -> bool:
        """Whether the nodes have table CPDs, and not additive models."""
        return self.variables[0].family == "categorical"

    @cached_property
    def constant(self) -> list[int]:
        """The nodes that have one value in all rows."""
        return (self.values == self.values[0]).all(0).nonzero()[:, 0].tolist()

    @cached_property
    def always_set(self) -> list[int]:
        """The nodes that were set in every row, so that no row speaks about their parents."""
        return self.intervened.all(0).nonzero()[:, 0].tolist()

    @cached_property
    def center_and_scale(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Each Gaussian column's mean and n-1 deviation; 0 and 1 for the other columns."""
        gaussian = torch.tensor([v.family == "gaussian" for v in self.variables]).to(self.device)
        # Dividing by the largest value first keeps the squares of extreme units finite.
        unit = self.values.abs().amax(0).clamp(min=torch.finfo(torch.float64).tiny)
        scale = (self.values / unit).std(0, correction=min(1, len(self) - 1)) * unit
        scale[self.constant] = 1
        return self.values.mean(0) * gaussian, scale.where(gaussian, 1)

    @cached_property
    def distinct_rows(self) -> tuple[Dataset, torch.Tensor]:
        """The rows without repeats, and how often each occurs."""
        first, _, counts = distinct_rows(torch.cat([self.values, self.intervened], 1))
        return self.take(first), counts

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

    def extended(self, frame: pd.DataFrame, targets: Targets = None) -> Dataset:
        """These rows, followed by those of `frame`. Undeclared state lists grow as needed."""
        columns = _variable_columns(frame, targets)
        for name in columns:
            if name not in self.nodes:
                raise unknown("column", name, self.nodes, "the new rows")
        if absent := [name for name in self.nodes if name not in columns]:
            raise ValueError(f"The new rows lack the columns {listing(absent)}. Add them.")
        # A category that the new rows declare but do not show is no reason to grow a list.
        variables = [v.extended(columns[v.name].astype(object)) for v in self.variables]
        new = self._encode(variables, frame, targets)
        return replace(self, variables=new.variables).joined(new.values, new.intervened)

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


def _variable_columns(frame: pd.DataFrame, targets: Targets) -> pd.DataFrame:
    """The columns of `frame` that are variables, checked to be complete and well named."""
    if not isinstance(frame, pd.DataFrame):
        raise ValueError(
            f"The data must be a pandas DataFrame, not {type(frame).__name__}. "
            "Read a file with pyro_bnstruct.read_csv."
        )
    if frame.columns.has_duplicates:
        twice = frame.columns[frame.columns.duplicated()].unique()
        raise ValueError(f"Duplicate column names: {listing(twice)}. Rename or drop them.")
    columns = without_target_column(frame, targets)
    if odd := [name for name in columns if not isinstance(name, str)]:
        raise ValueError(
            f"Column names must be text, unlike {listing(odd)}. Use data.rename(columns=str)."
        )
    if columns.empty:
        raise ValueError(f"The data have no {'rows' if len(columns) == 0 else 'columns'}.")
    if columns.shape[1] > MAX_VARIABLES:
        raise ValueError(
            f"The data have {columns.shape[1]:,} variables, and the limit is {MAX_VARIABLES:,}. "
            "Select fewer columns."
        )
    missing = columns.isna()
    for name in columns.select_dtypes(exclude=["number", "bool"]):
        missing[name] |= columns[name].isin([""])
    if missing.any(axis=None):
        rows = missing.any(axis=1)
        raise ValueError(
            f"Missing cells in {int(rows.sum())} of {len(rows)} rows (the first is row "
            f"{rows.index[rows].tolist()[0]!r}), in the columns "
            f"{listing(missing.columns[missing.any()])}. Rows must be complete: drop them "
            "(data.dropna(subset=...)), impute them, or give the gap a label of its own. "
            "If a column names the variables that were set, pass it as `targets`."
        )
    return columns
