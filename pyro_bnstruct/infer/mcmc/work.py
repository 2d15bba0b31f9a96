"""Work in nominal seconds. It is counted without a clock, so that a seed fixes where it runs out.

The coefficients are fitted to timings on two cores, and are good to a factor of two.
"""

from __future__ import annotations

from ...space.table import ScoreTable
from . import compiled
from .state import State
from .target import Target
from .tuning import BRIDGE, CELLS, EXCHANGE, JUMP, ORDER, Tuning


def sweep_work(state: State, target: Target, tuning: Tuning) -> float:
    (chains, nodes), width = state.chains.rows.shape, target.table.parents.shape[1]
    in_c, rows = compiled.serves(target.table.device), len(target.table.scores) / nodes
    places, bands = min(rows, tuning.shortlists.length), float(target.band_counts.mean())
    block = chains * (1e-6 + 4e-9 * places * (width + 2) + 5e-9 * nodes + 5e-7 * bands)
    # Large tables miss the cache.
    block += chains * min(5e-6, 1e-12 * nodes * rows)
    cells = nodes * state.ladders.levels.numel()
    size = tuning.order_sums.size if tuning.order_sums else 0
    costs = {
        "block": 6e-4 + tuning.blocks_per_step * (block if in_c else 8e-4 + 4 * block),
        ORDER: 4e-4
        + tuning.relocations_per_step
        * ((1e-8 + 2e-9 * size) * cells if in_c else 3e-4 + 6e-8 * cells),
        EXCHANGE: 1.5e-3 + chains * nodes * (5e-8 * 2 ** (size / 3) + 4e-8 * nodes),
        JUMP: 1e-3 + chains * 3e-8 * (nodes + (0 if tuning.jumps is None else len(tuning.jumps))),
        "edge": 8e-4 + 3e-8 * chains * nodes,
    }
    if tuning.gaps:
        costs |= {CELLS: 2e-3 + chains * (tuning.gaps.work + 1e-7 * nodes * places), BRIDGE: 3e-3}
    other = 1e-3 + chains * (3e-8 * nodes + 4e-8 * rows)
    work = sum(count * costs.get(name, other) for name, count in tuning.steps.items())
    return work * (tuning.steps_per_sweep / sum(tuning.steps.values()) if tuning.gaps else 1)


def exact_work(table: ScoreTable) -> float:
    """Of summing over all graphs, and drawing from the sums."""
    return 2.5e-8 * 3**table.nodes + 1e-5 * len(table.scores)
