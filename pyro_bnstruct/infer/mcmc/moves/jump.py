"""Go from one end of a known jump to the other, so that modes are weighed against each other."""

from __future__ import annotations

import torch

from ....graph.paths import is_acyclic
from ....seeds import pick
from ..chains import Chains
from ..generator import Generator
from ..heated import Heated
from ..jumps import standing_at, unpadded
from ..tuning import Tuning
from .base import Proposal


def jump(generator: Generator, chains: Chains, heated: Heated, tuning: Tuning) -> Proposal:
    """Propose a jump whose one end the chain's graph matches, or propose to stay.

    Each jump is chosen in proportion to its estimated probability of acceptance.
    """
    assert tuning.jumps is not None
    table, starts, ends = (
        heated.table,
        tuning.jumps.flatten(0, 1),
        tuning.jumps.flip(1).flatten(0, 1),
    )
    nodes = table.children[starts]
    if tuning.jump_odds is None:
        gains = ((table.log_weights[ends] - table.log_weights[starts]) * unpadded(starts)).sum(1)
    else:
        gains = torch.stack([tuning.jump_odds, -tuning.jump_odds], 1).flatten()
    log_merits, jumps = gains.clamp(max=0), tuning.jumps

    def merits(rows: torch.Tensor) -> torch.Tensor:
        """Weigh each chain's choices: first staying, and then every jump in both directions."""
        standing = standing_at(table, rows, jumps)
        return torch.nn.functional.pad(log_merits.exp() * standing, (1, 0), value=1)

    before = merits(chains.rows)
    chosen = pick(before, generator.uniform(len(chains), 1))[:, 0] - 1
    rows = chains.rows.scatter(1, nodes[chosen], ends[chosen])
    # The two directions of a jump are neighbours in the list.
    log_hastings = log_merits[chosen ^ 1] - log_merits[chosen]
    log_hastings += (before.sum(1) / merits(rows).sum(1)).log()
    possible = chosen >= 0
    possible[possible.clone()] = is_acyclic(table.parents[rows[possible]])
    return Proposal(None, rows, log_hastings.where(possible, -torch.inf))
