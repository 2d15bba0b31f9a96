"""`effort` multiplies the work, and a result names what too little of it made approximate."""

import inspect

import numpy as np
import pandas as pd
import pytest
from examples import dense, largest_gap, learn, lopsided, rank

import pyro_bnstruct as bns

QUESTIONS = ["query", "effect", "row_effects", "simulate", "predict", "counterfactual", "log_prob"]
CALLS = [
    *(getattr(bns.GraphPosterior, name) for name in [*QUESTIONS, "distribution", "check"]),
    *(bns.learn, bns.update, bns.extend, bns.GraphPosterior.sensitivity),
    *(bns.rank_interventions, bns.choose_batch, bns.best_interventions),
]


@pytest.fixture(scope="module")
def unsure():
    """Many graphs fit its few rows."""
    return learn(dense(6, rows=40), method="exact")


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call.__name__)
def test_every_call_that_spends_work_takes_an_effort(call):
    assert "effort" in inspect.signature(call).parameters


@pytest.mark.parametrize("effort", [0, -1, np.inf, "high", True])
def test_an_effort_is_a_positive_number(effort, unsure):
    with pytest.raises(ValueError, match="effort must be a finite number above 0"):
        learn(lopsided()[0], effort=effort)
    with pytest.raises(ValueError, match="effort must be a finite number above 0"):
        unsure.query("0", effort=effort)


def test_a_run_gives_up_in_proportion_to_its_effort_and_goes_on_with_more():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 21))).rename(columns=str)
    model = {"score": "bge", "max_parents": 1}
    with pytest.warns(bns.ConvergenceWarning, match="raise `effort`"):
        short, again, longer = (learn(frame, effort=e, **model) for e in (0.002, 0.002, 0.004))
    work = [found.result.checkpoint.runs[0].sweeps for found in (short, longer)]
    assert short.dags == again.dags and work[1] == pytest.approx(2 * work[0], rel=0.2)
    assert bns.extend(short, effort=1, progress=False).converged


@pytest.mark.filterwarnings("ignore::pyro_bnstruct.ConvergenceWarning")
def test_more_effort_scores_more_parent_sets():
    frame, method = dense(12, rows=300), bns.Exact(draws=200)
    low, usual = (learn(frame, score="bge", method=method, effort=e) for e in (0.002, 1))
    assert max(low.max_parents.values()) < max(usual.max_parents.values()) == 11
    assert "raise `effort`" in low.diagnostics.doubts[0] and usual.converged


def test_an_update_and_a_file_keep_the_effort(tmp_path):
    frame = lopsided()[0]
    learn(frame, method="exact", effort=3).save(tmp_path / "posterior.bns")
    loaded = bns.load(tmp_path / "posterior.bns")
    updated = (bns.update(loaded, frame, effort=e, progress=False) for e in (None, 0.5))
    assert [posterior.settings.effort for posterior in updated] == [3, 0.5]


@pytest.mark.filterwarnings("ignore:So many mechanisms")
def test_a_query_says_what_it_approximated_until_it_has_enough_effort():
    posterior = learn(lopsided(15)[0], method=bns.Exact(draws=2000))
    question = {"node": "D", "do": {"A": 1}, "seed": 0}
    full = posterior.query(**question)
    rough = posterior.query(**question, effort=0.001)
    assert full.attrs["approximations"] == [] and 0 < largest_gap(rough, full) < 0.25
    assert "graphs were fitted" in rough.attrs["approximations"][0]
    assert all(note.endswith("More `effort` would help.") for note in rough.attrs["approximations"])
    # What an earlier question has fitted changes no answer.
    fresh = learn(lopsided(15)[0], method=bns.Exact(draws=2000))
    assert fresh.query(**question, effort=0.001).equals(rough)


def test_an_effect_prints_what_it_approximated(unsure):
    question = {"node": "5", "do": {"2": 1}, "versus": {"2": 0}, "seed": 0}
    rough, full = (unsure.effect(**question, effort=effort) for effort in (0.1, 3))
    assert "shared at most 2 flexible regressions" in str(rough) and not full.approximations
    assert rough.mean == pytest.approx(full.mean, abs=(full.upper - full.lower) / 10)


@pytest.mark.filterwarnings("ignore::pyro_bnstruct.ConvergenceWarning")
def test_the_other_questions_name_their_approximations_too(sachs_posterior, sachs_rows):
    posterior, little = sachs_posterior, {"effort": 1e-3, "seed": 0}
    tables = [
        posterior.predict(sachs_rows, "Erk", **little),
        posterior.counterfactual(sachs_rows, "Erk", do={"Mek": "LOW"}, **little),
        posterior.log_prob(sachs_rows, **little),
        posterior.check(**little),
        rank(posterior, 20, candidates=["Mek"], **little),
        bns.best_interventions(posterior, "Erk", state="LOW", candidates=["Mek"], **little),
    ]
    for table in tables:
        assert isinstance(table, pd.DataFrame | pd.Series) and table.attrs["approximations"]
    assert posterior.distribution(2, effort=1e-3).approximations
    assert not posterior.distribution(2).approximations
