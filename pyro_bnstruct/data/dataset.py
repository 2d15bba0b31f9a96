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

from ..checks import listing, name_list
from ..mechanisms.rows import Rows
from ..tensors import distinct_rows
from ..variables.base import Variable, plain
from .coding import decode_rows, encoded, with_column
from .columns import variables_of
from .conditions import Conditions, NamedConditions
from .covariates import group_families
from .dependence.design_effects import DesignEffects
from .places import Key, Keys, Places
from .roles import Role
from .series.timeline import Timeline
from .split import SplitTable
from .targets import Targets
from .weights import Weights, check_total


@dataclass(frozen=True, eq=False)
class Dataset:
    """A table whose cells are coded as numbers.

    The nodes of the graph come before the covariates, so a node's position is also its column.

    Attributes:
        variables, roles: the variable and the role of each column.
        values: the float64 [rows, columns] state codes or numbers, with NaN in a missing cell.
        intervened: a mask of the same shape, which is true where the value was set.
        counts: how often each row occurred, as float64 [rows].
        named: the condition that the user named for each row, if any.
        source: the table that this one was drawn from, if it is a resample.
        is_merged: whether `merged` leaves the rows as they are, because too few are equal to be
            worth a search, or because they must keep their positions.
        may_differ: whether mechanisms may differ between conditions. The shape of each column's
            distribution is then judged within each condition.
        places: each row's unit and time, if the user named them or the rows depend on each other.
        design_effects: how much evidence that dependence costs.
        series, timeline: the rows in time that this table was lagged from, and how.
    """

    variables: tuple[Variable, ...]
    roles: tuple[Role, ...]
    values: torch.Tensor
    intervened: torch.Tensor
    counts: torch.Tensor
    named: NamedConditions
    _: KW_ONLY
    source: Dataset | None = None
    is_merged: bool = False
    may_differ: bool = False
    places: Places | None = None
    design_effects: DesignEffects | None = None
    series: Dataset | None = None
    timeline: Timeline | None = None
    _views: dict[tuple[int, ...], Rows] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def from_frame(
        cls,
        data: Any,
        targets: Targets = None,
        families: Mapping[str, str] | None = None,
        weights: Weights = None,
        conditions: str | None = None,
        adjust: Sequence[str] | str | None = (),
        unit: Key = None,
        time: Key = None,
    ) -> Dataset:
        """Check and encode a user's table. The arguments are those of `learn`."""
        adjust = list(dict.fromkeys(name_list(() if adjust is None else adjust)))
        table = SplitTable.of(data, targets, weights, conditions, adjust, unit, time)
        columns = table.columns
        if families is None or isinstance(families, Mapping):
            families = {**group_families(columns[adjust], table.counts), **(families or {})}
        variables = variables_of(columns, families, table.intervened, table.counts)
        found = cls(
            tuple(variables),
            tuple(Role.COVARIATE if name in adjust else Role.MODELLED for name in columns),
            torch.from_numpy(np.stack([encoded(v, columns[v.name]) for v in variables], 1)),
            torch.from_numpy(table.intervened),
            torch.from_numpy(table.counts),
            NamedConditions.none(0).extended(table.conditions),
            places=Places.of(table.keys) if table.keys.names else None,
        )
        if found.places and time is None and len(found.places.labels) == 1:
            raise ValueError(
                f"All rows have the same {found.places.unit_column!r}. Leave out `unit`."
            )
        found.check_learnable(columns.index)
        return found

    def check_learnable(self, last_rows: pd.Index) -> None:
        """Refuse a column whose missing cells have no observed value to be imputed from.

        Values that were set and values that were not each need an example of their own. `last_rows`
        is the user's index of the rows that were added last, for the error message.
        """
        for was_set in (True, False) if not self.complete else ():
            among = self.intervened == was_set
            unseen = (among & self.missing).any(0) & ~(among & ~self.missing).any(0)
            if unseen.any():
                node = int(unseen.nonzero()[0, 0])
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

    def require_complete(self, what: str, reason: str) -> None:
        """Refuse missing cells. The `reason` ends with what the user can do instead."""
        if not self.complete:
            names = [self.nodes[node] for node in self.missing.any(0).nonzero()[:, 0].tolist()]
            raise ValueError(
                f"{what} needs complete rows, but cells are missing in {listing(names, 10)}. "
                f"{reason}"
            )

    @cached_property
    def node_variables(self) -> tuple[Variable, ...]:
        """The variables that are nodes of the graph."""
        return self.variables[: len(self.roles) - self.roles.count(Role.COVARIATE)]

    @cached_property
    def nodes(self) -> tuple[str, ...]:
        """The names of the nodes."""
        return tuple(variable.name for variable in self.node_variables)

    @property
    def node_intervened(self) -> torch.Tensor:
        """The [rows, nodes] part of `intervened`."""
        return self.intervened[:, : len(self.nodes)]

    @property
    def covariates(self) -> tuple[int, ...]:
        """The columns that every node is conditioned on."""
        return tuple(range(len(self.nodes), len(self.variables)))

    def regressors(self, parents: tuple[int, ...] = ()) -> tuple[int, ...]:
        """List all the columns that a node with these parents is conditioned on."""
        return parents + self.covariates

    @cached_property
    def parentless(self) -> list[int]:
        """The nodes that can have no parents, by their role or because they were always set."""
        return sorted({*np.flatnonzero(self.is_given).tolist(), *self.always_set})

    @cached_property
    def is_given(self) -> np.ndarray:
        """A mask of the nodes that are only conditioned on, such as lagged values."""
        return np.array([role is Role.POSSIBLE_PARENT for role in self.roles[: len(self.nodes)]])

    @property
    def device(self) -> torch.device:
        return self.values.device

    @cached_property
    def constant(self) -> list[int]:
        """The nodes that show one value only."""
        first = self.values.gather(0, self.missing.byte().argmin(0)[None])
        alike = ((self.values == first) | self.missing).all(0)
        return alike[: len(self.nodes)].nonzero()[:, 0].tolist()

    @cached_property
    def always_set(self) -> list[int]:
        """The nodes that were set in every row, so that no row is evidence about their parents."""
        return self.intervened.all(0).nonzero()[:, 0].tolist()

    @cached_property
    def ever_set(self) -> torch.Tensor:
        """A boolean [columns] mask of the columns that were set in any row."""
        return self.intervened.any(0)

    @cached_property
    def merged(self) -> Dataset:
        """The same table with equal rows merged into one, and their counts added.

        Rows that have places stay apart, since standard errors need those.
        """
        if self.is_merged or self.places is not None:
            return self
        first, inverse, _ = distinct_rows(self._whole_rows())
        return self.take(first).counted(torch.bincount(inverse, self.counts))

    def _whole_rows(self) -> torch.Tensor:
        nodes = len(self.nodes)
        parts = self.values[:, :nodes], self.node_intervened, self.values[:, nodes:]
        return torch.cat([*parts, self.named.codes[:, None]], 1)

    @cached_property
    def all_modelled(self) -> Dataset:
        """The same table with every column as a node, for code that knows nothing of roles."""
        if not self.covariates:
            return self
        return replace(self, roles=(Role.MODELLED,) * len(self.roles))

    @property
    def only_nodes(self) -> Dataset:
        """The same table without the covariates."""
        nodes = len(self.nodes)
        return replace(
            self,
            variables=self.node_variables,
            roles=self.roles[:nodes],
            values=self.values[:, :nodes],
            intervened=self.node_intervened,
        )

    def own_rows(self, node: int) -> Rows:
        """Select the rows in which a node was not set. Nodes that were never set share one view."""
        return self._rows_without((node,) if self.ever_set[node] else ())

    @property
    def all_rows(self) -> Rows:
        return self._rows_without(())

    @property
    def observational_rows(self) -> Rows:
        """The rows in which nothing was set."""
        return self._rows_without(tuple(self.ever_set.nonzero()[:, 0].tolist()))

    def _rows_without(self, targets: tuple[int, ...]) -> Rows:
        """View the merged rows, with weight 0 for those in which any of `targets` was set."""
        if targets not in self._views:
            rows = self.merged
            weights = rows.counts * ~rows.intervened[:, list(targets)].any(1)
            view = Rows(self.variables, rows.values, rows.intervened, weights, strata=self._strata)
            if self.timeline is not None:
                drifting = self.timeline.drifting_columns(len(self.variables))
                view = replace(view, drifting=drifting, feeds_back=True)
            self._views[targets] = view
        return self._views[targets]

    @cached_property
    def _strata(self) -> torch.Tensor | None:
        """The stratum of each merged row, or None if nothing divides the rows.

        A stratum is a combination of the labelled covariates' states and, if the conditions
        `may_differ`, of the condition.
        """
        rows = self.merged
        parts = [rows.values[:, [v]] for v in self.covariates if self.variables[v].labelled]
        parts += [rows.conditions.codes[:, None]] if self.may_differ else []
        return distinct_rows(torch.cat(parts, 1))[1] if parts else None

    @cached_property
    def fingerprint(self) -> str:
        """A hash that is equal for tables with the same variables and rows, in any row order.

        It ignores the roles and the named conditions.
        """
        rows = replace(
            self,
            named=NamedConditions.none(len(self)).to(self.device),
            is_merged=False,
            places=None,
        ).merged
        digest = hashlib.sha256(
            repr([(v.name, v.family, v.states) for v in self.variables]).encode()
        )
        for tensor in (rows.values, rows.intervened, rows.counts):
            digest.update(tensor.cpu().numpy().tobytes())
        return digest.hexdigest()

    def target_sets(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Find the distinct [sets, nodes] sets of targets, and each row's position among them."""
        return torch.unique(self.node_intervened, dim=0, return_inverse=True)

    @cached_property
    def conditions(self) -> Conditions:
        return Conditions.of(self.named, self.node_intervened, self.counts, self.nodes)

    def experiments(self) -> torch.Tensor:
        """Number the rows so that those with the same condition and targets share a number."""
        both = self.target_sets()[1] * len(self.conditions) + self.conditions.codes
        return both.unique(return_inverse=True)[1]

    def take(self, rows: torch.Tensor) -> Dataset:
        """Select rows by index or by mask. The variables keep all their states."""
        rows = rows.to(self.device)
        return replace(
            self,
            values=self.values[rows],
            intervened=self.intervened[rows],
            counts=self.counts[rows],
            named=self.named.take(rows),
            places=self.places and self.places.take(rows.cpu().numpy()),
            source=None,
            is_merged=False,
        )

    def counted(self, counts: torch.Tensor) -> Dataset:
        """Give the rows these counts, and drop those whose count is 0."""
        return replace(self, counts=counts).take(counts > 0)

    @cached_property
    def repeated(self) -> Dataset:
        """The same table with each repeat as a row of its own."""
        if self.total == len(self):
            return self
        rows = self.take(torch.repeat_interleave(self.counts.long()))
        return replace(rows, counts=torch.ones_like(rows.counts), source=self.source)

    def to(self, device: torch.device | str) -> Dataset:
        if torch.device(device) == self.device:
            return self
        values, intervened, counts = (
            t.to(device) for t in (self.values, self.intervened, self.counts)
        )
        return replace(
            self,
            values=values,
            intervened=intervened,
            counts=counts,
            named=self.named.to(device),
        )

    def joined(self, other: Dataset) -> Dataset:
        """Append the rows of another table that has the same variables."""
        other = other.to(self.device)
        return replace(
            self,
            values=torch.cat([self.values, other.values]),
            intervened=torch.cat([self.intervened, other.intervened]),
            counts=torch.cat([self.counts, other.counts]),
            named=self.named.joined(other.named),
            places=self.places and self.places.joined(other.places, len(other)),
            source=None,
            is_merged=False,
        )

    def extended(
        self,
        data: Any,
        targets: Targets = None,
        weights: Weights = None,
        conditions: str | None = None,
    ) -> Dataset:
        """Append the rows of a user's table. A node that it has no column for is missing in them.

        The variables gain states or range to hold the new values, where they may.
        """
        adjust = [self.variables[column].name for column in self.covariates]
        keys = self.keys
        new = SplitTable.of(data, targets, weights, conditions, adjust, *keys.columns, self.nodes)
        if self.places and self.places.calendar:
            # The old times are kept as plain dates, whatever form the user gave them.
            new = replace(new, keys=Places.of(new.keys, self.places).keys)
        check_total(self.total + new.counts.sum())
        mask = torch.cat([self.intervened, torch.from_numpy(new.intervened)])
        columns = zip(self.variables, self.values.numpy().T, mask.numpy().T, strict=True)
        variables, codes = zip(
            *(with_column(v, old, new.columns[v.name], own) for v, old, own in columns),
            strict=True,
        )
        counts = torch.cat([self.counts, torch.from_numpy(new.counts)])
        both = Dataset(
            variables,
            self.roles,
            torch.from_numpy(np.stack(codes, 1)),
            mask,
            counts,
            self.named.extended(new.conditions),
            places=Places.of(keys.followed_by(new.keys)) if keys.names else None,
        )
        both.check_learnable(new.columns.index)
        return both

    @property
    def keys(self) -> Keys:
        """The units and the times that the user named, if any."""
        return (self.places or Places.in_order(len(self))).keys

    def to_frame(self) -> pd.DataFrame:
        """Decode the keys, the nodes and the covariates into the user's labels and units."""
        frame, keys = decode_rows(self.variables, self.values), self.keys
        for key in (keys.times, keys.units):
            if key is not None and key.name not in frame:
                frame.insert(0, key.name, key)
        return frame

    def target_frame(self) -> pd.DataFrame:
        """Give the intervention mask as a frame that `targets` accepts."""
        return pd.DataFrame(self.node_intervened.cpu().numpy(), columns=list(self.nodes), copy=True)
