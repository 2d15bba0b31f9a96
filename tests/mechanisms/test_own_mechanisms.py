"""A user's Pyro model as a node."""

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch
from examples import blanked, largest_gap, learn, long, rank
from pyro.infer import Predictive
from scipy import stats

import pyro_bnstruct as bns
from pyro_bnstruct.mechanisms.own import catalogue

LINE = bns.DAG.from_modelstring("[x][y|x]")


def line(rows=60):
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows)
    return pd.DataFrame({"x": x, "y": 1 + 2 * x + rng.normal(size=rows)})


def linear(parents):
    mean = pyro.sample("intercept", dist.Normal(0.0, 3.0))
    for name, values in parents.items():
        mean = mean + pyro.sample(name, dist.Normal(0.0, 3.0)) * values
    return dist.Normal(mean, 1.0)


def conjugate(parents):
    precision = pyro.sample("precision", dist.Gamma(2.0, 2.0))
    weights = pyro.sample("w", dist.Normal(0.0, 3 * precision**-0.5).expand([2]).to_event(1))
    design = torch.stack([torch.ones_like(parents["x"]), parents["x"]], 1)
    return dist.Normal(design @ weights, precision**-0.5)


def saturating(parents):
    top = pyro.sample("top", dist.LogNormal(2.0, 2.0))
    half = pyro.sample("half", dist.LogNormal(0.0, 2.0))
    noise = pyro.sample("noise", dist.HalfNormal(2.0))
    return dist.Normal(top * parents["x"] / (half + parents["x"]), noise)


def doses(rows=400):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 4, rows)
    return pd.DataFrame({"x": x, "y": 10 * x / (2 + x) + rng.normal(0, 0.2, rows)})


def test_a_linear_normal_mechanism_has_the_conjugate_evidence_and_posterior():
    frame = line()
    design, y = np.column_stack([np.ones(len(frame)), frame["x"]]), frame["y"].to_numpy()
    covariance = np.linalg.inv(design.T @ design + np.eye(2) / 9)
    cpd = bns.compile_model(LINE, frame, mechanisms={"y": linear}).cpds[1]
    prior = np.eye(len(y)) + 9 * design @ design.T
    assert cpd.log_marginal == pytest.approx(
        stats.multivariate_normal(cov=prior).logpdf(y), abs=1e-5
    )
    assert largest_gap(cpd.mean().numpy(), covariance @ design.T @ y) < 1e-6
    assert cpd.to_frame()["sd"].tolist() == pytest.approx(np.diag(covariance) ** 0.5, rel=0.07)
    cpd = bns.compile_model(LINE, frame, mechanisms={"y": conjugate}).cpds[1]
    assert cpd.log_marginal == pytest.approx(
        stats.multivariate_t(shape=prior, df=4).logpdf(y), abs=0.03
    )


def test_under_the_evidence_score_it_weighs_the_graphs():
    frame = line(8)

    def evidence(node, *parents):
        design = np.column_stack([np.ones(8), *(frame[p] for p in parents)])
        return stats.multivariate_normal(cov=np.eye(8) + 9 * design @ design.T).pdf(frame[node])

    weights = np.array([evidence("x") * evidence("y", "x"), evidence("y") * evidence("x", "y")])
    weights /= weights.sum() + evidence("x") * evidence("y")
    own = {"x": linear, "y": linear}
    found = learn(frame, mechanisms=own, score="evidence", prior="uniform", method="exact")
    assert [found.prob([("x", "y")]), found.prob([("y", "x")])] == pytest.approx(weights, abs=1e-5)


def test_nuts_follows_a_posterior_that_is_far_from_normal():
    def rate(parents):
        return dist.Poisson(pyro.sample("rate", dist.Gamma(1.0, 1.0)))

    own, frame = {"n": bns.ByNUTS(rate, draws=1500)}, pd.DataFrame({"n": [0, 0, 0, 1]})
    model = bns.compile_model(bns.DAG("n"), frame, mechanisms=own)
    logs = model.cpds[0].typical()[:, 0].numpy()
    # Laplace's normal has its center at -0.92, and no skew.
    assert logs.mean() == pytest.approx(stats.loggamma(2).mean() - np.log(5), abs=0.15)
    assert stats.skew(logs) < -0.3
    assert model.query("n", seed=0).iloc[0, 0] == pytest.approx(0.4, abs=0.06)


def test_a_saturating_curve_extrapolates_where_the_default_warns():
    found = learn(doses(), tiers=["x", "y"], mechanisms={"y": saturating}, method="exact")
    answer = found.query("y", do={"x": 50}, seed=0).iloc[0]
    assert answer["lower"] < 10 * 50 / 52 < answer["upper"] < answer["lower"] + 0.6
    with pytest.warns(bns.ExtrapolationWarning):
        plain = learn(doses(), tiers=["x", "y"], method="exact").query("y", do={"x": 50}, seed=0)
    assert abs(plain.iloc[0, 0] - 10 * 50 / 52) > 1
    assert (found.check()["problem"] == "").all()


LAWS = {
    "StudentT": (lambda m: dist.StudentT(3.0, m, 0.5), lambda m: stats.t(3, m, 0.5)),
    "Gamma": (lambda m: dist.Gamma(0.7, 1 / m.exp()), lambda m: stats.gamma(0.7, scale=np.exp(m))),
    "Beta": (lambda m: dist.Beta(m.exp(), 2.0), lambda m: stats.beta(np.exp(m), 2)),
    "Poisson": (lambda m: dist.Poisson(9 * m.exp()), lambda m: stats.poisson(9 * np.exp(m))),
}


@pytest.mark.parametrize("name", ["StudentT", "Poisson", *long("Gamma", "Beta")])
def test_a_distribution_without_quantiles_still_gives_counterfactuals(name):
    (ours, theirs), x = LAWS[name], line()["x"].to_numpy() / 2
    frame = pd.DataFrame({"x": x, "y": theirs(x).rvs(random_state=0)})
    own = {"y": lambda parents: ours(parents["x"])}
    model = bns.compile_model(LINE, frame, mechanisms=own)
    rows, after = frame.head(3), theirs(0.5)
    found = model.predict(pd.DataFrame({"x": [0.5]}), "y").iloc[0]
    assert found.tolist() == pytest.approx(
        [after.mean(), *after.ppf([0.05, 0.95])], rel=0.01, abs=0.005
    )
    twins = model.counterfactual(rows, "y", do={"x": 0.5})
    expected = after.ppf(theirs(x[:3]).cdf(rows["y"]) - 1e-9)
    assert twins["upper"].tolist() == pytest.approx(
        expected, rel=0.06 if name == "Poisson" else 0.01, abs=0.003
    )


@pytest.mark.parametrize(
    "law",
    [
        dist.ZeroInflatedPoisson(torch.tensor(100.0).double(), gate=torch.tensor(0.3).double()),
        dist.NegativeBinomial(torch.tensor(0.3).double(), probs=torch.tensor(0.996).double()),
    ],
)
def test_widely_spread_counts_keep_their_zeros(law):
    frame = pd.DataFrame({"n": np.arange(40) // 2 * 7})
    rows = bns.compile_model(bns.DAG("n"), frame, mechanisms={"n": lambda _: law}).simulate(
        8000, seed=0
    )["n"]
    assert (rows == 0).mean() == pytest.approx(
        float(law.log_prob(torch.tensor(0.0)).exp()), abs=0.02
    )
    assert abs(rows.mean() - float(law.mean)) < 4 * rows.sem()


def test_a_node_that_was_always_set_answers_from_its_prior_and_warns():
    model = bns.compile_model(LINE, line().assign(t="y"), targets="t", mechanisms={"y": linear})
    with pytest.warns(bns.ExtrapolationWarning, match="left to itself"):
        answer = model.query("y", do={"x": 0}, seed=0).iloc[0]
    assert answer.tolist() == pytest.approx([0, -4.93, 4.93], abs=0.4)


def test_a_few_whole_doses_come_as_numbers():
    x = np.repeat([1, 5, 20], 100)
    frame = pd.DataFrame({"x": x, "y": np.random.default_rng(0).normal(10 * x / (2 + x), 0.2)})
    model = bns.compile_model(LINE, frame, mechanisms={"y": saturating})
    assert model.cpd("y")["mean"].tolist() == pytest.approx([10, 2, 0.2], abs=0.1)
    with pytest.raises(ValueError, match="call it 'numeric'"):
        model.query("y", do={"x": 50})


def test_labels_get_codes_and_code_may_branch():
    def choice(parents):
        chances = pyro.sample("chances", dist.Beta(1.0, 1.0).expand([2]).to_event(1))
        return dist.Bernoulli(chances[parents["x"]] if chances.sum() > 0 else chances[0])

    frame = pd.DataFrame(
        {
            "x": list("aabb") * 200,
            "y": ["no", "yes", "yes", "no"] * 100 + ["no", "no", "yes", "yes"] * 100,
        }
    )
    model = bns.compile_model(LINE, frame, mechanisms={"y": choice})
    assert model.cpd("y")["mean"].tolist() == pytest.approx([0.25, 0.75], abs=0.01)
    assert float(model.intervened({"x": "b"})(4000)["y"].double().mean()) == pytest.approx(
        0.75, abs=0.09
    )


def test_it_serves_compiled_models_design_and_gaps():
    pyro.set_rng_seed(0)
    frame = line(200)
    found = learn(frame, mechanisms={"y": linear}, method="exact")
    model = found.compile(LINE)
    for parallel in (False, True):
        draws = Predictive(model.intervened({"x": 1.0}), num_samples=30, parallel=parallel)(30)
        assert float(draws["y"].mean()) == pytest.approx(3, abs=0.3)
    prior = bns.compile_model(LINE, frame, mechanisms={"y": conjugate}, cpds="prior")
    assert isinstance(
        pyro.poutine.trace(prior).get_trace(3).nodes["precision/cpd/y"]["fn"], dist.Gamma
    )
    assert rank(found, 20, candidates=["x"], simulations=100)["gain"].min() > 0.3
    gappy = learn(blanked(frame, 0.1), tiers=["x", "y"], mechanisms={"y": linear})
    assert gappy.effect("y", do={"x": 1}, versus={"x": 0}, seed=0).mean == pytest.approx(2, abs=0.2)


def test_a_graph_without_the_parent_that_it_reads_has_the_default_and_says_so():
    found = learn(doses(), mechanisms={"y": saturating}, method="exact")
    assert found.compile(bns.DAG("xy")).mechanisms["y"] != "own"
    assert any("of graphs that lack a parent which it reads ('x')" in note for note in found.notes)


def test_a_file_keeps_the_fit_and_takes_the_code_again(tmp_path, monkeypatch):
    found = learn(doses(), tiers=["x", "y"], mechanisms={"y": saturating}, method="exact")
    found.save(path := tmp_path / "own.bns")
    assert b"saturating" not in path.read_bytes()
    bns.load(path).save(path)
    assert bns.load(path).edges().equals(found.edges())
    for call in (lambda p: p.query("y"), lambda p: bns.update(p, doses())):
        with pytest.raises(ValueError, match=r"load\(path, mechanisms="):
            call(bns.load(path))
    assert bns.load(path, mechanisms={"y": linear}).compile(LINE).cpd("y").index[0] == "intercept"
    monkeypatch.setattr(catalogue, "laplace", None)
    again = bns.load(path, mechanisms={"y": saturating})
    assert again.query("y", do={"x": 9}, seed=0).equals(found.query("y", do={"x": 9}, seed=0))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (3, "must be a function"),
        (lambda p: dist.Normal(p["z"], 1.0), "Unknown variable 'z' in the mechanism of 'y'"),
        (lambda p: dist.Normal(p["x"], 1.0).sample(), "must return a distribution"),
        (lambda p: dist.Normal(pyro.sample("k", dist.Bernoulli(0.5)), 1.0), "nothing discrete"),
        (lambda p: dist.Normal(pyro.sample("e", dist.Normal(p["x"], 1.0)), 1.0), "all rows share"),
        (lambda p: dist.Normal(p["x"] - p["x"].mean(), 1.0), "that row alone"),
        (lambda p: dist.LogNormal(p["x"], 1.0), "cannot have produced its rows"),
        (lambda p: dist.Normal(pyro.param("m", torch.ones(())), 1.0), "no posterior"),
        (lambda p: 1 / 0, r"failed with the parents \['x'\]: division by zero"),
    ],
)
def test_a_bad_mechanism_is_refused_with_its_cause(model, message):
    with pytest.raises(ValueError, match=message):
        bns.compile_model(LINE, line(), mechanisms={"y": model})
