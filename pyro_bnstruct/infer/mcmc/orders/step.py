"""A sweep of relocations on every level of the ladders, with swaps of temperature between them."""

from __future__ import annotations

import math

import torch

from ..chains import Chains
from ..generator import Generator
from ..state import Info, State
from ..thresholds import SWAP_ROUNDS
from ..tuning import ORDER, Tuning
from .relocate import relocate
from .sorting import sorted_places


def order_step(generator: Generator, state: State, tuning: Tuning) -> tuple[State, Info]:
    """Sort the cold graphs afresh, since other moves change them, and then relocate and swap.

    A cold graph with a parent that is no candidate of the orders sits this step out.
    """
    sums, ladders, rows = tuning.order_sums, state.ladders, state.chains.rows
    assert sums is not None
    cold, graphs = ladders.slots[:, 0], sums.codes.take(rows)
    idle = (graphs < 0).any(1, keepdim=True)
    orders = sums.coded(sorted_places(sums.table, rows[cold], generator))
    if state.orders is not None:
        orders = state.orders.index_copy(0, cold, orders)
    first_orders, graphs = orders, graphs.where(~idle, sums.sparsest)

    rounds = 1 if state.orders is None else SWAP_ROUNDS
    turns, changes, chances, returns = math.ceil(tuning.relocations / rounds), [], [], []
    for _ in range(rounds):
        betas = tuning.device_betas.take(ladders.levels)
        orders, graphs, changed, log_weights = relocate(
            generator, orders, graphs, sums, betas, turns
        )
        changes.append(changed.masked_fill(idle[:, 0], 0).take(ladders.slots) / turns)
        # No swap takes a chain of infinite weight away from the cold level.
        log_weights = log_weights.masked_fill(idle[:, 0], math.inf)
        noise = generator.uniform(ladders.count, len(tuning.betas) - 1)
        ladders, chance, returned = ladders.swapped(tuning.device_betas, log_weights, noise)
        chances.append(chance)
        returns.append(returned)

    chains = Chains(sums.table, rows.where(idle, sums.table_rows(graphs)))
    changed = torch.stack(changes).mean(0)
    if state.orders is None:
        return State(chains, state.ladders), Info(ORDER, changed)
    swaps = torch.stack(chances).mean(0), torch.stack(returns).sum(0)
    return State(chains, ladders, first_orders.where(idle, orders)), Info(ORDER, changed, *swaps)
