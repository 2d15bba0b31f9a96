"""The work of a sweep and of exact sums, in the units of `effort.py`."""

from __future__ import annotations

from ...effort import work
from ...space.table import ScoreTable
from .dag_groups import BLOCK_SIZE, GROUP_TERMS
from .state import State
from .tuning import JUMP, ORDER, Tuning

# A look-up in a table that is too large for the cache counts as so many values read in a row.
_LOOK_UP = 10
# A step makes a proposal, and decides on it.
_CALLS_PER_STEP = 2


def sweep_work(state: State, tuning: Tuning) -> float:
    """Count the work of one sweep of all chains."""
    values = sum(count * _step_values(kind, state, tuning) for kind, count in tuning.steps.items())
    total = work(values=values, calls=_CALLS_PER_STEP * sum(tuning.steps.values()))
    # A sweep is rounded up to whole steps.
    rounding = tuning.steps_per_sweep / sum(tuning.steps.values())
    return rounding * (total + len(state.chains) * tuning.own_work)


def _step_values(kind: str, state: State, tuning: Tuning) -> float:
    """Count the values that one step of this kind reads, in all chains together."""
    table = state.chains.table
    chains = len(state.chains) if state.orders is None or kind == ORDER else state.ladders.count
    nodes, sets = table.nodes, len(table.scores) / table.nodes
    if kind == "block":
        members = BLOCK_SIZE * min(sets, tuning.shortlists.length) * table.parents.shape[1]
        return chains * tuning.blocks_per_step * (members + GROUP_TERMS + nodes)
    if kind == ORDER:
        return _LOOK_UP * chains * tuning.relocations * nodes
    if kind in (JUMP, "edge", *tuning.own_steps):
        return _LOOK_UP * chains * nodes
    return _LOOK_UP * chains * (nodes + sets)


def exact_work(table: ScoreTable) -> float:
    """Count the work of summing over all graphs, and of drawing from the sums.

    The sums run over the 3 ** nodes pairs of disjoint sets, and a set has a third of the nodes.
    """
    nodes = table.nodes
    return work(values=nodes / 3 * 3**nodes, parent_sets=nodes * len(table.scores))
