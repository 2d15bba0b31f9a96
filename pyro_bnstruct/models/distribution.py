"""A table of rows from one draw of graph and parameters, as a Pyro distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import torch
from pyro.distributions import TorchDistribution, constraints

from ..checks import listing, real_number, whole_number
from ..effort import spending
from ..entry import entry_point
from ..seeds import pick, torch_generator, uniform
from ..variables.actions import Action, Drawn, Moved, cut_nodes, encode_actions, tensors_in
from ..variables.codes import nearest_states
from ..variables.numbers import Numbers
from .ensemble import Ensemble
from .executor.request import Request, Seen
from .executor.scope import TABLE_WORK, Scope, scope_of
from .queries import Labels, as_asked
from .simulation import MAX_SIMULATED_VALUES
from .worlds import Codes, Worlds

# To limit memory, tables are handled in chunks of about this many parameters or log probabilities.
_CHUNK = 1 << 22


@entry_point
class TableDistribution(TorchDistribution):
    """The distribution of a table whose rows share one draw of graph and parameters.

    An event has the shape [rows, variables], and holds numbers and the integer codes of labels.

    Attributes:
        variables: the names of the columns, in order.
        states: the labels of each labelled variable, in the order of their codes.
        approximations: what had to be approximated within the `effort`, a sentence for each.
    """

    arg_constraints: ClassVar[dict[str, Any]] = {}
    support = constraints.independent(constraints.real, 2)

    def __init__(
        self,
        scope: Scope,
        rows: int,
        do: Codes,
        batch: Sequence[int],
        approximations: Sequence[str],
    ) -> None:
        self.approximations = tuple(approximations)
        self._scope, self._do, ensemble = scope, do, scope.ensemble
        self.variables = [variable.name for variable in ensemble.variables]
        self.states = {v.name: list(v.states) for v in ensemble.variables if v.labelled}
        shapes = torch.Size(batch), torch.Size([rows, len(self.variables)])
        super().__init__(*shapes, validate_args=False)

    @classmethod
    def of(cls, ensemble: Ensemble, rows: int, do: Labels, effort: float) -> TableDistribution:
        """Build the distribution of `rows` rows under `do`, from the graphs `effort` allows."""
        nodes = len(ensemble.variables)
        rows = whole_number("rows", rows, most=MAX_SIMULATED_VALUES // nodes)
        actions = encode_actions(as_asked(ensemble, range(nodes)), do, "do", keep_tensors=True)
        cut = frozenset(cut_nodes(actions))
        everything = Request((), Seen(torch.zeros(1, nodes, dtype=torch.float64), cut))

        def choose() -> tuple[Scope, list[str]]:
            with spending(effort) as account:
                return scope_of(ensemble, everything, TABLE_WORK), account.approximations

        scope, approximations = ensemble.once(("table", cut, real_number("effort", effort)), choose)
        shapes = [tensor.shape for action in actions.values() for tensor in tensors_in(action)]
        return cls(scope, rows, actions, torch.broadcast_shapes(*shapes, ()), approximations)

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> TableDistribution:
        return TableDistribution(
            self._scope, self.event_shape[0], self._do, batch_shape, self.approximations
        )

    @property
    def has_rsample(self) -> bool:
        """Whether samples are differentiable in the tensors of `do`.

        They are if every variable that those tensors affect changes smoothly, and no distribution
        in `do` needs gradients. Otherwise SVI takes its gradients from `log_prob`.
        """
        ensemble, parent_sets = self._scope.ensemble, self._scope.parent_sets
        laws = (action for action in self._do.values() if isinstance(action, Drawn))
        if any(law.log_prob(law.support[0][:1]).requires_grad for law in laws):
            return False
        moving = [node for node, action in self._do.items() if tensors_in(action)]
        graphs = ensemble.draws.set_indices(self._scope.graphs)
        reached = ensemble.descendants(graphs, moving, cut_nodes(self._do)) & (parent_sets >= 0)
        return all(
            ensemble.cpd(parent_set).is_smooth
            for parent_set in parent_sets[reached].unique().tolist()
        )

    def rsample(self, sample_shape: Sequence[int] = ()) -> torch.Tensor:
        """Draw tables, each from its own graph and parameters.

        The seed comes from torch's global generator, as it does for every Pyro distribution.
        """
        shape, scope = self.shape(torch.Size(sample_shape)), self._scope
        count, (rows, nodes) = math.prod(shape[:-2]), self.event_shape
        if count * rows * nodes > MAX_SIMULATED_VALUES:
            raise ValueError(
                f"{count:,} such tables hold more than the limit of {MAX_SIMULATED_VALUES:,} "
                "values. Draw fewer at once."
            )
        generator = torch_generator(int(torch.randint(1 << 62, ())), scope.ensemble.device)
        places, parts = pick(scope.shares, uniform(generator, count).cpu()), []
        for own in torch.arange(count).split(max(1, _CHUNK // scope.parameters())):
            parent_sets = scope.ensemble.draws.set_indices(scope.graphs[places[own]])
            worlds = Worlds(scope.ensemble, parent_sets, generator, scope.needed[places[own]])
            do = {v: _by_table(action, shape[:-2], own) for v, action in self._do.items()}
            parts.append(worlds.simulate(uniform(generator, nodes, len(own), rows), do))
        return torch.cat(parts, 1).permute(1, 2, 0).reshape(shape)

    def log_prob(self, value: torch.Tensor) -> torch.Tensor:
        """Compute the log probability of each table, with graph and parameters integrated out.

        A variable that `do` sets to a value takes that value, whatever the table holds there.
        """
        scope, ensemble = self._scope, self._scope.ensemble
        if not isinstance(value, torch.Tensor) or value.shape[-2:] != self.event_shape:
            raise ValueError(
                "A table must be a tensor of codes that ends in the shape "
                f"{tuple(self.event_shape)}. For a DataFrame, use `log_prob` of the posterior "
                "itself."
            )
        batch = torch.broadcast_shapes(value.shape[:-2], self.batch_shape)
        tables = value.double().expand(*batch, -1, -1).reshape(-1, *self.event_shape)
        columns = list(tables.to(ensemble.device).unbind(2))
        natural, total = list(columns), columns[0].new_zeros(len(tables))
        for node, action in self._do.items():
            action, column = _by_table(action, batch, slice(None)), columns[node]
            if isinstance(action, Drawn):
                total = total + action.log_prob(column).sum(1)
            elif isinstance(action, Moved):
                natural[node], log_slope = self._undone(node, action, column)
                total = total - log_slope.sum(1)
            else:
                columns[node] = torch.as_tensor(action).to(column).expand_as(column)
        self._check_codes(columns)
        used, places = scope.parent_sets.unique(return_inverse=True)
        terms = [
            cpd.log_predictive([columns[parent] for parent in cpd.parents], natural[cpd.node])
            for cpd in map(ensemble.cpd, used[used >= 0].tolist())
        ]
        by_parent_set = torch.stack([torch.zeros_like(total)] * int(used[0] < 0) + terms)
        shares, bags = scope.shares.log().to(total)[:, None], places.to(total.device)
        averages = [
            (
                torch.nn.functional.embedding_bag(bags, part.contiguous(), mode="sum") + shares
            ).logsumexp(0)
            for part in by_parent_set.split(max(1, _CHUNK // len(scope)), 1)
        ]
        return (total + torch.cat(averages)).view(batch)

    def _undone(self, node: int, moved: Moved, column: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """Invert a `Shift` or `Scale`, and return the natural values and the log Jacobian.

        Whole numbers with a discrete distribution need no Jacobian. Their term is 0, or infinite
        where the natural value would not be whole, which makes the table impossible.
        """
        variable = self._scope.ensemble.variables[node]
        if not moved.reversible:
            raise ValueError(
                f"This action leaves no trace of the natural value of {variable.name!r}, so the "
                "table has no log_prob. Set a value, or a distribution."
            )
        stretch = torch.as_tensor(moved.factor).to(column).abs().log().expand_as(column)
        natural = moved.undone(column)
        if isinstance(variable, Numbers) and variable.whole and not self._is_smooth(node):
            is_whole = torch.isclose(natural, natural.round())
            return natural.round(), torch.zeros_like(column).where(is_whole, torch.inf)
        return natural, stretch

    def _is_smooth(self, node: int) -> bool:
        return self._scope.ensemble.cpd(int(self._scope.parent_sets[0, node])).is_smooth

    def _check_codes(self, columns: list[torch.Tensor]) -> None:
        for node, (variable, column) in enumerate(
            zip(self._scope.ensemble.variables, columns, strict=True)
        ):
            column = nearest_states(variable, column) if node in self._do else column
            codes = torch.arange(len(variable.states)).to(column)
            if not (torch.isin(column, codes) if variable.labelled else ~column.isnan()).all():
                takes = (
                    f"positions of {listing(variable.states)}" if variable.labelled else "numbers"
                )
                raise ValueError(
                    f"The table's column of {variable.name!r} must hold {takes}, and no missing "
                    "cell. For rows with gaps, use `log_prob` of the posterior itself."
                )


def _by_table(action: Action, batch: Sequence[int], tables: torch.Tensor | slice) -> Action:
    """Broadcast an action's tensors to the batch, and select some tables, as [tables, 1]."""

    def flat(value: Any) -> Any:
        is_tensor = isinstance(value, torch.Tensor)
        return (
            value.double().expand(*batch, *([1] * (not batch))).reshape(-1, 1)[tables]
            if is_tensor
            else value
        )

    if isinstance(action, Moved):
        return replace(action, factor=flat(action.factor), offset=flat(action.offset))
    return flat(action)
