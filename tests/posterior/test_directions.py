"""Bagging, what directions rest on, and their sensitivity."""

from itertools import islice

import numpy as np
import pandas as pd
import pytest
from examples import (
    blanked,
    gaussian_chain,
    largest_gap,
    learn,
    learn_bdeu,
    lopsided,
    rank,
    sprinkler,
)
from matplotlib import pyplot
from oracle import Tables, all_dags

import pyro_bnstruct as bns
from pyro_bnstruct.data.dataset import Dataset
from pyro_bnstruct.infer.bagged import halves


def test_a_bagged_posterior_is_the_mean_of_its_halves_posteriors(tmp_path):
    frame, targets = lopsided(120)
    found = learn_bdeu(frame, targets=targets, method=bns.Bagged(resamples=8))
    exact = []
    for half in islice(halves(found.dataset, 0), 8):
        weights = Tables(half.to_frame().astype(int), half.target_frame()).posterior()
        exact.append(np.tensordot(weights, np.array(all_dags(4)), 1))
    assert largest_gap(found.edge_probs(), np.mean(exact, 0)) < 0.04
    assert largest_gap(found.diagnostics.se, np.std(exact, 0, ddof=1) / 8**0.5) < 0.02
    assert found.converged and found.method == "bagged" and "Bagged" in repr(found)
    assert found.scores[5] == pytest.approx(
        bns.score(found.dags[5], frame, "bdeu", targets=targets)
    )
    found.save(tmp_path / "bagged.bns")
    assert repr(bns.load(tmp_path / "bagged.bns")) == repr(found)
    assert len(rank(found, 10, candidates=["A"], simulations=64)) == 2


def test_halves_are_complementary_and_keep_every_experiment():
    frame = sprinkler(101).assign(n=np.arange(101) % 3 + 1, set=["S"] + [None] * 100)
    data = Dataset.from_frame(frame, targets="set", weights="n")
    first, second = islice(halves(data, 0), 2)
    assert first.ever_set[1] and second.ever_set[1] and abs(first.total - second.total) <= 1
    assert first.joined(second).total == data.total + 1


def test_workers_change_nothing():
    alone, spread = (
        learn(sprinkler(200), method=bns.Bagged(resamples=4, n_jobs=n)) for n in (1, 2)
    )
    assert alone.edge_probs().equals(spread.edge_probs())


def test_a_bagged_posterior_takes_gaps():
    frame = blanked(gaussian_chain(300).drop(columns="set"), 0.1)
    found = learn(frame, tiers=["A", ["B", "C"]], method=bns.Bagged(resamples=4))
    assert found.consensus() == bns.DAG.from_modelstring("[A][B|A][C|B]")
    assert found.effect("C", do={"B": 9}, versus={"B": 8}, seed=0).if_path.mean == pytest.approx(
        -1.5, abs=0.25
    )
    assert found.impute(seed=0).notna().all(axis=None)


def test_too_few_halves_do_not_count_as_converged():
    with pytest.warns(bns.ConvergenceWarning, match="2 halves are too few"):
        assert not learn(sprinkler(50), method=bns.Bagged(resamples=2)).converged


def test_the_print_and_the_picture_tell_what_each_direction_rests_on():
    frame = pd.concat(
        [sprinkler().assign(set=None), sprinkler(200, 1).assign(set="C")], ignore_index=True
    )
    found = learn(frame, targets="set", shifts=False, forbidden=[("W", "R")], method="exact")
    bases = found.directions().set_index(["parent", "child"])["basis"].to_dict()
    assert bases == {
        ("C", "S"): "experiment",
        ("C", "R"): "experiment",
        ("R", "W"): "constraint",
        ("S", "W"): "observation",
    }
    assert "rest on observation alone: 1 of 4" in repr(found) and "basis" in found._repr_html_()
    legend = [text.get_text() for text in bns.plots.consensus(found).get_legend().get_texts()]
    assert legend == ["experiment or constraint", "observation alone"]
    assert "observation" not in repr(learn(sprinkler(), tiers=list("CSRW"), method="exact"))
    pyplot.close("all")


def test_sensitivity_spans_the_exact_posteriors():
    frame, _ = lopsided(80)
    table = learn_bdeu(frame, method="exact").sensitivity(ess=[10], progress=False)
    runs = [
        learn_bdeu(frame, score=bns.BDeu(ess), prior=prior, method="exact").edge_probs()
        for ess in (1, 10)
        for prior in ("koivisto", "uniform")
    ]
    assert (table["presence_high"] - table["presence_low"]).max() > 0.2
    for row in table.itertuples():
        forth, back = np.array(
            [[p.loc[row.parent, row.child], p.loc[row.child, row.parent]] for p in runs]
        ).T
        presence = forth + back
        directions = (forth / presence)[presence >= 0.05]
        assert [row.presence, row.presence_low, row.presence_high] == pytest.approx(
            [presence[0], presence.min(), presence.max()]
        )
        assert [row.direction_low, row.direction_high] == pytest.approx(
            [directions.min(), directions.max()]
        )


@pytest.mark.parametrize(
    ("declared", "basis"), [({}, "shift"), ({"shifts": {"late": "price"}}, "experiment")]
)
def test_periods_are_no_experiments(declared, basis):
    noise = np.random.default_rng(0).normal(size=(2, 1000))
    period = np.repeat(["early", "late"], [600, 400])
    price = noise[0] + 2 * (period == "late")
    frame = pd.DataFrame({"price": price, "sales": noise[1] - price, "period": period})
    found = learn(frame, conditions="period", method="exact", **declared)
    assert found.directions()[["parent", "basis"]].to_numpy().tolist() == [["price", basis]]
    assert ("no declared experiment explains: 1 of 1" in repr(found)) == (basis == "shift")
    (entry,) = bns.plots.consensus(found).get_legend().get_texts()
    assert entry.get_text().startswith(basis)
    assert found.equivalence_class().directed == (("price", "sales"),)
    pyplot.close("all")
