"""What a Pyro user does with a model gives the right answer, or is refused."""

import pickle

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch
from chirho.counterfactual.handlers import TwinWorldCounterfactual
from chirho.interventional.handlers import do
from chirho.observational.handlers import condition
from examples import blanked, in_order, largest_gap, learn, mixed, sprinkler
from pyro import poutine
from pyro.infer import MCMC, NUTS, SVI, Predictive, Trace_ELBO
from pyro.infer.autoguide import AutoNormal

import pyro_bnstruct as bns

LINE = bns.DAG.from_modelstring("[x][y|x]")


def line(x):
    return pd.DataFrame({"x": x, "y": 3 * x + np.random.default_rng(1).normal(size=len(x))})


@pytest.fixture(scope="module")
def doses():
    return bns.compile_model(LINE, line(np.random.default_rng(0).choice([1, 2, 4, 6, 8], 2000)))


@pytest.fixture(scope="module")
def ages():
    """Whole x around 50, and y = 3x + 5 N."""
    rng = np.random.default_rng(0)
    x = rng.normal(50, 10, 4000).round().astype(int)
    frame = pd.DataFrame({"x": x, "y": (3 * x + rng.normal(0, 5, len(x))).round().astype(int)})
    return bns.compile_model(LINE, frame, cpds="mean")


@pytest.mark.parametrize("method", ["SVI", "NUTS"])
def test_chirhos_twin_worlds_refuse_inference_that_needs_their_density(method):
    model = bns.compile_model(LINE, line(np.random.default_rng(0).normal(size=500)), cpds="mean")
    seen = model.encode(pd.DataFrame({"x": [0.0], "y": [2.0]}))

    def twins():
        with TwinWorldCounterfactual(), do(actions={"x": seen["x"] + 1}), condition(data=seen):
            return model(1)

    assert twins()["y"].flatten().tolist() == pytest.approx([2, 5], abs=0.15)
    with pytest.raises(NotImplementedError, match="share the noise of 'y'"):
        if method == "SVI":
            Trace_ELBO().loss(twins, AutoNormal(twins))
        else:
            MCMC(NUTS(twins), 5, disable_progbar=True).run()


@pytest.mark.parametrize("value", [4, torch.tensor(4), torch.tensor(4.0), torch.tensor([4])])
def test_a_tensor_is_read_as_its_plain_number_is(doses, value):
    pyro.set_rng_seed(0)
    rows = doses.decode(doses.intervened({"x": value})(2000))
    tables = doses.distribution(2000, do={"x": value}).sample()
    assert (rows["x"] == 4).all()
    assert [rows["y"].mean(), tables[..., 1].mean()] == pytest.approx([12, 12], abs=0.2)


def test_encoded_codes_stay_codes_and_decode_undoes_them(doses):
    assert (doses.decode(doses.intervened(doses.encode({"x": 4}))(5))["x"] == 4).all()
    model = bns.compile_model(bns.DAG(frame := mixed(100), []), frame)
    pd.testing.assert_frame_equal(
        model.decode(model.encode(frame)), frame, check_dtype=False, check_categorical=False
    )
    assert len(model.decode(Predictive(model, num_samples=3)(7))) == 21


def test_a_tensor_that_is_no_state_is_refused():
    frame = line(np.random.default_rng(0).choice([10, 20], 200)).astype({"x": "category"})
    with pytest.raises(ValueError, match="must hold its states"):
        bns.compile_model(LINE, frame).intervened({"x": torch.tensor(1)})


def test_svi_finds_a_whole_number_from_its_effect(ages):
    pyro.set_rng_seed(0)
    pyro.clear_param_store()
    seen = poutine.condition(ages, data=ages.encode({"y": 180}))
    guide = AutoNormal(seen)
    svi = SVI(seen, guide, pyro.optim.Adam({"lr": 0.02}), Trace_ELBO())
    for _ in range(400):
        svi.step(1)
    exact = 50 + 30 * 300 / 925
    assert guide.median()["x"].item() == pytest.approx(exact, abs=1.5)


def test_gradients_pass_through_whole_numbers(ages):
    x = torch.tensor(50.0, requires_grad=True)
    for y in (
        ages.intervened({"x": x})(100)["y"],
        ages.distribution(100, do={"x": x}).rsample()[..., 1],
    ):
        assert y.equal(y.round())
        assert torch.autograd.grad(y.mean(), x)[0].item() == pytest.approx(3, abs=0.1)


def test_an_intervened_model_pickles(doses):
    frame = line(np.random.default_rng(0).normal(4, 2, 50))
    for model in (doses, in_order(frame).model, in_order(blanked(frame, 0.1)).model):
        for action in (4, bns.Shift(1), dist.Poisson(4.0)):
            draws, acted = [], model.intervened({"x": action})
            for own in (acted, pickle.loads(pickle.dumps(acted))):
                pyro.set_rng_seed(0)
                draws.append(own(5)["y"])
            assert draws[0].equal(draws[1])


def test_uncertain_evidence_follows_jeffreys_rule():
    posterior, wet = learn(sprinkler(), method="exact"), dist.Bernoulli(0.8)
    dry_and_wet = [posterior.query("R", given={"W": state}, seed=0)["mean"] for state in (0, 1)]
    found = posterior.query("R", given={"W": wet}, seed=0)
    assert largest_gap(found["mean"], 0.2 * dry_and_wet[0] + 0.8 * dry_and_wet[1]) < 1e-6
    assert (found["lower"] < found["mean"]).all() and (found["mean"] < found["upper"]).all()
    rows = posterior.simulate(20_000, given={"W": wet}, seed=0).astype(int)
    assert rows[["W", "R"]].mean().tolist() == pytest.approx([0.8, found["mean"][1]], abs=0.03)


def test_uncertain_evidence_about_a_number_meets_the_closed_form():
    x, z, noise = np.random.default_rng(0).normal(size=(3, 10_000))
    posterior = in_order(pd.DataFrame({"x": x, "z": z, "y": x**2 + z * x + noise}))
    given = {"x": dist.Normal(0.5, 0.5)}
    found = posterior.query("y", do={"z": 1.0}, given=given, seed=0)["mean"].item()
    effect = posterior.effect("y", do={"z": 1.0}, versus={"z": 0.0}, given=given, seed=0)
    assert [found, effect.mean] == pytest.approx([1, 0.5], abs=0.08)


def test_float64_as_torchs_default_changes_nothing(shared):
    frame = bns.read_csv(shared / "data/simulated/child_1000.csv")
    expected, usual = learn(frame).edge_probs(), torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        assert largest_gap(learn(frame).edge_probs(), expected) < 0.1
    finally:
        torch.set_default_dtype(usual)


def test_torch_still_has_the_private_gamma_sampler_that_takes_a_generator():
    """No public one takes a generator. If this fails, rewrite `log_gamma_draws`."""
    shapes = torch.full((10_000,), 3.0)
    draws = [torch._standard_gamma(shapes, torch.Generator().manual_seed(0)) for _ in range(2)]
    assert draws[0].equal(draws[1]) and draws[0].mean().item() == pytest.approx(3, abs=0.1)
