"""One pure step. Warm-up, sampling and the Pyro kernel all take it."""

from __future__ import annotations

from dataclasses import replace

from .generator import Generator
from .moves.base import accept
from .moves.jump import jump
from .orders.step import order_step
from .state import Info, State
from .target import Target
from .tuning import JUMP, ORDER, Tuning


def step(generator: Generator, state: State, target: Target, tuning: Tuning) -> tuple[State, Info]:
    """Make one move in every chain, and then propose swaps of temperature among those moved."""
    move = tuning.next_step(generator)
    if own_step := target.own_steps.get(move):
        state, changed = own_step(generator, state, tuning)
        return state, Info(move, changed[:, None])
    if move == ORDER:
        return order_step(generator, state, tuning)
    if state.orders is None:
        return _graph_step(generator, state, target, tuning, move)
    cold, info = _graph_step(generator, state.cold, target, tuning, move)
    return state.with_cold(cold), info


def _graph_step(
    generator: Generator, state: State, target: Target, tuning: Tuning, move: str
) -> tuple[State, Info]:
    chains, ladders, heated = state.chains, state.ladders, target.heated(state, tuning)
    propose = jump if move == JUMP else tuning.moves[move][0]
    chains, changed = accept(generator, chains, heated, propose(generator, chains, heated, tuning))
    if len(chains) == ladders.count:
        return replace(state, chains=chains), Info(move, changed[:, None])
    log_weights = target.table.log_weights.take(chains.rows).sum(1)
    noise = generator.uniform(ladders.count, len(tuning.betas) - 1)
    swapped, chance, returned = ladders.swapped(tuning.device_betas, log_weights, noise)
    return State(chains, swapped), Info(move, changed.take(ladders.slots), chance, returned)
