"""Tables with missing cells, as users meet them."""

import numpy as np
import pandas as pd
import pytest
from examples import blanked, largest_gap, learn, mixed, pair, rank, sprinkler
from pyro.infer import MCMC, Predictive

import pyro_bnstruct as bns
from pyro_bnstruct import compiled

QUICK = bns.HeatedMCMC(precision=0.03, ladders=12)


def links(posterior):
    probs = posterior.edge_probs()
    return probs + probs.T


@pytest.fixture(scope="module")
def gappy_pair():
    frame = blanked(pair(), 0.1)
    return frame, learn(frame)


def test_a_pair_with_blanks_is_linked_and_no_row_is_dropped(gappy_pair):
    frame, posterior = gappy_pair
    assert links(posterior).loc["X", "Y"] > 0.99
    assert posterior.data.astype(float).equals(frame)
    count = frame.isna().sum()
    for words in (
        f"Missing: {count.sum()} of 4,000 cells",
        f"'X' ({count['X']})",
        "missing at random",
    ):
        assert words in repr(posterior)
    assert f"tell nothing: {frame.isna().all(axis=1).sum()}." in repr(posterior)


def test_everything_works_on_every_kind_of_column(tmp_path):
    frame, rng = mixed(300), np.random.default_rng(1)
    frame = frame.assign(
        day=pd.Timestamp("2020-01-01")
        + pd.to_timedelta((9 * frame["age"] + rng.normal(0, 40, 300)).round(), "D"),
        cost=np.where(rng.random(300) < 0.4, 0, rng.lognormal(frame["visits"] / 4)),
        rare=np.where(np.arange(300) % 20, 0, 1.5 + rng.random(300)),
        same=2.5,
    )
    gappy = blanked(frame, 0.1).astype({"visits": "Int64"})
    posterior = learn(gappy, method=QUICK)
    assert posterior.families == learn(frame, max_parents=0).families
    assert links(posterior).loc["age", ["ward", "sick", "day"]].min() > 0.9

    filled = posterior.impute(seed=0)
    assert filled.notna().all(axis=None) and filled.where(gappy.notna()).equals(posterior.data)
    assert filled.equals(posterior.impute(seed=0)) and not filled.equals(posterior.impute(seed=1))
    drawn = filled.where(gappy.isna())
    assert set(drawn["same"].dropna()) == {2.5} and (drawn["rare"].dropna() == 0).mean() > 0.7
    assert drawn["cost"].min() == 0 and drawn["age"].corr(frame["age"]) > 0.7

    answer = posterior.query("age", given={"ward": "west"}, seed=0).iloc[0]
    assert answer["lower"] - 1 < frame["age"][frame["ward"] == "west"].mean() < answer["upper"] + 1
    assert posterior.simulate(5, do={"sick": "yes"}, seed=0).notna().all(axis=None)
    assert Predictive(posterior.model, num_samples=2)(3)["age"].shape == (2, 3)

    posterior.save(tmp_path / "gaps.bns")
    loaded = bns.load(tmp_path / "gaps.bns")
    assert loaded.data.equals(posterior.data) and loaded.impute(seed=0).equals(filled)
    longer = [bns.extend(p, draws=120, progress=False) for p in (posterior, loaded)]
    assert list(longer[0].dags) == list(longer[1].dags)
    assert longer[0].impute(seed=2).equals(longer[1].impute(seed=2))


def test_gaps_that_depend_on_a_cause_bias_complete_rows_and_not_the_posterior():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1500)
    y = 1 + 2 * x + rng.normal(size=1500)
    frame = pd.DataFrame(
        {"x": x, "y": np.where(rng.random(1500) < 1 / (1 + np.exp(3 * x)), np.nan, y)}
    )
    posterior = learn(frame, tiers=[["x"], ["y"]], method=QUICK)
    assert frame["y"].mean() - y.mean() > 1
    assert posterior.query("y", seed=0)["mean"].item() == pytest.approx(y.mean(), abs=0.12)
    found = posterior.effect("y", do={"x": 1}, versus={"x": -1}, seed=0)
    assert found.mean == pytest.approx(4, abs=0.25)

    # Cells taken for data would leave the interval as narrow as with nothing missing.
    whole = learn(frame.assign(y=y), tiers=[["x"], ["y"]]).effect(
        "y", do={"x": 1}, versus={"x": -1}, seed=0
    )
    assert found.upper - found.lower > 1.4 * (whole.upper - whole.lower)
    own = posterior.compile(posterior.consensus()).effect(
        "y", do={"x": 1}, versus={"x": -1}, seed=0
    )
    assert own.upper - own.lower == pytest.approx(found.upper - found.lower, rel=0.25)


def test_a_curve_survives_gaps_in_its_cause():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 500)
    frame = blanked(pd.DataFrame({"x": x, "y": x**2 + rng.normal(0, 0.3, 500)}), 0.25)
    posterior = learn(frame, tiers=[["x"], ["y"]], method=QUICK)
    assert posterior.effect("y", do={"x": 1.5}, versus={"x": 0}, seed=0).mean == pytest.approx(
        2.25, abs=0.25
    )


def test_independent_columns_get_no_sure_link_with_many_gaps():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"a": rng.normal(size=300), "b": rng.lognormal(size=300), "c": rng.poisson(3, 300)}
    )
    frame = frame.assign(d=rng.choice(list("xyz"), 300), e=rng.choice(list("uv"), 300))
    assert links(learn(blanked(frame, 0.4), method=QUICK)).max(axis=None) < 0.9


def test_columns_never_seen_together_keep_the_prior_and_are_named():
    frame = pair(40).astype(float)
    frame.loc[:19, "X"] = frame.loc[20:, "Y"] = np.nan
    posterior = learn(frame, method=bns.HeatedMCMC(precision=0.02), directions="textbook")
    assert links(posterior).loc["X", "Y"] == pytest.approx(2 / 3, abs=0.08)
    assert "between them: 'X' and 'Y'" in repr(posterior)


def test_completions_that_disagree_are_named():
    frame = blanked(bns.datasets.sachs().simulate(300, seed=0), 0.3)
    with pytest.warns(bns.ConvergenceWarning, match=r"completions .* disagree on '\w+' -> '\w+'"):
        method = bns.HeatedMCMC(max_sweeps=60, ladders=8)
        assert not learn(frame, method=method, directions="textbook").converged


def test_cells_that_never_move_are_a_doubt(monkeypatch):
    monkeypatch.setattr("pyro_bnstruct.infer.mcmc.thresholds.BATCH_SHARE", 1e9)
    values = np.random.default_rng(0).normal(size=(400, 9)) @ np.triu(np.ones((9, 9)))
    values[12:, 8] = np.nan
    with pytest.warns(bns.ConvergenceWarning, match="cells of '8' hardly ever moved"):
        learn(
            pd.DataFrame(values).rename(columns=str),
            required=[(str(v), "8") for v in range(8)],
            method=bns.HeatedMCMC(ladders=8, draws=400),
        )


def test_new_rows_may_have_gaps_or_lack_a_column():
    old, new = sprinkler(200), sprinkler(100, seed=1)
    before = learn(old, method=QUICK)
    after = bns.update(before, blanked(new, 0.1).drop(columns="W"), progress=False)
    assert after.data["W"].isna().sum() == 100 and after.states == before.states
    done = bns.update(before, new.drop(columns="S").assign(R=1), do={"S": 1}, progress=False)
    assert done.data.notna().all(axis=None) and (done.data["S"][200:] == 1).all()


def test_experiments_are_ranked(gappy_pair):
    _, posterior = gappy_pair
    gains = rank(posterior, 100, candidates=[{"X": 1}, {}])["gain"]
    assert gains.tolist() == pytest.approx([np.log(2), 0], abs=0.03)
    whole, heuristic = learn(pair()), {"criterion": "likelihood_ratio", "candidates": [{"X": 1}]}
    for options in ({}, {"folds": 2}):
        found, known = (rank(p, 100, **heuristic, **options)["gain"][0] for p in (posterior, whole))
        assert found == pytest.approx(known, rel=0.3)
    for criterion in ("refit", "score_change"):
        with pytest.raises(ValueError, match="complete rows.*information_gain"):
            rank(posterior, 10, criterion=criterion)


@pytest.mark.filterwarnings("ignore::pyro_bnstruct.ConvergenceWarning")
def test_the_pyro_kernel_samples_the_cells_too():
    frame = blanked(pair(30), 0.2)
    kernel = bns.DAGKernel(frame, seed=0)
    mcmc = MCMC(kernel, num_samples=400, warmup_steps=0, disable_progbar=True)
    mcmc.run()
    assert largest_gap(kernel.edge_probs(mcmc.get_samples()), learn(frame).edge_probs()) < 0.1


def test_an_interrupted_run_still_imputes(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("pyro_bnstruct.infer.mcmc.run.step", interrupt)
    with pytest.warns(bns.ConvergenceWarning, match="interrupt"):
        posterior = learn(blanked(pair(50), 0.2))
    assert posterior.impute(seed=0).notna().all(axis=None)


@pytest.mark.parametrize(
    "call",
    [
        lambda frame: learn(frame, method="exact"),
        lambda frame: bns.score(bns.DAG("XY"), frame),
        lambda frame: bns.local_scores(frame, max_parents=1),
        lambda frame: learn(frame, score=bns.local_scores(pair(), max_parents=1)),
    ],
)
def test_what_needs_complete_rows_names_the_method_that_does_not(call):
    with pytest.raises(ValueError, match="needs complete rows.*'X', 'Y'.*method='mcmc'"):
        call(blanked(pair(50), 0.2))


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (pair(20).assign(Z=np.nan), {}, "'Z' has no values"),
        (pair(20).assign(Z=""), {}, "'Z' has no values"),
        (pair(20).assign(set=["X"] * 5 + [None] * 15), {}, "pass targets='set'"),
        (
            pair(20).assign(Z=[None] * 5 + [1, 0, 1] * 5, set=["Z"] * 5 + [""] * 15),
            {"targets": "set"},
            "'Z' is missing in every row in which it was set, such as row 0",
        ),
        (blanked(pair(20), 0.2), {"score": "bic"}, "sampled under score='mixed'"),
        (blanked(pair(20), 0.2), {"method": bns.HeatedMCMC(temperatures=[1, 0.5])}, "temperatures"),
        (
            blanked(pair(20), 0.2).assign(n=10**7),
            {"weights": "n"},
            "missing cells, counting repeats",
        ),
    ],
)
def test_what_cannot_be_learned_is_refused_with_its_cause(frame, options, message):
    with pytest.raises(ValueError, match=message):
        learn(frame, **options)


def test_without_a_compiler_missing_cells_are_refused_with_the_remedy(monkeypatch):
    monkeypatch.setattr(compiled, "loops", None)
    with pytest.raises(ImportError, match="without a C compiler. Install one"):
        learn(blanked(pair(50), 0.2))
