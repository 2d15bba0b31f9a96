"""The choice of rows and variables for the second look, and its two steps."""

from __future__ import annotations

import torch

from ...data.dataset import Dataset
from ...mechanisms.rows import Rows
from ..coding.absorbed import absorbs
from ..coding.choice import ChosenBlocks
from ..coding.coding import Block, Corrections
from .dependence import Charge, Dependence
from .graphs import GraphSearch, candidates
from .misfit import misfits
from .products import product_gains
from .sample import Sample

# With fewer rows, a flexible regression cannot tell misfit from a weak link.
_FEWEST_ROWS = 100
# A label with more columns takes no part, as it would take most of the work. Its links are as the
# blocks show them.
_WIDEST = 24


def second_look(
    data: Dataset, rows: Rows, missing: torch.Tensor | None, charge: Charge
) -> Corrections:
    """Find the corrections for the nodes that count these `rows` of a table.

    Like the choice of blocks, they come from the observational rows if those are enough, and a
    resample takes those of its source. Cells marked as `missing` are left out of the tests.
    """
    source, base = data.source or data, rows
    if source.observational_rows.total >= _FEWEST_ROWS:
        data, base = source, source.observational_rows
        missing = missing if base.values is rows.values else None
    key = "second look", missing is None
    return Corrections(*base.once(key, lambda: _look(data, base, missing, charge)), rows.intervened)


def _look(
    data: Dataset, rows: Rows, missing: torch.Tensor | None, charge: Charge
) -> tuple[dict[tuple[int, int], float], dict[tuple[int, ...], float]]:
    chosen = ChosenBlocks.of(data, rows, len(data.nodes if absorbs(data) else data.variables))
    every: dict[int, Block] = {**chosen.labels, **chosen.numbers}
    nodes = [node for node in range(len(data.nodes)) if 0 < every[node].width <= _WIDEST]
    if rows.total < _FEWEST_ROWS or len(nodes) < 2 or not chosen.numbers:
        return {}, {}
    # Labelled covariates form the rows' strata.
    numeric = [column for column in data.covariates if not data.variables[column].labelled]
    covariates = [column for column in numeric if column in every and every[column].width]
    absorbed = tuple(column for column in numeric if column not in every)
    sample = Sample.of(rows, {v: every[v] for v in nodes + covariates}, absorbed, missing)
    if sample.total * sample.worth < _FEWEST_ROWS:
        return {}, {}
    dependence = Dependence(sample, covariates, charge)
    relatives = candidates(dependence, nodes)
    return (
        misfits(sample, dependence, GraphSearch(dependence, relatives, sample.total), charge),
        product_gains(sample, dependence, relatives, charge),
    )
