"""Plane geometry for the layouts, in inches.

A point is an array whose last axis holds x and y, and all other axes broadcast. A box is given by
its centre and by `half`, which is half of its width and height.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..graph.dag import Edge

BOX_HEIGHT = 0.26


@dataclass(frozen=True, eq=False)
class Layout:
    """The centres of a graph's boxes, and the routes of its edges.

    A route is a line through [points, 2], from the border of the parent's box to the child's.
    """

    centers: dict[str, np.ndarray]
    routes: dict[Edge, np.ndarray]


def overlap(a: np.ndarray, b: np.ndarray, halves: np.ndarray) -> np.ndarray:
    """Mark where the boxes around `a` and `b` overlap. `halves` is the sum of their half sizes."""
    gap = np.abs(a - b) - halves
    return (gap[..., 0] < 0) & (gap[..., 1] < 0)


def cuts_box(
    start: np.ndarray, end: np.ndarray, center: np.ndarray, half: np.ndarray
) -> np.ndarray:
    """Mark where a segment meets a box, by the separating axis theorem."""
    reach, middle = (end - start) / 2, (end + start) / 2
    across = np.abs(reach[..., 0]) * half[..., 1] + np.abs(reach[..., 1]) * half[..., 0]
    near = np.abs(_cross(reach, middle - center)) <= across
    return near & overlap(middle, center, half + np.abs(reach))


def segments_cross(a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray) -> np.ndarray:
    """Mark where the segments ab and cd cross. Those that only share an end do not."""
    return (_cross(b - a, c - a) * _cross(b - a, d - a) < 0) & (
        _cross(d - c, a - c) * _cross(d - c, b - c) < 0
    )


def share_inside(step: np.ndarray, half: np.ndarray) -> np.ndarray:
    """Find the multiple of `step` that leads from a box's centre to its border."""
    return 1 / np.maximum(np.abs(step / half).max(-1), np.finfo(float).eps)


def along(route: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Find the points that lie at these shares of a route's length."""
    lengths = np.append(0, np.hypot(*np.diff(route, axis=0).T).cumsum())
    return np.stack([np.interp(shares * lengths[-1], lengths, axis) for axis in route.T], -1)


def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
