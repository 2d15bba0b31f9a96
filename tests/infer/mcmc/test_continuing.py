"""Runs that are extended, interrupted, or saved in between."""

from dataclasses import replace

import pytest
import torch
from examples import SAVED, dense, largest_gap, learn, lopsided

import pyro_bnstruct as bns
from pyro_bnstruct import HeatedMCMC
from pyro_bnstruct.infer.mcmc import run as runs

unchecked = pytest.mark.filterwarnings("ignore::pyro_bnstruct.ConvergenceWarning")


def reloaded(posterior, folder, **options):
    posterior.save(folder / "run.bns")
    return bns.load(folder / "run.bns", **options)


def all_about(posterior):
    record = posterior.diagnostics
    tables = (record.se, record.acceptance, record.swap_rates, record.round_trips)
    return posterior.dags, [table.to_csv() for table in (*tables, record.score_trace(1))]


def turn_round(generator, graphs, log_weight):
    flips = torch.rand(len(graphs), 1, 1, generator=generator) < 0.5
    return graphs.mT.where(flips, graphs), 0.0


@unchecked
@pytest.mark.parametrize(
    "options",
    [
        {"temperatures": [1, 0.5], "thin": 2, "runs": 2, "start": "hill_climb", "warmup": 30},
        {"moves": {"block": 1, "edge": 1, turn_round: 1}, "record_steps": True, "warmup": 30},
        {},
    ],
    ids=["graphs heated", "own move", "orders heated"],
)
def test_an_extended_run_equals_an_uninterrupted_one_also_from_a_file(options, tmp_path):
    def run(draws):
        return learn(
            dense(11, seed=2), score="bge", method=HeatedMCMC(ladders=16, draws=draws, **options)
        )

    short, whole = run(640), all_about(run(960))
    assert ("order" in short.diagnostics.acceptance) == (not options)
    moves = [turn_round] if "moves" in options else []
    for start in (short, reloaded(short, tmp_path, moves=moves), short):
        assert all_about(bns.extend(start, draws=320, progress=False)) == whole
    assert len(short.dags) == 640


def test_a_move_of_ones_own_is_asked_for_again(tmp_path):
    found = learn(lopsided()[0], method=HeatedMCMC(moves={"block": 1, turn_round: 1}))
    assert list(reloaded(found, tmp_path).diagnostics.acceptance) == ["block", "turn_round"]
    with pytest.raises(ValueError, match=r"'turn_round'.*load\(path, moves="):
        bns.extend(reloaded(found, tmp_path), draws=1000, progress=False)
    with pytest.raises(ValueError, match="reloaded.*turn_round"):
        reloaded(found, tmp_path, moves=[reloaded])


def test_a_run_on_a_score_of_ones_own_extends_from_a_file_without_it(tmp_path):
    found = learn(lopsided()[0], score=lambda child, parents, rows: -len(parents))
    longer = [bns.extend(p, draws=500, progress=False) for p in (found, reloaded(found, tmp_path))]
    assert longer[0].dags == longer[1].dags


def test_a_file_without_chains_extends_after_a_new_warm_up():
    loaded = bns.load(SAVED / "version_1.bns")
    finer = bns.extend(loaded, precision=0.01, progress=False)
    exact = replace(loaded.settings, method=bns.Exact()).infer(loaded.dataset).edge_probs()
    assert finer.converged and finer.diagnostics.se.max(axis=None) <= 0.01
    assert largest_gap(finer.edge_probs().to_numpy(), exact.numpy()) < 0.04
    assert len(bns.extend(loaded, draws=1000, progress=False).dags) == len(loaded.dags) + 1000


def test_extending_reaches_a_finer_precision(sachs_posterior):
    finer = bns.extend(sachs_posterior, precision=0.004, progress=False)
    assert finer.converged and finer.diagnostics.se.max(axis=None) <= 0.004


def test_a_time_limit_ends_the_run_unconverged(sachs_rows):
    with pytest.warns(bns.ConvergenceWarning, match="time limit"):
        found = learn(sachs_rows, method=HeatedMCMC(time_limit=0.05, precision=1e-5))
    assert not found.converged and len(found.dags) > 0


@pytest.mark.parametrize("sweeps", [0, 12, 45])
def test_an_interrupted_run_goes_on_as_if_it_had_not_been(
    sachs_rows, monkeypatch, sweeps, tmp_path
):
    def interrupted(run, target, sweep=runs.sweep):
        if run.sweeps == sweeps:
            raise KeyboardInterrupt
        return sweep(run, target)

    method = HeatedMCMC(ladders=100, draws=8000, precision=0.02)
    options = {"max_parents": 3, "method": method, "directions": "textbook"}
    with monkeypatch.context() as patch, pytest.warns(bns.ConvergenceWarning, match="interrupt"):
        patch.setattr(runs, "sweep", interrupted)
        found = learn(sachs_rows, **options)
    assert not found.converged and found.diagnostics.interrupted and len(found.dags) > 0
    found.summary()
    rest = bns.extend(reloaded(found, tmp_path), draws=8000 - len(found.dags), progress=False)
    assert rest.converged and rest.dags == learn(sachs_rows, **options).dags


def test_a_warm_up_that_a_limit_left_too_short_is_made_good(sachs_rows):
    with pytest.warns(bns.ConvergenceWarning):
        found = learn(sachs_rows, method=HeatedMCMC(max_sweeps=10))
    assert bns.extend(found, progress=False).converged


@pytest.mark.parametrize("options", [{"warmup": 0}, {"ladders": 2}])
def test_a_doubt_that_no_draws_can_clear_ends_the_run_early(options):
    with pytest.warns(bns.ConvergenceWarning, match="too short|too few"):
        found = learn(lopsided()[0], method=HeatedMCMC(**options))
    assert found.result.of_method.records[0].sweeps < 1000


def test_several_runs_keep_most_of_their_draws_at_an_interrupt(monkeypatch):
    def interrupted(run, target, sweep=runs.sweep):
        if len(run.draws) == 400:
            raise KeyboardInterrupt
        return sweep(run, target)

    monkeypatch.setattr(runs, "sweep", interrupted)
    with pytest.warns(bns.ConvergenceWarning, match="interrupt"):
        found = learn(lopsided()[0], method=HeatedMCMC(runs=2, ladders=8, draws=100_000))
    assert len(found.dags) > 16 * 280
