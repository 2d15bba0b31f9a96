"""The new edge reversal move of Grzegorczyk and Husmeier (2008)."""

from __future__ import annotations

import torch

from ..chains import Chains, descent_codes, without_parents
from ..generator import Generator
from ..heated import Heated
from ..tuning import Tuning
from .base import Proposal, for_all_chains


def rev(generator: Generator, chains: Chains, heated: Heated, tuning: Tuning) -> Proposal:
    """Where two nodes are linked, turn the edge round and draw both parent sets afresh.

    Both lose their parents. The old tail draws a set that holds the old head, and the old head
    then draws any set that closes no cycle. The pair is picked without looking at the graph, so
    the ratio of edge counts in the published acceptance rule falls away.
    """
    table, pair = heated.table, tuning.scan.blocks(1, 2, generator.shared)[0].tolist()
    if len(pair) < 2:
        return Proposal(None, chains.rows, None)
    nodes = for_all_chains(pair, chains)
    old = chains.rows.gather(1, nodes)
    codes = descent_codes(without_parents(chains.parents, nodes), nodes)

    # For each node: its draw when it becomes the head, and when it becomes the tail.
    as_head, as_tail, is_head = [], [], []
    for side, node in enumerate(pair):
        signature, holds_other = (
            heated.signatures(node, codes),
            heated.containing(node, pair[~side]),
        )
        as_head.append(heated.log_conditional(node, holds_other & (signature & 1 << side == 0)))
        as_tail.append(heated.log_conditional(node, signature == 0))
        is_head.append(holds_other[old[:, side] - table.starts[node]])

    new, log_hastings = [], (is_head[0] | is_head[1]).double().log()
    for side, node in enumerate(pair):
        was_head = is_head[side][:, None]
        forward = torch.where(was_head, as_tail[side], as_head[side])
        backward = torch.where(was_head, as_head[side], as_tail[side])
        drawn = generator.choose(forward)
        undo = backward.gather(1, old[:, side, None] - table.starts[node])
        log_hastings += (undo - forward.gather(1, drawn))[:, 0]
        new.append(drawn + table.starts[node])
    return Proposal(nodes, torch.cat(new, 1), log_hastings)
