"""A layout without layers, for graphs in which many links have no direction.

Layers would suggest an order that is not known. Here, stress majorisation places linked nodes near
each other, and simulated annealing then untangles them, as in Davidson and Harel's method.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import shortest_path

from ..graph.dag import Edge
from .geometry import BOX_HEIGHT, Layout, cuts_box, overlap, segments_cross, share_inside

# These are in inches: the wanted length of a link in a sparse graph, the least part of it that
# shows between its boxes (room for a head and a number), and the margin that is left around a box.
_LENGTH, _SHOWN, _CLEARANCE = 1.1, 0.55, 0.09
# Each flaw of a picture costs as much as this many crossings of links. An overlap outweighs all
# else, a link through a box needs a detour, and the rest is a matter of looks.
_OVERLAP, _THROUGH_BOX, _TOO_SHORT, _NARROW_ANGLE, _UPWARDS = 1e6, 6.0, 6.0, 2.0, 2.0
_STRESS, _PER_INCH, _PER_INCH_APART = 1.0, 0.5, 0.03
# Two links of one node are hard to tell apart at a smaller angle than 14 degrees.
_NARROW_COSINE = 0.97
# Each sweep offers every node this many places, within a radius in inches that falls along with the
# temperature. More sweeps remove few further crossings at 30 nodes.
_SWEEPS, _OFFERS, _RADII, _TEMPERATURES = 80, 48, (2.0, 0.15), (2.0, 0.02)
_MAJORISATIONS = 60
# Nodes without links fill rows below the others. A row may be this wide even under a narrow graph.
_ROW_WIDTH = 4.0


def free_layout(
    widths: Mapping[str, float], links: Sequence[Edge], arrows: Collection[Edge]
) -> Layout:
    """Lay out boxes of these `widths` so that none overlap, and no link passes through one.

    The links that are among the `arrows` point downwards where that costs little.
    """
    linked = [node for node in widths if any(node in link for link in links)]
    half = np.array([(widths[node] / 2, BOX_HEIGHT / 2) for node in linked]).reshape(-1, 2)
    ends = np.array([[linked.index(node) for node in link] for link in links])
    points = np.zeros((0, 2))
    if links:
        points = _Picture.of(half, ends, np.array([link in arrows for link in links])).annealed()
    routes = {link: _route(points, half, *pair) for link, pair in zip(links, ends, strict=True)}
    drawn = np.concatenate([points - half, points + half, *routes.values()])
    loose = _in_rows({node: width for node, width in widths.items() if node not in linked}, drawn)
    return Layout(dict(zip(linked, points, strict=True)) | loose, routes)


@dataclass(frozen=True, eq=False)
class _Picture:
    """The boxes and links to place.

    Attributes:
        half: the [nodes, 2] half sizes of the boxes.
        ends: the [links, 2] nodes of each link.
        arrows: whether each link has a head.
        wanted: the [nodes, nodes] distances that follow the number of links between two nodes.
        apart: the [nodes, nodes] pairs that lie in separate components.
    """

    half: np.ndarray
    ends: np.ndarray
    arrows: np.ndarray
    wanted: np.ndarray
    apart: np.ndarray

    @classmethod
    def of(cls, half: np.ndarray, ends: np.ndarray, arrows: np.ndarray) -> _Picture:
        adjacency = np.zeros((len(half), len(half)))
        adjacency[tuple(ends.T)] = 1
        steps = shortest_path(adjacency, directed=False, unweighted=True)
        # Separate components lie about a radius of the largest apart.
        apart = np.isinf(steps)
        steps[apart] = 1 + steps[~apart].max() / 2
        # A dense graph needs more room between its boxes.
        length = _LENGTH * max(1, len(ends) / len(half)) ** 0.5
        return cls(half, ends, arrows, length * (steps + np.eye(len(half))), apart)

    def annealed(self) -> np.ndarray:
        """Find the [nodes, 2] centres. The same graph always gets the same ones."""
        generator = np.random.default_rng(0)
        points = self._least_stress(generator)
        radii, temperatures = (np.geomspace(*ends, _SWEEPS) for ends in (_RADII, _TEMPERATURES))
        for radius, temperature in zip(radii, temperatures, strict=True):
            for node in range(len(points)):
                offers = points[node] + radius * generator.normal(size=(_OFFERS, 2))
                # A node may stay, and a place above all boxes is always free.
                offers[:2] = points[node], (points[node, 0], points[:, 1].max() + _LENGTH)
                noise = temperature * generator.gumbel(size=_OFFERS)
                points[node] = offers[np.argmin(self._costs(points, node, offers) - noise)]
        return points

    def _least_stress(self, generator: np.random.Generator) -> np.ndarray:
        """Start from classical scaling, and majorise the stress. Turn the arrows downwards."""
        others = 1 - np.eye(len(self.half))
        centering, weights = np.eye(len(others)) - 1 / len(others), others / self.wanted**2
        sizes, axes = np.linalg.eigh(-centering @ (others * self.wanted**2) @ centering / 2)
        points = axes[:, -2:] * np.sqrt(sizes[-2:].clip(0))
        points += generator.normal(0, _CLEARANCE, points.shape)
        inverse = np.linalg.pinv(np.diag(weights.sum(1)) - weights, 1e-10, hermitian=True)
        for _ in range(_MAJORISATIONS):
            distances = np.linalg.norm(points[:, None] - points, axis=-1) + 1 - others
            pull = weights * self.wanted / distances
            points = inverse @ (np.diag(pull.sum(1)) - pull) @ points
        x, y = np.diff(points[self.ends[self.arrows]], axis=1).sum((0, 1))
        angle = np.arctan2(x, -y) if self.arrows.any() else 0
        return points @ np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])

    def _costs(self, points: np.ndarray, node: int, offers: np.ndarray) -> np.ndarray:
        """Add up the flaws that involve `node`, for each of the places that it is offered."""
        at, padded = offers[:, None], self.half + _CLEARANCE
        others, own = np.flatnonzero(np.arange(len(points)) != node), (self.ends == node).any(1)
        neighbours = self.ends[own].sum(1) - node
        starts, stops = points[self.ends[~own].T]
        own_links = at[:, None], points[neighbours, None]

        steps = points[neighbours] - at
        lengths = np.linalg.norm(steps, axis=-1)
        hidden = share_inside(steps, self.half[node]) + share_inside(steps, self.half[neighbours])
        descent = -steps[..., 1] * np.where(self.ends[own, 0] == node, 1, -1)
        distances = np.linalg.norm(points[others] - at, axis=-1)
        stress = (distances / self.wanted[node, others] - 1) ** 2
        through = cuts_box(*own_links, points[others], padded[others])
        flaws = [
            _OVERLAP * overlap(at, points[others], padded[others] + padded[node]),
            _THROUGH_BOX * cuts_box(starts, stops, at, padded[node]),
            _THROUGH_BOX * (through & (neighbours[:, None] != others)),
            segments_cross(*own_links, starts, stops),
            _TOO_SHORT * (lengths * (1 - hidden) < _SHOWN),
            _NARROW_ANGLE
            * self._narrow_angles(points, own, neighbours, steps / lengths[..., None]),
            _UPWARDS * (self.arrows[own] & (descent < BOX_HEIGHT)),
            _PER_INCH * lengths * _LENGTH / self.wanted.min(),
            np.where(self.apart[node, others], _PER_INCH_APART * distances, _STRESS * stress),
        ]
        return np.sum([flaw.reshape(len(offers), -1).sum(1) for flaw in flaws], 0)

    def _narrow_angles(
        self, points: np.ndarray, own: np.ndarray, neighbours: np.ndarray, headings: np.ndarray
    ) -> np.ndarray:
        """Count the narrow angles that a node's `own` links make, at either of their ends.

        `headings` holds their [offers, links, 2] unit vectors, which point away from the node.
        """
        at_node = np.triu(headings @ headings.swapaxes(1, 2) > _NARROW_COSINE, 1)
        tails, heads = np.concatenate([self.ends[~own], self.ends[~own, ::-1]]).T
        onward = points[heads] - points[tails]
        cosines = -headings @ (onward.T / np.hypot(*onward.T))
        at_neighbours = (cosines > _NARROW_COSINE) & (neighbours[:, None] == tails)
        return at_node.sum((1, 2)) + at_neighbours.sum((1, 2))


def _route(points: np.ndarray, half: np.ndarray, start: int, end: int) -> np.ndarray:
    """Find the shortest line between two boxes that passes around the corners of all others."""
    others = np.delete(np.arange(len(points)), [start, end])
    obstacles = points[others], half[others] + _CLEARANCE / 2
    route = points[[start, end]]
    if cuts_box(route[0], route[1], *obstacles).any():
        signs = np.array([(1, 1), (1, -1), (-1, 1), (-1, -1)])[:, None]
        corners = points[others] + signs * (half[others] + _CLEARANCE)
        stops = np.concatenate([route, *corners])
        blocked = np.array([cuts_box(stop, stops[:, None], *obstacles).any(1) for stop in stops])
        distances = np.linalg.norm(stops[:, None] - stops, axis=-1) * ~blocked
        towards_end = shortest_path(distances, indices=1, return_predecessors=True)[1]
        visited = [0]
        while visited[-1] != 1:
            visited.append(towards_end[visited[-1]])
        route = stops[visited]
    first, last = route[1] - route[0], route[-2] - route[-1]
    route[0] += first * share_inside(first, half[start])
    route[-1] += last * share_inside(last, half[end])
    return route


def _in_rows(widths: Mapping[str, float], drawn: np.ndarray) -> dict[str, np.ndarray]:
    """Place boxes in rows below the points that are already `drawn`."""
    (left, bottom), right = (drawn.min(0), drawn[:, 0].max()) if len(drawn) else ((0, 0), 0)
    centers, x, y = {}, left, bottom - 1.5 * BOX_HEIGHT
    for node, width in widths.items():
        if x > left and x + width > max(right, left + _ROW_WIDTH):
            x, y = left, y - BOX_HEIGHT - _CLEARANCE
        centers[node] = np.array([x + width / 2, y])
        x += width + _CLEARANCE
    return centers
