"""Queries, effects and simulation on categorical data."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from examples import SPRINKLER, largest_gap, learn, learn_bdeu, lopsided, only, pair, sprinkler
from oracle import Tables, all_dags

import pyro_bnstruct as bns

QUESTIONS = [
    ("D", {}, {}),
    ("D", {"B": 2}, {}),
    ("A", {"B": 0}, {"D": 3}),
    ("B", {"A": 1, "C": 0}, {"D": 1}),
    ("C", {}, {"A": 0, "D": 2}),
    ("B", {"B": 1}, {}),
    ("B", {}, {"B": 1}),
]


@pytest.fixture(scope="module")
def small():
    frame, targets = lopsided()
    return learn_bdeu(frame, targets=targets, method=bns.Exact(draws=40_000)), Tables(
        frame, targets
    )


@pytest.mark.parametrize(("node", "do", "given"), QUESTIONS)
def test_queries_equal_enumeration_over_graphs(small, node, do, given):
    found, oracle = small
    answer = found.query(node, do=do, given=given, seed=0)
    drawn = Counter(found.dags)
    graphs = [dag.matrix(found.nodes) for dag in drawn]
    assert largest_gap(answer["mean"], oracle.query(graphs, drawn.values(), node, do, given)) < 1e-9
    exact = oracle.query(all_dags(4), oracle.posterior(), node, do, given)
    assert largest_gap(answer["mean"], exact) < 0.005
    assert answer["mean"].equals(found.query(node, do=do, given=given, seed=1)["mean"])


@pytest.mark.parametrize(("node", "do", "given"), QUESTIONS)
def test_weighting_stands_in_for_tables_too_large_to_sum(small, node, do, given, monkeypatch):
    summed = small[0].query(node, do=do, given=given, seed=0)
    monkeypatch.setattr("pyro_bnstruct.models.executor.summation._LARGEST_TABLE", 0)
    weighted = small[0].query(node, do=do, given=given, seed=0)
    assert largest_gap(weighted["mean"], summed["mean"]) < 0.02
    assert largest_gap(weighted, summed) < 0.06


def test_an_interval_is_that_of_the_beta_posterior():
    from scipy.stats import beta

    found = learn_bdeu(pd.DataFrame({"A": [0] * 5 + [1] * 15}), method="exact")
    answer = found.query("A", level=0.8, seed=0).loc[1]
    assert [answer["lower"], answer["upper"]] == pytest.approx(
        beta.ppf([0.1, 0.9], 15.5, 5.5), abs=0.015
    )


@pytest.mark.parametrize(("node", "do", "given"), QUESTIONS[1:3])
def test_simulated_rows_agree_with_the_query(small, node, do, given):
    found, _ = small
    rows = [found.simulate(30, do=do, given=given, seed=seed) for seed in range(150)]
    shares = pd.concat(
        [each[node].value_counts(normalize=True, sort=False) for each in rows], axis=1
    )
    error = shares.mean(axis=1) - found.query(node, do=do, given=given)["mean"].to_numpy()
    assert (error.abs() < 4 * shares.sem(axis=1)).all()


@pytest.mark.parametrize(
    ("node", "do", "given", "expected"),
    [
        ("R", {}, {"S": 1}, 0.3),
        ("R", {"S": 1}, {}, 0.5),
        ("W", {"S": 1}, {"R": 1}, 0.99),
        ("W", {"C": 1, "S": 1}, {}, 0.972),
        ("C", {"S": 1}, {"W": 1}, 0.5143),
    ],
)
def test_seeing_and_doing_in_the_sprinkler(node, do, given, expected):
    found = learn(sprinkler(200_000), **only(SPRINKLER))
    answer = found.query(node, do=do, given=given)
    assert answer.loc[1, "mean"] == pytest.approx(expected, abs=0.006)


def test_the_sachs_network_answers_with_evidence_and_linked_targets():
    network = bns.datasets.sachs()
    seen = network.query("Akt", do={"PKA": "LOW"}, given={"Erk": "HIGH"})
    linked = network.query("Akt", do={"PKC": "LOW", "Mek": "HIGH"})
    found = [answer.loc["HIGH", "mean"] for answer in (seen, linked)]
    assert found == pytest.approx([0.882, 0.275], abs=1e-3)


def test_an_effect_shows_both_possibilities_of_a_pair():
    effect = learn(pair()).effect("Y", do={"X": 1}, versus={"X": 0}, seed=0)
    assert effect.mean == pytest.approx(0.4, abs=0.03)
    assert effect.prob_no_path == pytest.approx(0.5, abs=0.03)
    assert (effect.draws == 0).mean() == pytest.approx(0.5, abs=0.05)
    assert np.abs(effect.draws[effect.draws != 0] - 0.8).max() < 0.08
    assert effect.lower == 0 and effect.upper == pytest.approx(0.8, abs=0.05)
    assert "no causal path" in repr(effect)


def test_a_path_through_a_variable_held_in_both_arms_does_not_count():
    found = learn(sprinkler(), **only(SPRINKLER))
    held = {"S": 1, "R": 0}
    effect = found.effect("W", do={"C": 1, **held}, versus={"C": 0, **held})
    assert (effect.prob_no_path, effect.mean) == (1, 0)


def test_a_simulated_experiment_holds_the_set_value_and_all_states():
    found = learn(sprinkler())
    rows = found.simulate(100, do={"S": 1}, seed=0)
    assert (rows["S"] == 1).all() and rows["S"].cat.categories.tolist() == [0, 1]
    assert rows.equals(found.simulate(100, do={"S": 1}, seed=0))


def test_one_simulation_comes_from_one_graph():
    found = learn(pair())
    rates = [(found.simulate(500, do={"X": 1}, seed=s)["Y"] == 1).mean() for s in range(20)]
    assert set(np.round(np.array(rates) / 0.4 - 0.25)) == {1, 2}


def test_a_declared_state_that_no_row_shows_has_a_chance_and_can_be_set():
    frame = pair(100)
    frame["X"] = pd.Categorical.from_codes(frame["X"], ["LOW", "AVG", "HIGH"])
    found = learn(frame)
    assert found.query("X").index.tolist() == ["LOW", "AVG", "HIGH"]
    assert found.query("X").loc["HIGH", "mean"] > 0
    assert (found.simulate(5, do={"X": "HIGH"})["X"] == "HIGH").all()


def test_impossible_evidence_is_refused():
    network, evidence = bns.datasets.asia(), {"tub": "yes", "either": "no"}
    with pytest.raises(ValueError, match="impossible"):
        network.query("smoke", given=evidence)
    with pytest.raises(ValueError, match="impossible"):
        network.simulate(10, given=evidence)


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ({"do": {"pka": "LOW"}}, "Valid variables: .*'PKA'"),
        ({"do": {"PKA": "low"}}, "Valid states: 'LOW', 'AVG', 'HIGH'"),
        ({"do": {"PKA": -1}}, "Valid states"),
        ({"given": {"Mec": "LOW"}}, "Did you mean 'Mek'"),
        ({"given": {"Mek": "MID"}}, "Valid states"),
        ({"do": {"PKA": "LOW"}, "given": {"PKA": "LOW"}}, "both set"),
    ],
)
def test_bad_questions_are_refused(sachs_posterior, question, message):
    with pytest.raises(ValueError, match=message):
        sachs_posterior.query("Akt", **question)
    with pytest.raises(ValueError, match=message):
        sachs_posterior.simulate(3, **question)
