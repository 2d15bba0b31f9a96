"""A quick search for the likely graphs, which say what to look at each link with.

Only a child's other parents can show that a link is misfit. Among arbitrary sets of variables, some
cancel a true link by chance.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from .dependence import Dependence

# A node has so many candidate parents, chosen among this many of its closest variables.
_CANDIDATES, _CLOSEST = 10, 30
# Few nodes have more parents than this.
_MOST_PARENTS = 5
# The search keeps the best of so many runs. Each cools in this many sweeps, from a temperature of
# this many nats for each row.
_RUNS, _COOLING_SWEEPS, _HEAT_PER_ROW = 4, 10, 0.02
# This many graphs are then drawn. Most orders of three linked variables occur among them.
_DRAWS = 12
# To bound the memory, the parent sets of this many nodes are scored at once.
_NODES = 64


def candidates(dependence: Dependence, nodes: Sequence[int]) -> dict[int, list[int]]:
    """Choose each node's candidate parents: by forward selection, and then by closeness.

    A variable is selected if it gains more than the prior's price of a parent. The nodes come back
    in an order that depends on the data, and not on their positions.
    """
    padding, prior = dependence.padding, math.log(len(nodes))
    first, second = np.array(nodes)[np.stack(np.triu_indices(len(nodes), 1))]
    closeness = np.full((padding, padding), -np.inf)
    found = dependence.gains(first, second, np.empty((len(first), 0), int))
    closeness[first, second] = closeness[second, first] = found
    closest = np.argsort(-closeness, kind="stable")[:, : min(_CLOSEST, len(nodes) - 1)]
    chosen, growing = np.full((padding, _CANDIDATES), padding), np.array(nodes)
    for step in range(min(_CANDIDATES, closest.shape[1])):
        which, place = (closest[growing, :, None] != chosen[growing, None]).all(2).nonzero()
        gains, own = np.full((len(growing), closest.shape[1]), -np.inf), growing[which]
        gains[which, place] = dependence.gains(own, closest[own, place], chosen[own, :step])
        growing, best = growing[gains.max(1) > prior], gains.argmax(1)[gains.max(1) > prior]
        if not len(growing):
            break
        chosen[growing, step] = closest[growing, best]
    lists = {}
    for node in sorted(nodes, key=lambda v: -closeness[v, closest[v]].sum()):
        ranked = [
            *chosen[node, chosen[node] < padding],
            *closest[node, closeness[node, closest[node]] > 0],
        ]
        lists[node] = list(dict.fromkeys(map(int, ranked)))[:_CANDIDATES]
    return lists


class GraphSearch:
    """Simulated annealing over node orders, in which each node takes its best earlier candidates.

    A parent set is a bit mask over the node's candidates. Its weight is its dependence with the
    node, less the charges for its links, under Koivisto's prior.
    """

    def __init__(self, dependence: Dependence, lists: Mapping[int, list[int]], rows: float) -> None:
        self._nodes, self._lists, self._rng = list(lists), lists, np.random.default_rng(0)
        self._heat = max(1.0, _HEAT_PER_ROW * rows)
        self._bits = {v: {u: 1 << i for i, u in enumerate(own)} for v, own in lists.items()}
        self._near = {v: list(own) for v, own in lists.items()}
        for node, own in lists.items():
            for other in own:
                self._near[other] += [node] * (node not in lists[other])
        self._weights: dict[int, np.ndarray] = {}
        for start in range(0, len(lists), _NODES):
            self._score(dependence, self._nodes[start : start + _NODES])
        self._best: dict[int, list[float]] = {}
        self._choice: dict[int, np.ndarray] = {}
        self._penalties: dict[int, list[float]] = {}
        self._places: dict[int, float] = {}

    def _score(self, dependence: Dependence, nodes: list[int]) -> None:
        """Weigh every mask of these nodes. One with too many members gets minus infinity."""
        padding, sets, small = dependence.padding, [], []
        for node in nodes:
            members = _members(len(self._lists[node]))
            small.append(members.sum(1) <= _MOST_PARENTS)
            own = np.where(members[small[-1]], np.array(self._lists[node], int), padding)
            own = np.pad(own, ((0, 0), (0, _MOST_PARENTS)), constant_values=padding)
            sets.append(np.sort(own)[:, :_MOST_PARENTS])
        counts, parents = list(map(len, sets)), np.vstack(sets)
        children = np.repeat(nodes, counts)[:, None]
        ways = [max(1, math.comb(len(self._nodes) - 1, k)) for k in range(_MOST_PARENTS + 1)]
        weights = dependence.between(children, parents, parents[:, :0])
        weights -= dependence.charges[children, parents].sum(1)
        weights -= np.log(np.array(ways, float))[(parents < padding).sum(1)]
        for node, kept, own in zip(
            nodes, small, np.split(weights, np.cumsum(counts)), strict=False
        ):
            self._weights[node] = np.full(len(kept), -np.inf)
            self._weights[node][kept] = own

    def families(
        self, penalties: Mapping[tuple[int, int], float]
    ) -> Iterator[tuple[int, list[int]]]:
        """Search under these penalties for pairs, in nats. Yield the drawn nodes with parents."""
        for node, own in self._lists.items():
            charged = [penalties.get((min(node, u), max(node, u)), 0.0) for u in own]
            if charged != self._penalties.get(node):
                self._penalties[node] = charged
                self._tabulate(node, self._weights[node] - _members(len(own)) @ np.array(charged))
        ends = [self._places] if self._places else []
        ends += [self._annealed() for _ in range(1 if ends else _RUNS)]
        self._places = max(ends, key=lambda places: self._total(self._masks(places)))
        for _ in range(_DRAWS):
            for node, mask in self._sweep(self._places, 1.0).items():
                chosen = self._choice[node][mask]
                yield node, [u for u, bit in self._bits[node].items() if chosen & bit]

    def _tabulate(self, node: int, weights: np.ndarray) -> None:
        """Find the best subset of every mask."""
        choice = masks = np.arange(len(weights))
        for bit in self._bits[node].values():
            without = choice[masks & ~bit]
            choice = np.where(weights[without] >= weights[choice], without, choice)
        self._choice[node], self._best[node] = choice, weights[choice].tolist()

    def _annealed(self) -> dict[int, float]:
        places = dict(zip(self._nodes, self._rng.random(len(self._nodes)).tolist(), strict=True))
        for temperature in np.geomspace(self._heat, 1, _COOLING_SWEEPS):
            self._sweep(places, temperature)
        return places

    def _masks(self, places: Mapping[int, float]) -> dict[int, int]:
        return {
            node: sum(bit for other, bit in bits.items() if places[other] < places[node])
            for node, bits in self._bits.items()
        }

    def _total(self, masks: Mapping[int, int]) -> float:
        # Rounding keeps the last digits from choosing among equivalent graphs.
        return round(sum(self._best[node][mask] for node, mask in masks.items()), 3)

    def _sweep(self, places: dict[int, float], temperature: float) -> dict[int, int]:
        """Draw each node's place among its neighbours anew, in place. Return the new masks."""
        masks, best, bits = self._masks(places), self._best, self._bits
        for node in self._nodes:
            near = sorted(self._near[node], key=places.__getitem__)
            earlier, lost, weights = [0], 0.0, [best[node][0]]
            for other in near:
                bit = bits[other].get(node, 0)
                lost += best[other][masks[other] | bit] - best[other][masks[other] & ~bit]
                earlier.append(earlier[-1] | bits[node].get(other, 0))
                weights.append(best[node][earlier[-1]] - lost)
            slot = int((self._rng.gumbel(0, temperature, len(weights)) + weights).argmax())
            low = places[near[slot - 1]] if slot else places[near[0]] - 1 if near else 0.0
            high = places[near[slot]] if slot < len(near) else low + 1
            places[node], masks[node] = (
                low + (high - low) * self._rng.uniform(0.25, 0.75),
                earlier[slot],
            )
            for position, other in enumerate(near):
                bit = bits[other].get(node, 0)
                masks[other] = masks[other] | bit if position >= slot else masks[other] & ~bit
        places.update(
            (node, float(rank)) for rank, node in enumerate(sorted(places, key=places.__getitem__))
        )
        return masks


def _members(count: int) -> np.ndarray:
    """Give the [masks, count] membership of all subsets."""
    return np.arange(1 << count)[:, None] >> np.arange(count) & 1 > 0
