"""One contract for every mechanism in the registry, and what is particular to each."""

import math

import numpy as np
import pandas as pd
import pyro
import pytest
import torch
from examples import learn, long, only
from pyro.infer import Predictive
from scipy import stats
from scipy.special import logsumexp

import pyro_bnstruct as bns
from pyro_bnstruct.data.dataset import Dataset
from pyro_bnstruct.mechanisms.counts import count_quantile
from pyro_bnstruct.mechanisms.laplace import predictors
from pyro_bnstruct.mechanisms.parameters import LaplaceApproximation
from pyro_bnstruct.mechanisms.registry import FAMILIES
from pyro_bnstruct.mechanisms.terms import design_matrix
from pyro_bnstruct.models.compiled import CompiledModel
from pyro_bnstruct.seeds import torch_generator

# Outcomes of a predictor. Each mechanism is tried on all that its family takes and it suits.
OUTCOMES = {
    "normal": lambda rng, eta: eta + rng.normal(size=len(eta)),
    "skewed": lambda rng, eta: eta + rng.gamma(2, size=len(eta)) - 2,
    "fanning": lambda rng, eta: eta + rng.normal(size=len(eta)) * np.exp(np.tanh(eta) / 2),
    "log-normal": lambda rng, eta: np.exp((eta + rng.normal(size=len(eta))) / 2),
    "Weibull": lambda rng, eta: np.exp(eta / 2) * rng.weibull(1.5, len(eta)),
    "negative binomial": lambda rng, eta: rng.negative_binomial(2, 2 / (2 + np.exp(3 + eta / 2))),
    "two-humped": lambda rng, eta: eta + rng.normal(6 * rng.binomial(1, 0.4, len(eta)), 0.7),
    "hurdle": lambda rng, eta: rng.integers(2, size=len(eta)) * rng.lognormal(eta / 2, 0.3),
    "histogram": lambda rng, eta: (eta + rng.normal(size=len(eta))).clip(-0.5, 1.5),
    "two states": lambda rng, eta: (eta + rng.logistic(size=len(eta)) > 0).astype(int),
    "four states": lambda rng, eta: np.digitize(eta + rng.normal(size=len(eta)), [-1, 0, 1.5]),
}
KINDS = [(family, kind) for family, entry in FAMILIES.items() for kind in entry.mechanisms]


def table(outcome, rows=400, seed=0):
    rng = np.random.default_rng(seed)
    group, x = rng.integers(3, size=rows), rng.normal(size=rows)
    y = OUTCOMES[outcome](rng, group / 2 + np.abs(x) - 1)
    return pd.DataFrame({"group": group, "x": x, "y": y})


def fits(family, kind, device="cpu", rows=400, choices=((0, 1), (0,))):
    """(data, CPD of y) for each outcome that the mechanism can take."""
    found = []
    for outcome in OUTCOMES:
        try:
            data = Dataset.from_frame(table(outcome, rows), families={"y": family}).to(device)
        except ValueError:
            continue
        if data.variables[2].labelled != ("states" in outcome):
            continue
        mechanism = kind(data.own_rows(2), 2, bns.BDeu(3).table_prior)
        sole = len(FAMILIES[family].mechanisms) == 1
        parents = next((p for p in choices if sole or mechanism.suits(p)), None)
        found += [] if parents is None else [(data, mechanism.fit(parents))]
    assert found
    return found


every_kind = pytest.mark.parametrize(
    ("family", "kind"), KINDS, ids=[f"{family}-{kind.__name__}" for family, kind in KINDS]
)


def one_world(data, cpd, rows):
    """Mean parameters, and the first row's parents over and over."""
    return cpd.mean()[None], [data.values[0, p].expand(1, rows) for p in cpd.parents]


@every_kind
def test_noise_leads_to_a_value_and_back(family, kind, device):
    for data, cpd in fits(family, kind, device):
        noise = torch.linspace(0.001, 0.999, 500, dtype=torch.float64, device=device)[None]
        world = one_world(data, cpd, 500)
        values = cpd.quantile(*world, noise)
        low, high = cpd.noise(*world, values)
        assert (values.diff() >= 0).all()
        # Large counts come from an approximation.
        slack = 2e-3 if values.max() > 64 else 1e-7
        assert ((low - slack <= noise) & (noise <= high + slack)).all()


@every_kind
def test_log_prob_is_the_slope_of_the_noise_and_the_mean_is_that_of_the_values(family, kind):
    for data, cpd in fits(family, kind):
        world = one_world(data, cpd, 20_000)
        values = cpd.quantile(*world, (torch.arange(20_000).double()[None] + 0.5) / 20_000)
        low, high = cpd.noise(*world, values)
        slope = (cpd.noise(*world, values + 1e-7)[1] - high) / 1e-7
        expected = torch.where(high - low > 1e-12, high - low, slope)
        errors = (cpd.log_prob(*world, values).exp() / expected - 1).abs()
        assert errors.quantile(0.995) < 1e-3
        mean = cpd.expectations(*world)[0, 0]
        mean = mean @ torch.arange(len(mean)).double() if len(mean) > 1 else mean[0]
        assert abs(mean - values.mean()) < 0.01 * values.std()


@every_kind
def test_the_pyro_model_draws_what_the_quantile_function_gives(family, kind):
    pyro.set_rng_seed(0)
    for data, cpd in fits(family, kind):
        roots = [bns.BDeu().fit(data, node, ()) for node in (0, 1)]
        model, generator = CompiledModel(data.variables, [*roots, cpd]), torch_generator(0)
        setting = data.to_frame().iloc[:1, :2].to_dict("records")[0]
        drawn = Predictive(model.intervened(setting), num_samples=1000, parallel=True)(1)["y"]
        parents = [data.values[0, p].expand(1000, 1) for p in cpd.parents]
        noise = torch.rand(1000, 1, generator=generator, dtype=torch.float64)
        expected = cpd.quantile(cpd.draw(1000, generator), parents, noise)
        assert stats.ks_2samp(drawn.flatten(), expected.flatten(), method="asymp").pvalue > 1e-4
        assert drawn.dtype == model.encode(data.to_frame())["y"].dtype
        seen = pyro.poutine.condition(model, model.encode(data.to_frame()))
        assert pyro.poutine.trace(seen).get_trace(len(data)).log_prob_sum().isfinite()
        assert np.isfinite(cpd.to_frame().stack().dropna()).all()


def log_likelihoods(cpd, draws, parents, y):
    """As fitted: a rounded or stopped value at its density, and an atom one spacing wide."""
    if hasattr(cpd, "mechanism"):
        densities = cpd.mechanism.log_density(*cpd.predict(draws[:, None], parents), y)
        return (densities - cpd.mechanism.log_widths(y)).sum(1)
    if not cpd.kind.startswith("hurdle"):
        return cpd.log_prob(draws, parents, y).sum(1)
    size, some = len(cpd._gate.mean()), y[0] > 0
    gate = log_likelihoods(cpd._gate, draws[:, :size], parents, (y > 0).double())
    amounts = [parent[:, some] for parent in parents], y[:, some] - int(cpd._data.whole)
    zeros = (~some).sum() * math.log(cpd._data.spacing)
    return gate + log_likelihoods(cpd._amount, draws[:, size:], *amounts) - zeros


@every_kind
def test_new_rows_have_the_evidence_that_averaging_over_parameters_gives(family, kind):
    for data, cpd in fits(family, kind):
        parents, y = [data.values[None, :12, p] for p in cpd.parents], data.values[None, :12, 2]
        draws = cpd.draw(20_000, torch_generator(0))
        averaged = log_likelihoods(cpd, draws, parents, y).logsumexp(0) - math.log(20_000)
        assert abs(cpd.log_evidence(parents, y)[0] - averaged) < 0.1


@every_kind
@pytest.mark.parametrize("outcomes", [1, *long(None)], ids=["first outcome", "all outcomes"])
def test_the_marginal_likelihood_meets_importance_sampling(family, kind, outcomes):
    """The proposal is the posterior, whose density and the prior's are those of the Pyro sites."""
    for data, cpd in fits(family, kind, rows=1600, choices=((0,), (1,)))[:outcomes]:
        pyro.set_rng_seed(0)
        drawn, log_weights = {}, []

        def propose(role, site, drawn=drawn, log_weights=log_weights):
            drawn[role] = site.sample(() if site.batch_shape else (4000,))
            log_weights.append(-site.log_prob(drawn[role]))
            return drawn[role]

        def weigh(role, site, drawn=drawn, log_weights=log_weights):
            log_weights.append(site.log_prob(drawn[role]))
            return drawn[role]

        draws, prior = cpd.sites(propose), cpd.prior()
        prior.sites(weigh)
        if "precision/" in drawn:
            # The prior that is scored does not tie the coefficients to the precision.
            law = getattr(prior, "_amount", prior).posterior
            untied = torch.distributions.MultivariateNormal(law.center, None, law.precision)
            log_weights[-1] = untied.log_prob(drawn[""])
        parents, y = [data.values[None, :, p] for p in cpd.parents], data.values[None, :, 2]
        fit = log_likelihoods(cpd, draws, parents, y)
        expected = float((fit + sum(log_weights)).logsumexp(0)) - math.log(4000)
        if (bins := getattr(getattr(cpd, "mechanism", None), "bins", None)) is not None:
            places = bins.edges.diff()[bins.low == bins.high] / cpd.mechanism.marginal.spacing
            expected -= float(places.clamp(min=1).log().sum())
        # The choice of a number's terms has a prior probability of its own.
        choice = 0 if cpd.parents == (0,) else math.log(math.exp(-2) / 4 / (1 + math.exp(-2)))
        assert cpd.log_marginal == pytest.approx(expected + choice, abs=0.2)


@every_kind
def test_hand_written_derivatives_equal_automatic_ones(family, kind):
    for data, cpd in fits(family, kind, rows=120):
        if not isinstance(getattr(cpd, "posterior", None), LaplaceApproximation):
            assert not hasattr(kind, "expansion")
            continue
        y, weights, likelihood = (
            data.values[None, :, 2],
            torch.linspace(1, 2, 120).double(),
            cpd.mechanism,
        )
        design = design_matrix(cpd.terms, dict(enumerate(data.values.T[:, None])), y)
        point = cpd.draw(1, torch_generator(0))

        def height(at, likelihood=likelihood, design=design, y=y, weights=weights):
            linear, shape = predictors(likelihood.outputs, at[None], design)
            return (likelihood.log_density(linear, shape, y) @ weights)[0]

        arguments = predictors(likelihood.outputs, point, design)
        gradient, information = likelihood.expansion(design, weights, *arguments, y)
        automatic = torch.autograd.functional
        assert torch.allclose(gradient[0], automatic.jacobian(height, point[0]), atol=1e-6)
        assert torch.allclose(information[0], -automatic.hessian(height, point[0]), atol=1e-5)


@pytest.mark.parametrize("outcome", [name for name in OUTCOMES if "states" not in name])
def test_the_evidence_picks_the_law_that_made_the_data_and_simulates_its_like(outcome):
    frame = table(outcome, 3000)
    model = bns.compile_model(bns.DAG.from_modelstring("[group][x][y|group:x]"), frame)
    assert model.mechanisms["y"].startswith(outcome)
    rows = model.simulate(3000, seed=0)["y"]
    assert stats.ks_2samp(rows, frame["y"]).statistic < 0.05
    assert rows.dtype == frame["y"].dtype and (rows.min() >= 0) == (frame["y"].min() >= 0)


@pytest.mark.parametrize(
    ("family", "site"),
    [("gaussian", "Normal"), ("poisson", "Poisson"), ("negative_binomial", "NegativeBinomial")],
)
def test_a_stated_family_is_honoured_though_another_fits_better(family, site):
    frame = table("negative binomial").assign(y=lambda rows: rows["y"] * (rows.index % 2))
    model = bns.compile_model(bns.DAG(frame, [("x", "y")]), frame, families={"y": family})
    assert type(pyro.poutine.trace(model).get_trace(2).nodes["y"]["fn"]).__name__ == site


def test_an_effect_that_moves_the_tail_is_the_effect_on_the_mean():
    rng = np.random.default_rng(0)
    treated = rng.integers(2, size=4000)
    y = rng.standard_t(4, 4000) + treated * rng.exponential(size=4000) ** 2 / 2
    y[0] = -9999
    frame = pd.DataFrame({"treated": treated, "y": y})
    data = Dataset.from_frame(frame)
    skewed = next(kind for _, kind in KINDS if kind.name == "skewed")
    slope = (
        skewed(data.own_rows(1), 1, None).fit((0,)).calibrated().to_frame().loc["treated=1", "mean"]
    )
    assert slope == pytest.approx(frame[1:].groupby("treated")["y"].mean().diff()[1], abs=0.1)


def test_shares_and_percentages_stay_within_their_bounds():
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    share = (0.7 + 0.1 * x + 0.05 * rng.normal(size=300)).clip(0.01, 0.99)
    frame = pd.DataFrame({"x": x, "share": share, "percent": (110 * share).round().clip(max=100)})
    model = bns.compile_model(bns.DAG(frame, [("x", "share"), ("x", "percent")]), frame)
    rows = model.simulate(2000, do={"x": 3}, seed=0)
    assert 0.99 <= rows["share"].max() <= 1 and rows["percent"].max() == 100
    mean = model.query("share", do={"x": 3}, seed=0).iloc[0, 0]
    assert mean == pytest.approx(rows["share"].mean(), abs=0.02)


def test_a_poisson_rate_is_exponential_without_end_and_is_the_one_that_was_scored():
    rng = np.random.default_rng(0)
    x = rng.normal(size=500)
    frame = pd.DataFrame({"x": x, "y": rng.poisson(np.exp(1 + x / 2))})
    dag = bns.DAG(frame, [("x", "y")])
    found = learn(frame, score="evidence", families={"y": "poisson"}, **only(dag))
    model = found.compile(dag, cpds="mean")
    intercept, slope = model.cpd("y")["log rate"]
    with pytest.warns(bns.ExtrapolationWarning):
        queried = model.query("y", do={"x": 20}, seed=0).iloc[0, 0]
        simulated = model.simulate(100, do={"x": 20}, seed=0)["y"].mean()
    assert queried == pytest.approx(math.exp(intercept + 20 * slope))
    assert simulated == pytest.approx(queried, rel=0.01)

    for ask in (lambda **far: model.query("y", **far), lambda **far: model.simulate(5, **far)):
        with pytest.warns(bns.ExtrapolationWarning), pytest.raises(ValueError, match="overflow"):
            ask(do={"x": 1e4}, seed=0)

    standard = (x - x.mean()) / x.std(ddof=1)
    a, b = (grid[..., None] for grid in np.meshgrid(*[np.linspace(0.2, 1.3, 221)] * 2))
    prior = stats.norm.logpdf(a, math.log(frame["y"].mean()), 3) + stats.norm.logpdf(b, 0, 1.5)
    terms = stats.poisson.logpmf(frame["y"], np.exp(a + b * standard)).sum(2) + prior[..., 0]
    expected = logsumexp(terms) + 2 * math.log(0.005) - math.log1p(math.exp(-2))
    score = bns.score(dag, frame, "evidence", families={"y": "poisson"}, by_node=True)["y"]
    assert score == pytest.approx(expected, abs=0.02)


def test_the_evidence_of_labels_is_bdeu():
    frame, dag = table("four states")[["group", "y"]], bns.DAG.from_modelstring("[group][y|group]")
    assert bns.score(dag, frame, "evidence") == pytest.approx(bns.score(dag, frame, bns.BDeu(5)))


def test_ordered_states_are_summed_exported_and_averaged():
    rng = np.random.default_rng(0)
    dose = rng.integers(1, 8, size=3000)
    frame = pd.DataFrame(
        {"dose": dose, "pain": np.digitize(dose / 2 + rng.normal(size=3000), range(5))}
    )
    model = bns.compile_model(bns.DAG(frame, [("dose", "pain")]), frame)
    assert model.mechanisms["pain"] == "cumulative"
    truth = np.diff(stats.norm.cdf([-np.inf, *range(5), np.inf], 3))
    answer = model.query("pain", do={"dose": 6}, seed=0)["mean"]
    assert answer.tolist() == pytest.approx(truth, abs=0.04)
    assert model.to_pgmpy().get_cpds("pain").values[:, 5] == pytest.approx(answer.to_numpy())
    effect = model.effect("pain", do={"dose": 6}, versus={"dose": 2}, seed=0)
    change = stats.norm.sf(range(5), 3).sum() - stats.norm.sf(range(5), 1).sum()
    assert effect.quantity == "E[pain]" and effect.mean == pytest.approx(change, abs=0.15)


@pytest.mark.parametrize("size", [0.3, 2, 50, math.inf])
@pytest.mark.parametrize("mean", [0.01, 3, 60, 1e4])
def test_the_quantiles_of_counts_equal_scipys(mean, size):
    noise = torch.linspace(0.0005, 0.9995, 1000, dtype=torch.float64)
    found = count_quantile(noise.new_tensor(mean), noise.new_tensor(1 / size), noise).numpy()
    law = stats.poisson(mean) if size == math.inf else stats.nbinom(size, size / (size + mean))
    assert (law.cdf(found - 1) - 1e-3 < noise.numpy()).all()
    assert (noise.numpy() < law.cdf(found) + 1e-3).all()
    assert (found == law.ppf(noise))[found <= 64].all()
