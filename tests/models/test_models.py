"""Compiled networks are ordinary Pyro models."""

import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch
from examples import MIXED_FAMILIES, SPRINKLER, largest_gap, learn, lopsided, mixed, pair, sprinkler
from oracle import Tables
from pyro import poutine
from pyro.infer import SVI, Predictive, Trace_ELBO, TraceEnum_ELBO, config_enumerate
from pyro.infer.autoguide import AutoNormal

import pyro_bnstruct as bns
from pyro_bnstruct.mechanisms.table import StableDirichlet

ONE = torch.tensor(1)


@pytest.fixture(autouse=True)
def seeded():
    pyro.set_rng_seed(0)
    pyro.clear_param_store()


@pytest.fixture(scope="module")
def model():
    return bns.compile_model(SPRINKLER, sprinkler(50_000))


def share(values):
    return float(values.double().mean())


def test_there_is_a_dirichlet_site_per_table_and_a_categorical_site_per_variable(model):
    trace = poutine.trace(model).get_trace(7)
    for name in "CSRW":
        assert isinstance(trace.nodes[name]["fn"], dist.Categorical)
        assert trace.nodes[name]["value"].shape == (7,)
        table = trace.nodes[model.cpd_sites[name]]["fn"]
        assert isinstance(getattr(table, "base_dist", table), dist.Dirichlet)
    assert trace.log_prob_sum().isfinite() and model.states["W"] == [0, 1]


def test_tables_equal_counts_without_the_rows_in_which_the_node_was_set():
    frame, targets = lopsided()
    dag = bns.DAG.from_modelstring("[A][D][B|D:A][C]")
    table = bns.compile_model(dag, frame, targets=targets).cpd("B")
    assert table.index.names == ["A", "D"]
    assert largest_gap(table, Tables(frame, targets).mean_table(1, (0, 3)).reshape(8, 3)) < 1e-12
    assert largest_gap(bns.compile_model(dag, frame, cpds="prior").cpd("B"), 1 / 3) < 1e-12


def test_tables_take_the_scores_own_prior():
    frame, dag = pd.DataFrame({"A": [0, 0, 0, 1]}), bns.DAG("A")
    for score, expected in [("k2", 4 / 6), (bns.BDeu(10), 8 / 14), ("bic", 3.5 / 5)]:
        table = learn(frame, score=score, method="exact").compile(dag).cpd("A")
        assert table.iloc[0, 0] == pytest.approx(expected)


def test_a_mean_table_equals_bnlearns(shared):
    frame = bns.read_csv(shared / "data/simulated/sachs_200.csv")
    table = bns.compile_model(bns.datasets.sachs().dag, frame, cpds="mean").cpd("Mek")
    for row in pd.read_csv(shared / "reference/sachs_200.Mek_posterior_mean.csv").itertuples():
        assert table.loc[(row.PKA, row.PKC, row.Raf), row.Mek] == pytest.approx(row.probability)


def test_a_users_own_do_and_condition_work(model):
    forced = poutine.do(model, data=model.encode({"C": 1, "S": 1}))(20_000)
    assert share(forced["W"]) == pytest.approx(0.972, abs=0.01)
    assert share(poutine.do(model, data={"S": ONE})(20_000)["R"]) == pytest.approx(0.5, abs=0.02)
    trace = poutine.trace(poutine.condition(model, data={"C": ONE})).get_trace(20_000)
    assert trace.nodes["C"]["is_observed"]
    assert share(trace.nodes["R"]["value"]) == pytest.approx(0.8, abs=0.02)


def test_chirhos_do_works(model):
    from chirho.interventional.handlers import do

    with do(actions={"C": ONE, "S": ONE}):
        assert share(model(20_000)["W"]) == pytest.approx(0.972, abs=0.01)


@pytest.mark.parametrize("parallel", [False, True])
def test_predictive_records_the_set_value(model, parallel):
    draws = Predictive(model.intervened({"S": 1}), num_samples=100, parallel=parallel)(100)
    assert draws["W"].shape == draws["S"].shape == (100, 100) and (draws["S"] == 1).all()
    assert share(draws["W"]) == pytest.approx(0.945, abs=0.01)


@pytest.mark.parametrize("rows", [6, 4])
@pytest.mark.parametrize("parallel", [False, True])
def test_predictive_keeps_supplied_tables_with_their_draws(parallel, rows):
    model = bns.compile_model(bns.DAG.from_modelstring("[X][Y|X]"), pair())
    states = torch.tensor([0, 1, 1, 0, 1, 0])
    certain = torch.eye(2).double()
    supplied = {"cpd/X": certain[states], "cpd/Y": certain.flip(0).expand(6, 2, 2)}
    draws = Predictive(model, supplied, parallel=parallel)(rows)
    assert (draws["X"].reshape(6, rows) == states[:, None]).all()
    assert (draws["Y"].reshape(6, rows) == 1 - states[:, None]).all()


def test_enumeration_gives_the_exact_conditional():
    fixed = bns.compile_model(SPRINKLER, sprinkler(), cpds="mean")
    seen = poutine.condition(poutine.do(fixed, data={"S": ONE}), data={"W": ONE.expand(2)})
    elbo = TraceEnum_ELBO(max_plate_nesting=1)
    marginals = elbo.compute_marginals(config_enumerate(seen), lambda rows: None, 2)
    expected = fixed.query("C", do={"S": 1}, given={"W": 1})["mean"]
    assert marginals["C"].probs[0].tolist() == pytest.approx(expected.tolist())


def test_svi_learns_the_tables_from_the_prior():
    frame = pair(500)
    prior = bns.compile_model(bns.DAG.from_modelstring("[X][Y|X]"), frame, cpds="prior")
    seen = poutine.condition(prior, data=prior.encode(frame))
    guide = AutoNormal(seen)
    svi = SVI(seen, guide, pyro.optim.Adam({"lr": 0.05}), Trace_ELBO())
    for _ in range(300):
        svi.step(500)
    expected = frame.groupby("X")["Y"].mean().tolist()
    assert guide.median()["cpd/Y"][:, 1].tolist() == pytest.approx(expected, abs=0.04)


def test_tiny_concentrations_give_nearly_certain_rows():
    rows = StableDirichlet(torch.full((3,), 1 / 2187).double()).sample((2000,))
    assert share(rows.amax(1) > 0.99) > 0.98


def test_the_posterior_is_one_model_inside_a_larger_program():
    found = learn(pair())

    def program():
        values = poutine.do(found.model, data={"X": ONE})(200)
        pyro.deterministic("rate", values["Y"].double().mean())

    draws = Predictive(program, num_samples=200)()
    forward = torch.tensor([("X", "Y") in found.dags[int(g)].edges for g in draws["graph"]])
    assert 0.35 < share(forward) < 0.65
    assert ((draws["rate"].flatten() > 0.72) == forward).all()
    with pytest.raises(ValueError, match="one graph at a time"):
        Predictive(found.model, num_samples=5, parallel=True)(3)


def test_variables_may_have_the_names_of_other_sites():
    frame = sprinkler(500).set_axis(["graph", "rows", "cpd/rows", "_RETURN"], axis=1)
    found = learn(frame, method="exact")
    assert list(found.simulate(3, do={"_RETURN": 1}, given={"graph": 0})) == list(frame)
    trace = poutine.trace(found.model).get_trace(3)
    assert trace.nodes["graph"]["value"].shape == (3,) and found.model.graph_site in trace


@pytest.mark.parametrize("parallel", [False, True])
def test_additive_models_have_their_families_sites_in_the_datas_units(parallel):
    frame, dag = mixed(4000), bns.DAG.from_modelstring("[ward][age|ward][sick|age][visits|sick]")
    model = bns.compile_model(dag, frame, families={**MIXED_FAMILIES, "age": "gaussian"})
    trace = poutine.trace(model).get_trace(3)
    kinds = [type(trace.nodes[name]["fn"]) for name in frame]
    assert kinds == [dist.Categorical, dist.Normal, dist.Bernoulli, dist.Poisson]
    forced = poutine.do(model, data=model.encode({"ward": "west"}))
    draws = Predictive(forced, num_samples=60, parallel=parallel)(60)
    assert share(draws["age"]) == pytest.approx(60, abs=0.8)
    assert float(draws["age"].std()) == pytest.approx(8, abs=0.5)
    assert model.cpd("age")["mean"].tolist() == pytest.approx([40, 10, 20, 8], abs=0.8)
    assert model.cpd("sick")["yes"].tolist() == pytest.approx([-50 / 6, 1 / 6], rel=0.1)
    assert model.cpd("visits")["log rate"].tolist() == pytest.approx([0.5, 1], abs=0.06)


def test_networks_go_to_pgmpy_and_bif_and_back(tmp_path):
    from pgmpy.readwrite import BIFReader, BIFWriter

    frame = lopsided()[0].map("s{}".format)
    model = bns.compile_model(bns.DAG.from_modelstring("[A][B|A][C][D|A:B:C]"), frame)
    network = model.to_pgmpy()
    value = network.get_cpds("D").get_value(D="s3", A="s1", B="s2", C="s0")
    assert value == pytest.approx(model.cpd("D").loc[("s1", "s2", "s0"), "s3"])
    text = str(BIFWriter(network))
    back = bns.CompiledModel.from_pgmpy(BIFReader(string=text).get_model())
    assert back.dag == model.dag and largest_gap(back.cpd("D"), model.cpd("D")) < 1e-6


def test_rows_with_a_missing_cell_cannot_be_encoded(model):
    with pytest.raises(ValueError, match="'C' holds nan in row 1"):
        model.encode(pd.DataFrame({"C": [1, None]}))
