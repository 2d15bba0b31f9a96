"""Chains that start from the exact distribution must still follow it after any move."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from examples import beliefs, lopsided
from oracle import Tables, all_dags, fit_p_value, graph_counts

import pyro_bnstruct as bns
from pyro_bnstruct.data.dataset import Dataset
from pyro_bnstruct.infer.mcmc import target
from pyro_bnstruct.infer.mcmc.chains import Chains, spread_by_generation, spread_by_squaring
from pyro_bnstruct.infer.mcmc.ladder import Ladders
from pyro_bnstruct.infer.mcmc.moves import MOVES
from pyro_bnstruct.infer.mcmc.sampler import Sampler
from pyro_bnstruct.infer.settings import Settings

CHAINS, STEPS, FALSE_ALARM = 20_000, 12, 1e-4
RULES = {
    "free": {},
    "constrained": {"required": [("A", "C")], "forbidden": [("D", "B")], "max_parents": 2},
}


class Experiment:
    """A sampler whose chains at each inverse temperature are exact draws."""

    def __init__(self, move, betas, rules="free", device="cpu"):
        frame, targets = lopsided()
        opinion, data = beliefs(list(frame)), Dataset.from_frame(frame, targets)
        settings = Settings.checked(
            data, score="bdeu", prior=bns.EdgePrior(opinion, 2), device=device, **RULES[rules]
        )
        problem = settings.problem(data)
        self.table = problem.table(problem.constraints, tolerance=0)
        oracle, rng = Tables(frame, targets), np.random.default_rng(0)
        self.exact = [oracle.posterior(beta, prior=(opinion, 2), **RULES[rules]) for beta in betas]
        rows = torch.stack([self.table.heaviest_subsets(torch.tensor(g)) for g in all_dags(4)])
        self.start = rows[np.stack([rng.choice(543, CHAINS, p=p) for p in self.exact], 1)]
        self.sampler = Sampler(self.table, {move: 1}, seed=0)
        self.sampler.place(self.start, np.array(betas))

    def run(self):
        for _ in range(STEPS):
            self.sampler.step()
        return self

    def p_value(self):
        graphs = self.sampler.graphs()
        assert (graphs != self.start).any(2).double().mean() > 0.1, "the chains hardly moved"
        parents = self.table.parents[graphs].cpu().numpy()
        matrices = (parents[..., None] == np.arange(4)).any(3).transpose(1, 0, 3, 2)
        return min(map(fit_p_value, map(graph_counts, matrices), self.exact))


def test_the_oracle_knows_all_four_node_dags():
    assert len(all_dags(4)) == 543


@pytest.mark.parametrize("beta", [1.0, 0.3])
@pytest.mark.parametrize("rules", RULES)
@pytest.mark.parametrize("move", MOVES)
def test_each_move_keeps_the_heated_posterior(move, rules, beta, device):
    assert Experiment(move, [beta], rules, device).run().p_value() > FALSE_ALARM


@pytest.mark.parametrize("move", ["rev", "mbr"])
def test_a_move_without_its_hastings_term_fails(move, monkeypatch):
    def careless(*args, proper=MOVES[move]):
        proposal = proper(*args)
        term = proposal.log_hastings
        return replace(proposal, log_hastings=term.masked_fill(term.isfinite(), 0))

    monkeypatch.setitem(MOVES, move, careless)
    assert Experiment(move, [0.3], "constrained").run().p_value() < 1e-12


@pytest.mark.parametrize("move", MOVES)
def test_each_move_keeps_every_level_of_a_ladder(move, device):
    assert Experiment(move, [1.0, 0.5, 0.2], "constrained", device).run().p_value() > FALSE_ALARM


@pytest.mark.parametrize("sign", [1, -1])
def test_the_swap_alone_keeps_every_level_and_its_reverse_does_not(sign, monkeypatch, device):
    experiment, proper = Experiment("edge", [1.0, 0.5, 0.2], "constrained", device), Ladders.swapped
    still = torch.zeros(3 * CHAINS, dtype=torch.bool, device=device)
    monkeypatch.setattr(Sampler, "_explore", lambda self, name: still)
    monkeypatch.setattr(Ladders, "swapped", lambda self, w, *rest: proper(self, sign * w, *rest))
    assert (experiment.run().p_value() > FALSE_ALARM) == (sign == 1)


def test_the_block_move_with_short_menus_keeps_the_posterior(monkeypatch):
    monkeypatch.setattr("pyro_bnstruct.infer.mcmc.scan._SHORTEST_MENU", 3)
    experiment = Experiment("block", [0.3])
    sampler, table = experiment.sampler, experiment.table
    sampler.scan = sampler.scan.shortened(table, torch.zeros_like(table.sizes))
    assert max(sampler.scan.full_rates) < 0.5
    assert experiment.run().p_value() > FALSE_ALARM


def test_the_block_move_keeps_the_posterior_when_weights_fall_into_bands(monkeypatch):
    monkeypatch.setattr(target, "_BAND_NATS", 3.0)
    experiment = Experiment("block", [1.0, 0.3])
    assert min(len(menu.offsets) for menu in experiment.sampler.scan.full_menus) > 1
    assert experiment.run().p_value() > FALSE_ALARM


@pytest.mark.parametrize("size", [2, 3])
def test_a_block_smaller_than_the_graph_keeps_the_posterior(size, monkeypatch):
    monkeypatch.setitem(MOVES["block"].__globals__, "BLOCK_SIZE", size)
    assert Experiment("block", [0.3]).run().p_value() > FALSE_ALARM


def test_both_ways_of_finding_descendants_agree():
    experiment = Experiment("block", [0.1])
    parents = Chains.at(experiment.table, experiment.start[:500, 0]).parents
    codes = torch.tensor([1, 0, 2, 4, 0], dtype=torch.uint8).repeat(500, 1)
    codes[:, 2:] *= (parents[:, :, 2:] == 4).all(0)
    codes[:, 0] *= (parents[:, :, 0] == 4).all(0)
    expected = spread_by_generation(parents, codes)
    assert (expected != codes).any()
    assert torch.equal(spread_by_squaring(parents, codes), expected)
