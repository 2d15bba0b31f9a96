"""The Markov blanket resampling move of Su and Borsuk (2016)."""

from __future__ import annotations

import torch

from ..chains import Chains, descent_codes
from ..generator import Generator
from ..heated import Heated
from ..tuning import Tuning
from .base import Proposal, for_all_chains


def mbr(generator: Generator, chains: Chains, heated: Heated, tuning: Tuning) -> Proposal:
    """Draw new parents for one node, and new other parents for each of its children.

    The node loses its parents, and its children keep only the node. It then draws a set that
    shares no optional parent with its old one, and the children, in random order, draw sets that
    hold it. The way back takes the same order, so the chance of the order cancels.
    """
    table = heated.table
    center = int(tuning.scan.blocks(1, 1, generator.shared).item())
    is_child = (chains.parents == center).any(0)
    # Skipping the nodes that are no chain's child is this move's one look at the device.
    children = generator.shared.permutation(is_child.any(0).nonzero()[:, 0].cpu().numpy()).tolist()
    stripped = chains.parents.where(~is_child | (chains.parents == center), table.nodes)
    stripped[:, :, center] = table.nodes

    def rebuild(origin: torch.Tensor, goal: torch.Tensor | None) -> tuple[torch.Tensor, ...]:
        """Draw new rows from `origin`, or take those of `goal`, and give their log probability."""
        parents, rows = stripped.clone(), origin.clone()
        log_prob = table.log_weights.new_zeros(len(chains))
        for node in [center, *children]:
            codes = descent_codes(parents, for_all_chains([node], chains))
            if node == center:
                active = torch.ones_like(is_child[:, node])
                codes |= _optional_parents(heated, node, origin[:, node])
                valid = heated.signatures(node, codes) == 0
            else:
                active = is_child[:, node]
                valid = (heated.signatures(node, codes) == 0) & heated.containing(node, center)
            log_probs, start = heated.log_conditional(node, valid), table.starts[node]
            drawn = generator.choose(log_probs) if goal is None else goal[:, node, None] - start
            step = log_probs.gather(1, drawn)[:, 0]
            log_prob += step.where(active, 0)
            rows[:, node] = (drawn[:, 0] + start).where(active, origin[:, node])
            parents[:, :, node] = table.parents[rows[:, node]].T
        return rows, log_prob

    new, forward = rebuild(chains.rows, None)
    _, backward = rebuild(new, chains.rows)
    nodes = for_all_chains([center, *children], chains)
    return Proposal(nodes, new.gather(1, nodes), backward - forward)


def _optional_parents(heated: Heated, node: int, rows: torch.Tensor) -> torch.Tensor:
    """Mark the parents in `rows` that are not required, as uint8 [chains, nodes + 1]."""
    table = heated.table
    marks = torch.zeros(len(rows), table.nodes + 1, dtype=torch.uint8, device=table.device)
    marks.scatter_(1, table.parents[rows], 1)
    own = table.rows(node)
    required = table.parents[own].index_select(0, table.sizes[own].argmin()[None])
    marks[:, -1] = 0
    return marks.index_fill_(1, required[0], 0)
