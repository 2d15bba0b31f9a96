"""Rows of evidence, joint queries and subgroups, against enumeration and closed forms."""

from collections import Counter
from itertools import product

import networkx as nx
import numpy as np
import pandas as pd
import pyro.distributions as dist
import pytest
from examples import (
    blanked,
    drugs,
    largest_gap,
    learn,
    learn_bdeu,
    lopsided,
    mixed,
    only,
    pair,
    sprinkler,
)
from oracle import Tables
from scipy import stats

import pyro_bnstruct as bns
from pyro_bnstruct.models.executor import by_row, outcomes, scope

CHAIN = bns.DAG.from_modelstring("[a][b|a][c|b]")


@pytest.fixture(scope="module")
def small():
    """A posterior, and the predictive probability of every row under some actions."""
    frame, targets = lopsided()
    found, tables = learn_bdeu(frame, targets=targets, method="exact"), Tables(frame, targets)
    drawn = Counter(found.dags)

    def joint(do=None, keep=lambda dag: True):
        total, do = np.zeros((2, 3, 2, 4)), do or {}
        for dag in filter(keep, drawn):
            own = np.ones_like(total)
            for node, column in enumerate(dag.matrix(found.nodes).T):
                members = [*np.flatnonzero(column), node]
                table = tables.mean_table(node, tuple(members[:-1]))
                if found.nodes[node] in do:
                    table = np.eye(table.shape[-1])[do[found.nodes[node]]] + 0 * table
                own = np.einsum(own, range(4), table, members, range(4))
            total += own * drawn[dag] / len(found.dags)
        return total

    return found, joint


def rows_with_gaps():
    rows = pd.DataFrame(product(*[[*range(k), np.nan] for k in (2, 3, 2, 4)]), columns=list("ABCD"))
    return rows.sample(60, random_state=0)


def at(joint, row):
    return joint[tuple(slice(None) if np.isnan(x) else slice(int(x), int(x) + 1) for x in row)]


@pytest.mark.parametrize(("largest", "tolerance"), [(1 << 25, 1e-9), (0, 0.03)])
def test_predictions_and_log_probs_equal_enumeration(small, monkeypatch, largest, tolerance):
    monkeypatch.setattr("pyro_bnstruct.models.executor.summation._LARGEST_TABLE", largest)
    (found, joint), rows = small, rows_with_gaps()
    table, predicted = joint(), found.predict(rows, "B")
    assert predicted.index.equals(rows.index) and predicted.columns.tolist() == [0, 1, 2]
    exact = np.array([at(table, row).sum((0, 2, 3)) for row in rows.assign(B=np.nan).to_numpy()])
    assert largest_gap(predicted, exact / exact.sum(1, keepdims=True)) < tolerance
    logs = np.log([at(table, row).sum() for row in rows.to_numpy()])
    assert largest_gap(found.log_prob(rows), logs) < 5 * tolerance


def test_a_joint_query_equals_enumeration(small):
    found, joint = small
    answer = found.query(["D", "A"], do={"B": 2}, given={"C": 1}, seed=0)
    exact = joint({"B": 2})[:, :, 1].sum(1).T
    assert answer.index.names == ["D", "A"]
    assert largest_gap(answer["mean"], exact.ravel() / exact.sum()) < 1e-9
    assert ((answer["lower"] < answer["mean"]) & (answer["mean"] < answer["upper"])).all()


def test_a_joint_query_through_a_number_adds_up_to_the_single_ones():
    model = bns.compile_model(
        bns.DAG.from_modelstring("[ward][age|ward][sick|age][visits]"), mixed()
    )
    both = model.query(["sick", "ward"], seed=0)["mean"].unstack()
    west = model.query("sick", given={"ward": "west"}, seed=0)["mean"]
    assert largest_gap(both["west"] / both["west"].sum(), west) < 0.005
    means = bns.compile_model(CHAIN, chain()).query(["c", "b"], do={"a": 1}, seed=0)["mean"]
    assert means.to_dict() == pytest.approx({"c": 2, "b": 2}, abs=0.05)
    with pytest.raises(ValueError, match="numbers apart"):
        model.query(["sick", "age"])


def test_a_row_is_evidence_without_its_gaps_and_the_node_itself(small):
    found, _ = small
    row = pd.Series({"A": 1, "B": 0, "C": np.nan, "D": 3})
    expected = found.query("B", given={"A": 1, "D": 3}, seed=0)
    assert found.query("B", given=row, seed=0).equals(expected)
    assert found.query("B", given=row.to_frame().T, seed=0).equals(expected)
    assert largest_gap(found.predict(row, "B").iloc[0], expected["mean"]) < 1e-12


def test_an_effects_two_halves_equal_enumeration(small):
    found, joint = small
    effect = found.effect("C", do={"A": 1}, versus={"A": 0}, seed=0)

    def has_path(dag):
        return "C" in nx.descendants(dag.to_networkx(), "A")

    treated, control = (joint({"A": state}, has_path) for state in (1, 0))
    change = (treated - control)[:, :, 1].sum()
    assert effect.mean == pytest.approx(change) and 0.05 < effect.prob_no_path < 0.95
    assert effect.if_path.mean == pytest.approx(change / treated.sum())
    assert effect.if_path.lower < effect.if_path.mean < effect.if_path.upper
    assert f"{treated.sum():.2f}" in repr(effect) and f"{effect.if_path.upper:.4g}" in repr(effect)


def test_an_effect_in_a_subgroup_is_the_difference_of_its_queries():
    frame, _ = lopsided(300)
    found = learn_bdeu(frame, tiers=["A", ["B", "C", "D"]], method="exact")
    effect = found.effect("C", do={"B": 2}, versus={"B": 1}, given={"A": 1}, seed=0)
    arms = [found.query("C", do={"B": b}, given={"A": 1}).loc[1, "mean"] for b in (2, 1)]
    assert effect.mean == pytest.approx(arms[0] - arms[1]) and abs(effect.mean) > 0.05


def chain(rows=20_000, noise=1.0):
    z = np.random.default_rng(0).normal(size=(3, rows))
    return pd.DataFrame({"a": z[0], "b": 2 * z[0] + z[1], "c": 2 * z[0] + z[1] + noise * z[2]})


def test_a_subgroup_downstream_of_the_action_brings_no_bias():
    model = bns.compile_model(CHAIN, chain())
    effect = model.effect("b", do={"a": 1}, versus={"a": 0}, given={"c": 2}, seed=0)
    assert effect.mean == pytest.approx(2, abs=0.03)


@pytest.mark.parametrize("noise", [1.0, 0.003])
def test_a_number_is_predicted_as_the_normal_conditional_says(noise):
    frame = chain(noise=noise)
    model = bns.compile_model(CHAIN, frame, cpds="mean")
    (a0, sa), (b0, ba, sb), (c0, cb, sc) = (model.cpd(name)["mean"] for name in "abc")
    mixing = np.array([[sa, 0, 0], [ba * sa, sb, 0], [cb * ba * sa, cb * sb, sc]])
    mean, covariance = np.array([a0, b0 + ba * a0, c0 + cb * (b0 + ba * a0)]), mixing @ mixing.T
    rows = blanked(frame.head(24), 0.35)
    predicted, logs = model.predict(rows, "b"), model.log_prob(rows)
    for row, found, log_prob in zip(rows.to_numpy(), predicted.to_numpy(), logs, strict=True):
        seen = ~np.isnan(row)
        law = seen.any() and stats.multivariate_normal(mean[seen], covariance[np.ix_(seen, seen)])
        assert log_prob == pytest.approx(law.logpdf(row[seen]) if law else 0, abs=0.03)
        seen[1] = False
        slopes = np.linalg.solve(covariance[np.ix_(seen, seen)], covariance[seen, 1])
        center = mean[1] + slopes @ (row - mean)[seen]
        deviation = (covariance[1, 1] - slopes @ covariance[seen, 1]) ** 0.5
        assert (found - center) / deviation == pytest.approx([0, -1.645, 1.645], abs=0.08)


def test_log_probs_carry_the_doubt_about_parameters():
    values = np.random.default_rng(0).normal(size=8)
    model = bns.compile_model(bns.DAG("x"), pd.DataFrame({"x": values}), families={"x": "gaussian"})
    fitted, scale = model.cpds[0].posterior, values.std(ddof=1)
    width = scale * (fitted.rate / fitted.shape + 1 / fitted.precision[0, 0]) ** 0.5
    law = stats.t(2 * float(fitted.shape), values.mean(), float(width))
    new = pd.DataFrame({"x": [-1.0, 0.3, 1.5]})
    assert largest_gap(model.log_prob(new), law.logpdf(new["x"])) < 0.05


def test_an_unseen_count_is_as_likely_as_the_nearest():
    frame = mixed().query("visits != 3 and visits < 9")
    model = bns.compile_model(bns.DAG(frame, [("sick", "visits")]), frame)
    predicted = model.predict(pd.DataFrame({"visits": [2, 3, 8, 9]}), "sick").to_numpy()
    assert (predicted[[0, 2]] == predicted[[1, 3]]).all() and predicted[0, 0] > predicted[2, 0]
    assert model.query("sick", given={"visits": 3})["mean"].tolist() == pytest.approx(
        predicted[1], abs=0.01
    )
    with pytest.warns(bns.ExtrapolationWarning, match="'visits' is 90"):
        model.predict(pd.DataFrame({"visits": [90]}), "sick")


def test_rows_from_experiments_are_judged_under_their_own():
    frame = drugs(500)
    found = learn(frame, conditions="drug", method="exact")
    rows = pd.DataFrame({"a": 0.0, "drug": ["none", "on b", "on c"]})
    assert found.predict(rows, "c")["mean"].tolist() == pytest.approx([0, 2, -2], abs=0.25)
    assert found.query("c", given=rows.iloc[1], seed=0).iloc[0, 0] == pytest.approx(2, abs=0.25)
    found = learn(pair().assign(set=None), targets="set", required=[("X", "Y")])
    rows = pd.DataFrame({"X": 1, "Y": 0, "set": [None, "X", "Y"]})
    assert np.exp(found.log_prob(rows)).tolist() == pytest.approx([0.05, 0.1, 0.5], abs=0.03)
    assert found.predict(rows, "X")[1].tolist() == pytest.approx([0.1, 1, 0.5], abs=0.03)


@pytest.mark.long
def test_answers_hardly_move_when_there_is_no_time_to_fit_all(monkeypatch):
    frame = mixed(2000).assign(
        cost=lambda f: f["visits"] + np.random.default_rng(1).normal(size=2000)
    )
    dag = bns.DAG.from_modelstring("[ward][age|ward][sick|age][visits|sick][cost|visits]")
    found = learn(frame, method="exact", **only(dag))
    questions = [{}, {"do": {"sick": "yes"}}, {"given": {"ward": "west"}}, {"given": {"age": 40}}]
    whole = [found.query("cost", seed=0, **question) for question in questions]
    rows = found.predict(frame.head(20), "sick")
    monkeypatch.setattr(outcomes, "QUESTION_WORK", 0)
    monkeypatch.setattr(by_row, "TABLE_WORK", 0)
    found, fitted = learn(frame, method="exact", **only(dag)), []
    fit = type(found.settings).fit
    monkeypatch.setattr(type(found.settings), "fit", lambda *a: fitted.append(a[2]) or fit(*a))
    for question, expected in zip(questions, whole, strict=True):
        assert largest_gap(found.query("cost", seed=0, **question), expected) < 0.04
        assert question or fitted == [4]
    assert largest_gap(found.predict(frame.head(20), "sick"), rows) < 0.01


def test_short_of_time_the_evidence_that_is_left_weighs_no_graph(monkeypatch):
    frame = 1000 * chain(1000)
    found, row = learn(frame, method="exact"), pd.Series({"a": 1000.0, "b": 1500.0, "c": 500.0})
    step, law = {"b": bns.Shift(1000)}, {"b": dist.Normal(0.0, 2000.0)}

    def answers():
        return [
            found.predict(row, "b").iloc[0],
            found.predict(row[["a"]], "c").iloc[0],
            found.predict(row[[]], "c").iloc[0],
            found.query("a", given=row, seed=0).iloc[0],
            found.query("c", do=law, given=row, seed=0).iloc[0, :1],
            found.counterfactual(row, "c", do=step).iloc[0, :1],
            [found.effect("c", do=step, given=row[["a"]], seed=0).mean],
        ]

    whole, within = answers(), scope.Scope.within
    monkeypatch.setattr(scope.Scope, "within", lambda *a, **k: (within(*a, **k)[0], False))
    for short, expected in zip(answers(), whole, strict=True):
        assert largest_gap(np.array(short), np.array(expected)) < 120


def test_short_of_time_sums_over_labels_weigh_no_graph_either(monkeypatch):
    found, rows = learn(sprinkler(), method="exact"), blanked(sprinkler(40, 1), 0.2)
    whole, within = found.predict(rows, "S"), scope.Scope.within
    monkeypatch.setattr(scope.Scope, "within", lambda *a, **k: (within(*a, **k)[0], False))
    assert 0 < largest_gap(found.predict(rows, "S"), whole) < 0.005


def test_a_rare_joint_state_has_its_own_narrow_interval():
    frame, dag = mixed(4000), "[ward][age|ward][sick|age][visits|sick]"
    model = bns.compile_model(bns.DAG.from_modelstring(dag), frame)
    rare = model.query(["ward", "sick"], given={"age": 35}, seed=0).loc["west", "yes"]
    assert (
        rare["mean"] / 2 < rare["lower"] < rare["mean"] < rare["upper"] < 2 * rare["mean"] < 0.004
    )


def test_a_query_takes_a_date_beside_a_number():
    frame = chain(100).assign(a=lambda f: pd.Timestamp("2020-06-01") + pd.to_timedelta(f["a"], "D"))
    answer = bns.compile_model(CHAIN, frame).query(["a", "b"], seed=0)["mean"]
    assert answer["a"].year == 2020 and abs(answer["b"]) < 1


def network(parents, tables):
    from pgmpy.factors.discrete import TabularCPD
    from pgmpy.models import DiscreteBayesianNetwork

    found = DiscreteBayesianNetwork([(p, child) for child, p in parents.items() if p])
    for name, parent in parents.items():
        found.add_cpds(TabularCPD(name, 2, tables[name], *(([parent], [2]) if parent else ())))
    return bns.CompiledModel.from_pgmpy(found)


@pytest.mark.parametrize("features", [322, 400])
def test_wide_evidence_does_not_underflow(features):
    names = [f"f{i}" for i in range(features)]
    tables = {"class": [[0.3], [0.7]], **dict.fromkeys(names, 0.01 + 0.98 * np.eye(2))}
    model = network({"class": None, **dict.fromkeys(names, "class")}, tables)
    given = {name: int(2 * i >= features) for i, name in enumerate(names)}
    assert model.query("class", given=given)["mean"].tolist() == pytest.approx([0.3, 0.7])
    assert model.predict(pd.Series(given), "class").iloc[0].tolist() == pytest.approx([0.3, 0.7])
    assert model.log_prob(pd.Series(given))[0] == pytest.approx(features / 2 * np.log(0.0099))


def test_a_fixed_network_is_summed_once(monkeypatch):
    from pyro_bnstruct.models.executor.elimination import Elimination

    calls, summed = [], Elimination.summed
    monkeypatch.setattr(Elimination, "summed", lambda *a: calls.append(summed(*a)) or calls[-1])
    answer = bns.datasets.sachs().query("Akt")
    assert [logs.numel() for _, logs in calls] == [3] and answer["lower"].equals(answer["upper"])


def test_large_tables_are_drawn_a_few_at_a_time(monkeypatch):
    from pyro_bnstruct.mechanisms.table import TableCPD

    codes = np.random.default_rng(0).integers(20, size=(100_000, 3))
    frame = pd.DataFrame(codes, columns=list("abc")).assign(d=codes.max(1)).astype("category")
    model, sizes, draw = (
        bns.compile_model(bns.DAG("abcd", [(p, "d") for p in "abc"]), frame),
        [],
        TableCPD._draw,
    )
    monkeypatch.setattr(
        TableCPD, "_draw", lambda s, n, g: sizes.append(n * s.size) or draw(s, n, g)
    )
    assert model.query("d", seed=0).loc[19, "mean"] == pytest.approx(1 - 0.95**3, abs=0.005)
    assert max(sizes) < 5e6 and sum(sizes) < 5e7


def test_a_million_rows_with_a_group_without_events_are_answered():
    rng = np.random.default_rng(0)
    group, x = rng.integers(3, size=3000), rng.normal(size=3000)
    event = (rng.random(3000) < 0.3) & (group > 0)
    frame = pd.DataFrame({"group": np.array(list("abc"))[group], "x": x, "event": event, "n": 334})
    model = bns.compile_model(
        bns.DAG.from_modelstring("[group][x][event|group:x]"), frame, weights="n"
    )
    assert model.query("event", do={"group": "a"}, seed=0).loc[True, "upper"] < 1e-3


def test_requests_past_a_limit_and_bad_rows_are_refused():
    model = bns.datasets.sachs()
    with pytest.raises(ValueError, match="177,147 joint states"):
        model.query(model.dag.nodes)
    with pytest.raises(ValueError, match="too many at once"):
        model.log_prob(pd.DataFrame(index=pd.RangeIndex(10**9)))
    with pytest.raises(ValueError, match="Did you mean 'Mek'"):
        model.predict(pd.DataFrame({"Mec": ["LOW"]}), "Akt")
    with pytest.raises(ValueError, match="'MID' in row 7"):
        model.predict(pd.DataFrame({"Mek": ["MID"]}, [7]), "Akt")
    with pytest.raises(ValueError, match="one row, not 2"):
        model.query("Akt", given=model.simulate(2))
    impossible = pd.DataFrame({"tub": ["no", "yes"], "either": "no"})
    assert bns.datasets.asia().log_prob(impossible)[1] == -np.inf
    with pytest.raises(ValueError, match="Row 1 is impossible"):
        bns.datasets.asia().predict(impossible, "smoke")
    assert model.predict(model.simulate(1).head(0), "Akt").shape == (0, 3)
