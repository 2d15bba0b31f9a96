import numpy as np
import pandas as pd
import pytest
from examples import beliefs, largest_gap, learn, learn_bdeu, lopsided, pair, reference_case
from oracle import Tables, all_dags

import pyro_bnstruct as bns
from pyro_bnstruct.data.dataset import Dataset
from pyro_bnstruct.infer.bootstrap import resample


@pytest.mark.long
def test_skeleton_strengths_equal_bnlearns(shared):
    frame, _, _ = reference_case(shared, "sachs_200")
    reference = pd.read_csv(shared / "reference/sachs_200.bootstrap_edges.csv", index_col=0)
    probs = learn_bdeu(frame, prior="uniform", method=bns.Bootstrap(replicates=500)).edge_probs()
    assert largest_gap(probs + probs.T, reference + reference.T) < 0.1


@pytest.mark.parametrize("rules", [{}, {"required": [("D", "A")], "max_parents": 1}])
def test_search_finds_the_best_graph(rules):
    frame, targets = lopsided(150)
    opinion, oracle = beliefs(list(frame)), Tables(frame, targets)
    options = {"prior": bns.EdgePrior(opinion, 2), "restarts": 30, "seed": 0, "progress": False}
    found = bns.search(frame, targets=targets, shifts=False, **options, **rules)
    best = all_dags(4)[oracle.posterior(prior=(opinion, 2), **rules).argmax()]
    assert (found.matrix(list(frame)) == best).all()


@pytest.mark.parametrize("method", ["mcmc", bns.Bootstrap(replicates=50)])
def test_randomised_rows_orient_a_pair_under_a_shuffled_index(method):
    frame = pair(2200).assign(target=["X"] * 200 + [None] * 2000).sample(frac=1, random_state=0)
    mask = pd.DataFrame({"X": frame["target"] == "X"}).sort_index()
    by_column = learn(frame, targets="target", method=method)
    assert by_column.edge_probs().loc["X", "Y"] > 0.99
    assert learn(frame[["X", "Y"]], targets=mask, method=method).dags == by_column.dags


def test_ties_do_not_follow_the_order_of_the_columns():
    found = learn(pair(300), method=bns.Bootstrap(replicates=200))
    assert found.edge_probs().loc["X", "Y"] == pytest.approx(0.5, abs=0.14)
    assert found.method == "bootstrap" and "Bootstrap" in repr(found)


def test_a_resample_keeps_each_conditions_size_and_every_state():
    frame, targets = lopsided()
    frame.loc[0, "A"] = 2
    data = Dataset.from_frame(frame, targets)
    resamples = [resample(data, seed) for seed in range(10)]
    assert any(r.values[:, 0].max() < 2 for r in resamples)
    for other in resamples:
        assert other.variables == data.variables
        assert np.array_equal(*(np.bincount(d.experiments(), d.counts) for d in (data, other)))


def test_a_handful_of_replicates_does_not_count_as_converged():
    with pytest.warns(bns.ConvergenceWarning, match="too few"):
        assert not learn(pair(50), method=bns.Bootstrap(replicates=2)).converged
