"""Forecasts, effects by horizon and unrolled models meet the closed forms of a linear system."""

import pickle

import numpy as np
import pandas as pd
import pyro
import pytest
import torch
from examples import learn, river
from pyro import poutine
from pyro.infer import Predictive

import pyro_bnstruct as bns

STEP = np.array([[0.7, 0.5], [0, 0.6]])
POWERS = np.stack([np.linalg.matrix_power(STEP, power) for power in range(7)])
DAYS, PUSH = 6000, {"do": {"rain": bns.Shift(1.0)}, "seed": 0}


@pytest.fixture(scope="module")
def posterior():
    return learn(river(DAYS), time="day", method="exact")


def by_step(table, column="mean"):
    return table[column].unstack()[["rain", "flow"]].to_numpy()


def test_a_forecast_has_the_mean_and_the_variance_of_the_linear_system(posterior):
    table, last = posterior.forecast(5, seed=0), river(DAYS).iloc[-1][["rain", "flow"]].to_numpy()
    assert table.index.names == ["step", "variable"] and [*table] == ["mean", "lower", "upper"]
    np.testing.assert_allclose(by_step(table), last @ POWERS[1:6], atol=0.15)
    widths = 2 * 1.645 * (POWERS[:5] ** 2).sum(1).cumsum(0) ** 0.5
    np.testing.assert_allclose(by_step(table, "upper") - by_step(table, "lower"), widths, rtol=0.07)


def test_a_forecast_goes_on_from_any_history_and_under_any_plan(posterior):
    history = pd.DataFrame({"rain": [0.0, 2.0], "flow": [0.0, 1.0]})
    found = by_step(posterior.forecast(3, history=history, seed=0))
    np.testing.assert_allclose(found, [2, 1] @ POWERS[1:4], atol=0.12)
    once = by_step(posterior.forecast(3, history=history, do={"rain": [None, 3.0]}, seed=0))
    np.testing.assert_allclose(once[:, 0], [1.4, 3, 2.1], atol=0.12)
    np.testing.assert_allclose(once[:, 1], [1.6, 1.66, 0.5 * 3 + 0.6 * 1.66], atol=0.12)
    always = posterior.forecast(30, do={"rain": 2.0}, seed=0)
    assert (by_step(always, "lower")[:, 0] == 2).all()
    assert always.loc[(30, "flow"), "mean"] == pytest.approx(0.5 * 2 / (1 - 0.6), abs=0.2)


def test_a_last_cell_that_is_missing_is_drawn(posterior):
    history = pd.DataFrame({"rain": [3.0, np.nan], "flow": [0.0, 1.0]})
    found = posterior.forecast(1, history=history, seed=0).loc[(1, "rain")]
    assert found["mean"] == pytest.approx(0.7**2 * 3, abs=0.12)
    assert found["upper"] - found["lower"] == pytest.approx(2 * 1.645 * 1.49**0.5, rel=0.07)


def test_a_forecast_carries_on_the_trend_and_the_season():
    days = np.arange(707)
    level = 0.02 * days + 3 * (days % 7 == 2)
    frame = pd.DataFrame({"day": days, "sales": level + np.random.default_rng(0).normal(size=707)})
    posterior = learn(frame.iloc[:700], time="day", method="exact")
    np.testing.assert_allclose(posterior.forecast(7, seed=0)["mean"], level[700:], atol=0.35)
    earlier = posterior.forecast(7, history=frame.iloc[:300], seed=0)
    np.testing.assert_allclose(earlier["mean"], level[300:307], atol=0.35)
    assert posterior.predict(frame.iloc[700:], "sales")["mean"].idxmax() == 702
    with pytest.raises(ValueError, match="need their 'day', for the trend or season"):
        posterior.forecast(1, history=frame[["sales"]])


def test_a_label_is_forecast_as_its_markov_chain():
    rng, states = np.random.default_rng(0), [0]
    chain = np.array([[0.8, 0.2, 0], [0, 0.7, 0.3], [0.4, 0, 0.6]])
    for _ in range(4000):
        states.append(rng.choice(3, p=chain[states[-1]]))
    frame = pd.DataFrame({"day": range(4001), "sky": np.array(["a", "b", "c"])[states]})
    table = learn(frame, time="day", method="exact").forecast(3, seed=0)["mean"].unstack()
    expected = [np.linalg.matrix_power(chain, power)[states[-1]] for power in (1, 2, 3)]
    np.testing.assert_allclose(table[["sky=a", "sky=b", "sky=c"]], expected, atol=0.04)


def test_each_unit_of_a_panel_is_forecast_from_its_own_end():
    frame = pd.concat([river(100 + seed, seed).assign(site=f"s{seed}") for seed in range(30)])
    posterior = learn(frame.sample(frac=1, random_state=0), time="day", unit="site", method="exact")
    found = posterior.forecast(2, seed=0)["mean"].xs(1, level="step").unstack()
    last = frame.groupby("site").last()[["rain", "flow"]]
    np.testing.assert_allclose(found.loc[last.index, ["rain", "flow"]], last @ STEP, atol=0.3)
    assert posterior.compile(posterior.consensus())(3)["flow"].shape == (30, 3)
    assert posterior.simulate(2, seed=0).groupby("site")["day"].max()["s29"] == 130


def test_the_effect_by_horizon_is_the_impulse_response(posterior):
    table = posterior.effect("flow", horizon=range(6), **PUSH)
    np.testing.assert_allclose(table["mean"], POWERS[:6, 0, 1], atol=0.07)
    one = posterior.effect("flow", horizon=2, **PUSH)
    assert [one.mean, one.lower, one.upper] == table.loc[2].tolist() and one.prob_no_path == 0
    assert posterior.effect("rain", horizon=3, **PUSH).mean == pytest.approx(0.7**3, abs=0.06)
    backwards = posterior.effect("rain", do={"flow": bns.Shift(1.0)}, horizon=2, seed=0)
    assert abs(backwards.mean) < 0.05 and backwards.prob_no_path > 0.5


def test_an_effect_that_constraints_rule_out_is_zero_at_every_horizon():
    banned = [("flow", "rain"), ("flow[t-1]", "rain")]
    posterior = learn(river(200), time="day", forbidden=banned, method="exact")
    found = posterior.effect("rain", do={"flow": bns.Shift(1.0)}, horizon=3, seed=0)
    assert found.lower == found.upper == 0


def test_the_network_answers_where_experiments_interrupt_every_stretch():
    was_set = np.arange(3000) % 3 == 0
    values = np.random.default_rng(1).normal(size=1000)
    frame = river(3000, rain=dict(zip(np.flatnonzero(was_set).tolist(), values, strict=True)))
    frame["target"] = np.where(was_set, "rain", "")
    found = learn(frame, time="day", targets="target", method="exact").effect(
        "flow", horizon=4, **PUSH
    )
    assert found.estimator == "network" and found.mean == pytest.approx(POWERS[4, 0, 1], abs=0.07)
    assert found.lower < found.mean < found.upper and found.prob_no_path == 0


def test_a_query_averages_over_the_pasts_that_occurred(posterior):
    # The stationary covariance of the two solves C = STEP' C STEP + I.
    covariance = np.zeros((2, 2))
    for _ in range(200):
        covariance = STEP.T @ covariance @ STEP + np.eye(2)
    found = posterior.query("flow", given={"rain": 2.0}, seed=0).iloc[0, 0]
    assert found == pytest.approx(2 * covariance[0, 1] / covariance[0, 0], abs=0.12)


def test_rows_of_a_series_are_predicted_from_their_own_earlier_steps(posterior):
    rows = river(20, seed=1).iloc[::-1]
    found = posterior.predict(rows, "flow")["mean"].sort_index()
    expected = (rows.sort_index()[["rain", "flow"]] @ STEP[:, 1]).shift()
    np.testing.assert_allclose(found[1:], expected[1:], atol=0.2)
    assert posterior.check().index.tolist() == ["rain", "flow"]


def test_an_unrolled_model_takes_an_intervention_at_any_step(posterior):
    model = pickle.loads(pickle.dumps(posterior)).compile(posterior.consensus())
    names = set(poutine.trace(model).get_trace(2).stochastic_nodes)
    assert {
        "rain[1]",
        "rain[2]",
        "flow[1]",
        "flow[2]",
        "cpd/flow",
    } <= names and "rain[3]" not in names
    pyro.set_rng_seed(0)
    history = pd.DataFrame({"rain": [0.0], "flow": [0.0]})
    storm = poutine.do(model, data={"rain[2]": torch.tensor(4.0)})
    draws = Predictive(storm, num_samples=4000, parallel=True)(5, history)
    means = [float(draws[f"flow[{step}]"].mean()) for step in range(1, 6)]
    np.testing.assert_allclose(means, [0, 0, *(4 * POWERS[1:4, 0, 1])], atol=0.2)
    with pytest.raises(ValueError, match="no site 'rain'"):
        model.encode({"rain": 1.0})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda p: bns.rank_interventions(p, 10), "this posterior is of a series"),
        (lambda p: p.model, "compile one of"),
        (lambda p: p.forecast(0), "steps must be a whole number"),
        (lambda p: p.forecast(10**9), "steps must be a whole number"),
        (lambda p: p.forecast(1, do={"rain": [1, 2]}), "2 values for 1 steps"),
        (lambda p: p.forecast(1, history=river(5)[["rain"]]), "no value of 'flow'"),
        (lambda p: p.effect("flow", horizon=-1, **PUSH), "horizon must be a whole number"),
        (lambda p: p.compile(bns.DAG(p.nodes, [("rain", "flow[t-1]")])), "an earlier value"),
    ],
)
def test_what_a_series_cannot_answer_is_refused(posterior, call, message):
    with pytest.raises(ValueError, match=message):
        call(posterior)


def test_independent_rows_have_no_future():
    posterior = learn(river(50).drop(columns="day"), method="exact")
    for call in (
        lambda: posterior.forecast(1),
        lambda: posterior.effect("flow", horizon=1, **PUSH),
    ):
        with pytest.raises(ValueError, match="learned with `time`"):
            call()
