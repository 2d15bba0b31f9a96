"""One mechanism's fits on completed tables, whose cells come from a model that contains it."""

from __future__ import annotations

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

# Drawing the cells again takes as long as so many plain regressions.
_REDRAWING = 1.0
# Fewer complete rows show no shape and no product.
_FEWEST_COMPLETE = 50
# For each so many steps that the cells need, the mechanism is chosen once more.
_STEPS_PER_CHOICE = 3
# Parents with a smaller share of the graphs add little to an answer, and get one choice only.
_LIKELY = 0.2
# A mechanism keeps the table that it was chosen on, and each local model has its own. This is 8 MB.
_CELLS_TO_CHOOSE = 1 << 20


@dataclass(frozen=True, eq=False)
class CompatibleFits:
    """The mechanism of a `local_model` is chosen once, on the table with the number `first`. So its
    parameters mean the same on every table.

    The sampler draws cells under the score. They serve a table of labels and a linear regression of
    normal columns as they are. Under any other mechanism they are drawn again. `share` is that of
    the graphs with these parents.
    """

    tables: CompletedTables
    local_model: LocalModel
    first: int
    share: float
    fit: Fit

    @cached_property
    def _as_sampled(self) -> CPD:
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
        """How the sampler draws the cells of the node and its parents."""
        local_model, readings = self.local_model, self.tables.model.layout.readings
        return {readings[v] for v in (local_model.node, *local_model.parents) if v < len(readings)}

    @cached_property
    def _is_in_the_score(self) -> bool:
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
        """Some late states of a chain that draws cells and parameters in turn, on the first table.

        Cells that were drawn under a curve confirm that curve. So the mechanism is first chosen on
        the complete rows, and chosen again as the chain forgets the score's cells.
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
        """About how many choices of a mechanism the first table takes, and how many refits."""
        if not self._has_gaps or self._readings == {STATE}:
            return 1, 0.0
        steps = self._steps(self._incomplete_share)
        choices = 1 + steps // _STEPS_PER_CHOICE
        return choices, choices * steps * (1 + _REDRAWING)

    @property
    def refit_factor(self) -> float:
        """As `CPD.refit_factor`."""
        return self.on(self.first).refit_factor + _REDRAWING * self._redraws

    def on(self, number: int) -> CPD:
        """The fit on one of the tables."""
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
        """One CPD with the mean and the spread of the fits on these tables."""
        if not self._has_gaps:
            return self._as_sampled
        fits = list(map(self.on, numbers))
        return fits[0].pooled(fits)


class _State(NamedTuple):
    """A fit, with the columns of its node and its parents, and the weights of the rows."""

    cpd: CPD
    columns: torch.Tensor
    weights: torch.Tensor


class _Table:
    """The `rows` of one completed table that tell about a local model's mechanism.

    A row without the node's value tells nothing, unless it shows a descendant in the table's graph.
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
        # The experimenter's own way of setting a node follows a mechanism too, in its rows.
        intervened = self._data.intervened.index_fill(1, torch.tensor(node), False)
        self.rows = Rows(self._data.variables, self._data.values, intervened, weights)
        self._members = [node, *local_model.parents]
        self.incomplete = missing[:, self._members].any(1)
        self.incomplete_share = float(weights @ self.incomplete.double()) / max(1, self.rows.total)

        # The Markov blankets of the node and of its parents tell about their cells.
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
        """Its rows, with another completion of the node and its parents."""
        values = self.rows.values.clone()
        values[:, self._members] = columns
        return replace(self.rows, values=values)

    def redrawn(self, rows: Rows, cpd: CPD, generator: torch.Generator) -> Rows:
        """With new cells, under one draw of the CPD's parameters."""
        if not self.incomplete_share:
            return rows
        node, parents, law = cpd.node, cpd.parents, MechanismLaw(cpd, generator)
        return redrawn(
            rows, self.rows, self._gaps, node, parents, self._before, self._after, law, generator
        )

    def as_dataset(self, rows: Rows) -> Dataset:
        """The rows that a mechanism is chosen on: all of these, or of very many a sample."""
        most = max(2 * ROWS_TO_CHOOSE, _CELLS_TO_CHOOSE // rows.values.shape[1])
        weights = rows.sample(most).weights if len(rows.kept) > most else rows.weights
        data = replace(self._data, values=rows.values, intervened=rows.intervened)
        return replace(data.counted(weights), is_merged=True)
