"""The model of the missing cells in a file, and what the chains drew for them."""

from __future__ import annotations

from dataclasses import Field, fields
from typing import Any, TypeVar

import numpy as np

from ..infer.mcmc.gaps.batches import Batches
from ..infer.mcmc.gaps.completions import Completions
from ..infer.mcmc.gaps.layout import Layout
from ..infer.mcmc.gaps.model import GapModel
from ..infer.mcmc.gaps.sample import CellSample
from ..infer.mcmc.gaps.terms import Terms
from ..mechanisms.table import MAX_CELLS
from .archive import Archive

Arrays = TypeVar("Arrays", Layout, Terms, Completions)
_KEPT = ("rows", "cells", "latent")


def _in_file(field: Field) -> str:
    """The format fixes the arrays' names."""
    return "families" if field.name == "parent_sets" else field.name


def write_arrays(archive: Archive, arrays: Any) -> None:
    archive.put(**{_in_file(field): getattr(arrays, field.name) for field in fields(arrays)})


def _read_arrays(archive: Archive, kind: type[Arrays]) -> Arrays:
    return kind(*(np.ascontiguousarray(archive.array(_in_file(field))) for field in fields(kind)))


def write_model(archive: Archive, model: GapModel) -> None:
    write_arrays(archive.within("layout"), model.layout)
    write_arrays(archive.within("terms"), model.terms)


def read_model(archive: Archive, parent_sets: int) -> GapModel:
    layout, terms = (
        _read_arrays(archive.within("layout"), Layout),
        _read_arrays(archive.within("terms"), Terms),
    )
    _check_layout(layout)
    _check_terms(terms, layout, parent_sets)
    return GapModel(layout, Batches.of(layout), terms)


def read_completions(archive: Archive, layout: Layout, chains: int) -> Completions:
    found = _read_arrays(archive, Completions)
    _check(
        found.cells,
        np.int16,
        (chains, len(layout.cell_rows)),
        layout.states.clip(min=1)[layout.cell_nodes],
    )
    _check(found.latent, float, (chains, layout.latent_starts[-1]))
    _check(found.moments, float, (chains, *layout.priors.shape))
    return found


def write_sample(archive: Archive, sample: CellSample) -> None:
    archive.put(
        **{
            name: np.stack(own)
            for name, own in zip(_KEPT, zip(*sample.kept, strict=True), strict=False)
        }
    )


def read_sample(archive: Archive, every: int) -> CellSample:
    parts = [archive.array(name) for name in _KEPT if name in archive]
    return CellSample(tuple(zip(*parts, strict=True)), every)


def _check(
    array: np.ndarray, dtype: Any, shape: tuple[int, ...], below: Any = None, least: Any = 0
) -> None:
    """The compiled loops follow these numbers into memory, unchecked."""
    fits = array.dtype == dtype and array.shape == shape
    if not fits or (below is not None and not ((least <= array) & (array < below)).all()):
        raise ValueError("the parts of its missing cells do not fit together")


def _check_layout(layout: Layout) -> None:
    (rows, width), (nodes, most), (views, conditions) = (
        layout.columns.shape,
        layout.shares.shape,
        layout.holds.shape,
    )
    for array, shape in [
        (layout.columns, (rows, width)),
        (layout.shares, (nodes, most)),
        (layout.counts, (rows,)),
        (layout.priors, (views, width, width)),
    ]:
        _check(array, float, shape)
    _check(layout.holds, bool, (views, conditions))
    _check(layout.states, np.int64, (nodes,), most + 1)
    _check(layout.codes, np.int16, (nodes, rows), layout.states.clip(min=1)[:, None])
    _check(layout.conditions, np.int64, (rows,), conditions)
    for starts, first, last in [
        (layout.column_starts, 1, width),
        (layout.cell_starts, 0, len(layout.cell_rows)),
    ]:
        _check(
            starts,
            np.int64,
            (nodes + 1,),
            np.append(starts[1:], last) + 1,
            np.append(np.full(nodes, first), last),
        )
    _check(layout.cell_rows, np.int64, (layout.cell_starts[-1] - layout.cell_starts[0],), rows)
    own = np.where(
        layout.state_columns < 0, layout.column_starts[:-1, None] - 1, layout.state_columns
    )
    _check(
        own,
        np.int64,
        (nodes, most),
        layout.column_starts[1:, None],
        layout.column_starts[:-1, None] - (layout.state_columns < 0),
    )


def _check_terms(terms: Terms, layout: Layout, parent_sets: int) -> None:
    count, width = terms.members.shape
    _check(terms.views, np.int64, (count,), len(layout.holds))
    _check(terms.coefficients, float, (count, 4))
    _check(terms.parent_sets, np.int64, (parent_sets, layout.node_views.shape[1], 2), count)
    _check(terms.standing, np.int64, terms.signs.shape, count)
    above = np.pad(terms.members[:, :-1] + 1, ((0, 0), (1, 0))).clip(max=layout.nodes)
    _check(terms.members, np.int16, (count, width), layout.nodes + 1, above)
    cells = np.append(layout.states.clip(min=1), 1.0)[terms.members].prod(1)
    _check(cells, float, (count,), MAX_CELLS + 1)
