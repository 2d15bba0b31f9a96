import numpy as np
import pandas as pd
import pytest
import torch
from examples import largest_gap, learn, learn_bdeu, lopsided, pair, sprinkler
from oracle import Tables

import pyro_bnstruct as bns
from pyro_bnstruct.infer.mcmc.run import sweep

RULES = {
    "required": [("A", "B")],
    "forbidden": [("C", "A")],
    "tiers": [["A", "C"], ["D"]],
    "max_parents": {"D": 1},
}


def obeys(matrices):
    a, b, c, d, constant = range(5)
    return (
        matrices[..., a, b].all()
        and not matrices[..., [c, d, d], [a, a, c]].any()
        and (matrices[..., d].sum(-1) <= 1 + 1e-9).all()
        and not (matrices[..., constant].any() or matrices[..., constant, :].any())
    )


@pytest.mark.parametrize("method", ["mcmc", "exact", bns.Bootstrap(replicates=20)])
def test_no_draw_and_no_summary_breaks_a_constraint(method):
    found = learn(lopsided(300)[0].assign(K="same"), method=method, **RULES)
    dags = [*found.dags[:300], *found.top_dags()["dag"], found.consensus(), found.consensus(0.01)]
    assert obeys(np.array([dag.matrix(found.nodes) for dag in dags]))
    assert obeys(found.edge_probs().to_numpy())
    assert ("A", "B") in found.equivalence_class().directed
    assert any("Constant" in note and "'K'" in note for note in found.notes)


@torch.inference_mode()
def test_no_temperature_breaks_a_constraint():
    moves = dict.fromkeys(["edge", "rev", "mbr", "block"], 1)
    method = bns.HeatedMCMC(moves=moves, temperatures=[1, 0.1, 1e-4], draws=50, warmup=10)
    with pytest.warns(bns.ConvergenceWarning):
        found = learn(lopsided()[0].assign(K=0), method=method, **RULES)
    checkpoint = found.result.of_method.checkpoint
    (run,), target = checkpoint.runs, checkpoint.target
    for _ in range(30):
        run = sweep(run, target)
        parents = target.table.parents[run.state.chains.rows].numpy()
        assert obeys((parents[..., None] == np.arange(5)).any(2).transpose(0, 2, 1))


def test_tiers_and_candidates_are_forbidden_edges():
    frame, _ = lopsided()
    found = learn_bdeu(
        frame, tiers=[["B"], ["A", "C"]], candidates={"D": ["A", "B"]}, method="exact"
    )
    expected = Tables(frame).edge_probs(forbidden=[("A", "B"), ("C", "B"), ("C", "D")])
    assert largest_gap(found.edge_probs(), expected) < 1e-10


def test_beliefs_follow_their_labels_and_may_leave_variables_out():
    prior = bns.EdgePrior(pd.DataFrame({"X": [1.0]}, ["Y"]), strength=2)
    probs = learn(pair(), prior=prior, method="exact", directions="textbook").edge_probs()
    assert probs.loc["Y", "X"] / probs.loc["X", "Y"] == pytest.approx(np.exp(2))


def test_a_node_that_is_always_set_has_no_parents():
    frame = pair()
    found = learn(frame, targets=pd.DataFrame({"Y": True}, frame.index))
    assert found.edge_probs().loc["X", "Y"] == 0 and found.edge_probs().loc["Y", "X"] > 0.99


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"required": [("C", "S")], "forbidden": [("C", "S")]}, "'C' -> 'S' is also forbidden"),
        ({"required": [("C", "S"), ("S", "W"), ("W", "C")]}, "cycle"),
        ({"required": [("C", "C")]}, "loop"),
        ({"required": [("W", "C")], "tiers": [["C"], ["W"]]}, "later tier"),
        ({"required": [("S", "W"), ("R", "W")], "max_parents": 1}, "2 required parents"),
        ({"required": [("c", "S")]}, "Valid variables: 'C', 'S', 'R', 'W'"),
        ({"required": ("C", "S")}, "pairs"),
        ({"tiers": [["C"], ["C", "W"]]}, "two tiers"),
        ({"max_parents": -1}, "max_parents"),
        ({"prior": "flat"}, "koivisto"),
        ({"prior": bns.EdgePrior(pd.DataFrame({"Q": [1]}, ["C"]))}, "'Q' in beliefs"),
        ({"method": "nuts"}, "Valid methods"),
        ({"device": "tpu"}, "not available"),
    ],
)
def test_contradictions_and_misspellings_are_refused(rules, message):
    with pytest.raises(ValueError, match=message):
        learn(sprinkler(50), **rules)


def test_a_belief_outside_zero_to_one_is_refused():
    with pytest.raises(ValueError, match="'A' -> 'B' is 2"):
        bns.EdgePrior(pd.DataFrame({"B": [2]}, ["A"]))
