"""Exact probabilities by variable elimination, where every needed variable is a label."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any

import torch

from ...effort import allowed, approximated, work
from ...tensors import distinct_rows, groups
from ...variables.actions import Drawn
from ..worlds import Codes
from .elimination import Elimination, Factor
from .request import Request
from .scope import Scope, given_the_world

# If elimination would make a table of more cells than this, rows are simulated, to bound memory.
_LARGEST_TABLE = 1 << 25
# A regression among labels is expanded into a table of up to this many cells. Beyond that, rows are
# simulated, because the table grows exponentially with the parents.
_MOST_TABULATED = 1 << 12
# About this many values are held at once, to bound memory.
_CHUNK = 1 << 22
# The work of an elimination step is counted as this many values of overhead, plus two for each
# cell.
_VALUES_PER_STEP, _VALUES_PER_CELL = 20_000, 2
# Sums over drawn tables may take this many times the work allowed for the mean tables. Beyond that,
# rows are simulated instead.
_PATIENCE = 10
# The limit on work never thins the graphs below this many, so that the answer still averages over
# structures.
_FEWEST_SUMMED = 16


@dataclass(frozen=True)
class _Kind:
    """The graphs at some `places` of a scope that share all their parent sets with a hidden node.

    One `elimination` over those `parent_sets` serves them all.
    """

    places: torch.Tensor
    parent_sets: list[int]
    elimination: Elimination


class Summation:
    """Variable elimination in each of a scope's graphs.

    A row uses one entry of each table, so the posterior mean tables give its exact posterior
    predictive probability. A parent set whose nodes are all known is called settled. It is looked
    up once, however many graphs have it.
    """

    def __init__(self, scope: Scope, request: Request) -> None:
        self.scope, self._request, self._ensemble = scope, request, scope.ensemble
        self._states = [len(variable.states) for variable in scope.ensemble.variables]
        draws, parent_sets = scope.ensemble.draws, scope.parent_sets
        self._known = request.known - {*request.targets}
        members = torch.cat([draws.children[:, None], draws.parents], 1)
        settled = torch.isin(members, members.new_tensor([*self._known, draws.nodes])).all(1)
        is_settled = settled[parent_sets] & (parent_sets >= 0)
        self._settled, self._bags = parent_sets.where(is_settled, -1).unique(return_inverse=True)
        self._open = parent_sets.where(~is_settled, -1)
        self._groups = [places for _, places in groups(distinct_rows(self._open.int())[1])]
        self._kind = cache(self._find_kind)
        self._mean = cache(lambda f: scope.ensemble.cpd(f).mean_table().log()[None].cpu())

    @classmethod
    def of(cls, scope: Scope, request: Request, units: float, worlds: int = 0) -> Summation | None:
        """Plan the sums over as many graphs as these `units` of work allow.

        `worlds` is the number of worlds that `by_world` will be asked for. The result is None if
        the request cannot be answered by sums, or if they would be too large.
        """
        ensemble = scope.ensemble
        if request.needs_noise or scope.background or request.leaves_states(ensemble.variables):
            return None
        if not all(ensemble.variables[v].labelled for v in (*scope.members, *request.targets)):
            return None
        for cpd in map(ensemble.cpd, scope.used):
            if math.prod(cpd.table_shape) > max(_MOST_TABULATED, cpd.size):
                return None
        values, rows, asked = allowed(units) / work(values=1), len(request.seen), len(scope)
        scope = scope.thinned(max(_FEWEST_SUMMED, int(values / (rows * len(ensemble.variables)))))
        found = cls(scope, request)
        count = len(found._groups)
        some = [found._kind(k).elimination.cells for k in range(0, count, 1 + count // 8)]
        steps, cells = (sum(map(total, some)) / len(some) for total in (len, sum))
        each = len(request.dos) * (steps * _VALUES_PER_STEP + cells * _VALUES_PER_CELL * rows)
        if count * each > values:
            found = cls(scope.thinned(max(_FEWEST_SUMMED, int(values / each))), request)
        kinds = map(found._kind, range(len(found._groups)))
        if max(max(kind.elimination.cells) for kind in kinds) > _LARGEST_TABLE:
            return None
        if worlds * cells * _VALUES_PER_CELL > _PATIENCE * values:
            approximated("The probabilities come from simulated rows, in place of exact sums")
            return None
        if len(found.scope) < asked:
            approximated(f"Only {len(found.scope):,} graphs were summed, evenly taken from all")
        return found

    def _find_kind(self, number: int) -> _Kind:
        places, draws = self._groups[number], self._ensemble.draws
        parent_sets = [
            parent_set for parent_set in self._open[places[0]].tolist() if parent_set >= 0
        ]
        scopes = (
            {self._ensemble.cpd(f).node, *draws.parent_tuples[f]} - self._known for f in parent_sets
        )
        return _Kind(
            places, parent_sets, Elimination.of(scopes, self._states, self._request.targets)
        )

    def log_joints(self) -> torch.Tensor:
        """Compute log P(targets, seen | do), averaged over the graphs.

        The result is [dos, rows, joint states of the targets].
        """
        kinds, request = [self._kind(k) for k in range(len(self._groups))], self._request
        width = max(len(self.scope), len(self._settled), *(max(k.elimination.cells) for k in kinds))
        parts = []
        for rows in request.seen.values.split(max(1, _CHUNK // width)):
            arms = []
            for do in request.dos:
                factor = cache(lambda f, do=do, rows=rows: self._factor(f, self._mean(f), rows, do))
                weights = self._settled_logs(factor, len(rows)) + self.scope.shares.log()[:, None]
                joints = (
                    self._joint(kind, factor, rows, do)[0]
                    + weights[kind.places].logsumexp(0)[:, None]
                    for kind in kinds
                )
                arms.append(reduce(torch.logaddexp, joints))
            parts.append(torch.stack(arms))
        return torch.cat(parts, 1)

    def by_world(self, places: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
        """Compute log P(targets, seen | do) for one row, in worlds with drawn tables.

        `places` has the index of each world's graph. The result is [dos, worlds, joint states].
        """
        row, dos = self._request.seen.values, self._request.dos
        states = math.prod(self._states[target] for target in self._request.targets)
        found = torch.empty(len(dos), len(places), states, dtype=torch.float64)
        kind_of = torch.empty(len(self.scope), dtype=torch.int64)
        for number, own in enumerate(self._groups):
            kind_of[own] = number
        supply = _Supply(self.scope, places, generator)
        for number, worlds in groups(kind_of[places]):
            kind = self._kind(number)
            cells = sum(math.prod(self._ensemble.cpd(f).table_shape) for f in kind.parent_sets)
            for part in worlds.split(max(1, _CHUNK // (cells + max(kind.elimination.cells)))):
                tables = {
                    parent_set: supply.take(parent_set, len(part))
                    for parent_set in kind.parent_sets
                }
                for arm, do in enumerate(dos):
                    factors = {f: self._factor(f, logs, row, do) for f, logs in tables.items()}
                    found[arm, part] = self._joint(kind, factors.__getitem__, row, do)[:, 0]
        for arm, do in enumerate(dos):

            def settled(parent_set: int, do: Codes = do) -> Factor:
                return self._factor(parent_set, self._mean(parent_set), row, do)

            found[arm] += self._settled_logs(settled, 1)[places]
        return found

    def _settled_logs(self, factor: Callable[[int], Factor], rows: int) -> torch.Tensor:
        """Sum the log probabilities of each graph's settled parent sets, as [graphs, rows]."""
        logs = torch.zeros(len(self._settled), rows, dtype=torch.float64)
        for place, parent_set in enumerate(self._settled.tolist()):
            if parent_set >= 0 and self.scope.weighs_graphs:
                logs[place] = factor(parent_set)[1][0]
        return torch.nn.functional.embedding_bag(self._bags, logs, mode="sum")

    def _factor(self, parent_set: int, logs: torch.Tensor, rows: torch.Tensor, do: Codes) -> Factor:
        """Make a factor of a [worlds, parents..., node] log table, at the known nodes' codes."""
        cpd = self._ensemble.cpd(parent_set)
        if cpd.node in do:
            logs = torch.zeros_like(logs[:1])
        members = (*cpd.parents, cpd.node)
        hidden = sorted(member for member in members if member not in self._known)
        known = [member for member in members if member in self._known]
        logs = logs.permute(
            *(1 + members.index(m) for m in hidden), 0, *(1 + members.index(m) for m in known)
        )
        codes = [rows[:, m].long() if m not in do else torch.tensor([do[m]]).long() for m in known]
        index: Any = (..., *codes)
        return tuple(hidden), logs[index] if known else logs[..., None]

    def _joint(
        self, kind: _Kind, factor: Callable[[int], Factor], rows: torch.Tensor, do: Codes
    ) -> torch.Tensor:
        """Eliminate one kind's hidden nodes, giving [worlds or 1, rows, joint states] logs."""
        targets, seen = self._request.targets, self._request.seen.somewhere
        factors = [factor(parent_set) for parent_set in kind.parent_sets]
        factors.append(((), rows.new_zeros(1, len(rows))))
        for node in (*kind.elimination.order, *targets):
            if node in do or node in seen or node in targets:
                factors.append(((node,), self._allowed(node, rows, do.get(node))))
        nodes, logs = kind.elimination.summed(factors)
        logs = logs.permute(-2, -1, *map(nodes.index, targets))
        logs = logs.reshape(*logs.shape[:2], -1)
        return logs if self.scope.weighs_graphs else given_the_world(logs, 2)

    def _allowed(self, node: int, rows: torch.Tensor, action: object) -> torch.Tensor:
        """Compute the log weight that an action, or else the evidence, gives each state of a node.

        The result is [states, 1, rows or 1].
        """
        states = self._states[node]
        if isinstance(action, Drawn):
            codes, chances = action.support
            return torch.bincount(codes.long(), chances, states)[:states].log()[:, None, None]
        codes = rows[:, node] if action is None else rows.new_tensor([action])
        return ((codes == torch.arange(states)[:, None]) | codes.isnan()).double().log()[:, None]


class _Supply:
    """A stock of drawn log tables, each used once. Small ones are drawn for many worlds at once."""

    def __init__(self, scope: Scope, places: torch.Tensor, generator: torch.Generator) -> None:
        self._ensemble, self._generator = scope.ensemble, generator
        self._left = torch.bincount(scope.parent_sets[places].flatten() + 1)[1:].tolist()
        self._room = _CHUNK // len(scope.ensemble.variables)
        self._stock: dict[int, torch.Tensor] = {}

    def take(self, parent_set: int, count: int) -> torch.Tensor:
        stock, cpd = self._stock.get(parent_set), self._ensemble.cpd(parent_set)
        if stock is None or len(stock) < count:
            more = min(self._left[parent_set], self._room // math.prod(cpd.table_shape))
            stock = cpd.tables(cpd.draw(max(count, more), self._generator)).log().cpu()
        self._left[parent_set] -= count
        self._stock[parent_set] = stock[count:] if len(stock) > count else stock.new_empty(0)
        return stock[:count]
