"""One pure step. Warm-up, sampling and the Pyro kernel all take it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import torch

from .generator import Generator
from .moves.base import accept
from .moves.jump import jump
from .orders.exchange import exchange
from .orders.relocate import relocate
from .state import State
from .target import Target
from .tuning import EXCHANGE, JUMP, ORDER, Tuning


@dataclass(frozen=True)
class Info:
    """A record of what one step did.

    `changed` is [ladders, levels that it moved]. After a swap, `swap_chance` is
    [ladders, levels - 1], and `returned` marks the ladders that completed a round trip.
    """

    move: str
    changed: torch.Tensor
    swap_chance: torch.Tensor | None = None
    returned: torch.Tensor | None = None


def step(generator: Generator, state: State, target: Target, tuning: Tuning) -> tuple[State, Info]:
    """Make one move in every chain, and then propose swaps of temperature among those moved."""
    move = tuning.next_step(generator)
    if own_step := target.own_steps.get(move):
        state, changed = own_step(generator, state, tuning)
        return state, Info(move, changed[:, None])
    chains, ladders, orders = state.chains, state.ladders, state.orders
    if move == ORDER:
        assert orders is not None and tuning.order_sums is not None
        betas = tuning.device_betas.take(ladders.levels)
        turns = tuning.relocations_per_step
        orders, changed = relocate(generator, orders, tuning.order_sums, betas, turns)
        log_weights = tuning.order_sums.look_up(orders).sum(1)
    elif move == EXCHANGE:
        assert orders is not None and tuning.order_sums is not None
        cold = ladders.slots[:, 0]
        chains, traded, changed = exchange(generator, chains, orders[cold], tuning.order_sums)
        return State(chains, ladders, orders.index_copy(0, cold, traded)), Info(
            move, changed[:, None]
        )
    else:
        heated = target.heated(state, tuning)
        propose = jump if move == JUMP else tuning.moves[move][0]
        proposal = propose(generator, chains, heated, tuning)
        chains, changed = accept(generator, chains, heated, proposal)
        if len(chains) == ladders.count:
            return replace(state, chains=chains), Info(move, changed[:, None])
        log_weights = target.table.log_weights.take(chains.rows).sum(1)
    noise = generator.uniform(ladders.count, len(tuning.betas) - 1)
    swapped, chance, returned = ladders.swapped(tuning.device_betas, log_weights, noise)
    return State(chains, swapped, orders), Info(move, changed.take(ladders.slots), chance, returned)
