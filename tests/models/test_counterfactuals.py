"""What would have been in the same units, here and under ChiRho."""

import numpy as np
import pandas as pd
import pyro
import pytest
import torch
from chirho.counterfactual.handlers import MultiWorldCounterfactual, TwinWorldCounterfactual
from chirho.interventional.handlers import do
from chirho.observational.handlers import condition
from examples import largest_gap, learn, pair

import pyro_bnstruct as bns

LINE = bns.DAG.from_modelstring("[x][y|x]")


def line(rows=2000, outcome=lambda x, rng: 3 * x + rng.normal(size=len(x))):
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows)
    return pd.DataFrame({"x": x, "y": outcome(x, rng)})


@pytest.mark.filterwarnings("ignore::pyro_bnstruct.ExtrapolationWarning")
def test_a_unit_keeps_its_noise_even_far_in_a_tail():
    model = bns.compile_model(LINE, line(), cpds="mean")
    rows, slope = pd.DataFrame({"x": [0, 1, -1], "y": [0.5, 0, 30]}), model.cpd("y")["mean"]["x"]
    for action, x in [(2, 2), (bns.Shift(1), rows["x"] + 1)]:
        found = model.counterfactual(rows, "y", do={"x": action})
        assert largest_gap(found.T, rows["y"] + slope * (x - rows["x"])) < 1e-6
    assert largest_gap(model.counterfactual(rows, "x", do={"y": 0}).T, rows["x"]) < 1e-12


def test_a_hidden_cause_is_inferred_from_its_effect():
    model = bns.compile_model(LINE, line(50_000))
    found = model.counterfactual(pd.DataFrame({"y": [5.0]}), "y", do={"x": 0}).iloc[0]
    assert found.tolist() == pytest.approx(0.5 + 0.9**0.5 * np.array([0, -1.645, 1.645]), abs=0.05)


def test_labels_move_as_little_as_their_chances_demand():
    model = bns.compile_model(bns.DAG.from_modelstring("[X][Y|X]"), pair(), cpds="mean")
    low, high = model.cpd("Y")[1]
    rows = pd.DataFrame({"X": [0, 0, 1, 1], "Y": [0, 1, 0, 1]})
    found = model.counterfactual(rows, "Y", do={"X": 1})[1]
    assert found.tolist() == pytest.approx([(high - low) / (1 - low), 1, 0, 1], abs=1e-3)


def test_graphs_without_a_path_leave_the_unit_as_it_was():
    found = learn(line(), method="exact")
    row = found.counterfactual(pd.DataFrame({"x": [0.0], "y": [1.0]}), "y", do={"x": 1}).iloc[0]
    assert row.tolist() == pytest.approx([2.5, 1, 4], abs=0.12)


OUTCOMES = {
    "negative binomial": lambda x, rng: rng.negative_binomial(3, 3 / (3 + np.exp(2 + x / 2))),
    "log-normal": lambda x, rng: np.exp(x + rng.normal(size=len(x)) / 2),
    "Weibull": lambda x, rng: np.exp(x) * rng.weibull(1.5, len(x)),
    "skewed": lambda x, rng: x + rng.standard_t(3, len(x)),
    "fanning": lambda x, rng: 3 * x + np.exp(np.tanh(x)) * rng.normal(size=len(x)),
    "two-humped": lambda x, rng: x + rng.normal(6 * rng.integers(2, size=len(x))),
    "hurdle": lambda x, rng: (x > rng.logistic(size=len(x))) * np.exp(rng.normal(x)),
    "histogram": lambda x, rng: 8 * (x > rng.normal(size=len(x))) + rng.random(len(x)) - 4,
    "cumulative": lambda x, rng: np.digitize(x + rng.normal(size=len(x)), [-1, -0.8, 0, 0.3, 1]),
    "logistic": lambda x, rng: np.array(list("abc"))[
        (np.outer(x, [0, 2, -1]) + rng.gumbel(size=(len(x), 3))).argmax(1)
    ],
}


@pytest.mark.parametrize("kind", OUTCOMES)
def test_every_mechanism_is_consistent_and_averages_to_the_intervention(kind):
    model = bns.compile_model(LINE, line(outcome=OUTCOMES[kind]), cpds="mean")
    assert model.mechanisms["y"].startswith(kind)
    rows = model.simulate(500, do={"x": -0.5}, seed=0)
    same, moved = (model.counterfactual(rows, "y", do={"x": x}) for x in (-0.5, 0.5))
    expected = model.query("y", do={"x": 0.5}, seed=0)["mean"].to_numpy()
    if "y" in model.states:
        assert same.idxmax(axis=1).tolist() == rows["y"].tolist()
        assert largest_gap(same.max(axis=1), 1) < 1e-9
    else:
        assert largest_gap(same.T, rows["y"]) < 1e-9
        moved = moved[["mean"]]
    assert (abs(moved.mean() - expected) < 4 * moved.sem()).all()


@pytest.mark.parametrize("worlds", [TwinWorldCounterfactual, MultiWorldCounterfactual])
def test_chirhos_worlds_share_each_units_noise(worlds):
    pyro.set_rng_seed(0)
    found = learn(line(), required=[("x", "y")], method="exact")
    for model in (found.compile(LINE), found.model):
        with worlds(), do(actions={"x": lambda x: x + 1}):
            factual, twin = model(50)["y"].squeeze()
        assert (twin - factual).std() < 1e-9 < factual.std()
        assert float((twin - factual).mean()) == pytest.approx(3, abs=0.1)


def test_chirhos_condition_abducts_the_noise_of_numbers_and_labels():
    pyro.set_rng_seed(0)
    for frame, expected in [(line(), [3.0, 4.0]), (pair().set_axis(list("xy"), axis=1), [0.89, 1])]:
        model = bns.compile_model(LINE, frame)
        seen = model.encode(pd.DataFrame({"x": 0, "y": [0, 1] * 1000}))
        with (
            TwinWorldCounterfactual(),
            do(actions={"x": torch.ones_like(seen["x"])}),
            condition(data=seen),
        ):
            factual, twin = model(2000)["y"].squeeze()
        assert factual.equal(seen["y"])
        assert twin.view(-1, 2).double().mean(0).tolist() == pytest.approx(expected, abs=0.08)
