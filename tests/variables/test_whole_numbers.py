"""Whole numbers that were only inferred to be ordinal take any number, without rounding."""

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch
from examples import in_order, mean_under, rank
from pyro.infer import Predictive

import pyro_bnstruct as bns


def counts():
    rng = np.random.default_rng(0)
    x = np.append(rng.poisson(3, 2999), 12)
    return pd.DataFrame({"x": x, "y": 2 * x + rng.normal(size=3000)})


@pytest.fixture(scope="module")
def posterior():
    found = in_order(counts())
    assert found.dataset.variables[0].family == "ordinal"
    return found


@pytest.mark.parametrize(("action", "change"), [(bns.Shift(0.4), 0.8), (bns.Scale(1.1), 0.6)])
def test_a_small_shift_or_scaling_is_not_rounded_away(posterior, action, change):
    do, model = {"x": action}, posterior.compile(posterior.consensus(), cpds="mean")
    assert posterior.effect("y", do=do, seed=0).mean == pytest.approx(change, abs=0.02)
    assert mean_under(posterior, do) - mean_under(posterior, {}) == pytest.approx(change, abs=0.02)
    pyro.set_rng_seed(0)
    drawn = model.intervened(do)(40_000)["y"].mean()
    assert drawn - counts()["y"].mean() == pytest.approx(change, abs=0.06)
    assert rank(posterior, 20, candidates=[do, {"x": 2.5}])["gain"].notna().all()


def test_a_row_beyond_the_data_keeps_its_own_noise(posterior):
    row = pd.DataFrame({"x": [15], "y": [30.0]})
    assert posterior.counterfactual(row, "y", do={"x": 0})["mean"][0] == pytest.approx(0, abs=0.3)
    shifted = posterior.counterfactual(row, "y", do={"x": bns.Shift(-0.5)})
    assert shifted["mean"][0] == pytest.approx(29, abs=0.05)
    assert posterior.predict(row, "y")["mean"][0] == pytest.approx(30, abs=0.3)


def test_a_fraction_reaches_every_call(posterior):
    do, model = {"x": 2.5}, posterior.compile(posterior.consensus())
    rows = posterior.simulate(2000, do=do, seed=0)
    assert (rows["x"] == 2.5).all() and rows["y"].mean() == pytest.approx(5, abs=0.1)
    for program in (model.intervened(do), pyro.poutine.do(model, model.encode(do))):
        assert Predictive(program, num_samples=4)(500)["y"].mean() == pytest.approx(5, abs=0.1)
    tables = posterior.distribution(5, do=do)
    assert tables.log_prob(tables.sample()).isfinite()
    updated = bns.update(posterior, rows[:50], do=do, progress=False)
    assert updated.dataset.variables[0].family == "numeric"


@pytest.mark.parametrize("child", ["number", "table", "own"])
def test_a_degree_that_was_never_seen_lies_between_its_neighbours(child):
    def line(parents):
        slope = pyro.sample("slope", dist.Normal(0.0, 1.0))
        return dist.Normal(slope * parents["degrees"], 1.0)

    rng = np.random.default_rng(0)
    degrees = rng.choice([36, 37, 38, 39, 40, 42], 3000)
    y = degrees / 2 + rng.normal(size=3000)
    y = rng.binomial(1, np.where(degrees % 4 == 0, 0.9, 0.1)) if child == "table" else y
    options = {"table": {"score": "bdeu"}, "own": {"mechanisms": {"y": line}}}.get(child, {})
    found = in_order(pd.DataFrame({"degrees": degrees, "y": y}), **options)
    low, between, high = (mean_under(found, {"degrees": d}) for d in (40, 41, 42))
    assert abs(high - low) > 0.7 and between == pytest.approx((low + high) / 2, abs=0.02)


def test_a_distribution_draws_numbers_and_a_shifted_outcome_is_not_clipped():
    found = in_order(counts().query("1 <= x <= 5"))
    pyro.set_rng_seed(0)
    model, two = found.compile(found.consensus()), mean_under(found, {"x": 2})
    for law in (dist.Binomial(4, 0.5), dist.Uniform(1.5, 2.5), dist.Categorical(torch.eye(5)[1])):
        assert mean_under(found, {"x": law}) == pytest.approx(two, abs=0.15)
        assert abs(found.effect("y", do={"x": law}, versus={"x": 2}).mean) < 0.3
        assert model.intervened({"x": law})(4000)["y"].mean() == pytest.approx(two, abs=0.3)
        tables = found.distribution(5, do={"x": law})
        assert tables.log_prob(tables.sample()).isfinite()
    assert found.effect("x", do={"x": bns.Shift(0.7)}, seed=0).mean == pytest.approx(0.7, abs=0.01)
    with pytest.raises(ValueError, match="Unknown state 2.5"):
        found.effect("x", state=2.5, do={"y": 1})


def test_states_that_the_user_stated_stay_states():
    found = in_order(counts(), families={"x": "ordinal"})
    with pytest.raises(ValueError, match="2.5"):
        found.query("y", do={"x": 2.5})
    assert found.effect("y", do={"x": bns.Shift(0.4)}, seed=0).mean == 0
