"""Queries, effects, simulation and design on additive models."""

import numpy as np
import pandas as pd
import pytest
from examples import MIXED_FAMILIES, gaussian_chain, largest_gap, learn, long, mixed, only, rank
from regimes import simulate
from scipy import stats

import pyro_bnstruct as bns

CHAIN = bns.DAG.from_modelstring("[A][B|A][C|B]")


@pytest.fixture(scope="module")
def clinic():
    dag = bns.DAG.from_modelstring("[ward][age|ward][sick|age][visits|sick]")
    return learn(mixed(8000), families=MIXED_FAMILIES, **only(dag))


def test_mcmc_meets_exact_inference_on_mixed_data(device):
    options = {"families": MIXED_FAMILIES, "device": device}
    found, exact = (learn(mixed(80), method=m, **options) for m in ("mcmc", "exact"))
    assert largest_gap(found.edge_probs(), exact.edge_probs()) < 0.04


def test_a_numbers_interval_is_that_of_least_squares():
    frame = gaussian_chain(200)
    found = learn(frame, targets="set", **only(CHAIN))
    fit, spread = stats.linregress(frame["B"], frame["C"]), stats.t.ppf(0.95, 198)
    answer = found.query("C", do={"B": 0}, seed=0).loc["C"]
    expected = fit.intercept + np.array([0, -spread, spread]) * fit.intercept_stderr
    assert answer.tolist() == pytest.approx(expected, abs=0.2 * fit.intercept_stderr)


@pytest.mark.long
def test_effects_cover_the_truth_at_about_their_stated_rate():
    covered = []
    for seed in range(60):
        frame = pd.concat([gaussian_chain(60, 2 * seed), gaussian_chain(40, 2 * seed + 1, "B")])
        found = learn(frame, targets="set", method=bns.Exact(draws=500))
        effect = found.effect("C", do={"A": 11}, versus={"A": 10}, level=0.8, seed=seed)
        covered.append(effect.lower < 0.8 * -1.5 < effect.upper)
    assert stats.binomtest(sum(covered), 60, 0.8).pvalue > 0.005


def test_queries_follow_the_true_model(clinic):
    sick = 1 / (1 + np.exp(-1))
    answer = clinic.query("sick", do={"age": 56}, seed=0)
    assert answer.loc["yes", "mean"] == pytest.approx(sick, abs=0.02)
    visits = (1 - sick) * np.exp(0.5) + sick * np.exp(1.5)
    assert clinic.query("visits", do={"age": 56}, seed=0).iloc[0, 0] == pytest.approx(
        visits, abs=0.1
    )
    wards = stats.norm.pdf(45, [40, 50, 60], 8)
    answer = clinic.query("ward", given={"age": 45}, seed=0)["mean"]
    assert answer.tolist() == pytest.approx(wards / wards.sum(), abs=0.02)
    assert clinic.effect("age", do={"sick": "yes"}, versus={"sick": "no"}, seed=0).prob_no_path == 1


def test_simulated_rows_are_in_the_users_units_and_agree_with_the_query(clinic):
    rows = clinic.simulate(20_000, do={"ward": "west"}, given={"visits": 1}, seed=0)
    assert rows.dtypes.map(str).tolist() == ["category", "float64", "category", "int64"]
    answer = clinic.query("age", do={"ward": "west"}, given={"visits": 1}, seed=0)
    assert rows["age"].mean() == pytest.approx(answer.iloc[0, 0], abs=0.7)
    assert (clinic.simulate(3, do={"age": 33.5}, seed=0)["age"] == 33.5).all()


def test_evidence_that_few_draws_reach_gets_a_warning(clinic):
    with pytest.warns(bns.ConvergenceWarning) as caught:
        clinic.query("ward", given={"age": 900}, seed=0)
    assert any("few draws count" in str(warning.message) for warning in caught)


def test_separation_predicts_what_the_data_show():
    frame = mixed(200).assign(twin=lambda rows: rows["sick"])[["sick", "twin", "age"]]
    model = bns.compile_model(bns.DAG(frame, [("sick", "twin")]), frame)
    assert model.query("twin", do={"sick": "yes"}, seed=0).loc["yes", "mean"] > 0.98


def test_information_gain_picks_the_middle_of_a_chain():
    found = learn(gaussian_chain(500), targets="set")
    table = rank(found, 30)
    assert list(table["do"][0]) == ["B"] and len(table) == 7
    assert table["gain"][0] == pytest.approx(np.log(3), abs=0.25)
    assert rank(found, 30, candidates=[{"B": 12.5}])["do"][0] == {"B": 12.5}


@pytest.mark.parametrize("score", ["mlik", *long(None)])
def test_information_gain_on_mixed_data_agrees_with_refitting(score):
    found = learn(mixed(100)[["age", "sick"]], score=score, method="exact")
    for do in ({"sick": "yes"}, {"age": 70.0}):
        quick = rank(found, 3, candidates=[do]).iloc[0]
        slow = rank(found, 3, candidates=[do], criterion="refit", simulations=150).iloc[0]
        assert abs(quick.gain - slow.gain) < 3 * np.hypot(quick.se, slow.se) < slow.gain


@pytest.mark.parametrize("score", [None, "bge"])
def test_observing_more_is_not_promised_to_orient_what_the_score_ties(score):
    rng = np.random.default_rng(0)
    x = rng.exponential(size=500)
    frame = pd.DataFrame({"x": x, "y": x + rng.uniform(size=500)})
    gains = rank(learn(frame, score=score, method="exact"), 100, candidates=[{"x": 2}, {}])["gain"]
    assert gains.tolist() == pytest.approx([np.log(2), 0], abs=0.01)


@pytest.mark.parametrize("score", [None, *long("evidence", "bic")])
def test_gains_on_every_kind_of_column_are_the_same_on_any_device(score, device):
    frame = simulate("mixed", 2, rows=150, nodes=4, edges=3)[0]
    frame["spent"] = frame["v0"].rank().where(frame.index % 2 == 0, 0) / 7
    targets = pd.DataFrame({"v1": frame.index < 30})
    options = {"score": score, "targets": targets, "max_parents": 2, "method": "exact"}
    here, there = (learn(frame, device=own, **options) for own in ("cpu", device))
    assert largest_gap(here.edge_probs(), there.edge_probs()) < 1e-4
    first, second = (
        rank(found, 10, candidates=[{}], simulations=300, seed=seed).iloc[0]
        for seed, found in enumerate((here, there))
    )
    assert abs(first.gain - second.gain) < 4 * np.hypot(first.se, second.se) < first.gain


def test_an_update_equals_learning_from_all_rows():
    old, new = gaussian_chain(30), gaussian_chain(20, 1, "B")
    updated = bns.update(learn(old, targets="set", method="exact"), new, progress=False)
    together = learn(pd.concat([old, new]), targets="set", method="exact")
    assert updated.edge_probs().equals(together.edge_probs())


@pytest.mark.parametrize("do", [{"visits": -1}, {"visits": 0.5}, {"age": "old"}, {"age": np.inf}])
def test_a_value_outside_the_family_cannot_be_set(clinic, do):
    with pytest.raises(ValueError, match="variable takes"):
        clinic.query("sick", do=do)


def test_means_of_counts_stay_near_the_data_under_unseen_states_and_skew():
    rng = np.random.default_rng(0)
    group, skewed = rng.integers(2, size=300), rng.negative_binomial(1, 0.1, 300)
    unseen = {"a": pd.Categorical(group, [0, 1, 2]), "b": rng.poisson(2 + 4 * group)}
    stacked = {"a": skewed, "b": rng.poisson(1 + skewed / 2)}
    stacked["u"] = np.log1p(skewed) + 0.3 * rng.normal(size=300)
    for columns, counts in [(unseen, "b"), (stacked, "ab")]:
        found = learn(pd.DataFrame(columns), families=dict.fromkeys(counts, "poisson"))
        mean = found.query("b", seed=0).loc["b", "mean"]
        assert mean == pytest.approx(columns["b"].mean(), rel=0.3)


def test_a_count_that_was_always_set_can_be_set_again_and_warns_when_left_alone():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"dose": rng.poisson(3, 300), "z": rng.normal(size=300), "set": "dose"})
    frame["y"] = frame["dose"] / 2 + rng.normal(size=300)
    found = learn(frame, targets="set", families={"dose": "poisson"})
    assert found.query("y", do={"dose": 4}, seed=0).loc["y", "mean"] == pytest.approx(2, abs=0.2)
    with pytest.warns(bns.ConvergenceWarning, match="extrapolation"):
        found.query("y", seed=0)
    assert rank(found, 20, simulations=200)["se"].max() < 0.2


@pytest.mark.filterwarnings("ignore::pyro_bnstruct.ExtrapolationWarning")
def test_a_candidate_far_outside_the_data_is_refused():
    rng = np.random.default_rng(0)
    dose = rng.normal(size=80)
    frame = pd.DataFrame({"dose": dose, "count": rng.poisson(np.exp(1 + dose / 5))})
    found = learn(frame, families={"count": "poisson"}, method="exact")
    with pytest.raises(ValueError, match="too far outside the data"):
        rank(found, 20, candidates=[{"dose": 1e5}], simulations=100)
