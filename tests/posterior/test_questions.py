"""The questions about order: their gains, and whether their answers settle them."""

import ast
import math
import re

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from examples import learn, learn_bdeu, lopsided, sprinkler
from oracle import Tables, all_dags

from pyro_bnstruct.graph.draws import GraphDraws
from pyro_bnstruct.posterior import order_gains, questions


def linear(rows=1000, **parents):
    """Each variable is the sum of its parents, which are given as letters, and of noise."""
    rng, columns = np.random.default_rng(0), {}
    for name, own in parents.items():
        columns[name] = sum(columns[parent] for parent in own) + rng.normal(size=rows)
    return pd.DataFrame(columns)


def pairs(table):
    return ["".join(sorted(pair)) for pair in zip(table["first"], table["second"], strict=True)]


def printed(result):
    """The two names of the printed question, and the value of its argument."""
    pattern = r"Does (.*) come before (.*)\? If so, learn again with forbidden=(\[.*\])\."
    return map(ast.literal_eval, re.search(pattern, repr(result)).groups())


def information(weights, chances_of_yes, fact):
    """P(fact != 0) times the mutual information of its sign and the answer, given that."""
    answers = (chances_of_yes, 1 - chances_of_yes)
    joint = np.array([[weights @ (a * (fact == sign)) for sign in (1, -1)] for a in answers])
    return sum(
        p * math.log(p * joint.sum() / (joint[i].sum() * joint[:, j].sum()))
        for (i, j), p in np.ndenumerate(joint)
        if p > 0
    )


def facts_of_effect(graph, cause, outcome):
    """Whether there is a path, and then the direction of each link that may open a back door."""
    whole = nx.from_numpy_array(graph, create_using=nx.DiGraph)
    rest, path = whole.subgraph(set(whole) - {cause}), nx.has_path(whole, cause, outcome)
    return [1 if path else -1] + [
        (int(graph[z, cause]) - int(graph[cause, z]))
        * (path and not nx.is_d_separator(rest, z, outcome, set()))
        for z in set(rest) - {outcome}
    ]


@pytest.mark.parametrize("about", [None, ("B", "D"), ("C", "A")])
def test_gains_meet_a_sum_over_all_graphs(about):
    frame, _ = lopsided(80)
    graphs, weights = all_dags(4), Tables(frame).posterior()
    signs = graphs.astype(int) - graphs.swapaxes(1, 2)
    facts = signs[:, *np.triu_indices(4, 1)]
    if about:
        facts = np.array([facts_of_effect(g, *map("ABCD".index, about)) for g in graphs])
    exact = {
        "ABCD"[u] + "ABCD"[v]: sum(
            information(weights, (1 + signs[:, u, v]) / 2, fact) for fact in facts.T
        )
        for u, v in zip(*np.triu_indices(4, 1), strict=True)
    }
    table = learn_bdeu(frame, method="exact").questions(about)
    found = dict.fromkeys(exact, 0) | dict(zip(pairs(table), table["gain"], strict=True))
    assert np.ptp(list(exact.values())) > 0.1
    assert found == pytest.approx(exact, rel=0.05, abs=0.015)
    assert table["gain"].is_monotonic_decreasing


def test_the_middle_of_a_chain_settles_most_and_an_effect_asks_only_about_itself():
    frame = linear(A="", B="A", C="B", D="C", X="", Y="X")
    found = learn(frame, score="bge", method="exact")
    assert pairs(found.questions())[0] == "BC"
    assert pairs(found.questions(("X", "Y")).query("gain > 0.1")) == ["XY"]
    assert "XY" not in pairs(found.questions(("A", "D")).query("gain > 0.1"))


@pytest.mark.parametrize("swapped", [False, True])
def test_the_printed_argument_settles_its_question_and_keeps_other_constraints(swapped):
    frame = linear(A="", B="A", C="", D="C", E="", F="E", G="", H="G").rename(columns={"H": "it's"})
    known = {"tiers": ["A", "B"], "required": [("C", "D")], "method": "exact"}
    before = learn(frame, forbidden=[("F", "E")], **known)
    assert pairs(before.questions())[0] == "Git's"
    assert not {"AB", "CD", "EF"} & set(pairs(before.questions()))
    first, second, forbidden = printed(before)
    if swapped:
        first, second, forbidden[-1] = second, first, forbidden[-1][::-1]
    after = learn(frame, forbidden=forbidden, **known)
    assert after.prob([("A", "B"), ("C", "D"), ("E", "F"), (first, second)]) > 0.95
    assert "come before" not in repr(after)


def test_a_long_list_of_forbidden_edges_is_not_repeated():
    table = pd.DataFrame({"first": ["a"], "second": ["b"], "gain": [0.5]})
    text = questions.best_question(table, [("c", str(i)) for i in range(50)])
    assert "('b', 'a') added to `forbidden`" in text and "'c'" not in text


@pytest.mark.parametrize("slope", [1, 0])
def test_an_effect_asks_whether_its_cause_comes_first_even_without_a_link(slope):
    frame = linear(X="", Y="", Z="")
    frame["Y"] += slope * frame["X"]
    arms = {"do": {"X": 1}, "versus": {"X": 0}, "seed": 0}
    found = learn(frame, method="exact")
    assert found.edges(0.5).empty == (slope < 1)
    before = found.effect("Y", **arms)
    first, second, forbidden = printed(before)
    assert {first, second} == {"X", "Y"} and before.prob_zero > 0.4
    forbidden = forbidden if first == "X" else [forbidden[0][::-1]]
    after = learn(frame, forbidden=forbidden, method="exact").effect("Y", **arms)
    assert after.prob_zero < 0.05 and "come before" not in repr(after)
    assert after.mean == pytest.approx(np.polyfit(frame["X"], frame["Y"], 1)[0], abs=0.02)


def test_an_effect_asks_whether_a_neighbour_is_a_confounder_or_a_mediator():
    frame, arms = linear(Z="", X="Z", Y="XZZZ", W="X"), {"do": {"X": 1}, "versus": {"X": 0}}
    known = {"tiers": [["Z", "X", "W"], "Y"], "method": "exact"}
    found = learn(frame, **known)
    assert pairs(found.questions(("X", "Y")))[0] == "XZ" and found.questions(("Y", "X")).empty
    before = found.effect("Y", **arms, seed=0)
    assert set(list(printed(before))[:2]) == {"X", "Z"} and before.upper - before.lower > 0.4
    after = learn(frame, forbidden=[("X", "Z")], **known).effect("Y", **arms, seed=0)
    assert after.upper - after.lower < 0.2 and "come before" not in repr(after)


def test_nothing_is_asked_under_a_full_order():
    found = learn(sprinkler(), tiers=list("CSRW"), method="exact")
    for table in (found.questions(), found.questions(("S", "W"))):
        assert table.empty and table.columns.tolist() == ["first", "second", "gain"]


def test_noise_does_not_add_up_over_many_links():
    """Each of 150 separate links is worth its own entropy, log 2, and no more."""
    forwards, u = np.random.default_rng(0).random((200, 150)) < 0.5, np.arange(0, 300, 2)
    graphs = np.zeros((200, 300, 300), bool)
    graphs[:, u, u + 1], graphs[:, u + 1, u] = forwards, ~forwards
    gains = order_gains.gains_for_directions(GraphDraws.from_matrices(graphs), graphs.mean(0))
    assert len(gains) == 150
    assert np.mean(list(gains.values())) == pytest.approx(math.log(2), abs=0.02)


def test_an_effect_keeps_its_own_links_among_too_many(monkeypatch):
    monkeypatch.setattr(order_gains, "_MOST_LINKS", 3)
    frame = linear(Z="", X="Z", Y="XZZZ", A="", B="A", C="", D="C", E="", F="E")
    found = learn(frame, score="bge", required=[("Z", "Y")], method="exact")
    assert sorted(pairs(found.questions())) == ["AB", "CD", "EF"]
    assert "XZ" in pairs(found.questions(("X", "Y")))


@pytest.mark.parametrize(
    ("about", "message"),
    [
        ("SW", "takes a pair"),
        (("S", "R", "W"), "takes a pair"),
        (("S", "wet"), "Unknown variable 'wet' in about"),
        (("S", "S"), "two different variables"),
    ],
)
def test_a_bad_effect_is_refused(about, message):
    with pytest.raises(ValueError, match=message):
        learn_bdeu(sprinkler(50), method="exact").questions(about)
