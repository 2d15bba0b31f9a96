"""What a table says of its rows beside the variables: their covariates and their conditions."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch

from ..checks import listing, unknown
from ..variables.base import Variable, plain
from ..variables.labels import MAX_STATES, distinct_labels
from .coding import encoded, with_column
from .columns import variables_of
from .roles import Roles

MAX_CONDITIONS = 1000
NO_TARGETS = "none"
# Whole numbers or text with so many rows for each value are groups, such as sites.
_ROWS_PER_GROUP = 3


@dataclass(frozen=True, eq=False)
class Context:
    """`values` is [rows, covariates]. `named` has each row's place among the `names`, or -1."""

    covariates: tuple[Variable, ...]
    values: torch.Tensor
    names: tuple[Hashable, ...]
    named: torch.Tensor

    @classmethod
    def none(cls, like: torch.Tensor) -> Context:
        """For the rows of a matrix."""
        return cls((), like[:, :0], (), like.new_full((len(like),), -1, dtype=torch.int64))

    @classmethod
    def of(cls, roles: Roles, families: Mapping[str, str]) -> Context:
        columns, rows = _without_gaps(roles.covariates), len(roles.counts)
        groups = {
            name: "categorical" for name in columns if _are_groups(columns[name], roles.counts)
        }
        never_set = np.zeros(columns.shape, bool)
        covariates = variables_of(columns, groups | dict(families), never_set, roles.counts)
        values = np.array([encoded(v, columns[v.name]) for v in covariates]).reshape(-1, rows).T
        names, named = _named((), roles.conditions)
        return cls(tuple(covariates), torch.from_numpy(values), names, named)

    def extended(self, roles: Roles) -> Context:
        columns, rows = _without_gaps(roles.covariates), len(self.named) + len(roles.counts)
        both = [
            with_column(old, codes, columns[old.name], np.zeros(rows, bool))
            for old, codes in zip(self.covariates, self.values.numpy().T, strict=True)
        ]
        values = torch.from_numpy(np.array([codes for _, codes in both]).reshape(-1, rows).T)
        names, named = _named(self.names, roles.conditions)
        return Context(tuple(v for v, _ in both), values, names, torch.cat([self.named, named]))

    def without_covariates(self) -> Context:
        return replace(self, covariates=(), values=self.values[:, :0])

    def take(self, rows: torch.Tensor) -> Context:
        return replace(self, values=self.values[rows], named=self.named[rows])

    def to(self, device: torch.device | str) -> Context:
        return replace(self, values=self.values.to(device), named=self.named.to(device))

    def joined(self, other: Context) -> Context:
        """With rows of the same covariates, whose names go on from these."""
        values, named = torch.cat([self.values, other.values]), torch.cat([self.named, other.named])
        return Context(self.covariates, values, max(self.names, other.names, key=len), named)


def label_of_targets(names: Iterable[str]) -> str:
    """The condition of a row without a name, in which these variables were set."""
    return "+".join(names) or NO_TARGETS


@dataclass(frozen=True, eq=False)
class Conditions:
    """The experiments that a table has rows of. A row without a name goes by its targets.

    `codes` has each row's place among the `labels`. `set_rows` is [conditions, nodes], and counts
    the rows in which each node was set, of the `sizes` in all.
    """

    labels: tuple[Hashable, ...]
    codes: torch.Tensor
    sizes: torch.Tensor
    set_rows: torch.Tensor

    @classmethod
    def of(
        cls, context: Context, intervened: torch.Tensor, counts: torch.Tensor, nodes: Sequence[str]
    ) -> Conditions:
        places, codes = {name: i for i, name in enumerate(context.names)}, context.named.clone()
        if (unnamed := codes < 0).any():
            used = intervened.any(0) | (torch.arange(len(nodes), device=codes.device) == 0)
            sets, which = intervened[unnamed][:, used].unique(dim=0, return_inverse=True)
            names = np.array(nodes, object)[used.cpu().numpy()]
            labels = [label_of_targets(names[own]) for own in sets.cpu().numpy()]
            codes[unnamed] = codes.new_tensor([places.setdefault(x, len(places)) for x in labels])[
                which
            ]
        present, codes = codes.unique(return_inverse=True)
        row, node = intervened.nonzero().unbind(1)
        set_rows = counts.new_zeros(len(present), len(nodes)).index_put_(
            (codes[row], node), counts[row], True
        )
        known = list(places)
        return cls(
            tuple(known[i] for i in present.tolist()),
            codes,
            torch.bincount(codes, counts),
            set_rows,
        )

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def free_rows(self) -> torch.Tensor:
        """[conditions, nodes]: the rows in which each node was left to itself."""
        return (free := self.sizes[:, None] - self.set_rows).where(free > 1e-9, 0)

    def index(self, label: Hashable, where: str) -> int:
        if not isinstance(label, Hashable) or label not in self.labels:
            raise unknown("condition", label, self.labels, where)
        return self.labels.index(label)


def _without_gaps(columns: pd.DataFrame) -> pd.DataFrame:
    if gappy := list(columns.columns[columns.isna().any()]):
        raise ValueError(
            f"Cells are missing in {listing(gappy)}, which `adjust` needs in every row. Give the "
            "gaps a label of their own, or make it a variable in the first of the `tiers`."
        )
    return columns


def _are_groups(column: pd.Series, counts: np.ndarray) -> bool:
    labels = distinct_labels(column)[1]
    codes = all(
        isinstance(x, str | int) or (isinstance(x, float) and x.is_integer()) for x in labels
    )
    return codes and len(labels) <= min(MAX_STATES, counts.sum() / _ROWS_PER_GROUP)


def _named(
    names: tuple[Hashable, ...], column: pd.Series
) -> tuple[tuple[Hashable, ...], torch.Tensor]:
    """These names and the column's further ones, and each row's place among them."""
    positions, labels = distinct_labels(column)
    places = {name: place for place, name in enumerate(names)}
    found = [places.setdefault(plain(label), len(places)) for label in labels]
    if len(places) > MAX_CONDITIONS:
        raise ValueError(
            f"Column {column.name!r} names {len(places):,} conditions, and the limit is "
            f"{MAX_CONDITIONS:,}. Merge some, or pass it in `adjust` if it holds batches."
        )
    return tuple(places), torch.tensor([*found, -1])[positions]
