import json

import numpy as np
import pandas as pd
import pytest
import torch
from examples import beliefs, largest_gap, learn, learn_bdeu, lopsided, reference_case, sprinkler
from oracle import Tables, fit_p_value, graph_counts
from scipy.special import logsumexp

import pyro_bnstruct as bns

MODELS = [
    {},
    {"prior": "uniform", "max_parents": 1},
    {"prior": (beliefs(list("ABCD")), 3), "required": [("D", "A")], "forbidden": [("B", "C")]},
    {"required": [("A", "B"), ("B", "C"), ("C", "D")], "max_parents": 2},
]


@pytest.mark.parametrize("model", MODELS)
def test_edges_evidence_and_draws_equal_enumeration(model, device):
    frame, targets = lopsided()
    oracle, options = Tables(frame, targets), dict(model)
    if isinstance(model.get("prior"), tuple):
        options["prior"] = bns.EdgePrior(*model["prior"])
    found = learn_bdeu(
        frame, targets=targets, method=bns.Exact(draws=30_000), device=device, **options
    )
    priors = oracle.log_priors(**model)
    evidence = logsumexp(priors + oracle.graph_scores()) - logsumexp(priors)
    assert largest_gap(found.edge_probs(), oracle.edge_probs(**model)) < 1e-10
    assert found.log_evidence == pytest.approx(evidence, abs=1e-9)
    counts = graph_counts(found.draws.adjacency(torch.arange(30_000)).numpy())
    assert fit_p_value(counts, oracle.posterior(**model)) > 1e-4
    assert found.scores[7] == pytest.approx(
        bns.score(found.dags[7], frame, "bdeu", targets=targets)
    )


def test_fifty_thousand_rows_stay_accurate():
    frame = sprinkler(50_000)
    frame["copy"] = frame["W"] ^ (np.random.default_rng(1).random(len(frame)) < 0.01)
    found, expected = learn_bdeu(frame, method="exact"), Tables(frame).edge_probs()
    assert largest_gap(found.edge_probs(), expected) < 1e-8
    assert largest_gap(found.draws.edge_probs().numpy(), expected) < 0.02


@pytest.mark.parametrize("name", ["sachs_200", "sachs_interventional", "insurance16_5000"])
def test_edges_and_summed_weight_equal_the_reference(shared, name):
    frame, options, reference = reference_case(shared, name)
    found = learn(frame, method="exact", **options)
    summed = json.loads((shared / "reference/settings.json").read_text())[name]["log_summed_weight"]
    assert largest_gap(found.edge_probs(), reference) < 1e-5
    total = found.log_evidence + found.result.log_prior_total
    assert total == pytest.approx(summed, abs=1e-5)


@pytest.mark.parametrize("tolerance", [0.01, 0.3])
def test_the_pruning_bound_holds(sachs_rows, tolerance):
    full, pruned = (
        learn(
            sachs_rows, max_parents=3, method=bns.Exact(tolerance=t, draws=1), directions="textbook"
        )
        for t in (0, tolerance)
    )
    # The mass that pruning removes is the total variation between the two posteriors.
    lost = -np.expm1(pruned.log_evidence - full.log_evidence)
    assert 0 < lost <= pruned.diagnostics.pruning_bound <= tolerance
    assert largest_gap(pruned.edge_probs(), full.edge_probs()) <= lost + 1e-12
    assert full.diagnostics.pruning_bound == 0


def test_too_many_variables_are_refused_before_scoring():
    frame = pd.DataFrame(np.eye(21, dtype=int)).rename(columns=str)
    with pytest.raises(ValueError, match="at most 20 variables"):
        learn(
            frame, method="exact", score=lambda *parent_set: pytest.fail("a parent set was scored")
        )
