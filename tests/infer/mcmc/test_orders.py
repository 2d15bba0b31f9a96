"""The ladder of orders, against enumeration of all orders and graphs on four nodes."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
import torch
from oracle import all_dags, fit_p_value
from test_moves import CHAINS, FALSE_ALARM, RULES, Experiment

from pyro_bnstruct.infer.mcmc.chains import Chains
from pyro_bnstruct.infer.mcmc.generator import Generator
from pyro_bnstruct.infer.mcmc.moves.base import Proposal
from pyro_bnstruct.infer.mcmc.orders import relocate
from pyro_bnstruct.infer.mcmc.orders.exchange import RandomSort
from pyro_bnstruct.infer.mcmc.orders.sums import OrderSums
from pyro_bnstruct.infer.mcmc.state import State

PLACES = np.array(list(permutations(range(4))))
BETAS = np.array([1.0, 0.4, 0.1])
ALL = [[1, 2, 3], [0, 2, 3], [0, 1, 3], [0, 1, 2]]
SOME = [[1, 2, 3], [0, 2, 3], [0, 1, 4], [1, 2, 4]]


def stay(generator, chains, heated, tuning):
    return Proposal(None, chains.rows, None)


class WithOrders(Experiment):
    """Graphs move only by trading with orders."""

    def __init__(self, rules="free", candidates=ALL, device="cpu"):
        super().__init__(stay, [1.0], rules, device)
        graphs, rng = np.array(all_dags(4)), np.random.default_rng(1)
        allowed = np.array([[u in own for own in candidates] for u in range(4)])
        permitted = (PLACES[:, :, None] < PLACES[:, None]) & allowed
        fits = ~(graphs[None] & ~permitted[:, None]).any((2, 3))
        weights = (fits @ self.exact[0]) ** BETAS[:, None]
        self.exact_orders = weights / weights.sum(1, keepdims=True)
        drawn = np.stack([rng.choice(24, CHAINS, p=p) for p in self.exact_orders], 1)
        self.sums = OrderSums(self.table, torch.tensor(candidates, device=device))
        orders = self.sums.coded(torch.tensor(PLACES, device=device))[drawn]
        self.state = State.at(self.table, self.start, orders)
        self.tuning = replace(self.tuning, betas=BETAS, order_sums=self.sums)

    def run(self):
        return super().run(2 * self.tuning.steps_per_sweep)

    def order_p_value(self):
        places = self.sums.places(self.state.orders)[self.state.ladders.slots].cpu().numpy()
        counts = (places[:, :, None] == PLACES).all(3).sum(0)
        return min(map(fit_p_value, counts, self.exact_orders))


@pytest.mark.parametrize("candidates", [ALL, SOME], ids=["all", "some candidates"])
@pytest.mark.parametrize("rules", RULES)
def test_graphs_and_orders_keep_their_distributions(rules, candidates, loops):
    experiment = WithOrders(rules, candidates, loops).run()
    assert min(experiment.p_value(), experiment.order_p_value()) > FALSE_ALARM


def test_trading_without_the_chance_of_the_sort_fails(monkeypatch):
    monkeypatch.setattr(RandomSort, "log_prob", lambda self, places: torch.zeros(len(places)))
    assert WithOrders().run().p_value() < 1e-12


def test_relocating_at_the_wrong_temperature_fails(monkeypatch):
    def too_cold(generator, orders, sums, betas, turns):
        return relocate.relocate(generator, orders, sums, 1.5 * betas, turns)

    monkeypatch.setattr("pyro_bnstruct.infer.mcmc.step.relocate", too_cold)
    assert WithOrders().run().order_p_value() < 1e-12


def test_a_random_sort_draws_each_order_of_a_graph_as_often_as_it_says():
    table, graph = WithOrders().table, np.zeros((4, 4), bool)
    graph[[0, 1, 1], [2, 2, 3]] = True
    rows = table.heaviest_subsets(torch.tensor(graph))
    valid = PLACES[~(graph & (PLACES[:, :, None] > PLACES[:, None])).any((1, 2))]
    said = RandomSort(Chains(table, rows.expand(len(valid), -1))).log_prob(torch.tensor(valid))
    drawn = RandomSort(Chains(table, rows.expand(CHAINS, -1))).draw(Generator(0, 0, table.device))
    counts = (drawn.numpy()[:, None] == valid).all(2).sum(0)
    assert said.exp().sum() == pytest.approx(1) and counts.sum() == CHAINS
    assert fit_p_value(counts, said.exp().numpy()) > FALSE_ALARM
