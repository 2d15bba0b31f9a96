"""Learning from experiments that shift mechanisms, and beside covariates."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
import torch
from examples import blanked, drugs, largest_gap, learn, lopsided, pair, rank
from scipy import stats
from scipy.special import logsumexp
from shift_oracle import Shifted

import pyro_bnstruct as bns
from pyro_bnstruct.scores.shifts import evidence, sums

CHAIN = [("a", "b"), ("b", "c")]
TINY = lopsided(30, seed=2)[0][["A", "C", "B"]]
TRIALS = np.repeat([0, 1, 2], [14, 8, 8])
TINY.loc[TRIALS == 1, "C"] = [1, 1, 1, 1, 1, 1, 1, 0]


def exact(frame, **options):
    return learn(frame, method="exact", **options)


def sure(probs):
    return [pair for pair, prob in probs.stack().items() if prob > 0.9]


@pytest.fixture(scope="module")
def oracle():
    return Shifted(TINY, TRIALS, 3)


@pytest.mark.parametrize("method", [bns.Exact(draws=20_000), "mcmc"], ids=["exact", "mcmc"])
def test_edges_and_shifts_equal_enumeration(oracle, method, device):
    table = TINY.assign(trial=TRIALS)
    found = learn(table, conditions="trial", score="bdeu", method=method, device=device)
    assert largest_gap(found.edge_probs(), oracle.edge_probs()) < (
        0.03 if method == "mcmc" else 1e-9
    )
    assert largest_gap(found.shift_probs(), oracle.shift_probs()) < 0.02
    assert 0.2 < oracle.shift_probs().max() < 0.95


def test_running_a_condition_again_gains_the_mutual_information(oracle):
    joint = []
    for row in itertools.product(range(2), range(2), range(3)):
        more = pd.concat([TINY, pd.DataFrame([row], columns=TINY.columns)])
        logs = Shifted(more, np.append(TRIALS, 1), 3).logs
        joint.append(np.exp(logsumexp(logs, 1) - logsumexp(oracle.logs)))
    joint = np.array(joint)
    assert joint.sum() == pytest.approx(1)
    true = stats.entropy(joint.sum(0)) + stats.entropy(joint.sum(1)) - stats.entropy(joint.ravel())
    table, method = TINY.assign(trial=TRIALS), bns.Exact(draws=20_000)
    found = learn(table, conditions="trial", score="bdeu", method=method)
    ranked = rank(found, 1, candidates=[bns.Condition(1)], simulations=8000)
    assert ranked["gain"][0] == pytest.approx(true, rel=0.1)


def test_the_evidence_of_numbers_is_a_product_of_student_predictives():
    """y given x, under a normal-Wishart prior of one row with the identity as its moments."""
    rows = np.random.default_rng(0).normal(size=(7, 2)) @ [[1, 0.5], [0, 1]] + 0.3
    design = np.column_stack([np.ones(7), rows])
    precision, pull, squares, freedom, total = np.eye(2), np.zeros(2), 1.0, 2, 0.0
    for *x, y in design:
        x, mean = np.array(x), np.linalg.solve(precision, pull)
        spread = (squares - pull @ mean) / freedom * (1 + x @ np.linalg.solve(precision, x))
        total += stats.t.logpdf(y, freedom, x @ mean, math.sqrt(spread))
        precision, pull = precision + np.outer(x, x), pull + x * y
        squares, freedom = squares + y * y, freedom + 1
    prior, moments = (torch.tensor(m).view(1, 1, 9) for m in (np.eye(3), design.T @ design))
    found = evidence._conditional(prior, moments, 1, shrinkage=0)
    assert float(found) - 7 / 2 * math.log(math.pi) == pytest.approx(total)


def test_the_sum_over_many_conditions_is_near_their_enumeration(monkeypatch):
    frame = drugs(150)
    frame["drug"] += (frame.index % 3).astype(str)
    quick = exact(frame, conditions="drug")
    monkeypatch.setattr(sums, "_ENUMERATED", 8)
    slow = exact(frame, conditions="drug")
    assert largest_gap(quick.edge_probs(), slow.edge_probs()) < 0.03
    assert largest_gap(quick.shift_probs(), slow.shift_probs()) < 0.1


@pytest.mark.parametrize(
    "shown",
    [lambda x: x, np.exp, lambda x: pd.cut(x, [-np.inf, 0.5, np.inf]).astype(str)],
    ids=["numbers", "lab values", "a label"],
)
def test_unknown_targets_are_found_and_orient_the_edges(shown):
    frame = drugs(600)
    found = exact(frame.assign(c=shown(frame["c"])), conditions="drug")
    assert sure(found.shift_probs()) == [("on b", "b"), ("on c", "c")]
    assert sure(found.edge_probs()) == CHAIN == list(found.equivalence_class().directed)
    assert found.baseline == "none" and "'on b' ('b')" in str(found)


def test_known_shifts_and_a_named_baseline():
    frame = drugs(200)
    known = exact(frame, conditions="drug", shifts={"on b": "b", "on c": ["c"]})
    assert known.shift_probs().to_numpy().tolist() == [[0, 0, 0], [0, 1, 0], [0, 0, 1]]
    assert not exact(frame, conditions="drug", shifts=False).shift_probs().any(axis=None)
    moved = exact(frame, conditions="drug", baseline="on b")
    assert moved.query("b", seed=0).iloc[0, 0] == pytest.approx(2, abs=0.3)


def knocked(off_target=0.0, works=True):
    """a -> b -> c beside d, with b set in half of the rows."""
    noise, was_set = np.random.default_rng(0).normal(size=(4, 1000)), np.arange(1000) >= 500
    b = np.where(was_set, 2 + noise[1] + (not works) * noise[0], noise[0] + noise[1])
    columns = {"a": noise[0], "b": b, "c": b + noise[2], "d": noise[3] + off_target * was_set}
    return pd.DataFrame(columns).assign(set=np.where(was_set, "b", None))


def test_clean_experiments_give_the_answer_without_shifts():
    found, plain = (exact(knocked(), targets="set", shifts=own) for own in ("auto", False))
    assert largest_gap(found.edge_probs(), plain.edge_probs()) < 1e-9
    assert not found.shift_probs().any(axis=None)


def test_an_off_target_effect_is_a_shift_and_no_link():
    found, plain = (exact(knocked(1.5), targets="set", shifts=own) for own in ("auto", False))
    assert sure(found.shift_probs()) == [("b", "d")]
    assert found.edge_probs().loc["b", "d"] < 0.1 and plain.edge_probs().loc["b", "d"] > 0.9


def test_a_set_variable_that_still_follows_its_parents_is_reported():
    found = exact(knocked(works=False), targets="set", tiers=["a", "b"])
    assert "still following its parents, and so taken as shifted: 'b' in 'b'" in str(found)
    assert found.effect("b", do={"a": 1}, versus={"a": 0}, condition="b", seed=0).lower > 0.8


def sites(count, rows=1200):
    rng = np.random.default_rng(count)
    site = rng.integers(count, size=rows)
    offset = 1.5 * rng.normal(size=count)[site]
    x, y, z = rng.normal(size=(3, rows)) + offset
    return pd.DataFrame({"x": x, "y": y, "z": np.where(z > 0, "high", "low"), "site": site}), offset


@pytest.mark.parametrize("count", [4, 200])
def test_a_shared_offset_makes_no_link_under_adjust(count):
    frame, offset = sites(count)
    found = exact(frame, adjust=["site"])
    assert found.nodes == ("x", "y", "z") and found.edge_probs().max(axis=None) < 0.3
    assert exact(frame.drop(columns="site")).edges()["presence"].max() > 0.9
    assert found.query("x", seed=0).iloc[0, 0] == pytest.approx(frame["x"].mean(), abs=0.1)
    site = frame["site"][offset.argmax()]
    there = found.query("x", given={"site": site}, seed=0).iloc[0]
    assert there["mean"] == pytest.approx(frame["x"][frame["site"] == site].mean(), rel=0.25)


def test_a_label_beside_many_sites_is_not_shifted_with_its_parent():
    frame, rng = drugs(500), np.random.default_rng(1)
    frame["c"] = np.where(2 * frame["b"] + rng.logistic(size=1500) > 0, "yes", "no")
    found = exact(frame.assign(site=rng.integers(40, size=1500)), conditions="drug", adjust="site")
    assert sure(found.shift_probs()) == [("on b", "b")]


def test_a_few_sites_do_not_pass_for_curves():
    frame = drugs(1000).assign(site=np.arange(3000) % 4)
    frame[["a", "b", "c"]] += frame[["site"]].to_numpy() ** 2
    found = exact(frame, conditions="drug", adjust="site")
    assert [block.width for block in found.fitted.shifts.evidence(0).coding.blocks[:3]] == [1] * 3
    assert sure(found.edge_probs()) == CHAIN


def test_adjust_keeps_a_true_effect_and_takes_out_a_number():
    frame, offset = sites(100)
    frame = frame.assign(y=frame["y"] + frame["x"], age=offset + np.linspace(0, 1e-3, len(frame)))
    for column, other in (("site", "age"), ("age", "site")):
        found = exact(frame.drop(columns=[other, "z"]), adjust=column, tiers=["x", "y"])
        effect = found.effect("y", do={"x": 1}, versus={"x": 0}, seed=0)
        assert effect.mean == pytest.approx(1, abs=0.12)


def test_shifts_and_covariates_beside_missing_cells(tmp_path):
    frame = drugs(200)
    frame[["b", "c"]] = blanked(frame[["b", "c"]], 0.1)
    frame["plate"] = np.where(frame.index % 2, "p", "q")
    found = learn(frame, conditions="drug", adjust="plate")
    assert sure(found.shift_probs()) == [("on b", "b"), ("on c", "c")]
    assert sure(found.edge_probs()) == CHAIN
    found.save(tmp_path / "saved.bns")
    loaded = bns.load(tmp_path / "saved.bns")
    assert loaded.shift_probs().equals(found.shift_probs()) and str(loaded) == str(found)
    assert loaded.query("b", condition="on b", seed=0).iloc[0, 0] == pytest.approx(2, abs=0.3)


def test_update_equals_learning_all_conditions_together():
    frame = drugs(100)
    first, last = frame[frame["drug"] != "on c"], frame[frame["drug"] == "on c"]
    together = exact(frame, conditions="drug")
    updated = bns.update(exact(first, conditions="drug"), last, progress=False)
    assert largest_gap(updated.edge_probs(), together.edge_probs()) < 1e-9
    again = bns.update(together, last[["a", "b", "c"]], do=bns.Condition("on c"), progress=False)
    twice = exact(pd.concat([frame, last]), conditions="drug", baseline="none")
    assert largest_gap(again.edge_probs(), twice.edge_probs()) < 1e-9


def test_a_condition_of_one_row_is_not_sure_of_anything():
    frame = drugs(100)
    frame.loc[0, "drug"] = "once"
    found = exact(frame, conditions="drug")
    assert found.shift_probs().loc["once"].max() < 0.6
    assert np.isfinite(found.query("c", condition="once", seed=0)).all(axis=None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"conditions": "trail"}, "'trail'.*'trial'"),
        ({"baseline": "third"}, "'third'"),
        ({"shifts": {"third": "X"}}, "'third'"),
        ({"shifts": {"second": "Z"}}, "'Z'"),
        ({"shifts": {"second": "X"}}, "targets says that it was set there"),
        ({"shifts": {"first": "Y"}, "baseline": "first"}, "it is the baseline"),
        ({"shifts": "all"}, "shifts is 'auto', False or a dict"),
        ({"adjust": "trial"}, "cannot be in `adjust`"),
        ({"adjust": "site"}, "'site'"),
    ],
)
def test_bad_conditions_are_named(options, message):
    frame = pair(20).assign(trial=["first", "second"] * 10, set=[None, "X"] * 10)
    with pytest.raises(ValueError, match=message):
        exact(frame, **{"conditions": "trial", "targets": "set", **options})


@pytest.mark.long
def test_raw_sachs_predicts_erk_under_its_inhibitor(shared):
    cells, drug = bns.read_csv(shared / "data/public/sachs_conditions.csv"), "cd3cd28+u0126"
    found = learn(cells, conditions="condition", targets="target")
    predicted = found.simulate(5000, condition=drug, seed=0)["Erk"]
    observed = cells["Erk"][cells["condition"] == drug]
    assert found.converged and abs(np.log(predicted).mean() - np.log(observed).mean()) < 0.2
