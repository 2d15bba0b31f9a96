"""The fits of one mechanism on imputed tables, with imputations that are compatible with it."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import torch

from ..data.dataset import Dataset
from ..graph.paths import descendants
from ..infer.mcmc.gaps.layout import LINEAR, STATE
from ..infer.mcmc.gaps.tables import CompletedTables
from ..mechanisms.base import ROWS_TO_CHOOSE
from ..mechanisms.cpd import CPD
from ..mechanisms.gaussian import Gaussian
from ..mechanisms.regression import RegressionCPD
from ..mechanisms.rows import Rows
from ..mechanisms.table import TableCPD
from ..mechanisms.terms import States, Trend
from ..scores.shifts.local_models import LocalModel
from ..seeds import torch_generator
from .fitting import Fit, fit_local_model
from .redraw import Gaps, MechanismLaw, redrawn, steps_to_forget

# Redrawing the missing cells counts as the work of this many plain regressions.
_REDRAWING = 1.0
# Fewer complete rows cannot reveal a curve or an interaction, so the first choice uses all rows.
_FEWEST_COMPLETE = 50
# The mechanism is chosen once more for every so many steps that the imputation chain needs, because
# the more cells are missing, the more they can sway the choice.
_STEPS_PER_CHOICE = 3
# A parent set in a smaller share of the graphs adds little to an answer, so its chain is kept short
# and its mechanism is chosen only once.
_LIKELY = 0.2
# The variance between imputations grows with the share of incomplete rows. So below this share,
# proportionally fewer tables give the same Monte Carlo error, though never fewer than this many.
_POOLS_ALL, _FEWEST_POOLED = 0.25, 16
# Each local model's mechanism keeps the table that it was chosen on, so a larger table is
# subsampled to save memory. So many cells take 8 MB.
_CELLS_TO_CHOOSE = 1 << 20


@dataclass(frozen=True, eq=False)
class CompatibleFits:
    """The fits of one local model on each of the completed tables.

    The mechanism is chosen on one table, whose number is `first`, so that its parameters mean the
    same on every table. `share` is the share of the graphs that have this parent set.

    The sampler imputes cells under the score's model. Those imputations suit a probability table of
    labels, and a linear regression of normal columns. For any other mechanism, the cells are
    redrawn under that mechanism (see `redraw`).
    """

    tables: CompletedTables
    local_model: LocalModel
    first: int
    share: float
    fit: Fit

    @cached_property
    def _as_sampled(self) -> CPD:
        """The fit on the first table, with the cells that the sampler imputed."""
        return fit_local_model(self.local_model, self.tables[self.first], self.fit)

    @cached_property
    def _incomplete_share(self) -> float:
        data = self.tables.arranged
        members = [self.local_model.node, *self.local_model.parents]
        return float(data.missing[:, members].any(1).sum()) / data.total

    @property
    def _has_gaps(self) -> bool:
        return not self.local_model.is_cut and self._incomplete_share > 0

    @cached_property
    def _readings(self) -> set[int]:
        """The ways in which the sampler imputes the node and its parents."""
        local_model, readings = self.local_model, self.tables.model.layout.readings
        return {readings[v] for v in (local_model.node, *local_model.parents) if v < len(readings)}

    @cached_property
    def _is_in_the_score(self) -> bool:
        """Whether the score's model contains the mechanism, so that its imputations can be kept."""
        if not self._readings <= {STATE, LINEAR}:
            return False
        if isinstance(cpd := self._as_sampled, TableCPD):
            return self._readings == {STATE}
        return (
            isinstance(cpd, RegressionCPD)
            and cpd.kind == Gaussian.name
            and not cpd.is_calibrated
            and all(type(term) in (States, Trend) for term in cpd.terms)
        )

    @property
    def _redraws(self) -> bool:
        return self._has_gaps and not self._is_in_the_score

    @cached_property
    def _chain(self) -> list[_State]:
        """The last states of a data augmentation chain on the first table.

        The chain draws missing cells and parameters in turn. Cells that were imputed under a curve
        confirm that curve. So the mechanism is first chosen on the complete rows, if there are
        enough, and is chosen again as the chain forgets the sampler's imputations.
        """
        table, generator = _Table(self.tables, self.local_model, self.first), torch_generator(0)
        rows, steps = table.rows, self._steps(table.incomplete_share)

        def chosen_on(rows: Rows) -> CPD:
            return self.fit(table.as_dataset(rows), self.local_model.node, self.local_model.parents)

        if not steps:
            return [table.state(chosen_on(rows).refitted(rows), rows)]
        complete = replace(rows, weights=rows.weights * ~table.incomplete)
        cpd = chosen_on(complete if complete.total >= _FEWEST_COMPLETE else rows)
        for choice in range(1 + steps // _STEPS_PER_CHOICE):
            cpd = chosen_on(rows) if choice else cpd
            states = []
            for _ in range(steps):
                rows = table.redrawn(rows, cpd, generator)
                states.append(table.state(cpd := cpd.refitted(rows), rows))
        return states

    def _steps(self, incomplete_share: float) -> int:
        steps = steps_to_forget(incomplete_share)
        return steps if self.share >= _LIKELY else min(steps, _STEPS_PER_CHOICE - 1)

    @cached_property
    def first_fits(self) -> tuple[int, float]:
        """The approximate numbers of mechanism choices and of refits that the first table takes."""
        if not self._has_gaps or self._readings == {STATE}:
            return 1, 0.0
        steps = self._steps(self._incomplete_share)
        choices = 1 + steps // _STEPS_PER_CHOICE
        return choices, choices * steps * (1 + _REDRAWING)

    @property
    def refit_factor(self) -> float:
        """The work of a fit on one more table, as a multiple of that of a plain regression."""
        return self.on(self.first).refit_factor + _REDRAWING * self._redraws

    def on(self, number: int) -> CPD:
        """Fit the mechanism on the completed table with this number."""
        local_model = self.local_model
        if not self._redraws:
            if number == self.first or not self._has_gaps:
                return self._as_sampled
            own = local_model.rows(self.tables[number]).own_rows(local_model.node)
            return self._as_sampled.refitted(own)
        cpd, columns, weights = self._chain[number % len(self._chain)]
        if number == self.first:
            return cpd
        table = _Table(self.tables, local_model, number)
        rows = table.with_columns(columns)
        if torch.equal(rows.weights, weights) and not table.incomplete_share:
            return cpd
        return cpd.refitted(table.redrawn(rows, cpd, torch_generator(1 + number)))

    def pooled(self, numbers: list[int]) -> CPD:
        """Pool the fits on these tables into one CPD with the mean and spread of their mixture."""
        if not self._has_gaps:
            return self._as_sampled
        wanted = math.ceil(len(numbers) * self._incomplete_share / _POOLS_ALL)
        fits = list(map(self.on, numbers[: max(_FEWEST_POOLED, wanted)]))
        return fits[0].pooled(fits)


class _State(NamedTuple):
    """One state of the chain: a fit, the columns of its node and parents, and the row weights."""

    cpd: CPD
    columns: torch.Tensor
    weights: torch.Tensor


class _Table:
    """One completed table, whose `rows` are those that inform a local model's mechanism.

    A row that lacks the node's value carries no information about the mechanism, unless one of the
    node's descendants in the table's graph is observed in it.
    """

    def __init__(self, tables: CompletedTables, local_model: LocalModel, number: int) -> None:
        self._local_model, self._data = local_model, tables[number]
        draws, graph, node = tables.draws, torch.tensor([number]), local_model.node
        self._gaps = Gaps.of(tables)
        missing = self._gaps.missing
        edges, parents = (
            draws.adjacency(graph)[0],
            [p for p in local_model.parents if p < draws.nodes],
        )
        later = descendants(draws.parents[draws.set_indices(graph)], [node], parents)[0]
        silent = missing[:, : draws.nodes][:, later].all(1)
        weights = self._data.counts * (local_model.mask(self._data) & ~silent)
        # A local model may describe how the experimenter set the node. The weights already select
        # its rows, so none is left out for being an intervention on the node.
        intervened = self._data.intervened.index_fill(1, torch.tensor(node), False)
        self.rows = Rows(self._data.variables, self._data.values, intervened, weights)
        self._members = [node, *local_model.parents]
        self.incomplete = missing[:, self._members].any(1)
        self.incomplete_share = float(weights @ self.incomplete.double()) / max(1, self.rows.total)

        # The missing cells of the node and its parents are informed by their Markov blankets.
        members = torch.zeros(draws.nodes, dtype=torch.bool)
        members[[node, *parents]] = True
        members &= missing[:, : draws.nodes].any(0)
        families = members | edges[members].any(0)
        blanket = families | edges[:, families].any(1)
        blanket[node] = False
        self._before = (blanket & ~later).nonzero()[:, 0].tolist()
        self._after = (blanket & later).nonzero()[:, 0].tolist()

    def state(self, cpd: CPD, rows: Rows) -> _State:
        return _State(cpd, rows.values[:, self._members], rows.weights)

    def with_columns(self, columns: torch.Tensor) -> Rows:
        """Return the table's rows with other completed columns for the node and its parents."""
        values = self.rows.values.clone()
        values[:, self._members] = columns
        return replace(self.rows, values=values)

    def redrawn(self, rows: Rows, cpd: CPD, generator: torch.Generator) -> Rows:
        """Redraw the missing cells of these rows under one draw of the CPD's parameters."""
        if not self.incomplete_share:
            return rows
        node, parents, law = cpd.node, cpd.parents, MechanismLaw(cpd, generator)
        return redrawn(
            rows, self.rows, self._gaps, node, parents, self._before, self._after, law, generator
        )

    def as_dataset(self, rows: Rows) -> Dataset:
        """Make the dataset that a mechanism is chosen on, subsampling a very large one."""
        most = max(2 * ROWS_TO_CHOOSE, _CELLS_TO_CHOOSE // rows.values.shape[1])
        weights = rows.sample(most).weights if len(rows.kept) > most else rows.weights
        data = replace(self._data, values=rows.values, intervened=rows.intervened)
        return replace(data.counted(weights), is_merged=True)
