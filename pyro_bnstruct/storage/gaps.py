"""Writing and reading the model of the missing cells, and the values that chains drew for them.

The file holds the model whole, so that its cells keep their meaning if a later release codes the
table differently.
"""

from __future__ import annotations

import numpy as np

from ..infer.mcmc.gaps.batches import Batches
from ..infer.mcmc.gaps.completions import Completions
from ..infer.mcmc.gaps.layout import Layout
from ..infer.mcmc.gaps.model import GapModel
from ..infer.mcmc.gaps.target import GapTarget
from ..infer.mcmc.gaps.terms import Terms
from ..infer.mcmc.kept import KeptDraws
from ..infer.mcmc.run import ChainRun
from ..infer.mcmc.target import Target
from ..mechanisms.table import MAX_CELLS
from .arrays import Arrays, require_within
from .schema import names_within

# The schema names these arrays after the fields of `Layout` and `Terms`. If a field is renamed, map
# it to its stored name here, so that the format stays the same.
_LAYOUT, _TERMS = names_within("chains/gaps/layout/"), names_within("chains/gaps/terms/")
_KEPT = ("rows", "cells", "latent")


def write_model(arrays: Arrays, model: GapModel) -> None:
    arrays.within("layout").put(**{name: getattr(model.layout, name) for name in _LAYOUT})
    arrays.within("terms").put(**{name: getattr(model.terms, name) for name in _TERMS})


def read_model(arrays: Arrays) -> GapModel:
    layout = Layout(**{name: arrays.within("layout").array(name) for name in _LAYOUT})
    terms = Terms(**{name: arrays.within("terms").array(name) for name in _TERMS})
    _check_layout(layout)
    _check_terms(terms, layout)
    return GapModel(layout, Batches.of(layout), terms)


def write_cells(arrays: Arrays, run: ChainRun) -> None:
    """Write a run's current and kept draws of the missing cells, if it has any."""
    if isinstance(own := run.state.extra, Completions):
        arrays.within("completions").put(cells=own.cells, latent=own.latent, moments=own.moments)
    if run.kept.draws:
        parts = map(np.stack, zip(*run.kept.draws, strict=True))
        arrays.within("kept").put(**dict(zip(_KEPT, parts, strict=True)))


def read_completions(arrays: Arrays, target: Target) -> Completions | None:
    if not isinstance(target, GapTarget) or "cells" not in arrays:
        return None
    layout = target.model.layout
    cells, latent = arrays.array("cells"), arrays.array("latent")
    require_within(cells, 0, layout.states.clip(min=1)[layout.cell_nodes])
    if latent.shape[1] != layout.latent_starts[-1]:
        raise ValueError("its missing numbers do not fit their table")
    return Completions(cells=cells, latent=latent, moments=arrays.array("moments"))


def read_kept(arrays: Arrays, every: int) -> KeptDraws:
    parts = [arrays.array(name) for name in _KEPT if name in arrays]
    return KeptDraws(tuple(zip(*parts, strict=True)), every)


def _check_layout(layout: Layout) -> None:
    require_within(layout.states, 0, layout.shares.shape[1] + 1)
    require_within(layout.codes, 0, layout.states.clip(min=1)[:, None])
    require_within(layout.conditions, 0, layout.holds.shape[1])
    require_within(layout.cell_rows, 0, len(layout.counts))
    ranges = (layout.column_starts, 1, layout.width), (layout.cell_starts, 0, len(layout.cell_rows))
    for starts, first, last in ranges:
        rises = len(starts) == layout.nodes + 1 and (np.diff(starts) >= 0).all()
        if not rises or (starts[0], starts[-1]) != (first, last):
            raise ValueError("its missing cells do not fit their table")
    node, state = (layout.state_columns != -1).nonzero()
    starts = layout.column_starts
    require_within(layout.state_columns[node, state], starts[node], starts[node + 1])


def _check_terms(terms: Terms, layout: Layout) -> None:
    require_within(terms.views, 0, len(layout.holds))
    require_within(terms.parent_sets, 0, len(terms.views))
    require_within(terms.standing, 0, len(terms.views))
    above = np.pad(terms.members[:, :-1] + 1, ((0, 0), (1, 0))).clip(max=layout.nodes)
    require_within(terms.members, above, layout.nodes + 1)
    cells = np.append(layout.states.clip(min=1), 1.0)[terms.members].prod(1)
    require_within(cells, 0, MAX_CELLS + 1)
