"""A Gibbs step on the place of one node in an order, with all parent sets summed out."""

from __future__ import annotations

import torch
from torch.nn.functional import pad

from ....seeds import pick
from .. import compiled
from ..compiled import orders as in_c
from ..generator import Generator
from .sums import OrderSums


def relocate(
    generator: Generator, orders: torch.Tensor, sums: OrderSums, betas: torch.Tensor, turns: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """Let each chain take out a random node and draw a new place for it, `turns` times.

    `betas` has each chain's inverse temperature.

    Returns:
        The new orders, and the share of the turns that changed each.
    """
    loop = in_c.relocate_each if compiled.serves(orders.device) else relocate_each
    orders, changes = loop(orders, sums, betas, generator.uniform(turns, 2, len(orders), 1))
    return orders, changes / turns


def relocate_each(
    orders: torch.Tensor, sums: OrderSums, betas: torch.Tensor, noise: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Make the relocations in torch, and count those that changed each order.

    `noise` is [turns, 2, chains, 1], with one number to choose the node and one for its place.
    """
    changes = torch.zeros_like(betas)
    for own in noise:
        orders, changed = _relocate_one(orders, sums, betas, own)
        changes += changed
    return orders, changes


def _relocate_one(
    orders: torch.Tensor, sums: OrderSums, betas: torch.Tensor, noise: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    nodes = orders.shape[1]
    places, old = torch.arange(nodes, device=orders.device), (noise[0] * nodes).long()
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

    new = pick(logits.mul_(betas[:, None]).softmax(1), noise[1])
    moved = torch.where(places < new, pad(before, (0, 1)), pad(after, (1, 0)))
    return moved.scatter_(1, new, own.gather(1, new)), (new != old)[:, 0]
