"""The conversion of a chain's draws into values of the user's columns."""

from __future__ import annotations

import numpy as np

from ....data.provisional import near_donors, nearest
from ....variables.base import Variable
from ....variables.numbers import Numbers
from .layout import COARSE, CURVED, LINEAR, LOGARITHMIC, STATE, Layout
from .model import GapModel
from .scatter import scatters

# A second pass lets numbers that are missing in one row follow each other's new values.
_PASSES = 2


def completed_values(
    model: GapModel,
    variables: tuple[Variable, ...],
    was_set: np.ndarray,
    graph: np.ndarray,
    drawn: tuple[np.ndarray, np.ndarray],
    rng: np.random.Generator,
) -> np.ndarray:
    """Build the completed [rows, nodes] values from one chain's `drawn` cells and latent columns.

    A state, or a number that is normal on its scale, is read directly from the draw. The latent
    columns of any other number need not correspond to a possible value, so it is imputed by
    predictive mean matching under the graph.
    """
    layout = model.layout
    codes, columns = layout.unpacked(*drawn)
    values, gappy = layout.values.copy(), np.flatnonzero(np.diff(layout.cell_starts))
    if (layout.readings[gappy] >= CURVED).any():
        precisions = _precisions(model, graph, layout.moments(columns[: layout.incomplete_rows]))
        numbers = gappy[layout.states[gappy] == 0]
        for node in np.tile(numbers[np.argsort(-layout.readings[numbers], kind="stable")], _PASSES):
            _settle(layout, node, precisions, was_set[:, node], columns, values, rng)
    for node in gappy.tolist():
        rows, reading = layout.gaps(node), layout.readings[node]
        if reading == STATE:
            values[rows, node] = codes[node, rows]
        elif reading == COARSE:
            for state in np.unique(codes[node, rows]):
                own, alike = rows[codes[node, rows] == state], layout.codes[node] == state
                chances = layout.counts * alike / (layout.counts @ alike)
                values[own, node] = rng.choice(layout.values[:, node], len(own), p=chances)
        elif reading < CURVED:
            values[rows, node] = _on_scale(
                layout,
                node,
                variables[node],
                (columns + layout.offsets)[rows, layout.column_starts[node]],
            )
    return values


def _precisions(model: GapModel, graph: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """Compute each view's part of a row's precision matrix, as [views, width, width]."""
    (ids,), (signs,) = model.terms.of_graphs(graph[None], graph[None])
    parts = np.zeros_like(moments)
    for term, sign in zip(ids[signs[:, 0] != 0], signs[signs[:, 0] != 0, 0], strict=True):
        for coefficient, scatter in scatters(model.layout, model.terms, term):
            block = scatter.view, scatter.columns[:, None], scatter.columns
            parts[block] -= 2 * sign * coefficient * scatter.slope(moments)
    return parts


def _settle(
    layout: Layout,
    node: int,
    precisions: np.ndarray,
    was_set: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Impute a number's cells given the rest of their rows, in place in `columns` and `values`."""
    span, gaps = layout.span(node), layout.gaps(node)
    offsets = np.broadcast_to(layout.offsets, columns.shape)[:, span]
    shown = layout.columns[:, span] + offsets
    for condition in np.unique(layout.conditions[gaps]):
        rows, form = (
            gaps[layout.conditions[gaps] == condition],
            precisions[layout.holds[:, condition], span].sum(0),
        )
        sharpness, axes = np.linalg.eigh(form[:, span])
        if sharpness[0] <= 0:
            sharpness, axes, form = (
                np.ones(len(axes)),
                np.eye(len(axes)),
                np.eye(layout.width)[span],
            )
        means = columns[:, span] - columns @ (form.T @ (axes / sharpness) @ axes.T)
        if layout.readings[node] < CURVED:
            columns[rows, span] = means[rows] + rng.normal(size=(len(rows), 1)) / sharpness**0.5
            continue
        alike = was_set == was_set[rows[0]]
        alike[gaps] = False
        means += offsets
        examples = donors = near_donors(
            means @ (axes * sharpness**0.5), rows, np.flatnonzero(alike), layout.counts, rng
        )
        if layout.readings[node] == CURVED:
            known, examples = np.unique(shown[:, 0], return_index=True)
            examples = examples[nearest(known, (shown[donors] + means[rows] - means[donors])[:, 0])]
        columns[rows, span], values[rows, node] = (
            shown[examples] - offsets[rows],
            layout.values[examples, node],
        )


def _on_scale(layout: Layout, node: int, variable: Variable, drawn: np.ndarray) -> np.ndarray:
    """Convert draws back to the variable's own units.

    A whole-numbered variable is rounded. One that is always positive, or never negative, stays so
    unless its family is Gaussian.
    """
    assert isinstance(variable, Numbers)
    start = layout.column_starts[node]
    known, shown = layout.values[:, node], layout.columns[:, start] + layout.offsets[:, start]
    ends = [known.argmin(), known.argmax()]
    low, high = known[ends] if layout.readings[node] == LINEAR else np.log(known[ends])
    found = low + (high - low) * (drawn - shown[ends[0]]) / np.diff(shown[ends])
    found = np.exp(found) if layout.readings[node] == LOGARITHMIC else found
    if known.min() >= 0 and variable.family != "gaussian":
        found = found.clip(min=np.ceil(known.min() / 2) if variable.whole else known.min() / 2)
    return found.round() if variable.whole else found
