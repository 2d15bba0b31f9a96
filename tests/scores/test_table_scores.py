import itertools
import json

import numpy as np
import pandas as pd
import pytest
import torch
from examples import largest_gap, learn, lopsided
from oracle import Tables

import pyro_bnstruct as bns

TABLE_SCORES = ["bdeu", "k2", "bic", "aic", "loglik"]


@pytest.mark.parametrize("case", range(9))
def test_scores_equal_bnlearn(shared, case):
    case = json.loads((shared / "reference/bnlearn_scores.json").read_text())[case]
    score = bns.BDeu(case["ess"]) if "ess" in case else case["score"]
    arguments = bns.DAG.from_modelstring(case["dag"]), bns.read_csv(shared / case["data"]), score
    by_node = bns.score(*arguments, targets=case.get("targets"), by_node=True)
    assert by_node.to_dict() == pytest.approx(case["by_node"], abs=1e-6)
    total = bns.score(*arguments, targets=case.get("targets"))
    assert total == pytest.approx(case["total"], abs=1e-6)


@pytest.mark.parametrize("kind", TABLE_SCORES)
def test_every_parent_set_equals_plain_counting(kind, device):
    frame, targets = lopsided(25)
    stored = bns.local_scores(
        frame, kind, max_parents=3, targets=targets, device=device, progress=False
    )
    oracle = Tables(frame, targets)
    assert len(stored) == 32
    for child, (sets, scores) in enumerate(zip(stored.parents, stored.scores, strict=True)):
        expected = [oracle.score(child, tuple(p for p in s if p < 4), kind) for s in sets.tolist()]
        assert scores.tolist() == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("kind", ["bdeu", "k2", "loglik"])
def test_a_table_with_more_cells_than_memory_is_counted_sparsely(kind):
    codes = np.random.default_rng(0).integers(20, size=(150, 17))
    frame = pd.DataFrame(np.vstack([codes, codes[:50]])).rename(columns=str)
    dag = bns.DAG(frame, [(parent, "0") for parent in frame.columns[1:]])
    expected = Tables(frame, states=frame.nunique().tolist()).score(0, tuple(range(1, 17)), kind)
    assert bns.score(dag, frame, kind, by_node=True)["0"] == pytest.approx(expected, abs=1e-6)


def test_unseen_configurations_and_states_count_as_in_bnlearn():
    frame = pd.DataFrame({"A": list("aabb"), "B": list("uuvv"), "C": list("xyzx")})
    both = bns.DAG.from_modelstring("[A][B][C|A:B]")
    assert bns.score(both, frame, "k2", by_node=True)["C"] == pytest.approx(-4.9698, abs=1e-4)
    frame["C"] = pd.Categorical(list("xyyx"), list("xyz"))
    one = bns.DAG.from_modelstring("[A][B][C|A]")
    assert bns.score(one, frame, "bdeu", by_node=True)["C"] == pytest.approx(-6.5917, abs=1e-4)


@pytest.mark.parametrize("kind", [*TABLE_SCORES, "mlik", "mdl"])
def test_a_node_that_is_always_set_scores_zero(kind):
    frame, targets = lopsided()
    dag = bns.DAG.from_modelstring("[A][B|A][C|B][D]")
    scores = bns.score(dag, frame, kind, targets=targets.assign(B=True), by_node=True)
    assert scores["B"] == 0 and scores["C"] < 0


@pytest.mark.long
def test_a_million_rows_lose_no_precision():
    frame = pd.DataFrame(np.random.default_rng(0).integers(3, size=(10**6, 2)), columns=["A", "B"])
    found = bns.score(bns.DAG.from_modelstring("[A][B|A]"), frame, "bdeu", by_node=True)["B"]
    assert found == pytest.approx(Tables(frame).score(1, (0,)), abs=1e-6)


def test_a_function_serves_as_a_score_and_sees_only_rows_that_count():
    frame, targets = lopsided()

    def k2(child, parents, rows):
        codes = rows[[*parents, child]].astype(int)
        states = [frame[name].nunique() for name in codes]
        return Tables(codes, states=states).score(len(parents), tuple(range(len(parents))), "k2")

    own, named = (
        learn(frame, targets=targets, shifts=False, score=s, method="exact") for s in (k2, "k2")
    )
    assert largest_gap(own.edge_probs(), named.edge_probs()) < 1e-9


def test_a_subclass_serves_as_a_score_and_can_rule_sets_out():
    class OneParent(bns.Score):
        def local(self, data, children, parents):
            crowded = (parents < len(data.nodes)).sum(1) > 1
            return bns.BDeu().local(data, children, parents).masked_fill(crowded, -torch.inf)

    frame, _ = lopsided()
    found = learn(frame, score=OneParent(), method="exact").edge_probs()
    assert largest_gap(found, Tables(frame).edge_probs(max_parents=1)) < 1e-9


def test_equivalent_graphs_score_alike_until_an_experiment_parts_them():
    frame, targets = lopsided()
    dags = [bns.DAG(frame, [edge]) for edge in itertools.permutations("AB")]
    assert bns.score(dags[0], frame) == pytest.approx(bns.score(dags[1], frame))
    assert abs(np.subtract(*(bns.score(dag, frame, targets=targets) for dag in dags))) > 0.01


@pytest.mark.parametrize(
    ("score", "message"),
    [
        ("bde", "Did you mean 'bdeu'"),
        (bns.BDeu, r"BDeu\(\)"),
        ("bge", "Gaussian"),
        (lambda child, parents, rows: float("nan"), "score of 'A'.* is nan"),
    ],
)
def test_an_unfit_score_is_refused(score, message):
    with pytest.raises(ValueError, match=message):
        learn(lopsided()[0], score=score)
