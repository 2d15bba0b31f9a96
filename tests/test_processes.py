"""One seed gives one result, in any process and on any number of workers."""

import os
import subprocess
import sys

import joblib
import pytest
from examples import learn, long, lopsided, rank

import pyro_bnstruct as bns

PROGRAM = """
import sys, pyro_bnstruct as bns
print(sorted({"pgmpy", "matplotlib", "xarray", "sklearn"} & set(sys.modules)))
rows = bns.datasets.asia().simulate(200, seed=0).astype(str)
for method in (bns.Bootstrap(replicates=10), "mcmc"):
    found = bns.learn(rows, method=method, seed=0, progress=False)
    print(found.edge_probs().to_csv(), found.consensus(), found.simulate(5, seed=0))
print(bns.rank_interventions(found, 10, simulations=20, seed=0, progress=False))
"""


@pytest.mark.parametrize("seeds", ["01", *long("012")])
def test_the_hash_seed_changes_nothing_and_heavy_imports_wait(seeds):
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", PROGRAM],
            env={**os.environ, "PYTHONHASHSEED": seed, "OMP_NUM_THREADS": "1"},
            stdout=subprocess.PIPE,
        )
        for seed in seeds
    ]
    (output,) = {process.communicate()[0] for process in processes}
    assert output.startswith(b"[]") and b"gain" in output


def results(n_jobs):
    frame, targets = lopsided()
    climbs = learn(frame, targets=targets, method=bns.Bootstrap(replicates=10, n_jobs=n_jobs))
    runs = learn(frame, targets=targets, method=bns.HeatedMCMC(runs=2, n_jobs=n_jobs))
    options = {"candidates": ["A", {}], "simulations": 8, "n_jobs": n_jobs}
    gains = [rank(runs, 5, criterion=c, **options) for c in ("information_gain", "refit")]
    return climbs.dags[:], runs.edge_probs().to_dict(), [g["gain"].round(6).tolist() for g in gains]


@pytest.fixture(scope="module")
def in_one_process():
    return results(None)


def test_worker_processes_give_the_same_results(in_one_process):
    assert results(2) == in_one_process


def test_a_dask_cluster_gives_the_same_results(in_one_process):
    from distributed import Client, get_task_stream

    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with Client(host="127.0.0.1", **options), joblib.parallel_config(backend="dask"):
        with get_task_stream() as tasks:
            assert results(2) == in_one_process
        assert tasks.data
