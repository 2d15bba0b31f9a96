"""Soft interventions and conditions, in questions and as candidates."""

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch
from examples import drugs, learn, pair, rank
from pyro import poutine

import pyro_bnstruct as bns


@pytest.fixture(scope="module")
def posterior():
    return learn(drugs(2000), conditions="drug", method="exact")


@pytest.mark.parametrize(
    ("do", "condition", "mean", "variance"),
    [
        ({}, None, 0, 3),
        ({}, "on b", 2, 3),
        ({}, "on c", -2, 3),
        ({"b": 1.0}, "on c", -1, 1),
        ({"b": bns.Shift(1)}, None, 1, 3),
        ({"b": bns.Scale(0.5)}, "on b", 1, 1.5),
        ({"b": dist.Normal(1.0, 0.5)}, None, 1, 1.25),
        ({"b": dist.Gamma(2.0, 2.0)}, "on b", 1, 1.5),
    ],
    ids=str,
)
def test_every_route_gives_the_closed_form(posterior, do, condition, mean, variance):
    asked = {"do": do, "condition": condition, "seed": 0}
    assert posterior.query("c", **asked).iloc[0, 0] == pytest.approx(mean, abs=0.1)
    model = posterior.compile(posterior.consensus(), condition=condition)
    with pyro.poutine.seed(rng_seed=0):
        trace = poutine.trace(model.intervened(do)).get_trace(10_000)
    for c in (posterior.simulate(10_000, **asked)["c"], trace.nodes["c"]["value"]):
        assert float(c.mean()) == pytest.approx(mean, abs=0.15)
        assert float(c.var()) == pytest.approx(variance, rel=0.1)


def test_a_shifted_variable_keeps_its_causes_and_a_drawn_one_does_not(posterior):
    moved = posterior.simulate(3000, do={"b": bns.Shift(1)}, seed=0)
    drawn = posterior.simulate(3000, do={"b": dist.Normal(1.0, 1.4)}, seed=0)
    assert moved["a"].corr(moved["b"]) == pytest.approx(0.5**0.5, abs=0.05)
    assert abs(drawn["a"].corr(drawn["b"])) < 0.06
    effect = posterior.effect("c", do={"a": bns.Shift(1)}, seed=0)
    assert effect.mean == pytest.approx(1, abs=0.07) and effect.prob_no_path < 0.01


def test_a_distribution_over_labels_mixes_their_answers():
    found = learn(pair(), required=[("X", "Y")], method="exact")
    low, high = (found.query("Y", do={"X": x}, seed=0)["mean"] for x in (0, 1))
    mixed = found.query("Y", do={"X": dist.Categorical(torch.tensor([0.2, 0.8]))}, seed=0)
    assert mixed["mean"].tolist() == pytest.approx((0.2 * low + 0.8 * high).tolist(), abs=0.005)


def test_bad_actions_are_named(posterior):
    with pytest.raises(ValueError, match="'on d'"):
        posterior.query("c", condition="on d")
    with pytest.raises(ValueError, match="'on d'"):
        rank(posterior, 5, candidates=[bns.Condition("on d")])
    with pytest.raises(ValueError, match="takes a finite number"):
        posterior.query("c", do={"b": bns.Shift("up")})
    labels = learn(pair(50).map("s{}".format), method="exact")
    with pytest.raises(ValueError, match="no numbers in order"):
        labels.query("Y", do={"X": bns.Shift(1)})
    with pytest.raises(ValueError, match="Use a Categorical"):
        labels.query("Y", do={"X": dist.Normal(0.0, 1.0)})


@pytest.fixture(scope="module")
def observed():
    frame = drugs(300)
    return learn(frame.loc[frame["drug"] == "none", ["a", "b"]], method="exact")


def test_a_large_shift_settles_an_even_bet_and_none_does_not(observed):
    gains = [rank(observed, 100, candidates=[{"a": bns.Shift(by)}])["gain"][0] for by in (0, 2)]
    assert gains == pytest.approx([0, np.log(2)], abs=0.02)


def test_the_loop_learns_from_a_shift(observed):
    def perform(do, rows):
        frame = drugs(rows, seed=1)[["a", "b"]][:rows]
        return frame + do["a"].by

    candidates = [{"a": bns.Shift(2)}]
    history = bns.run_experiments(
        observed, perform, 100, rounds=3, candidates=candidates, seed=0, progress=False
    )
    assert history.stopped == "gain" and history.posterior.prob([("a", "b")]) > 0.95


def test_default_settings_are_round(observed):
    settings = [value for do in rank(observed, 5)["do"] for value in do.values()]
    assert len(settings) == 4 and all(value == round(value, 1) for value in settings)


def test_the_gain_about_a_slope_is_that_of_least_squares():
    """Precisions add, in proportion to the squares of the cause about its mean."""
    frame = drugs(100)[["a", "b"]][:100]
    found = learn(frame, required=[("a", "b")], families={"b": "gaussian"}, method="exact")
    effect = found.effect("b", do={"a": 1}, versus={"a": 0}, seed=0)
    ranked = rank(found, 100, candidates=[{"b": 0}, {"a": dist.Normal(0.0, 1.5)}], effect=effect)
    expected = np.log(1 + 1.5**2 / frame["a"].var()) / 2
    assert ranked["gain"].tolist() == pytest.approx([expected, 0], abs=0.06)


def test_best_interventions_order_the_actions_and_share_ties(posterior):
    candidates = [{}, {"a": 1}, {"b": 1}, bns.Condition("on b"), bns.Condition("on c")]
    table = bns.best_interventions(posterior, "c", candidates=candidates, seed=0)
    assert table["mean"].tolist() == pytest.approx([2, 1, 1, 0, -2], abs=0.1)
    assert table["do"][0] == bns.Condition("on b") and table["prob_best"][0] == 1
    lowest = bns.best_interventions(posterior, "c", lowest=True, candidates=candidates, seed=0)
    assert lowest["do"][0] == bns.Condition("on c")
    tied = bns.best_interventions(posterior, "a", candidates=[{"c": 0}, {"c": 1}], seed=0)
    assert tied["prob_best"].tolist() == pytest.approx([0.5, 0.5], abs=0.02)


def test_the_chance_of_being_best_follows_the_direction(observed):
    table = bns.best_interventions(observed, "b", candidates=[{"a": 1}, {}], seed=0)
    assert table["prob_best"].tolist() == pytest.approx([0.75, 0.25], abs=0.04)


def test_the_plot_of_shifts_keeps_labels_as_text():
    frame = drugs(50).replace({"on b": r"$\frac$"})
    ax = bns.plots.shifts(learn(frame, conditions="drug", method="exact"))
    ax.figure.canvas.draw()
    assert [label.get_text() for label in ax.get_yticklabels()] == ["none", r"$\frac$", "on c"]


def test_a_pile_at_a_detection_limit_is_kept():
    values = np.maximum(1.5, np.random.default_rng(0).lognormal(1.3, 1, 800))
    drawn = learn(pd.DataFrame({"x": values}), method="exact").simulate(4000, seed=0)["x"]
    assert drawn.min() == 1.5
    assert (drawn == 1.5).mean() == pytest.approx((values == 1.5).mean(), abs=0.03)
