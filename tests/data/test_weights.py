"""A column of row counts equals repeating the rows."""

import numpy as np
import pandas as pd
import pytest
from examples import blanked, learn, lopsided, mixed, pair, rank

import pyro_bnstruct as bns
from pyro_bnstruct.data.dataset import Dataset
from pyro_bnstruct.infer.bootstrap import resample


def counted(frame):
    """With counts from 0 to 3, and the same rows repeated."""
    counts = np.random.default_rng(0).integers(4, size=len(frame))
    return frame.assign(n=counts), frame.loc[frame.index.repeat(counts)]


def own_score(child, parents, rows):
    return -len(parents) * len(rows) / 100


@pytest.mark.parametrize("score", ["mixed", "evidence", "bic", "mlik", own_score])
def test_scores_equal_those_of_repeated_rows(score):
    short, long = counted(mixed(80))
    dag = bns.DAG.from_modelstring("[ward][age|ward][sick|age][visits|sick:age]")
    assert bns.score(dag, short, score, weights="n") == pytest.approx(bns.score(dag, long, score))


def test_a_posterior_equals_that_of_repeated_rows(tmp_path):
    frame, targets = lopsided(60)
    short, long = counted(frame.assign(set=np.where(targets["B"], "B", "")))
    learn(short, weights="n", targets="set", method="exact").save(tmp_path / "counted.bns")
    first, second = bns.load(tmp_path / "counted.bns"), learn(long, targets="set", method="exact")
    assert repr(first) == repr(second) and first.weights.sum() == len(long)
    assert first.query("D", do={"A": 1}, seed=0).equals(second.query("D", do={"A": 1}, seed=0))
    assert rank(first, 5, candidates=["A"], simulations=50).equals(
        rank(second, 5, candidates=["A"], simulations=50)
    )
    first, second = (
        bns.update(p, rows, progress=False) for p, rows in [(first, short), (second, long)]
    )
    assert first.edge_probs().equals(second.edge_probs())


def test_a_resample_draws_from_all_the_repeats():
    data = Dataset.from_frame(pd.DataFrame({"X": [0, 1]}), weights=[300, 100])
    counts = np.array([resample(data, seed).counts.numpy() for seed in range(400)])
    assert (counts.sum(1) == 400).all() and counts[:, 1].mean() == pytest.approx(100, abs=2)
    assert counts[:, 1].var() == pytest.approx(400 * 0.25 * 0.75, rel=0.25)


def test_each_repeat_has_missing_cells_of_its_own():
    short, long = counted(blanked(pair(12), 0.2))
    method = bns.HeatedMCMC(precision=0.05, ladders=8)
    first, second = learn(short, weights="n", method=method), learn(long, method=method)
    assert list(first.dags) == list(second.dags) and repr(first) == repr(second)
    assert first.impute(seed=0).where(first.data.notna()).equals(first.data)


def test_a_billion_rows_take_no_memory():
    table = pd.DataFrame({"X": [0, 0, 1, 1], "Y": [0, 1, 0, 1]})
    posterior = learn(table, weights=np.array([4, 1, 2, 3]) * 10**8)
    assert posterior.query("Y", given={"X": 1}, seed=0)["mean"][1] == pytest.approx(0.6, abs=1e-4)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ("m", "Unknown column 'm' in weights"),
        ([1, 2, 0.5], "0.5 in row 2.*whole numbers"),
        ([1, -1, 1], "-1 in row 1"),
        ([1, np.nan, 1], "nan in row 1"),
        ([0, 0, 0], "all their weights are 0"),
        ([1, 2], "3 row counts"),
        ([2**30] * 3, "the limit is"),
        (pd.Series([1, 2, 3], [2, 1, 0]), "another index"),
    ],
)
def test_bad_weights_are_refused(weights, message):
    with pytest.raises(ValueError, match=message):
        learn(pair(3), weights=weights)
