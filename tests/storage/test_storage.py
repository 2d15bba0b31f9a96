import datetime
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from examples import (
    MIXED_FAMILIES,
    SAVED,
    beliefs,
    largest_gap,
    learn,
    lopsided,
    mixed,
    rank,
    slope_on_b,
)
from hypothesis import given, settings
from hypothesis import strategies as st

import pyro_bnstruct as bns

VERSION_1 = SAVED / "version_1.bns"


def reloaded(posterior, folder, **options):
    posterior.save(folder / "posterior.bns")
    return bns.load(folder / "posterior.bns", **options)


def typed(states):
    return {name: [(type(s), s) for s in labels] for name, labels in states.items()}


def test_labels_and_answers_survive(tmp_path):
    frame, _ = lopsided(200)
    frame = frame.assign(A=frame["A"] == 1, B=frame["B"].map("state {} x".format), alone="same")
    frame = frame.assign(C=pd.cut(frame["C"], 2), day=datetime.date(2020, 1, 2))
    saved = learn(frame.astype({"day": "category"}))
    loaded = reloaded(saved, tmp_path)
    assert typed(loaded.states) == typed(saved.states) and loaded.data.equals(saved.data)
    assert [type(loaded.states[name][0]) for name in "ABCD"] == [bool, str, pd.Interval, int]
    question = {"do": {"A": True}, "given": {"B": "state 1 x"}, "seed": 0}
    assert loaded.query("D", **question).equals(saved.query("D", **question))
    assert loaded.simulate(9, **question).equals(saved.simulate(9, **question))


@pytest.mark.parametrize(
    "method",
    [
        bns.HeatedMCMC(temperatures=2, heating=1, runs=2, record_steps=True, start=bns.DAG("ABCD")),
        bns.Exact(draws=250),
        bns.Bootstrap(replicates=10),
    ],
    ids=["mcmc", "exact", "bootstrap"],
)
def test_a_loaded_posterior_reports_ranks_and_updates_as_the_original(method, tmp_path, capsys):
    frame, targets = lopsided()
    model = {
        "score": bns.BDeu(3),
        "prior": bns.EdgePrior(beliefs(list(frame)), 2),
        "method": method,
    }
    rules = {"forbidden": [("B", "A")], "tiers": [["C"], "D"], "max_parents": {"D": 2}}
    saved = learn(frame, targets=targets, candidates={"C": ["A"]}, **model, **rules)

    def behaviour(posterior):
        posterior.summary()
        updated = bns.update(
            posterior, lopsided(seed=1)[0].assign(A=0), do={"A": 0}, progress=False
        )
        tables = [posterior.diagnostics.se, rank(posterior, 5), updated.edge_probs()]
        if posterior.method == "mcmc":
            tables += [posterior.diagnostics.steps, posterior.diagnostics.score_trace(3, run=1)]
        return capsys.readouterr().out, posterior.dags[:200], [table.to_csv() for table in tables]

    assert behaviour(reloaded(saved, tmp_path)) == behaviour(saved)


def test_a_mixed_posterior_survives(tmp_path):
    saved = learn(mixed(), families=MIXED_FAMILIES)
    answers = [
        p.query("visits", do={"age": 50}, seed=0) for p in (saved, reloaded(saved, tmp_path))
    ]
    assert answers[0].equals(answers[1])


def test_doubts_survive(tmp_path):
    with pytest.warns(bns.ConvergenceWarning):
        saved = learn(lopsided()[0], method=bns.HeatedMCMC(draws=3))
    assert reloaded(saved, tmp_path).diagnostics.doubts == saved.diagnostics.doubts != ()


def test_a_score_of_ones_own_is_passed_again_to_update(tmp_path):
    def sparse(child, parents, rows):
        return -len(parents) * len(rows) / 40

    frame, _ = lopsided()
    saved = learn(frame, score=sparse, method="exact")
    with pytest.raises(ValueError, match=r"load\(path, score="):
        bns.update(reloaded(saved, tmp_path), frame, progress=False)
    updated = bns.update(reloaded(saved, tmp_path, score=sparse), frame, progress=False)
    assert updated.log_evidence == bns.update(saved, frame, progress=False).log_evidence


LABELS = st.text(min_size=1) | st.integers() | st.floats(allow_nan=False)


@settings(max_examples=40)
@given(
    st.dictionaries(
        st.text(), st.lists(LABELS, min_size=2, max_size=2, unique=True), min_size=1, max_size=3
    )
)
def test_any_names_and_labels_survive(tmp_path_factory, states):
    columns = {n: pd.Categorical.from_codes([0, 1], pd.Index(s, object)) for n, s in states.items()}
    saved = learn(pd.DataFrame(columns), method=bns.Exact(draws=5))
    loaded = reloaded(saved, tmp_path_factory.getbasetemp())
    assert typed(loaded.states) == typed(states) and loaded.dags == saved.dags


def test_the_version_1_file_opens():
    loaded, expected = bns.load(VERSION_1), json.loads(VERSION_1.with_suffix(".json").read_text())
    assert typed(loaded.states) == typed(expected["states"])
    assert loaded.edge_probs().to_dict() == expected["edge_probs"]
    answer = loaded.query("D", do={"A": True})["mean"].tolist()
    assert answer == pytest.approx(expected["query"], abs=1e-12)
    assert loaded.converged and loaded.diagnostics.temperatures.tolist() == [1, 0.5]
    assert bns.update(loaded, loaded.data, progress=False).prob([("D", "A")]) == 0


def test_a_version_1_file_of_mixed_columns_answers_with_todays_mechanisms():
    path = SAVED / "version_1_mixed.bns"
    loaded, expected = bns.load(path), json.loads(path.with_suffix(".json").read_text())
    assert loaded.families == expected["families"]
    assert loaded.edge_probs().to_dict() == expected["edge_probs"]
    dag, roles = loaded.consensus(), {"targets": loaded.targets, "families": loaded.families}
    saved, today = loaded.compile(dag), bns.compile_model(dag, loaded.data, **roles)
    assert saved.mechanisms == today.mechanisms
    for node in dag.nodes:
        assert largest_gap(saved.cpd(node), today.cpd(node)) < 1e-9
    assert bns.update(loaded, loaded.data, progress=False).families == loaded.families


def test_a_version_2_file_answers_as_it_did_also_when_saved_again(tmp_path):
    path = SAVED / "version_2.bns"
    loaded, expected = bns.load(path), json.loads(path.with_suffix(".json").read_text())
    again = reloaded(loaded, tmp_path)
    for posterior in (loaded, again):
        assert posterior.families == expected["families"]
        assert posterior.edge_probs().to_dict() == expected["edge_probs"]
    for case in expected["queries"]:
        question, recorded = {key: case[key] for key in ("node", "do", "given")}, case["answer"]
        answer = loaded.query(**question, seed=0)
        assert again.query(**question, seed=0).equals(answer)
        answers = np.array([answer, *(loaded.query(**question, seed=seed) for seed in (1, 2, 3))])
        # The recorded answer is itself one Monte Carlo estimate, from another random stream.
        allowed = np.maximum(np.maximum(0.02 * np.abs(recorded), 0.01), 3 * answers.std(0, ddof=1))
        assert (np.abs(answers.mean(0) - recorded) <= allowed).all()
    assert bns.update(loaded, loaded.data, progress=False).families == loaded.families


@pytest.mark.parametrize("name", ["version_3", "version_3_orders"])
def test_a_version_3_file_opens_and_its_chains_go_on(name):
    path = VERSION_1.with_name(f"{name}.bns")
    loaded, expected = bns.load(path), json.loads(path.with_suffix(".json").read_text())
    assert loaded.edge_probs().to_dict() == expected["edge_probs"]
    assert loaded.diagnostics.temperatures.tolist() == expected["temperatures"]
    longer = bns.extend(loaded, precision=0.015, progress=False)
    assert longer.converged and longer.dags[: len(loaded.dags)] == list(loaded.dags)
    assert largest_gap(longer.edge_probs(), pd.DataFrame(expected["exact"])) < 0.06


@pytest.mark.parametrize("name", ["version_4", "version_4_gaps"])
def test_a_version_4_file_opens_with_its_conditions_and_its_chains_go_on(name):
    path = VERSION_1.with_name(f"{name}.bns")
    loaded, expected = bns.load(path), json.loads(path.with_suffix(".json").read_text())
    assert loaded.edge_probs().to_dict() == expected["edge_probs"]
    assert largest_gap(loaded.shift_probs(), pd.DataFrame(expected["shift_probs"])) < 0.02
    assert loaded.data.isna().sum().sum() == expected["missing"]
    assert loaded.weights.sum() == expected["rows"] and "Adjusted for: 'plate'" in str(loaded)
    answer = loaded.query("c", condition="on b", seed=0).iloc[0].tolist()
    assert answer == pytest.approx(expected["query"], abs=0.05)
    longer = bns.extend(loaded, precision=0.02, progress=False)
    assert longer.converged and largest_gap(longer.edge_probs(), loaded.edge_probs()) < 0.1


def test_a_version_5_file_opens_bagged_with_its_shifts_and_the_fits_of_its_mechanism(monkeypatch):
    path = VERSION_1.with_name("version_5.bns")
    expected = json.loads(path.with_suffix(".json").read_text())
    monkeypatch.setattr("pyro_bnstruct.mechanisms.own.catalogue.laplace", None)
    monkeypatch.setattr("pyro_bnstruct.mechanisms.own.catalogue.by_nuts", None)
    loaded = bns.load(path, mechanisms={"c": bns.ByNUTS(slope_on_b, draws=100)})
    assert loaded.method == "bagged" and loaded.edge_probs().to_dict() == expected["edge_probs"]
    assert loaded.shift_probs().to_dict() == expected["shift_probs"]
    answer = loaded.query("c", do={"b": 1}, seed=0).iloc[0].tolist()
    assert answer == pytest.approx(expected["query"], abs=0.02)


def test_chains_that_do_not_fit_their_table_are_refused(tmp_path):
    with (
        zipfile.ZipFile(VERSION_1.with_name("version_3.bns")) as whole,
        zipfile.ZipFile(tmp_path / "bad.bns", "w") as bad,
    ):
        for name in whole.namelist():
            with bad.open(name, "w") as member:
                if name == "chains/run0/rows.npy":
                    np.save(member, np.load(whole.open(name)) + 10**6)
                else:
                    member.write(whole.read(name))
    with pytest.raises(ValueError, match="damaged"):
        bns.load(tmp_path / "bad.bns")


def test_a_failed_write_leaves_the_old_file(sachs_posterior, tmp_path, monkeypatch):
    def full_disk(*args, **kwargs):
        raise OSError("No space left on device")

    path = tmp_path / "posterior.bns"
    path.write_bytes(b"old")
    monkeypatch.setattr(np, "save", full_disk)
    with pytest.raises(OSError, match="No space"):
        sachs_posterior.save(path)
    assert path.read_bytes() == b"old" and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    "damage",
    [
        lambda b: b[: len(b) // 2],
        lambda b: b[:900] + bytes(20) + b[920:],
        lambda b: b"",
        lambda b: b"a,b",
    ],
)
def test_a_damaged_file_is_refused(damage, tmp_path):
    (tmp_path / "bad.bns").write_bytes(damage(VERSION_1.read_bytes()))
    with pytest.raises(ValueError, match="damaged, or is not a saved posterior"):
        bns.load(tmp_path / "bad.bns")


def test_a_newer_file_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "new.bns", "w") as zipped:
        zipped.writestr("header.json", '{"format": "pyro_bnstruct.posterior", "version": 99}')
    with pytest.raises(ValueError, match="version 99.*Upgrade"):
        bns.load(tmp_path / "new.bns")
