"""The ladder of orders, against enumeration of all orders and graphs on four nodes."""

from dataclasses import replace
from functools import cache
from itertools import permutations

import numpy as np
import pytest
import torch
from oracle import all_dags, fit_p_value
from test_moves import CHAINS, FALSE_ALARM, RULES, Experiment

from pyro_bnstruct.infer.mcmc.generator import Generator
from pyro_bnstruct.infer.mcmc.moves.base import Proposal
from pyro_bnstruct.infer.mcmc.orders import relocate
from pyro_bnstruct.infer.mcmc.orders.sorting import RandomSort, sorted_places
from pyro_bnstruct.infer.mcmc.orders.sums import OrderSums
from pyro_bnstruct.infer.mcmc.state import State

PLACES = np.array(list(permutations(range(4))))
BETAS = np.array([1.0, 0.4, 0.1])
ALL = [[1, 2, 3], [0, 2, 3], [0, 1, 3], [0, 1, 2]]
SOME = [[1, 2, 3], [0, 2, 3], [0, 1, 4], [1, 2, 4]]


def stay(generator, chains, heated, tuning):
    return Proposal(None, chains.rows, None)


def sort_chance(graph, places):
    """The chance of an order, if each ready node is taken by one more than its descendants."""
    rates = (np.linalg.matrix_power(graph + np.eye(4), 3) > 0).sum(1)
    chance, left = 1.0, np.ones(4, bool)
    for node in places.argsort():
        ready = left & ~graph[left].any(0)
        chance, left[node] = chance * ready[node] * rates[node] / rates[ready].sum(), False
    return chance


@cache
def sort_chances():
    return np.array([[sort_chance(graph, places) for graph in all_dags(4)] for places in PLACES])


class WithOrders(Experiment):
    """Graphs move only with their orders. Every level starts from exact draws of the two."""

    def __init__(self, rules="free", candidates=ALL, device="cpu", betas=BETAS):
        super().__init__(stay, [1.0], rules, device)
        graphs, rng, chances = np.array(all_dags(4)), np.random.default_rng(1), sort_chances()
        allowed = np.array([[u in own for own in candidates] for u in range(4)])
        fitting = self.exact[0] * (chances > 0) * ~(graphs & ~allowed).any((1, 2))
        totals = fitting.sum(1, keepdims=True).clip(min=1e-300)
        joint = [chances * self.exact[0]]
        joint += [(totals * chances) ** beta * fitting / totals for beta in betas[1:]]
        joint = [own / own.sum() for own in joint]
        self.exact, self.exact_orders = ([own.sum(axis) for own in joint] for axis in (0, 1))
        pairs = np.stack([rng.choice(own.size, CHAINS, p=own.ravel()) for own in joint], 1)
        rows = torch.stack([self.table.heaviest_subsets(torch.tensor(g)) for g in graphs])
        self.sums = OrderSums(self.table, torch.tensor(candidates, device=device))
        orders = self.sums.coded(torch.tensor(PLACES, device=device))[pairs // len(graphs)]
        self.start = rows[pairs % len(graphs)]
        self.state = State.at(self.table, self.start, orders if len(betas) > 1 else None)
        self.tuning = replace(self.tuning, betas=betas, order_sums=self.sums)

    def run(self):
        return super().run(self.tuning.steps_per_sweep)

    def order_p_value(self):
        places = self.sums.places(self.state.orders)[self.state.ladders.slots].cpu().numpy()
        counts = (places[:, :, None] == PLACES).all(3).sum(0)
        return min(map(fit_p_value, counts, self.exact_orders))


@pytest.mark.parametrize("candidates", [ALL, SOME], ids=["all", "some candidates"])
@pytest.mark.parametrize("rules", RULES)
def test_graphs_and_orders_keep_their_distributions(rules, candidates, loops):
    experiment = WithOrders(rules, candidates, loops).run()
    assert min(experiment.p_value(), experiment.order_p_value()) > FALSE_ALARM


def test_orders_keep_the_posterior_without_heat(loops):
    assert WithOrders(device=loops, betas=BETAS[:1]).run().p_value() > FALSE_ALARM


def test_relocating_without_the_chance_of_the_sort_fails(monkeypatch):
    monkeypatch.setattr(relocate.compiled, "loops", None)
    monkeypatch.setattr(RandomSort, "log_prob", lambda self, places: torch.zeros(len(places)))
    assert WithOrders(betas=BETAS[:1]).run().p_value() < 1e-12


def test_relocating_at_the_wrong_temperature_fails(monkeypatch):
    def too_cold(generator, orders, graphs, sums, betas, turns):
        return relocate.relocate(generator, orders, graphs, sums, 1.5 * betas, turns)

    monkeypatch.setattr("pyro_bnstruct.infer.mcmc.orders.step.relocate", too_cold)
    assert WithOrders().run().order_p_value() < 1e-12


def test_a_random_sort_draws_each_order_of_a_graph_as_often_as_it_says():
    table, graph = WithOrders().table, np.zeros((4, 4), bool)
    graph[[0, 1, 1], [2, 2, 3]] = True
    rows = table.heaviest_subsets(torch.tensor(graph))
    valid = PLACES[~(graph & (PLACES[:, :, None] > PLACES[:, None])).any((1, 2))]
    said = RandomSort(table, rows.expand(len(valid), -1)).log_prob(torch.tensor(valid)).exp()
    drawn = sorted_places(table, rows.expand(CHAINS, -1), Generator(0, 0, table.device))
    counts = (drawn.numpy()[:, None] == valid).all(2).sum(0)
    assert said.tolist() == pytest.approx([sort_chance(graph, places) for places in valid])
    assert counts.sum() == CHAINS and fit_p_value(counts, said.numpy()) > FALSE_ALARM
