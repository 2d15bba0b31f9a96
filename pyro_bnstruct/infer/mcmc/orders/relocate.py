"""A move of one node to another place in a graph's order, with all parent sets summed out.

Order MCMC counts a graph once for each of its orders. Here each order is weighed by the probability
q that a `RandomSort` of the graph gives it. Those sum to 1, so the graphs follow the posterior. At
the inverse temperature b, a chain samples (W(order) * q(order | graph)) ** b * P(graph | order),
where W is the summed weight of the graphs that fit the order.

A turn proposes the place and the parent sets by Gibbs sampling under that density without q, and
accepts by the ratio of q. To keep that ratio near 1, a node that the mover passes keeps its parents
whenever it can: unless they no longer fit, or a fresh draw of them includes the mover.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch.nn.functional import pad

from .... import compiled
from ....seeds import hashed_uniform, pick
from ..generator import Generator
from ..wrappers import orders as in_c
from .sorting import RandomSort
from .sums import PARTS, OrderSums


class Relocated(NamedTuple):
    """Each chain's order and graph, as codes of `OrderSums` by place and by node.

    `changes` counts the turns that changed the order, and `log_weights` is log W + log q.
    """

    orders: torch.Tensor
    graphs: torch.Tensor
    changes: torch.Tensor
    log_weights: torch.Tensor


def relocate(
    generator: Generator,
    orders: torch.Tensor,
    graphs: torch.Tensor,
    sums: OrderSums,
    betas: torch.Tensor,
    turns: int,
) -> Relocated:
    """Let each chain relocate a random node `turns` times, at its own inverse temperature."""
    loop = in_c.relocate_each if compiled.serves(orders.device) else relocate_each
    return Relocated(*loop(orders, graphs, sums, betas, generator.seeds(len(orders)), turns))


def relocate_each(
    orders: torch.Tensor,
    graphs: torch.Tensor,
    sums: OrderSums,
    betas: torch.Tensor,
    seeds: torch.Tensor,
    turns: int,
) -> tuple[torch.Tensor, ...]:
    """Make the relocations in torch, and give the fields of `Relocated`."""
    nodes, changes = orders.shape[1], torch.zeros_like(betas)
    log_chances = _log_chances(orders, graphs, sums)
    for numbers in torch.arange(turns * (nodes + 1) * PARTS).to(seeds).chunk(turns):
        noise = hashed_uniform(seeds[:, None], numbers).view(len(seeds), nodes + 1, PARTS)
        which, where, verdict = noise[:, -1].split(1, 1)
        old = (which * nodes).long()
        moved, new = _with_new_place(orders, old, sums, betas, where)

        before, after = orders.sort(1).values, moved.sort(1).values
        drawn = sums.drawn(after, noise[:, :-1])
        renewed = (graphs & ~after != 0) | (drawn & ~before != 0)
        proposed = drawn.where(renewed.scatter_(1, moved.gather(1, new) >> sums.size, True), graphs)

        offered = _log_chances(moved, proposed, sums)
        taken = verdict.log() < (betas * (offered - log_chances))[:, None]
        orders, graphs = moved.where(taken, orders), proposed.where(taken, graphs)
        log_chances = offered.where(taken[:, 0], log_chances)
        changes += (taken & (new != old))[:, 0]
    return orders, graphs, changes, sums.look_up(orders).sum(1) + log_chances


def _log_chances(orders: torch.Tensor, graphs: torch.Tensor, sums: OrderSums) -> torch.Tensor:
    return RandomSort(sums.table, sums.table_rows(graphs)).log_prob(sums.places(orders))


def _with_new_place(
    orders: torch.Tensor,
    old: torch.Tensor,
    sums: OrderSums,
    betas: torch.Tensor,
    noise: torch.Tensor,
) -> tuple[torch.Tensor, torch.Tensor]:
    """Move the node at each chain's place `old`, and give the new orders and its new place."""
    places = torch.arange(orders.shape[1], device=orders.device)
    mover = orders.gather(1, old) >> sums.size
    rest = torch.where(places[:-1] < old, orders[:, :-1], orders[:, 1:])
    others = rest >> sums.size

    bit = sums.bits.index_select(0, mover[:, 0]).gather(1, others)
    after = rest | bit
    before = after - bit
    own = sums.bits.T.index_select(0, mover[:, 0]).gather(1, others)
    own = torch.cat([mover << sums.size, own], 1).cumsum_(1)
    losses = (sums.look_up(before) - sums.look_up(after)).cumsum_(1)
    logits = pad(losses, (1, 0)).add_(sums.look_up(own))

    new = pick(logits.mul_(betas[:, None]).softmax(1), noise)
    moved = torch.where(places < new, pad(before, (0, 1)), pad(after, (1, 0)))
    return moved.scatter_(1, new, own.gather(1, new)), new
