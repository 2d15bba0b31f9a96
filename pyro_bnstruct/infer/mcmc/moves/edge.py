"""Add, delete or reverse one edge."""

from __future__ import annotations

import torch

from ....graph.parent_sets import node_keys
from ....seeds import pick
from ..chains import Chains, descent_codes, without_parents
from ..generator import Generator
from ..heated import Heated
from ..tuning import Tuning
from .base import Proposal, on_device


def edge(generator: Generator, chains: Chains, heated: Heated, tuning: Tuning) -> Proposal:
    """Propose to add, delete or reverse the edge between one pair of nodes in each chain.

    A pair has three states: no edge, or an edge in either direction. Each of the two other states
    is equally likely, so the proposal is symmetric.
    """
    table, count = heated.table, len(chains)
    flat = pick(on_device(tuning.scan.affinity.ravel(), chains), generator.uniform(count))
    pair = torch.stack([flat // table.nodes, flat % table.nodes], 1)
    other = pair.flip(1)
    old = chains.rows.gather(1, pair)

    # Column i says whether pair[:, i] has the other node as a parent.
    had = (table.parents[old] == other[..., None]).any(2)
    state = had[:, 0] + 2 * had[:, 1]
    state = (state + 1 + (generator.uniform(count) < 0.5)) % 3
    has = torch.stack([state == 1, state == 2], 1)
    change = (has.long() - had.long()) * node_keys(table.nodes, table.device)[0][other]
    new = table.index.find(table.keys[old] + change)
    listed = (new >= 0).all(1)
    new = new.where(listed[:, None], old)

    # A cycle must pass through both nodes: each then has a parent that descends from the other,
    # or one has a parent that descends from itself.
    codes = descent_codes(without_parents(chains.parents, pair), pair)
    above = codes.gather(1, table.parents[new].flatten(1)).view(count, 2, -1)
    first, second = ((above & bit).any(2).bool() for bit in (1, 2))
    cyclic = first[:, 0] | second[:, 1] | (second[:, 0] & first[:, 1])
    return Proposal(pair, new, (listed & ~cyclic).double().log())
