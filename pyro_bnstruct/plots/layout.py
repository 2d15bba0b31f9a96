"""A layered (Sugiyama) layout of a DAG, with parents above their children.

An edge that spans several layers gets a dummy node in each layer that it crosses, so that it is
routed between the real nodes.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from itertools import combinations, pairwise

import networkx as nx
import numpy as np

from ..graph.dag import DAG, Edge
from .geometry import BOX_HEIGHT, Layout

# These are the gap between neighbours in a row and the distance between layers, in inches, and the
# number of sweeps that improve the order and the positions.
_GAP, _LAYER_HEIGHT, _PASSES = 0.2, 0.8, 24

# A curve between two layers is drawn through this many points, and ends in a straight stub of this
# many inches, which holds an arrowhead.
_CURVE_POINTS, _STUB = 16, 0.13

Point = tuple[float, float]


def layered(dag: DAG, widths: Mapping[str, float], extra: Sequence[Edge] = ()) -> Layout:
    """Lay out a DAG whose nodes have these `widths`, in inches.

    The `extra` edges are routed too, and may point in any direction.
    """
    graph = dag.to_networkx()
    for u, v in extra:
        graph.add_edge(*((v, u) if nx.has_path(graph, v, u) else (u, v)))
    depth = _depths(graph)
    chains, proper = {}, nx.Graph()
    proper.add_nodes_from(dag.nodes)
    for u, v in graph.edges:
        # The edge passes through a dummy node in each layer between its ends.
        dummies: dict[Hashable, int] = {
            (u, v, level): level for level in range(depth[u] + 1, depth[v])
        }
        depth.update(dummies)
        chains[u, v] = [u, *dummies, v]
        nx.add_path(proper, chains[u, v])
    rows: list[list[Hashable]] = [[] for _ in range(max(depth.values(), default=0) + 1)]
    for item in nx.dfs_preorder_nodes(proper):
        rows[depth[item]].append(item)
    x = _positions(_untangled(rows, proper, depth), proper, widths)
    points = {item: (x[item], -depth[item] * _LAYER_HEIGHT) for item in proper}
    routes = {
        (u, v): [
            points[item] for item in (chains[u, v] if (u, v) in chains else chains[v, u][::-1])
        ]
        for u, v in (*dag.edges, *extra)
    }
    curves = {edge: _curve(route) for edge, route in _with_ports(routes, widths).items()}
    return Layout({node: np.array(points[node]) for node in dag.nodes}, curves)


def _with_ports(
    routes: dict[Edge, list[Point]], widths: Mapping[str, float]
) -> dict[Edge, list[Point]]:
    """Spread the ends of the edges along the top and the bottom of their boxes."""
    sides: dict[tuple[str, int], list[tuple[float, Edge, int]]] = {}
    for edge, route in routes.items():
        for end, toward in ((0, route[1]), (-1, route[-2])):
            side = 1 if toward[1] > route[end][1] else -1
            sides.setdefault((edge[end], side), []).append((toward[0], edge, end))
    moved = {edge: list(route) for edge, route in routes.items()}
    for (node, side), ends in sides.items():
        for place, (_, edge, end) in enumerate(sorted(ends)):
            x, y = routes[edge][end]
            offset = ((place + 0.5) / len(ends) - 0.5) * 0.9 * widths[node]
            moved[edge][end] = (x + offset, y + side * BOX_HEIGHT / 2)
    return moved


def _curve(route: list[Point]) -> np.ndarray:
    """Join a route's points by cubic curves that run upright through each layer of boxes."""
    t = np.linspace(0, 1, _CURVE_POINTS)
    sideways, onwards = t**2 * (3 - 2 * t), t * (1.5 - 1.5 * t + t**2)
    sign, pieces = np.sign(route[-1][1] - route[0][1]), []
    for step, ((x0, y0), (x1, y1)) in enumerate(pairwise(route)):
        y0 += sign * BOX_HEIGHT / 2 * (step > 0)
        y1 -= sign * (_STUB if step == len(route) - 2 else BOX_HEIGHT / 2)
        pieces.append(np.stack([x0 + (x1 - x0) * sideways, y0 + (y1 - y0) * onwards], 1))
    return np.vstack([*pieces, route[-1]])


def _depths(graph: nx.DiGraph) -> dict[Hashable, int]:
    """Assign each node a layer, counting from the top.

    A node with more children than parents moves down to just above its highest child, which
    shortens the edges. Isolated nodes go below all others, eight to a row.
    """
    depth = {n: d for d, layer in enumerate(nx.topological_generations(graph)) for n in layer}
    for node in reversed(list(nx.topological_sort(graph))):
        if graph.out_degree(node) > graph.in_degree(node):
            depth[node] = min(depth[child] for child in graph.successors(node)) - 1
    loose = [node for node in graph if graph.degree(node) == 0]
    below = max((depth[node] + 1 for node in graph if graph.degree(node)), default=0)
    return depth | {node: below + position // 8 for position, node in enumerate(loose)}


def _untangled(
    rows: list[list[Hashable]], proper: nx.Graph, depth: dict[Hashable, int]
) -> list[list[Hashable]]:
    """Order each row by the barycentre heuristic, to reduce the crossings of edges.

    Sweeps go down and up in turn, and sort each row by the mean position of its neighbours in the
    row before. The order with the fewest crossings is kept.
    """
    orders = []
    for turn in range(_PASSES):
        side = -1 if turn % 2 == 0 else 1
        place = {item: (i + 0.5) / len(row) for row in rows for i, item in enumerate(row)}
        for level in range(len(rows))[::-side]:
            pull = {
                item: np.mean(
                    [place[n] for n in proper[item] if depth[n] == level + side] or [place[item]]
                )
                for item in rows[level]
            }
            rows[level] = sorted(rows[level], key=pull.__getitem__)
            place.update({item: (i + 0.5) / len(pull) for i, item in enumerate(rows[level])})
        crossings = 0
        for level, row in enumerate(rows):
            spans = [(place[u], place[v]) for u in row for v in proper[u] if depth[v] > level]
            crossings += sum((a - c) * (b - d) < 0 for (a, b), (c, d) in combinations(spans, 2))
        orders.append((crossings, turn, list(rows)))
    return min(orders)[2]


def _positions(
    rows: list[list[Hashable]], proper: nx.Graph, widths: Mapping
) -> dict[Hashable, float]:
    """Pull each item towards its neighbours, keeping the order and the gaps within its row."""
    x: dict[Hashable, float] = dict.fromkeys(proper, 0.0)
    for _ in range(_PASSES):
        for row in filter(None, rows):
            steps = [(widths.get(a, 0) + widths.get(b, 0)) / 2 + _GAP for a, b in pairwise(row)]
            packed = np.cumsum([0, *steps])
            wanted = np.array([np.mean([x[n] for n in proper[item]] or [0]) for item in row])
            x.update(zip(row, (packed + _rising(wanted - packed)).tolist(), strict=True))
    return x


def _rising(values: np.ndarray) -> np.ndarray:
    """Find the nearest non-decreasing sequence, by pooling adjacent violators."""
    pools: list[list[float]] = []
    for value in values:
        pools.append([value])
        while len(pools) > 1 and np.mean(pools[-2]) > np.mean(pools[-1]):
            pools[-2:] = [pools[-2] + pools[-1]]
    return np.concatenate([np.full(len(pool), np.mean(pool)) for pool in pools])
