import itertools

import numpy as np
import pandas as pd
import pyro.distributions as dist
import pytest
import torch
from examples import learn, learn_bdeu, lopsided, only, pair, rank, reference_case, sprinkler
from oracle import Tables, all_dags
from scipy.stats import entropy

import pyro_bnstruct as bns

TINY = lopsided(12, seed=3)[0][["A", "C"]].assign(E=[0, 1, 1, 0, 1, 1, 1, 0, 0, 1, 1, 0])


def true_gain(dos, answer=None):
    """The mutual information between the graph, or an answer, and one row under each of `dos`."""
    old, joint = Tables(TINY), []
    prior, scores = old.posterior(), old.graph_scores()
    targets = pd.DataFrame([{}] * len(TINY) + dos, columns=TINY.columns).notna()
    options = [
        list(itertools.product(*([do[name]] if name in do else [0, 1] for name in TINY)))
        for do in dos
    ]
    for rows in itertools.product(*options):
        frame = pd.concat([TINY, pd.DataFrame(rows, columns=TINY.columns)])
        weights = prior * np.exp(Tables(frame, targets).graph_scores() - scores)
        joint.append(weights if answer is None else np.bincount(answer(all_dags(3)), weights))
    joint = np.array(joint)
    assert joint.sum() == pytest.approx(1)
    return entropy(joint.sum(0)) + entropy(joint.sum(1)) - entropy(joint.ravel())


@pytest.fixture(scope="module")
def tiny():
    return learn_bdeu(TINY, method=bns.Exact(draws=20_000))


@pytest.mark.parametrize("do", [{}, {"A": 1}, {"C": 0}, {"A": 0, "E": 1}])
def test_the_gain_is_the_mutual_information(do, device):
    found = learn_bdeu(TINY, method=bns.Exact(draws=20_000), device=device)
    row = rank(found, 3, candidates=[do], simulations=8000, graphs=20_000).iloc[0]
    assert row["se"] < 0.01 and abs(row["gain"] - true_gain([do] * 3)) < 3 * row["se"]
    assert row["lower"] == row["gain"] <= row["upper"] < row["gain"] + 0.01


def test_the_gain_of_a_randomised_setting_is_the_mutual_information(tiny):
    coin = dist.Categorical(torch.tensor([0.3, 0.7]))
    row = rank(tiny, 2, candidates=[{"A": coin}], simulations=8000, graphs=20_000).iloc[0]
    expected = sum(
        (0.3, 0.7)[x] * (0.3, 0.7)[y] * true_gain([{"A": x}, {"A": y}])
        for x, y in itertools.product([0, 1], repeat=2)
    )
    assert abs(row["gain"] - expected) < 3 * row["se"] < 0.2 * expected


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ({"edges": [("A", "C"), ("C", "A")]}, lambda g: g[:, 0, 1] + 2 * g[:, 1, 0]),
        ({"causes": ("A", "C")}, lambda g: g[:, 0, 1] | g[:, 0, 2] & g[:, 2, 1]),
    ],
)
def test_the_gain_on_a_question_is_its_mutual_information(tiny, question, answer):
    options = {"candidates": [{"A": 1}], "simulations": 8000, "graphs": 20_000}
    row = rank(tiny, 3, **options, **question).iloc[0]
    assert abs(row["gain"] - true_gain([{"A": 1}] * 3, answer)) < 3 * row["se"] < 0.02


@pytest.mark.parametrize("largest_exact", [16, 0])
def test_refitting_gives_the_mutual_information(tiny, largest_exact, monkeypatch):
    monkeypatch.setattr("pyro_bnstruct.design.divergence._EXACT_UP_TO", largest_exact)
    simulations = 300 if largest_exact else 30
    row = rank(tiny, 3, candidates=[{"A": 1}], criterion="refit", simulations=simulations).iloc[0]
    assert abs(row["gain"] - true_gain([{"A": 1}] * 3)) < 3 * row["se"] < row["gain"]


def test_a_batchs_gain_is_the_joint_mutual_information(tiny):
    options = {"simulations": 8000, "graphs": 20_000, "seed": 0, "progress": False}
    batch = bns.choose_batch(tiny, 2, 2, candidates=[{"A": 1}, {"C": 0}], **options)
    expected = true_gain([{"A": 1}] * 2 + [{"C": 0}] * 2)
    assert abs(batch["gain"][1] - expected) < 3 * batch["se"][1]
    assert batch["added"].sum() == pytest.approx(batch["gain"][1])


def test_a_batch_does_not_settle_the_same_question_twice():
    other = pair(seed=1).set_axis(["U", "V"], axis=1)
    found = learn(pair().join(other), method="exact")
    batch = bns.choose_batch(found, 100, 2, seed=0, progress=False)
    assert {next(iter(do)) in "XY" for do in batch["do"]} == {True, False}
    assert batch["gain"][1] == pytest.approx(np.log(4), abs=0.1)


@pytest.mark.filterwarnings("ignore:The bounds on the gain")
def test_sachs_gains_equal_the_reference(shared):
    frame, options, _ = reference_case(shared, "sachs_200")
    table = rank(learn(frame, **options), 200)
    low = {next(iter(r.do), ""): r.gain for r in table.itertuples() if {*r.do.values()} <= {"LOW"}}
    reference = pd.read_csv(shared / "reference/sachs_200.information_gain.csv").fillna("")
    assert len(table) == 34 and table["se"].max() <= 0.05
    assert low == pytest.approx(dict(reference[["target", "gain"]].to_numpy()), abs=0.15)
    assert list(low)[:2] == ["PKA", "Mek"]


def test_bounds_that_stay_apart_get_a_warning(sachs_posterior):
    with pytest.warns(bns.ConvergenceWarning, match="bounds on the gain"):
        row = rank(sachs_posterior, 2000, candidates=["PKA"], graphs=20, simulations=200).iloc[0]
    assert row["lower"] <= np.log(80) and row["upper"] > row["lower"] + 0.3


@pytest.mark.filterwarnings("ignore:The bounds on the gain")
def test_bounds_that_part_bring_in_more_graphs(sachs_rows, monkeypatch):
    sachs_posterior = learn_bdeu(sachs_rows)
    options = {"candidates": [{"PKA": "LOW"}], "graphs": 20, "simulations": 1000}
    more = rank(sachs_posterior, 500, **options).iloc[0]
    monkeypatch.setattr("pyro_bnstruct.design.gain._GROWTH", 1)
    same = rank(sachs_posterior, 500, **options).iloc[0]
    assert more["upper"] - more["lower"] < (same["upper"] - same["lower"]) / 2


def test_rows_and_costs_vary_by_candidate():
    found, candidates = learn(pair(), method="exact"), [{"X": 1}, {"X": 1}, {"Y": 1}, {}]
    table = rank(found, [1, 100, 100, 100], candidates=candidates, costs={"X": 4, None: 0.5})
    assert table["do"][0] == {"Y": 1} and table["rows"].tolist() == [100, 100, 1, 100]
    assert table["gain"][:2].tolist() == pytest.approx([np.log(2)] * 2, abs=0.01)
    assert table["cost"].tolist() == [1, 4, 4, 0.5] and table["gain"][3] == pytest.approx(
        0, abs=1e-3
    )
    assert table["gain_per_cost"].equals(table["gain"] / table["cost"])


def test_a_known_graph_leaves_nothing_to_gain():
    found = learn(pair(), required=[("X", "Y")])
    assert (rank(found, 10)["gain"] == 0).all()


def test_a_bootstrap_gives_gains_without_bounds():
    table = rank(learn(pair(), method=bns.Bootstrap(replicates=20)), 50)
    assert table["gain"][0] > 0.5 and table[["lower", "upper"]].isna().all(axis=None)


def test_the_likelihood_ratio_is_the_mean_loss_of_fit(tiny):
    oracle, graphs = Tables(TINY), all_dags(3)
    fits = [oracle.score(1, tuple(np.flatnonzero(g[:, 1])), "loglik") for g in graphs]
    expected = oracle.posterior() @ fits - oracle.score(1, (), "loglik")
    row = rank(tiny, 10, candidates=[{"C": 1}], criterion="likelihood_ratio").iloc[0]
    assert abs(row["gain"] - expected) < 4 * row["se"] < 0.01


@pytest.mark.parametrize(
    ("loss", "expected"),
    [("log_likelihood", 2000 * (np.log(2) - entropy([0.1, 0.9]))), ("classification", 0.4)],
)
def test_the_likelihood_ratio_out_of_sample(loss, expected):
    found = learn(pair(), required=[("X", "Y")], method="exact")
    table = rank(
        found, 1, candidates=[{"X": 0}, {"Y": 0}], criterion="likelihood_ratio", folds=4, loss=loss
    )
    assert table["do"][0] == {"Y": 0}
    assert table["gain"].tolist() == pytest.approx([expected, 0], rel=0.1)


def test_the_score_change_is_the_new_rows_log_probability_over_all_rows():
    frame = pair()
    found = learn(frame, method="exact", **only(bns.DAG.from_modelstring("[X][Y|X]")))
    row = rank(found, 500, candidates=[{"X": 1}], criterion="score_change", simulations=40).iloc[0]
    expected = -500 * entropy(frame["Y"][frame["X"] == 1].value_counts()) / 2500
    assert abs(row["gain"] - expected) < 4 * row["se"] < 0.01


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (0, {}, "rows must be"),
        (2.5, {}, "rows must be"),
        (10**9, {}, "100,000"),
        ([1, 2], {"candidates": [{}]}, "2 values for 1"),
        (5, {"candidates": [{"Q": 1}]}, "Valid variables"),
        (5, {"candidates": [{"C": 7}]}, "Valid states"),
        (5, {"candidates": []}, "empty"),
        (5, {"criterion": "entropy"}, "information_gain"),
        (5, {"costs": {"C": 0}}, "cost"),
        (5, {"causes": ("C", "Q")}, "'Q' in causes"),
        (5, {"folds": 3}, "does not apply"),
    ],
)
def test_bad_requests_are_refused(rows, options, message):
    with pytest.raises(ValueError, match=message):
        rank(learn(sprinkler(50), method=bns.Exact(draws=10)), rows, **options)


def test_a_series_of_costs_goes_by_its_labels(tiny):
    table = rank(tiny, 3, candidates=[{"A": 1}, {"C": 1}], costs=pd.Series({"C": 100, "A": 1}))
    assert table["do"][0] == {"A": 1} and table["cost"][0] == 1


def test_gains_from_an_unconverged_posterior_get_a_warning():
    with pytest.warns(bns.ConvergenceWarning):
        found = learn(pair(), method=bns.HeatedMCMC(draws=1))
    with pytest.warns(bns.ConvergenceWarning, match="gains that follow"):
        rank(found, 5)


def test_a_criterion_of_ones_own_ranks_and_is_checked(sachs_posterior):
    def uncertain_children(posterior, experiments, seed, n_jobs):
        doubt = (lambda p: p * (1 - p))(posterior.edge_probs()).sum(axis=1)
        return [(doubt[list(experiment.do)].sum(), 0) for experiment in experiments]

    probs = sachs_posterior.edge_probs()
    table = rank(sachs_posterior, 10, criterion=uncertain_children)
    assert list(table["do"][0]) == [(probs * (1 - probs)).sum(axis=1).idxmax()]
    with pytest.raises(ValueError, match="`folds` does not apply"):
        rank(sachs_posterior, 10, criterion=uncertain_children, folds=3)
    with pytest.raises(ValueError, match="34 pairs"):
        rank(sachs_posterior, 10, criterion=lambda *_: [1.0] * 34)
