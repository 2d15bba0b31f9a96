"""The wrappers of cell_terms.c and cell_draws.c, which share the chains out among threads."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from .... import compiled
from ....effort import work
from ....threads import in_parallel, shares_of
from ..gaps.batches import Batches
from ..gaps.completions import Completions
from ..gaps.layout import Layout
from ..gaps.terms import Terms


def term_values(
    layout: Layout, batches: Batches, terms: Terms, completions: Completions, asked: np.ndarray
) -> np.ndarray:
    """Evaluate terms on each chain's cells, as [chains, count].

    `asked` lists the same terms for all chains, or has a row for each. A term of -1 gives 0.
    """
    values = np.zeros((len(completions), asked.shape[-1]))
    asked_of_each = (
        np.ascontiguousarray(asked) if asked.ndim == 2 else np.tile(asked, (len(values), 1))
    )
    arrays = (asked_of_each, completions.cells, completions.moments, values)
    _by_chain(compiled.required().term_values, layout, batches, terms, arrays, asked.ndim == 1)
    return values


def redraw(
    layout: Layout,
    batches: Batches,
    terms: Terms,
    completions: Completions,
    counted: tuple[np.ndarray, np.ndarray],
    sweeps: np.ndarray,
    seeds: np.ndarray,
    settling: bool,
) -> np.ndarray:
    """Let each chain make its `sweeps` between two graphs, and change its cells in place.

    `counted` is the result of `Terms.of_graphs` for the two graphs.

    Returns:
        A [chains, 2] array. The first column is the log ratio of the annealed jump, less that of
        the two graphs under the old cells. The second is the share of the cells whose draws were
        accepted.
    """
    results = np.zeros((len(completions), 2))
    arrays = (
        *counted,
        sweeps,
        seeds,
        completions.cells,
        completions.latent,
        completions.moments,
        results,
    )
    _by_chain(compiled.required().redraw_cells, layout, batches, terms, arrays, settling)
    return results


def _by_chain(
    loop: Callable[..., None],
    layout: Layout,
    batches: Batches,
    terms: Terms,
    arrays: Sequence[np.ndarray],
    flag: bool,
) -> None:
    sizes = (
        *(layout.nodes, len(layout.counts), layout.incomplete_rows, layout.width),
        *(layout.shares.shape[1], *layout.holds.shape, len(layout.cell_rows)),
        *(layout.latent_starts[-1], len(batches), terms.members.shape[1]),
    )
    model = compiled.buffers(
        *(layout.whole_counts, layout.shares, layout.columns, batches.tails, terms.coefficients),
        *(layout.states, layout.column_starts, layout.state_columns, layout.conditions),
        *(layout.cell_starts, layout.cell_rows),
        *(batches.node_starts, batches.nodes, batches.row_starts, batches.rows, terms.views),
        *(layout.shown_codes, terms.members, layout.holds),
    )
    chains, count = arrays[0].shape

    def run(part: slice) -> None:
        own = np.array([*sizes, part.stop - part.start, count, flag])
        loop(own, *model, *(array[part] for array in arrays))

    values = chains * (len(layout.cell_rows) + count) * layout.width
    in_parallel(run, shares_of(chains, work(values=values)))
