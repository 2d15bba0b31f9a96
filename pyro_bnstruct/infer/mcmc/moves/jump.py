"""Go from one end of a known jump to the other, so that modes are weighed against each other."""

from __future__ import annotations

import torch

from ....seeds import pick
from ..chains import Chains
from ..generator import Generator
from ..target import Heated
from ..tuning import Tuning
from .base import Proposal


def jump(generator: Generator, chains: Chains, heated: Heated, tuning: Tuning) -> Proposal:
    """A chain chooses among the jumps at whose ends it stands, by their chances of being accepted,
    or to stay.
    """
    assert tuning.jumps is not None
    table, starts, ends = (
        heated.table,
        tuning.jumps.flatten(0, 1),
        tuning.jumps.flip(1).flatten(0, 1),
    )
    nodes = table.children[starts]
    counted = torch.nn.functional.pad(nodes[:, 1:] != nodes[:, :1], (1, 0), value=True)
    gains = ((table.log_weights[ends] - table.log_weights[starts]) * counted).sum(1)
    log_merits = gains.clamp(max=0)
    which, place = counted.nonzero().unbind(1)

    def merits(rows: torch.Tensor) -> torch.Tensor:
        """[chains, 1 + jumps], with staying first."""
        by_node = rows.T.contiguous()
        unlike = by_node.index_select(0, nodes[which, place]) != starts[which, place, None]
        misses = unlike.new_zeros(len(starts), len(rows)).index_add_(0, which, unlike)
        return torch.nn.functional.pad(log_merits.exp() * ~misses.T, (1, 0), value=1)

    before = merits(chains.rows)
    chosen = pick(before, generator.uniform(len(chains), 1))[:, 0] - 1
    rows = chains.rows.scatter(1, nodes[chosen], ends[chosen])
    # The two directions of a jump are neighbours in the list.
    log_hastings = log_merits[chosen ^ 1] - log_merits[chosen]
    log_hastings += (before.sum(1) / merits(rows).sum(1)).log()
    possible = chosen >= 0
    possible[possible.clone()] = Chains(table, rows[possible]).acyclic()
    return Proposal(None, rows, log_hastings.where(possible, -torch.inf))
