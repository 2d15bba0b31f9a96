"""Chains that start from the exact distribution must still follow it after any step."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from examples import beliefs, lopsided
from oracle import Tables, all_dags, fit_p_value, graph_counts

import pyro_bnstruct as bns
from pyro_bnstruct.data.dataset import Dataset
from pyro_bnstruct.graph.paths import inherited, inherited_by_squaring
from pyro_bnstruct.infer.mcmc import heated as weights
from pyro_bnstruct.infer.mcmc.adaptation import first_tuning
from pyro_bnstruct.infer.mcmc.chains import Chains
from pyro_bnstruct.infer.mcmc.generator import Generator
from pyro_bnstruct.infer.mcmc.jumps import jumps_between
from pyro_bnstruct.infer.mcmc.ladder import Ladders
from pyro_bnstruct.infer.mcmc.moves import MOVES
from pyro_bnstruct.infer.mcmc.moves.base import Proposal
from pyro_bnstruct.infer.mcmc.moves.jump import jump
from pyro_bnstruct.infer.mcmc.moves.own import OwnMove
from pyro_bnstruct.infer.mcmc.shortlists import Shortlists
from pyro_bnstruct.infer.mcmc.state import State
from pyro_bnstruct.infer.mcmc.step import step
from pyro_bnstruct.infer.mcmc.target import Target
from pyro_bnstruct.infer.settings import Settings

CHAINS, STEPS, FALSE_ALARM = 20_000, 12, 1e-4
RULES = {
    "free": {},
    "constrained": {"required": [("A", "C")], "forbidden": [("D", "B")], "max_parents": 2},
}


class Experiment:
    """A state whose chains at each inverse temperature are exact draws."""

    def __init__(self, move, betas, rules="free", device="cpu"):
        frame, targets = lopsided()
        opinion, data = beliefs(list(frame)), Dataset.from_frame(frame, targets)
        settings = Settings.checked(
            data,
            shifts=False,
            score="bdeu",
            prior=bns.EdgePrior(opinion, 2),
            device=device,
            **RULES[rules],
        )
        problem = settings.problem(data)
        self.table = table = problem.table(problem.constraints, tolerance=0)
        oracle, rng = Tables(frame, targets), np.random.default_rng(0)
        self.exact = [oracle.posterior(beta, prior=(opinion, 2), **RULES[rules]) for beta in betas]
        rows = torch.stack([table.heaviest_subsets(torch.tensor(g)) for g in all_dags(4)])
        self.start = rows[np.stack([rng.choice(543, CHAINS, p=p) for p in self.exact], 1)]
        self.state, self.target = State.at(table, self.start), Target.of(table)
        moves = {m: MOVES[m] for m in move.split("+")} if isinstance(move, str) else {"other": move}
        mix = {name: (own, 1 / len(moves)) for name, own in moves.items()}
        self.tuning = replace(first_tuning(table, mix), betas=np.array(betas))

    def with_short_lists(self):
        chances = torch.rand(len(self.table.scores), generator=torch.Generator().manual_seed(0))
        shortlists = Shortlists.of(self.table, chances.to(self.table.device) ** 4, length=2)
        self.tuning = replace(self.tuning, shortlists=shortlists)
        return self

    def run(self, steps=STEPS):
        generator = Generator(0, 0, self.table.device)
        for _ in range(steps):
            self.state, _ = step(generator, self.state, self.target, self.tuning)
        return self

    def p_value(self):
        graphs = self.state.graphs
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
def test_a_move_without_its_hastings_term_fails(move):
    def careless(*args):
        proposal = MOVES[move](*args)
        term = proposal.log_hastings
        return replace(proposal, log_hastings=term.masked_fill(term.isfinite(), 0))

    assert Experiment(careless, [0.3], "constrained").run().p_value() < 1e-12


@pytest.mark.parametrize("move", [*MOVES, "edge+rev"])
def test_each_move_keeps_every_level_of_a_ladder(move, device):
    assert Experiment(move, [1.0, 0.5, 0.2], "constrained", device).run().p_value() > FALSE_ALARM


@pytest.mark.parametrize("sign", [1, -1])
def test_the_swap_alone_keeps_every_level_and_its_reverse_does_not(sign, monkeypatch, device):
    def stay(generator, chains, heated, tuning):
        return Proposal(None, chains.rows, None)

    experiment, proper = Experiment(stay, [1.0, 0.5, 0.2], "constrained", device), Ladders.swapped
    monkeypatch.setattr(Ladders, "swapped", lambda self, b, w, u: proper(self, b, sign * w, u))
    assert (experiment.run().p_value() > FALSE_ALARM) == (sign == 1)


@pytest.mark.parametrize("boosted", [True, False])
def test_short_lists_keep_the_posterior_but_not_without_their_boosts(boosted, loops):
    experiment = Experiment("block", [0.6, 0.3], "free", loops).with_short_lists()
    if not boosted:
        experiment.tuning.shortlists.boosts.sign_()
    assert (experiment.run(6).p_value() > FALSE_ALARM) == boosted


def test_the_block_move_keeps_the_posterior_when_weights_fall_into_bands(monkeypatch, loops):
    monkeypatch.setattr(weights, "BAND_NATS", 3.0)
    experiment = Experiment("block", [1.0, 0.3], "free", loops).with_short_lists()
    assert experiment.target.banded.band_counts.min() > 1
    assert experiment.run(6).p_value() > FALSE_ALARM


@pytest.mark.parametrize("size", [2, 3, 4])
def test_a_block_of_any_size_keeps_the_posterior(size, monkeypatch, loops):
    monkeypatch.setitem(MOVES["block"].__globals__, "BLOCK_SIZE", size)
    assert Experiment("block", [0.3], "constrained", loops).run(6).p_value() > FALSE_ALARM


@pytest.mark.parametrize("corrected", [True, False])
def test_a_move_of_ones_own_keeps_the_posterior_if_its_ratio_is_right(corrected, device):
    def redraw_one_cell(generator, graphs, log_weight):
        """Set a random cell, loops included, with chance 0.2."""
        noise = torch.rand(2, len(graphs), generator=generator, device=graphs.device)
        cell, new = (16 * noise[0]).long()[:, None], (noise[1] < 0.2)[:, None]
        old = graphs.flatten(1).gather(1, cell)
        log_ratio = np.log(4) * (new.double() - old.double())[:, 0]
        return graphs.flatten(1).scatter(1, cell, new).view_as(graphs), corrected * log_ratio

    experiment = Experiment(OwnMove(redraw_one_cell), [0.3], "constrained", device)
    assert (experiment.run().p_value() > FALSE_ALARM) == corrected


def test_the_log_weight_given_to_ones_own_move_makes_a_gibbs_step():
    def gibbs_on_one_edge(generator, graphs, log_weight):
        other = graphs.clone()
        other[:, 0, 1] ^= True
        gain = log_weight(other) - log_weight(graphs)
        flips = torch.rand(len(graphs), generator=generator) < gain.sigmoid()
        return other.where(flips[:, None, None], graphs), -gain.where(flips, 0)

    assert Experiment(OwnMove(gibbs_on_one_edge), [0.3]).run(2).p_value() > FALSE_ALARM


@pytest.mark.parametrize("corrected", [True, False])
def test_jumps_keep_the_posterior_but_not_without_their_hastings_term(corrected, device):
    def move(*args):
        proposal = jump(*args)
        term = proposal.log_hastings
        return replace(proposal, log_hastings=term.where(corrected | ~term.isfinite(), 0))

    experiment, jumps = Experiment(move, [1.0, 0.3], "free", device), None
    for graphs in experiment.start[:120, 1].split(20):
        jumps = jumps_between(experiment.table, graphs, torch.ones(4, dtype=torch.bool), jumps)
    experiment.tuning = replace(experiment.tuning, jumps=jumps)
    assert (experiment.run(6).p_value() > FALSE_ALARM) == corrected


def test_a_step_is_pure():
    experiment = Experiment("block", [1.0, 0.5]).with_short_lists()
    before, rows = experiment.state, experiment.state.chains.rows.clone()
    first = experiment.run(2).state
    experiment.state = before
    assert torch.equal(before.chains.rows, rows)
    assert torch.equal(experiment.run(2).state.graphs, first.graphs)


def test_both_ways_of_finding_descendants_agree():
    experiment = Experiment("block", [0.1])
    parents = Chains(experiment.table, experiment.start[:500, 0]).parents
    codes = torch.tensor([1, 0, 2, 4, 0], dtype=torch.uint8).repeat(500, 1)
    codes[:, 2:] *= (parents[:, :, 2:] == 4).all(0)
    codes[:, 0] *= (parents[:, :, 0] == 4).all(0)
    expected = inherited(parents, codes)
    assert (expected != codes).any()
    assert torch.equal(inherited_by_squaring(parents, codes), expected)
