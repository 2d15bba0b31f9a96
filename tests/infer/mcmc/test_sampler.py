import io
import random
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from dependent_tables import unrelated
from examples import (
    beliefs,
    dense,
    largest_gap,
    learn,
    learn_bdeu,
    long,
    lopsided,
    parity_trap,
    reference_case,
)
from oracle import Tables

import pyro_bnstruct as bns
from pyro_bnstruct import HeatedMCMC, compiled
from pyro_bnstruct.infer.mcmc import thresholds
from pyro_bnstruct.infer.mcmc.moves import MOVES
from pyro_bnstruct.infer.mcmc.moves.base import Proposal

ALL_MOVES = {"edge": 0.6, "rev": 0.1, "mbr": 0.1, "block": 0.2}
unchecked = pytest.mark.filterwarnings("ignore::pyro_bnstruct.ConvergenceWarning")


@pytest.mark.parametrize("seed", [0, *long(1, 2, 3, 4)])
@pytest.mark.parametrize(
    "name", ["sachs_200", "sachs_interventional", "child_1000", "insurance16_5000"]
)
def test_defaults_meet_the_exact_references(shared, name, seed):
    frame, options, reference = reference_case(shared, name)
    found = learn(frame, seed=seed, **options)
    assert found.converged and largest_gap(found.edge_probs(), reference) < 0.04
    if "exact" in found.diagnostics.acceptance and seed < 2:
        chains = learn(frame, seed=seed, method=HeatedMCMC(max_sweeps=8000), **options)
        assert largest_gap(chains.edge_probs(), reference) < 0.04


@pytest.mark.long
def test_the_tuned_ladder_meets_the_reference_that_traps_unheated_chains(shared):
    frame, options, reference = reference_case(shared, "insurance16_5000")
    found = learn(frame, method=HeatedMCMC(max_sweeps=8000), **options)
    assert len(found.diagnostics.temperatures) > 4
    assert largest_gap(found.edge_probs(), reference) < 0.04


def test_additive_asia_meets_the_exact_reference(shared):
    frame, options, reference = reference_case(shared, "asia_5000")
    found = learn(frame, families=dict.fromkeys(frame, "binomial"), **options)
    assert largest_gap(found.edge_probs(), reference) < 0.04


@pytest.mark.parametrize("start", ["random", *long("hill_climb")])
def test_unheated_chains_that_are_trapped_say_so(shared, start):
    frame, options, _ = reference_case(shared, "insurance16_5000")
    with pytest.warns(bns.ConvergenceWarning, match="R-hat|random starts"):
        learn(frame, method=HeatedMCMC(temperatures=1, start=start, max_sweeps=600), **options)


def test_orders_carry_chains_between_the_modes_of_a_dense_table(loops):
    frame, method = dense(10), HeatedMCMC(max_sweeps=8000, precision=0.012)
    found, exact = (learn(frame, score="bge", method=m, device=loops) for m in (method, "exact"))
    assert found.converged and found.diagnostics.acceptance["order"].iloc[0] > 0.1
    assert largest_gap(found.edge_probs(), exact.edge_probs()) < 0.04
    with pytest.warns(bns.ConvergenceWarning, match="R-hat"):
        learn(frame, score="bge", method=HeatedMCMC(temperatures=1, max_sweeps=100))


@unchecked
def test_the_compiled_loops_draw_the_same_graphs_as_torch(monkeypatch):
    if compiled.loops is None:
        pytest.skip("the package was installed without a C compiler")
    monkeypatch.setattr(thresholds, "HEAT_AFTER", 0)
    monkeypatch.setattr(thresholds, "MIXING_R_HAT", 0)
    wide = pd.DataFrame(np.random.default_rng(0).random((60, 66)).cumsum(1)).rename(columns=str)
    method = HeatedMCMC(ladders=16, draws=80, warmup=60)
    cases = [(dense(11, seed=2), None), (wide, 1)]
    in_c = [learn(rows, score="bge", max_parents=k, method=method) for rows, k in cases]
    assert len(in_c[0].diagnostics.temperatures) > 1 and "order" in in_c[0].diagnostics.acceptance
    monkeypatch.setattr(compiled, "loops", None)
    for found, (rows, k) in zip(in_c, cases, strict=True):
        assert learn(rows, score="bge", max_parents=k, method=method).dags == found.dags


def test_chains_that_all_miss_a_mode_are_caught_on_a_small_table(monkeypatch):
    def in_one_mode(table, count, uniform):
        return table.sparsest_graph().repeat(count, 1)

    monkeypatch.setattr("pyro_bnstruct.space.table.ScoreTable.random_graphs", in_one_mode)
    monkeypatch.setitem(MOVES, "block", lambda _, chains, *rest: Proposal(None, chains.rows, None))
    with pytest.warns(bns.ConvergenceWarning, match="missed a mode"):
        learn_bdeu(parity_trap(), method=HeatedMCMC(temperatures=1))
    found = learn_bdeu(parity_trap())
    assert largest_gap(found.edge_probs(), Tables(parity_trap()).edge_probs()) < 0.04


def test_a_run_that_cannot_converge_stops_and_says_why(monkeypatch):
    monkeypatch.setattr(thresholds, "MOST_WORK_PER_NODE", 0)
    monkeypatch.setattr(thresholds, "MOST_WORK", 1.0)
    with pytest.warns(bns.ConvergenceWarning, match="R-hat.*ended by"):
        found = learn(dense(24), score="bge", max_parents=3)
    assert found.result.checkpoint.runs[0].work < 1.2


def test_a_run_that_has_nearly_converged_works_past_its_limit(monkeypatch):
    def sampled():
        frame = unrelated("independent", 0, rows=100, columns=21)
        return learn(frame, score="bge", max_parents=2, method=HeatedMCMC(precision=0.002))

    needed = sampled().result.checkpoint.runs[0].work
    monkeypatch.setattr(thresholds, "MOST_WORK_PER_NODE", 0)
    monkeypatch.setattr(thresholds, "MOST_WORK", 0.6 * needed)
    assert sampled().converged
    monkeypatch.setattr(thresholds, "OVERTIME", 1)
    with pytest.warns(bns.ConvergenceWarning, match="limit on work"):
        sampled()


def test_slow_chains_finish_with_exact_draws_that_extend_and_save(tmp_path, device, monkeypatch):
    monkeypatch.setattr(thresholds, "ALWAYS_ALLOWED", 0.1)
    frame = dense(10)
    options = {"device": device, "directions": "textbook"}
    found, exact = (learn(frame, method=method, **options) for method in ("mcmc", "exact"))
    assert found.converged and "exact, independent draws" in repr(found)
    assert largest_gap(found.edge_probs(), exact.edge_probs()) < 0.04
    assert found.diagnostics.r_hat.max(axis=None) < 1.05
    longer = bns.extend(found, draws=8000, progress=False)
    assert longer.dags[: len(found.dags)] == list(found.dags) != longer.dags[-len(found.dags) :]
    found.save(tmp_path / "dense.bns")
    loaded = bns.load(tmp_path / "dense.bns", device=device)
    assert loaded.notes == found.notes
    assert bns.extend(loaded, draws=8000, progress=False).dags == longer.dags


@pytest.mark.long
def test_many_rows_of_copies_converge():
    rng = np.random.default_rng(0)
    codes = rng.integers(3, size=(30, 25_000))
    for node in range(2, 30):
        first, second = codes[rng.choice(node, 2, replace=False)]
        pick = rng.random(25_000)
        codes[node] = np.select([pick < 0.35, pick < 0.7], [first, second], codes[node])
    found = learn(pd.DataFrame(codes.T).rename(columns=str), max_parents=3, directions="textbook")
    assert found.converged and len(found.consensus().edges) == 56


def test_a_long_warm_up_leaves_room_for_draws(monkeypatch):
    monkeypatch.setattr(thresholds, "MOST_SWEEPS", 300)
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


@pytest.mark.long
def test_standard_errors_match_the_spread_between_seeds(sachs_rows):
    scores = bns.local_scores(sachs_rows, max_parents=2, progress=False)
    exact = learn(sachs_rows, score=scores, method="exact").edge_probs().to_numpy()
    common, errors = np.abs(exact - 0.5) < 0.4, []
    for seed in range(24):
        found = learn(sachs_rows, score=scores, method=HeatedMCMC(tolerance=0), seed=seed)
        errors += [((found.edge_probs() - exact) / found.diagnostics.se).to_numpy()[common]]
    assert 0.7 < np.sqrt(np.mean(np.square(errors))) < 1.4


@unchecked
def test_the_result_keeps_what_was_asked_for(capsys):
    method = HeatedMCMC(
        moves=ALL_MOVES, temperatures=3, heating=0.5, ladders=4, draws=202, thin=3, warmup=20
    )
    assert len(learn(lopsided()[0], method=method).dags) == 202
    method = HeatedMCMC(**{**vars(method), "record_steps": True})
    found = learn(lopsided()[0], method=method, directions="textbook")
    record, (run,) = found.diagnostics, found.result.records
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


def test_the_callers_data_and_random_state_are_untouched():
    def state():
        streams = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist()
        return *streams, random.getstate(), torch.get_default_dtype()

    (frame, targets), before = lopsided(), state()
    for method in ("mcmc", "exact", bns.Bootstrap(replicates=10)):
        found = learn(frame, targets=targets, method=method, seed=None)
    found.simulate(5, given={"D": 1})
    found.query("D", do={"A": 1})
    bns.rank_interventions(found, 5, simulations=8, progress=False)
    assert state() == before
    assert frame.equals(lopsided()[0]) and targets.equals(lopsided()[1])


def test_a_terminal_sees_how_far_a_run_is_from_its_precision_and_a_log_nothing(monkeypatch):
    def printed(terminal, progress):
        monkeypatch.setattr(sys, "stderr", stream := io.StringIO())
        stream.isatty = lambda: terminal
        learn(lopsided()[0], method=HeatedMCMC(precision=0.004), progress=progress)
        return stream.getvalue()

    assert printed(terminal=False, progress=True) == printed(terminal=True, progress=False) == ""
    assert "(goal 0.004)" in printed(terminal=True, progress=True)


@pytest.mark.parametrize(
    "method", ["mcmc", HeatedMCMC(moves=ALL_MOVES), "exact", bns.Bootstrap(replicates=10)]
)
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
        ({"moves": {"block": 1, lambda *_: None: 1}}, r"must return \(graphs"),
        ({"moves": {"block": 1, lambda _, graphs, weigh: (graphs[0], 0): 1}}, "a tensor of"),
        ({"moves": {"block": 1, lambda *_: 1: 1, lambda *_: 2: 1}}, "Rename your function"),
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
