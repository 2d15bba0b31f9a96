import random

import numpy as np
import pandas as pd
import pytest
import torch
from examples import beliefs, largest_gap, learn, learn_bdeu, lopsided, parity_trap, reference_case
from oracle import Tables

import pyro_bnstruct as bns
from pyro_bnstruct import HeatedMCMC
from pyro_bnstruct.infer.mcmc.sampler import Sampler

ALL_MOVES = {"edge": 0.6, "rev": 0.1, "mbr": 0.1, "block": 0.2}
unchecked = pytest.mark.filterwarnings("ignore::pyro_bnstruct.ConvergenceWarning")


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    "name", ["sachs_200", "sachs_interventional", "child_1000", "insurance16_5000"]
)
def test_defaults_meet_the_exact_references(shared, name, seed):
    frame, options, reference = reference_case(shared, name)
    found = learn(frame, seed=seed, **options)
    assert found.converged and "exact, independent" not in repr(found)
    assert largest_gap(found.edge_probs(), reference) < 0.04


def test_the_tuned_ladder_meets_the_reference_that_traps_unheated_chains(shared, monkeypatch):
    monkeypatch.setattr("pyro_bnstruct.infer.mcmc.warmup._LEAST_CONTENDERS", 1)
    frame, options, reference = reference_case(shared, "insurance16_5000")
    found = learn(frame, method=HeatedMCMC(max_sweeps=8000), **options)
    assert len(found.diagnostics.temperatures) > 4
    assert largest_gap(found.edge_probs(), reference) < 0.04


def test_additive_asia_meets_the_exact_reference(shared):
    frame, options, reference = reference_case(shared, "asia_5000")
    found = learn(frame, families=dict.fromkeys(frame, "binomial"), **options)
    assert largest_gap(found.edge_probs(), reference) < 0.04


@pytest.mark.parametrize("start", ["random", "hill_climb"])
def test_unheated_chains_that_are_trapped_say_so(shared, start):
    frame, options, _ = reference_case(shared, "insurance16_5000")
    with pytest.warns(bns.ConvergenceWarning, match="R-hat|random starts"):
        learn(frame, method=HeatedMCMC(temperatures=1, start=start, max_sweeps=600), **options)


def test_a_dense_table_finishes_with_exact_draws_that_extend_and_save(tmp_path, device):
    rng = np.random.default_rng(0)
    slopes = np.triu(rng.uniform(0.4, 1, (10, 10)) * (rng.random((10, 10)) < 0.6), 1)
    frame = pd.DataFrame(rng.normal(size=(1000, 10)) @ np.linalg.inv(np.eye(10) - slopes))
    frame = frame.rename(columns=str)
    found, exact = (learn(frame, method=method, device=device) for method in ("mcmc", "exact"))
    assert found.converged and "exact, independent draws" in repr(found)
    assert largest_gap(found.edge_probs(), exact.edge_probs()) < 0.04
    assert found.diagnostics.r_hat.max(axis=None) < 1.05
    longer = bns.extend(found, draws=8000, progress=False)
    assert longer.dags[: len(found.dags)] == list(found.dags) != longer.dags[-len(found.dags) :]
    found.save(tmp_path / "dense.bns")
    assert bns.load(tmp_path / "dense.bns").notes == found.notes


def test_many_rows_of_copies_converge():
    rng = np.random.default_rng(0)
    codes = rng.integers(3, size=(30, 25_000))
    for node in range(2, 30):
        first, second = codes[rng.choice(node, 2, replace=False)]
        pick = rng.random(25_000)
        codes[node] = np.select([pick < 0.35, pick < 0.7], [first, second], codes[node])
    found = learn(pd.DataFrame(codes.T).rename(columns=str), max_parents=3)
    assert found.converged and len(found.consensus().edges) == 56


def test_a_long_warm_up_leaves_room_for_draws(monkeypatch):
    monkeypatch.setattr("pyro_bnstruct.infer.mcmc.driver.default_sweep_cap", lambda nodes: 300)
    assert learn(lopsided()[0], method=HeatedMCMC(warmup=300)).converged


@pytest.mark.parametrize(
    "method",
    [
        HeatedMCMC(),
        HeatedMCMC(moves=ALL_MOVES, temperatures=3, heating=0.5, ladders=64, precision=0.008),
        HeatedMCMC(moves={"edge": 0.9, "rev": 0.05, "mbr": 0.05}),
        HeatedMCMC(temperatures=[1, 0.5], runs=2, thin=2),
        HeatedMCMC(start="hill_climb"),
        HeatedMCMC(start=bns.DAG.from_modelstring("[D][B|D][A|B:D][C|A]")),
    ],
    ids=["default", "all moves", "no block", "two runs", "hill climb", "own start"],
)
def test_every_configuration_meets_enumeration(method, device):
    frame, targets = lopsided()
    opinion, rules = beliefs(list(frame)), {"required": [("A", "C")], "max_parents": 2}
    prior = bns.EdgePrior(opinion, 2)
    found = learn_bdeu(frame, targets=targets, prior=prior, method=method, device=device, **rules)
    expected = Tables(frame, targets).edge_probs(prior=(opinion, 2), **rules)
    assert largest_gap(found.edge_probs(), expected) < 0.04
    assert found.scores[-1] == pytest.approx(
        bns.score(found.dags[-1], frame, "bdeu", targets=targets)
    )


def test_defaults_meet_exact_inference_on_sachs(sachs_rows, device):
    found, exact = (learn(sachs_rows, method=m, device=device) for m in ("mcmc", "exact"))
    assert largest_gap(found.edge_probs(), exact.edge_probs()) < 0.04


def test_defaults_meet_exact_inference_when_many_rows_make_deep_modes():
    frame, chains = bns.datasets.sachs().simulate(50_000, seed=0), HeatedMCMC(max_sweeps=8000)
    found, exact = (learn(frame, max_parents=3, method=m) for m in (chains, "exact"))
    assert largest_gap(found.edge_probs(), exact.edge_probs()) < 0.04


def test_heat_frees_single_edge_moves_from_a_trap_that_unheated_ones_report():
    frame, moves = parity_trap(), {"edge": 1}
    with pytest.warns(bns.ConvergenceWarning, match="R-hat"):
        cold = learn_bdeu(frame, method=HeatedMCMC(moves=moves, temperatures=1, max_sweeps=300))
    assert not cold.converged and "NOT CONVERGED" in repr(cold)
    heated = learn_bdeu(frame, method=HeatedMCMC(moves=moves, precision=0.02))
    assert len(heated.diagnostics.temperatures) > 2 and heated.diagnostics.round_trips.min() > 0
    assert largest_gap(heated.edge_probs(), Tables(frame).edge_probs()) < 0.08


def test_chains_that_share_a_start_do_not_vouch_for_its_mode():
    start = bns.DAG.from_modelstring("[A][B][C|A:B][D|A]")
    method = HeatedMCMC(moves={"edge": 1}, temperatures=1, start=start, max_sweeps=300)
    with pytest.warns(bns.ConvergenceWarning, match="random starts found modes"):
        learn_bdeu(parity_trap(), method=method)


def test_standard_errors_match_the_spread_between_seeds(sachs_rows):
    scores = bns.local_scores(sachs_rows, max_parents=2, progress=False)
    exact = learn(sachs_rows, score=scores, method="exact").edge_probs().to_numpy()
    common, errors = np.abs(exact - 0.5) < 0.4, []
    for seed in range(6):
        found = learn(sachs_rows, score=scores, method=HeatedMCMC(tolerance=0), seed=seed)
        errors += [((found.edge_probs() - exact) / found.diagnostics.se).to_numpy()[common]]
    assert 0.7 < np.sqrt(np.mean(np.square(errors))) < 1.4


@unchecked
def test_the_result_keeps_what_was_asked_for(capsys):
    method = HeatedMCMC(
        moves=ALL_MOVES, temperatures=3, heating=0.5, ladders=4, draws=202, thin=3, warmup=20
    )
    found = learn(lopsided()[0], method=HeatedMCMC(**{**vars(method), "record_steps": True}))
    record, (run,) = found.diagnostics, found.learned.inference.runs
    assert len(found.dags) == len(found.scores) == 202
    assert (run.warmup_sweeps, run.sweeps) == (20, 51 * 3)
    assert record.temperatures.tolist() == pytest.approx([1, 1 / 1.5, 1 / 2])
    assert record.score_trace(ladder=1)[1.0].tolist() == found.scores[1::4].tolist()
    assert len(record.swap_rates) == 2 and len(record.round_trips) == 4
    by_move = record.steps.groupby("move").mean().T
    assert largest_gap(by_move, record.acceptance.loc[0]) < 1e-12
    found.summary()
    printed = capsys.readouterr().out
    for word in ("median", "autocorrelation", "R-hat", "effective", "Swap", "round trips", "mbr"):
        assert word in printed


@unchecked
def test_an_extended_run_equals_an_uninterrupted_one(sachs_rows):
    def run(draws):
        return learn(sachs_rows, method=HeatedMCMC(temperatures=[1, 0.5], ladders=8, draws=draws))

    short = run(160)
    extended = bns.extend(short, draws=240, progress=False)
    assert extended.dags == run(400).dags
    assert len(short.dags) == 160
    assert bns.extend(short, draws=240, progress=False).dags == extended.dags


def test_extending_reaches_a_finer_precision(sachs_posterior):
    finer = bns.extend(sachs_posterior, precision=0.004, progress=False)
    assert finer.converged and finer.diagnostics.se.max(axis=None) <= 0.004


def test_a_time_limit_ends_the_run_unconverged(sachs_rows):
    with pytest.warns(bns.ConvergenceWarning, match="time limit"):
        found = learn(sachs_rows, method=HeatedMCMC(time_limit=0.05, precision=1e-5))
    assert not found.converged and len(found.dags) > 0


@pytest.mark.parametrize("sweeps", [1, 30, 65])
def test_an_interrupted_run_returns_its_draws_and_can_go_on(sachs_rows, monkeypatch, sweeps):
    sweep, left = Sampler.sweep, iter(range(sweeps, -(10**6), -1))

    def interrupted(self):
        if next(left) == 0:
            raise KeyboardInterrupt
        sweep(self)

    monkeypatch.setattr(Sampler, "sweep", interrupted)
    with pytest.warns(bns.ConvergenceWarning, match="interrupt"):
        found = learn(sachs_rows, max_parents=3)
    assert not found.converged and found.diagnostics.interrupted and len(found.dags) > 0
    found.summary()
    assert bns.extend(found, progress=False).converged


def test_the_callers_data_and_random_state_are_untouched():
    def state():
        return torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()

    (frame, targets), before = lopsided(), state()
    for method in ("mcmc", "exact", bns.Bootstrap(replicates=10)):
        found = learn(frame, targets=targets, method=method, seed=None)
    found.simulate(5, given={"D": 1})
    found.query("D", do={"A": 1})
    bns.rank_interventions(found, 5, simulations=8, progress=False)
    assert state() == before and torch.get_default_dtype() == torch.float32
    assert frame.equals(lopsided()[0]) and targets.equals(lopsided()[1])


def test_progress_is_shown_unless_switched_off(capsys):
    learn(lopsided()[0])
    assert capsys.readouterr().err == ""
    learn(lopsided()[0], progress=True)
    assert "Sampling" in capsys.readouterr().err


@pytest.mark.parametrize("method", ["mcmc", "exact", bns.Bootstrap(replicates=10)])
@pytest.mark.parametrize("columns", [{"A": [0, 1, 1]}, {"A": [0], "B": ["x"]}])
def test_the_smallest_tables_work(columns, method):
    found = learn(pd.DataFrame(columns), method=method)
    assert found.converged and found.consensus().edges == ()
    assert found.query("A")["mean"].sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"moves": {"rev": 1, "mbr": 1}}, "'block' or 'edge'"),
        ({"moves": {"flip": 1}}, "Valid moves"),
        ({"moves": {"edge": -1}}, "weight of 'edge'"),
        ({"temperatures": [1, 2]}, "start at 1 and fall"),
        ({"temperatures": 4}, "needs a heating"),
        ({"draws": 0}, "draws"),
        ({"draws": 10**10}, "too many to store"),
        ({"start": "best"}, "hill_climb"),
        ({"start": bns.DAG("ABCD", [("B", "A")])}, "start breaks a constraint"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        learn(lopsided()[0], forbidden=[("B", "A")], method=HeatedMCMC(**options))
