import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pyro
import pytest
import torch
from examples import largest_gap, lopsided
from oracle import Tables
from pyro.infer import MCMC

import pyro_bnstruct as bns


def run(kernel, samples, **options):
    mcmc = MCMC(kernel, num_samples=samples, warmup_steps=5, disable_progbar=True, **options)
    mcmc.run()
    return mcmc


def test_pyros_mcmc_samples_the_posterior(device):
    frame, targets = lopsided()
    kernel = bns.DAGKernel(
        frame, targets=targets, shifts=False, score="bdeu", seed=0, device=device
    )
    samples = run(kernel, 2000).get_samples()
    assert samples["graph"].shape == (2000, 4, 4)
    assert largest_gap(kernel.edge_probs(samples), Tables(frame, targets).edge_probs()) < 0.045
    assert (
        kernel.dags(samples)[3].to_adjacency().to_numpy().tolist() == samples["graph"][3].tolist()
    )


def test_runs_follow_pyros_seed():
    kernel, draws = bns.DAGKernel(lopsided()[0]), []
    with torch.random.fork_rng():
        for seed in (1, 1, 2):
            torch.manual_seed(seed)
            draws.append(run(kernel, 60).get_samples()["graph"])
    assert torch.equal(draws[0], draws[1]) and not torch.equal(draws[0], draws[2])


@pytest.mark.filterwarnings("ignore:num_chains")
def test_sequential_chains_differ(monkeypatch):
    monkeypatch.setattr(pyro.infer.mcmc.api.mp, "cpu_count", lambda: 1)
    mcmc = run(bns.DAGKernel(lopsided()[0], seed=0), 60, num_chains=2)
    first, second = mcmc.get_samples(group_by_chain=True)["graph"]
    assert not torch.equal(first, second)


def seeded_graphs():
    before = torch.get_rng_state()
    kernel = bns.DAGKernel(lopsided()[0], seed=0)
    kernel.setup(0)
    assert torch.equal(before, torch.get_rng_state())
    return [kernel.sample({})["graph"].tolist() for _ in range(10)]


def test_a_seed_fixes_the_draws_in_a_worker_process_too():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(seeded_graphs).result() == seeded_graphs()


@pytest.mark.filterwarnings("ignore:num_chains")
def test_parallel_chains_equal_sequential_ones(monkeypatch):
    def graphs(cores):
        monkeypatch.setattr(pyro.infer.mcmc.api.mp, "cpu_count", lambda: cores)
        mcmc = run(bns.DAGKernel(lopsided()[0], seed=0), 60, num_chains=2, mp_context="spawn")
        return mcmc.get_samples(group_by_chain=True)["graph"]

    assert torch.equal(graphs(3), graphs(1))


def test_a_short_run_warns():
    with pytest.warns(bns.ConvergenceWarning):
        run(bns.DAGKernel(lopsided()[0], seed=0, method=bns.HeatedMCMC(ladders=4)), 10)
