"""Mechanisms have the data's conditional means, whatever the shape of its noise or its gaps."""

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
from examples import effect_of, in_order, long, mean_under, queried_effect
from scipy.special import expit

import pyro_bnstruct as bns

OUTCOMES = {
    "two humps": lambda rng, x, n: x + n / 2 + 6 * rng.binomial(1, 0.4, len(x)),
    "a tenth responds": lambda rng, x, n: n + 10 * x * rng.binomial(1, 0.1, len(x)),
    "only the spread of the logarithm": lambda rng, x, n: np.exp((0.5 + x) * n),
    "often zero": lambda rng, x, n: np.exp((0.5 + x) * n) * rng.binomial(1, 0.6, len(x)),
    "a top box": lambda rng, x, n: np.where(rng.random(len(x)) < x / 5, 6, (n + 2).clip(0, 6) // 1),
}


def coin_and(outcome, rows=3000):
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=rows)
    return pd.DataFrame({"x": x, "y": OUTCOMES[outcome](rng, x, rng.normal(size=rows))})


def compiled(frame, **options):
    """With every other column as a parent of y."""
    dag = bns.DAG(frame, [(name, "y") for name in frame if name != "y"])
    return bns.compile_model(dag, frame, **options)


@pytest.mark.parametrize("outcome", OUTCOMES)
def test_every_call_gives_the_difference_of_the_two_means(outcome):
    frame = coin_and(outcome)
    found, by_arm = in_order(frame, required=[("x", "y")]), frame.groupby("x")["y"]
    difference, error = by_arm.mean().diff()[1], np.hypot(*by_arm.sem())
    assert effect_of(found).mean == pytest.approx(difference, abs=error / 10)
    # Within two standard errors, the likelihood's own estimate stands.
    assert queried_effect(found) == pytest.approx(difference, abs=2 * error)
    model = found.compile(found.consensus())
    assert effect_of(model).mean == pytest.approx(difference, abs=2 * error)
    if "y" not in model.states:
        predicted = found.predict(pd.DataFrame({"x": [0, 1]}), "y")["mean"]
        assert predicted.diff()[1] == pytest.approx(difference, abs=2 * error)


def test_a_calibrated_mean_has_the_error_of_the_arms_average():
    frame = coin_and("only the spread of the logarithm")
    treated, answer = frame.query("x == 1")["y"], compiled(frame).query("y", do={"x": 1}, seed=0)
    assert answer.loc["y", "mean"] == pytest.approx(treated.mean(), abs=treated.sem() / 5)
    width = answer.loc["y", "upper"] - answer.loc["y", "lower"]
    assert width == pytest.approx(2 * 1.645 * treated.sem(), rel=0.15)


def test_each_unit_keeps_its_hump():
    frame = coin_and("two humps")
    found, controls = in_order(frame), frame.query("x == 0").head(50)
    assert queried_effect(found) == pytest.approx(1, abs=0.1)
    gains = found.counterfactual(controls, "y", do={"x": 1})["mean"] - controls["y"]
    assert gains.between(0.9, 1.1).all()


def test_one_amount_among_zeros_has_its_own_mean():
    model = compiled(pd.DataFrame({"y": [0.0] * 39 + [5.5]}))
    assert mean_under(model, {}) == pytest.approx(0.14, abs=0.04)


@pytest.mark.parametrize("kind", ["number", "count", "label"])
def test_a_product_of_parents_is_found_and_chance_brings_none(kind):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 3000))
    draw, mean = {
        "number": (lambda drive: drive + rng.normal(size=3000), lambda drive: drive),
        "count": (lambda drive: rng.poisson(np.exp(2 + drive)), lambda drive: np.exp(2 + drive)),
        "label": (lambda drive: rng.binomial(1, expit(2 * drive)), lambda drive: expit(2 * drive)),
    }[kind]
    model = compiled(pd.DataFrame({"a": a, "b": b, "y": draw(a * b / 2)}))
    for sign in (1, -1):
        assert mean_under(model, {"a": 1, "b": sign}) == pytest.approx(mean(sign / 2), rel=0.12)
    additive = compiled(pd.DataFrame({"a": a, "b": b, "y": draw((a + b) / 2)}))
    assert [any("*" in term for term in m.cpd("y").index) for m in (model, additive)] == [1, 0]


@pytest.mark.parametrize("labelled", [False, True])
def test_the_levels_of_a_label_are_shrunk_together(labelled):
    rng = np.random.default_rng(0)
    site, truth = np.arange(1000) % 200, 0.5 + 0.1 * rng.normal(size=200).clip(-4, 4)
    y = rng.binomial(1, truth[site]) if labelled else truth[site] + 0.5 * rng.normal(size=1000)
    frame = pd.DataFrame({"site": [f"s{i}" for i in site], "y": y})
    model = compiled(frame, families={"site": "categorical"})
    found = model.predict(frame[["site"]].head(200), "y")[1 if labelled else "mean"]
    # With the spread known, the best estimate takes a sixth of a level's own deviation.
    own = pd.Series(y).groupby(site).mean()
    best = own.mean() + (own - own.mean()) / 6
    assert np.std(found - truth) < 1.1 * np.std(best - truth) < np.std(own - truth) / 2


def test_shrunk_levels_lend_nothing_to_a_parent_that_differs_between_them():
    rng = np.random.default_rng(0)
    site, wealth = np.arange(600) % 100, rng.normal(size=100)
    x = wealth[site] + 0.3 * rng.normal(size=600)
    y = x + 3 * wealth[site] + rng.normal(size=600)
    frame = pd.DataFrame({"site": [f"s{i}" for i in site], "x": x, "y": y})
    within = frame[["x", "y"]] - frame.groupby("site").transform("mean")
    slope = np.polyfit(within["x"], within["y"], 1)[0]
    model = compiled(frame, families={"site": "categorical"})
    assert queried_effect(model) == pytest.approx(slope, abs=0.1)


@pytest.mark.parametrize("with_child", [False, *long(True)])
def test_a_count_that_is_mostly_missing_at_high_doses_keeps_its_mean(with_child):
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    y = rng.poisson(np.exp(1.5 + 0.8 * x))
    frame = pd.DataFrame({"x": x, "y": np.where(rng.random(3000) < expit(2 * x - 2), np.nan, y)})
    if with_child:
        frame["z"] = y / 5 + rng.normal(size=3000)
    assert mean_under(in_order(frame), {"x": 2}) == pytest.approx(22.2, abs=1)


@pytest.mark.parametrize("gappy", ["a", *long("y")])
@pytest.mark.parametrize("own", [False, True])
def test_gaps_do_not_dilute_a_product(gappy, own):
    def product(parents):
        slope = pyro.sample("slope", dist.Normal(0.0, 5.0))
        return dist.Normal(slope * parents["a"] * parents["b"], 1.0)

    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, 1000))
    frame = pd.DataFrame({"a": a, "b": b, "y": 2 * a * b + noise})
    frame.loc[rng.random(1000) < 0.3, gappy] = np.nan
    model = compiled(frame, mechanisms={"y": product} if own else None)
    slope = (mean_under(model, {"a": 1, "b": 1}) - mean_under(model, {"a": 1, "b": -1})) / 2
    assert slope == pytest.approx(2, abs=0.12)
