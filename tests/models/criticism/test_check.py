"""The check of the model on held-out rows, and its pictures."""

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
from examples import blanked, drugs, learn, mixed, sprinkler
from matplotlib import pyplot

import pyro_bnstruct as bns


def checked(outcome, rows=1000, **options):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, rows))
    frame = pd.DataFrame({"a": a, "b": b, "y": outcome(a, b, rng)})
    return learn(frame, tiers=[["a", "b"], "y"], method="exact", **options).check()


@pytest.mark.parametrize(
    ("outcome", "family", "words"),
    [
        (
            lambda a, b, rng: rng.negative_binomial(3, 3 / (3 + np.exp(1.5 + a / 2))),
            "poisson",
            "scatter more",
        ),
        (lambda a, b, rng: rng.poisson(5 * (rng.random(len(a)) < 0.8)), "poisson", "are 0"),
        (lambda a, b, rng: a + rng.gamma(3, size=len(a)), "gaussian", "skewed to the right"),
        (lambda a, b, rng: rng.normal(a, np.exp(b / 2)), None, "spread changes with 'b'"),
    ],
)
def test_a_misfit_is_named_with_a_remedy(outcome, family, words):
    table = checked(outcome, families=family and {"y": family})
    assert words in table.loc["y", "problem"] and (table["problem"][:2] == "").all()
    assert ("`families`" if family else "mechanism of your own") in table.loc["y", "problem"]
    assert not family or checked(outcome).loc["y", "problem"] == ""


def test_an_interaction_that_a_linear_model_lacks_is_named():
    def outcome(a, b, rng):
        return rng.normal(a + b + a * b / 2)

    assert checked(outcome).loc["y", "problem"] == ""
    linear = {"y": lambda p: dist.Normal(p["a"] + p["b"], pyro.sample("sd", dist.HalfNormal(2.0)))}
    problem = checked(outcome, mechanisms=linear).loc["y", "problem"]
    assert "an interaction" in problem and "mechanism of your own" in problem


@pytest.mark.parametrize(
    "outcome",
    [lambda a, b, rng: rng.normal(a * b), lambda a, b, rng: a * b > rng.logistic(size=len(a))],
)
def test_a_product_that_the_graph_misses_is_named_and_its_remedy_works(outcome, monkeypatch):
    assert checked(outcome).loc["y", "parents"] == ["a", "b"]
    monkeypatch.setattr("pyro_bnstruct.scores.second_look.look.product_gains", lambda *_: {})
    problem = checked(outcome).loc["y", "problem"]
    assert "an interaction" in problem and "`required`" in problem
    assert checked(outcome, required=[("a", "y"), ("b", "y")]).loc["y", "problem"] == ""


def test_its_figures_are_those_of_the_true_model():
    row = checked(lambda a, b, rng: rng.normal(2 * a), rows=4000).loc["y"]
    assert row["parents"] == ["a"] and row["rows"] == 4000
    figures = row[["gain", "coverage", "spread"]].tolist()
    assert figures == pytest.approx([np.log(5) / 2, 0.9, 1], abs=0.03)


def test_rows_are_held_out():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(6, size=(300, 3)), columns=list("abc")).astype("category")
    row = learn(frame, required=[("a", "c"), ("b", "c")], method="exact").check().loc["c"]
    assert row["gain"] < -0.2 and "make predictions worse" in row["problem"]


def test_a_forbidden_edge_shows_as_dependence():
    table = checked(lambda a, b, rng: rng.normal(a), forbidden=[("a", "y")])
    assert "still depends on 'a'" in table.loc["y", "problem"]


@pytest.mark.long
def test_it_is_silent_on_well_specified_tables():
    problems = []
    for seed in range(5):
        tables = [(mixed(600, seed), {}), (sprinkler(800, seed), {})]
        tables += [(drugs(200, seed), {"conditions": "drug"})]
        tables += [(bns.datasets.asia().simulate(1000, seed=seed), {})]
        for frame, options in tables:
            problems += learn(frame, method="exact", **options).check()["problem"].tolist()
    assert np.mean([bool(problem) for problem in problems]) <= 0.05


def test_gaps_constants_and_few_rows_are_no_problem():
    table = learn(blanked(mixed(300), 0.05).assign(one=1.5)).check()
    assert (table["problem"] == "").all() and table.loc["one", "rows"] == 0
    assert 200 < table.loc["age", "rows"] < 300
    assert learn(mixed(12), method="exact").check()["gain"].isna().all()


def test_the_pictures_show_the_data_and_the_query():
    frame = mixed().rename(columns={"age": "$a_ge"})
    found = learn(frame, tiers=list(frame), method="exact")
    bars = bns.plots.observed(found, "sick").patches
    assert [bar.get_height() for bar in bars] == frame["sick"].value_counts(
        normalize=True
    ).sort_index().tolist()
    ax = bns.plots.response(found, "sick", "$a_ge")
    x, y = ax.lines[0].get_xydata()[7]
    assert y == pytest.approx(
        found.query("sick", do={"$a_ge": x}, seed=0).loc["yes", "mean"], abs=0.01
    )
    for each in (
        ax,
        bns.plots.observed(found, "$a_ge"),
        bns.plots.response(found, "$a_ge", "ward"),
    ):
        each.figure.canvas.draw()
    pyplot.close("all")
