"""The posterior inside other Pyro programs."""

from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch
from examples import gaussian_chain, learn, learn_bdeu, mixed, pair
from pyro.infer import MCMC, NUTS, SVI, Predictive, Trace_ELBO
from pyro.infer.autoguide import AutoDelta

import pyro_bnstruct as bns


@pytest.fixture(autouse=True)
def seeded():
    pyro.set_rng_seed(0)
    pyro.clear_param_store()


@pytest.fixture(scope="module")
def chain():
    return learn(gaussian_chain(2000).drop(columns="set"), tiers=list("ABC"), method="exact")


def test_the_probability_of_a_table_is_a_ratio_of_evidences_and_its_frequency():
    frame = pair(12)
    found = learn_bdeu(frame, method=bns.Exact(draws=40_000))
    tables, law = (
        torch.tensor(list(product([0, 1], repeat=4))).view(16, 2, 2),
        found.distribution(2),
    )
    after = [pd.concat([frame, pd.DataFrame(own.numpy(), columns=list("XY"))]) for own in tables]
    exact = np.exp(
        [learn_bdeu(own, method="exact").log_evidence - found.log_evidence for own in after]
    )
    assert law.log_prob(tables).exp().numpy() == pytest.approx(exact, rel=0.02)
    codes = law.sample((40_000,)).flatten(1) @ torch.tensor([8, 4, 2, 1.0]).double()
    assert (codes.long().bincount() / 40_000).numpy() == pytest.approx(exact, abs=0.008)


def test_one_row_has_the_probability_that_log_prob_gives():
    frame = mixed()
    found = learn(frame, method="exact")
    codes = torch.stack([own.double() for own in found.model.encode(frame.head(9)).values()], 1)
    logs = found.distribution(1).log_prob(codes[:, None])
    assert logs.tolist() == pytest.approx(found.log_prob(frame.head(9)).tolist(), abs=0.05)
    with pytest.raises(ValueError, match="'ward' must hold positions"):
        found.distribution(9).log_prob(codes + 7)


def test_the_compiled_model_and_the_executor_give_one_density():
    frame, dag = mixed(), bns.DAG.from_modelstring("[ward][age|ward][sick|age][visits|sick]")
    model = bns.compile_model(dag, frame, cpds="mean")
    trace = pyro.poutine.trace(pyro.condition(model, model.encode(frame))).get_trace(len(frame))
    assert model.log_prob(frame).sum() == pytest.approx(float(trace.log_prob_sum()))


def test_it_works_in_plates_and_under_parallel_predictive(chain):
    def program():
        with pyro.plate("sites", 5):
            dose = pyro.sample("dose", dist.Uniform(5.0, 11.0))
            pyro.sample("rows", chain.distribution(200, do={"B": dose}))

    draws = Predictive(program, num_samples=5, parallel=True)()
    assert draws["rows"].shape == (5, 5, 200, 3)
    assert (draws["rows"][..., 1] == draws["dose"][..., None]).all()
    assert (draws["rows"][..., 2].mean(-1) - (3 - 1.5 * draws["dose"])).abs().max() < 0.6
    assert pyro.poutine.trace(program).get_trace().log_prob_sum().isfinite()


def test_gradients_reach_set_values_and_shifts(chain):
    dose = torch.tensor(8.0, requires_grad=True)
    model = chain.compile(chain.consensus())
    for action in (dose, bns.Shift(dose - 8)):
        law = chain.distribution(50, do={"B": action})
        for outcome in (law.rsample((20,))[..., 2], model.intervened({"B": action})(50)["C"]):
            (slope,) = torch.autograd.grad(outcome.mean(), dose, retain_graph=True)
            assert law.has_rsample and float(slope) == pytest.approx(-1.5, abs=0.1)
    table, dose = law.sample(), dose.detach().double().requires_grad_()
    for action in (lambda x: x, bns.Shift, bns.Scale):

        def density(x, action=action):
            return chain.distribution(50, do={"B": action(x)}).log_prob(table)

        assert torch.autograd.gradcheck(density, dose)
    through_a_label = learn(mixed(), tiers=["ward", "age", "sick", "visits"], method="exact")
    assert not through_a_label.distribution(1, do={"age": dose}).has_rsample


def test_tables_that_an_action_cannot_give_have_no_probability(chain):
    model = bns.compile_model(
        bns.DAG("n"), pd.DataFrame({"n": [0, 1, 1, 3]}), families={"n": "poisson"}
    )
    doubled = model.distribution(1, do={"n": bns.Scale(2)}).log_prob(
        torch.tensor([[[2.0]], [[3.0]]])
    )
    assert doubled.tolist() == [float(model.distribution(1).log_prob(torch.ones(1, 1))), -np.inf]
    top = torch.tensor(12.0, requires_grad=True)
    law = chain.distribution(1, do={"A": dist.Uniform(8.0, top)})
    assert not law.has_rsample and law.log_prob(torch.tensor([[13.0, 8, -9]])) == -np.inf
    assert float(torch.autograd.grad(law.log_prob(law.sample()), top)[0]) == pytest.approx(-1 / 4)


@pytest.mark.long
def test_nuts_and_svi_recover_an_unknown_dose(chain):
    rng = np.random.default_rng(1)
    rows = np.column_stack(
        [rng.normal(10, 2, 100), [np.nan] * 100, rng.normal(3 - 1.5 * 9.5, 2, 100)]
    )

    def program():
        dose = pyro.sample("dose", dist.Normal(8.0, 5.0))
        pyro.sample("rows", chain.distribution(100, do={"B": dose}), obs=torch.tensor(rows))

    run = MCMC(NUTS(program), 150, 40, disable_progbar=True)
    run.run()
    doses, exact = run.get_samples()["dose"], (3 - rows[:, 2].mean()) / 1.5
    assert float(doses.mean()) == pytest.approx(exact, abs=0.1)
    assert float(doses.std()) == pytest.approx(2 / 1.5 / 10, rel=0.3)
    guide = AutoDelta(program)
    svi = SVI(program, guide, pyro.optim.Adam({"lr": 0.2, "betas": (0.5, 0.99)}), Trace_ELBO())
    for _ in range(60):
        svi.step()
    assert float(guide.median()["dose"]) == pytest.approx(exact, abs=0.1)


def test_a_seed_fixes_simulated_rows_in_threads_and_in_plates(chain):
    def rows(seed):
        return chain.simulate(200, do={"A": dist.Gamma(20.0, 2.0)}, given={"C": -9}, seed=seed)

    alone, state = [rows(seed) for seed in range(6)], torch.get_rng_state()
    with ThreadPoolExecutor(2) as pool:
        assert all(map(pd.DataFrame.equals, pool.map(rows, range(6)), alone))
    with pyro.plate("rows", 3):
        assert rows(0).equals(alone[0])
    assert torch.get_rng_state().equal(state)
