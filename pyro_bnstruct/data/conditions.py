"""The experiments that the rows of a table come from."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch

from ..checks import unknown
from ..variables.base import plain
from ..variables.labels import distinct_labels

# Each condition may shift each variable, so the work grows with their number. A column with more
# values is likely to hold batches.
MAX_CONDITIONS = 1000
# This labels the condition of the unnamed rows in which nothing was set.
NO_TARGETS = "none"


@dataclass(frozen=True, eq=False)
class NamedConditions:
    """The conditions that the user named.

    `codes` holds each row's position among the `names`, or -1 for a row without a name.
    """

    names: tuple[Hashable, ...]
    codes: torch.Tensor

    @classmethod
    def none(cls, rows: int) -> NamedConditions:
        """Make the conditions of so many rows, none of which has a name."""
        return cls((), torch.full((rows,), -1))

    def extended(self, column: pd.Series) -> NamedConditions:
        """Append rows whose conditions a column names. The names may be new."""
        positions, labels = distinct_labels(column)
        places = {name: place for place, name in enumerate(self.names)}
        found = [places.setdefault(plain(label), len(places)) for label in labels]
        if len(places) > MAX_CONDITIONS:
            raise ValueError(
                f"Column {column.name!r} names {len(places):,} conditions, and the limit is "
                f"{MAX_CONDITIONS:,}. Merge some, or pass it in `adjust` if it holds batches."
            )
        codes = torch.cat([self.codes, torch.tensor([*found, -1])[positions]])
        return NamedConditions(tuple(places), codes)

    def take(self, rows: torch.Tensor) -> NamedConditions:
        return replace(self, codes=self.codes[rows])

    def to(self, device: torch.device | str) -> NamedConditions:
        return replace(self, codes=self.codes.to(device))

    def joined(self, other: NamedConditions) -> NamedConditions:
        """Append the rows of `other`. One of the two lists of names must begin with the other."""
        names = max(self.names, other.names, key=len)
        return NamedConditions(names, torch.cat([self.codes, other.codes]))


def label_of_targets(names: Iterable[str]) -> str:
    """Name the condition of an unnamed row after the variables that were set in it."""
    return "+".join(names) or NO_TARGETS


@dataclass(frozen=True, eq=False)
class Conditions:
    """The experiments that a table has rows of.

    A row without a named condition is assigned one by its targets. `codes` holds each row's
    position among the `labels`, and `sizes` counts each condition's rows with their repeats.
    `set_rows` is [conditions, nodes], and counts those of the rows in which each node was set.
    """

    labels: tuple[Hashable, ...]
    codes: torch.Tensor
    sizes: torch.Tensor
    set_rows: torch.Tensor

    @classmethod
    def of(
        cls,
        named: NamedConditions,
        intervened: torch.Tensor,
        counts: torch.Tensor,
        nodes: Sequence[str],
    ) -> Conditions:
        """Group rows by their named condition, or else by their targets.

        Names that no row has are left out.
        """
        places, codes = {name: i for i, name in enumerate(named.names)}, named.codes.clone()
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
        """The number of rows in which each node was not set, as [conditions, nodes]."""
        return (free := self.sizes[:, None] - self.set_rows).where(free > 1e-9, 0)

    def index(self, label: Hashable, where: str) -> int:
        """Find a condition's position, or raise an error that names the argument `where`."""
        if not isinstance(label, Hashable) or label not in self.labels:
            raise unknown("condition", label, self.labels, where)
        return self.labels.index(label)
