"""The wrappers of cell_terms.c and cell_draws.c, which share the chains out among threads."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import pairwise
from os import getpid

import numpy as np
import torch

from .. import compiled
from ..gaps.batches import Batches
from ..gaps.completions import Completions
from ..gaps.layout import Layout
from ..gaps.terms import Terms

# Handing a thread fewer cells than this costs more than it saves.
_CELLS_PER_THREAD = 4000

_threads: ContextVar[int | None] = ContextVar("threads", default=None)


@contextmanager
def taking_torchs_threads() -> Iterator[None]:
    """Limit torch to one thread within the block, and give its share to the compiled loops.

    Otherwise torch's threads would spin between its small operations, and occupy the cores.
    """
    token = _threads.set(count := torch.get_num_threads())
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(count)
        _threads.reset(token)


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
    work = chains * (len(layout.cell_rows) + count * layout.width)
    threads = max(
        1, min(_threads.get() or torch.get_num_threads(), chains, work // _CELLS_PER_THREAD)
    )
    ends = pairwise(chains * part // threads for part in range(threads + 1))
    first, *others = (
        (np.array([*sizes, b - a, count, flag]), *model, *(array[a:b] for array in arrays))
        for a, b in ends
    )
    waiting = [_pool(getpid()).submit(loop, *arguments) for arguments in others]
    loop(*first)
    for future in waiting:
        future.result()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Give each process a pool of its own, since a forked one has none of its parent's threads."""
    return ThreadPoolExecutor()
