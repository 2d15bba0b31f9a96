"""Graphs and missing cells against enumeration and numerical integration."""

import math
from dataclasses import replace

import cell_oracle
import gap_oracle
import numpy as np
import pandas as pd
import pytest
import torch
from examples import blanked, largest_gap, learn, learn_bdeu, lopsided, mixed, only, rank
from oracle import Tables, all_dags, fit_p_value
from scipy.special import softmax

import pyro_bnstruct as bns
from pyro_bnstruct.data.dataset import Dataset
from pyro_bnstruct.infer.mcmc.gaps.completions import Completions
from pyro_bnstruct.infer.mcmc.gaps.model import GapModel
from pyro_bnstruct.infer.mcmc.generator import Generator
from pyro_bnstruct.infer.mcmc.moves.base import Proposal
from pyro_bnstruct.infer.mcmc.state import State
from pyro_bnstruct.infer.mcmc.wrappers import cells as in_c
from pyro_bnstruct.infer.settings import Settings

# An edge's standard error is at most 0.01, and pruning may add a little.
EDGE_TOLERANCE = 0.04


def tiny_labels():
    """Two cells of one row are missing, and so is a value that was set."""
    frame, targets = lopsided(18, seed=3)
    frame = frame[["A", "B", "C"]].astype(float)
    frame.iloc[[0, 4, 9], 0] = frame.iloc[[0], 1] = np.nan
    frame.loc[targets.index[targets["C"]][0], "C"] = np.nan
    return frame, targets


def tiny_numbers():
    noise = np.random.default_rng(4).normal(size=(12, 3))
    values = noise @ [[1, 0.9, 0], [0, 1, 0.8], [0, 0, 1]]
    values[0, 1] = values[0, 2] = values[5, 1] = np.nan
    return pd.DataFrame(
        (values - np.nanmean(values, 0)) / np.nanstd(values, 0, ddof=1), columns=list("xyz")
    )


def tiny_mixed():
    noise = np.random.default_rng(2).normal(size=(16, 3))
    label = (noise[:, 0] > 0).astype(float)
    values = np.stack([label, 1.5 * label + noise[:, 1], label + noise[:, 1] + noise[:, 2]], 1) - [
        0,
        1,
        1,
    ]
    values[[0, 1, 2], 0] = values[2, 1] = values[3, 2] = np.nan
    return pd.DataFrame(values, columns=["g", "x", "y"])


def exact_case(name):
    """A table, its arguments for `learn`, and the probability of each of `all_dags`."""
    if name == "labels":
        frame, targets = tiny_labels()
        probs = gap_oracle.Completions(frame, targets, prior="uniform").probs.sum(0)
        return frame, {"targets": targets, "score": "bdeu", "shifts": False}, probs
    if name == "numbers":
        tables = gap_oracle.filled_on_grid(tiny_numbers().to_numpy(), [np.linspace(-7, 7, 29)] * 3)
        return tiny_numbers(), {"score": "bge"}, gap_oracle.integrated(gap_oracle.bge(tables), 3)[0]
    grid = np.linspace(-9, 9, 46)
    tables = gap_oracle.filled_on_grid(tiny_mixed().to_numpy(), [[0, 1]] * 3 + [grid] * 2)
    return tiny_mixed(), {}, gap_oracle.integrated(gap_oracle.mixed(tables), 3)[0]


def target_of(frame, targets=None, **model):
    data = Dataset.from_frame(frame, targets)
    settings = Settings.checked(
        data, method=bns.HeatedMCMC(tolerance=0), seed=0, **model | {"shifts": False}
    )
    return settings.method.prepared(settings.problem(data), 0).target


@pytest.mark.parametrize("name", ["labels", "numbers", "mixed"])
def test_edges_equal_the_sum_or_integral_over_all_completions(name):
    frame, model, probs = exact_case(name)
    posterior = learn(frame, prior="uniform", directions="textbook", **model)
    assert largest_gap(posterior.edge_probs(), np.tensordot(probs, all_dags(3), 1)) < EDGE_TOLERANCE
    assert posterior.converged and len(posterior.data) == len(frame)


def test_other_moves_also_weigh_graphs_by_their_own_cells():
    frame, model, probs = exact_case("labels")
    method = bns.HeatedMCMC(moves={"edge": 1, "rev": 1, "mbr": 1}, ladders=128)
    posterior = learn(frame, prior="uniform", method=method, **model)
    assert largest_gap(posterior.edge_probs(), np.tensordot(probs, all_dags(3), 1)) < EDGE_TOLERANCE


@pytest.mark.parametrize("name", ["labels", "numbers", "mixed"])
def test_annealed_jumps_alone_reach_the_posterior_and_not_without_their_ratio(name, monkeypatch):
    frame, model, probs = exact_case(name)
    target, count = target_of(frame, prior="uniform", **model), 12_000
    graphs = torch.stack([target.table.heaviest_subsets(torch.from_numpy(g)) for g in all_dags(3)])
    monkeypatch.setattr("pyro_bnstruct.infer.mcmc.thresholds.ANNEALED_SWEEPS", 2)

    def p_value():
        rng = np.random.default_rng(0)
        at = rng.choice(len(probs), count, p=probs)
        rows = graphs[at].numpy()
        cells = Completions.provisional(target.model.layout, count)
        cells = target.model.redrawn(cells, rows, rows, np.full(count, 12), rng)[0]
        state = replace(State.at(target.table, graphs[at][:, None]), extra=cells)
        for sweep in range(8):
            offered = rng.integers(len(probs), size=count)
            proposal = Proposal(None, graphs[offered], torch.zeros(count))
            state, taken = target.accept_annealed(
                Generator(0, sweep, target.table.device), state, proposal
            )
            at = np.where(taken.numpy(), offered, at)
        return fit_p_value(np.bincount(at, minlength=len(probs)), probs)

    def judged_on_the_new_cells(
        self, completions, before, after, sweeps, rng, right=GapModel.redrawn
    ):
        drawn, _, accepted = right(self, completions, after, after, sweeps, rng)
        return drawn, (self.scores(drawn, after) - self.scores(drawn, before)).sum(1), accepted

    assert p_value() > 1e-3
    monkeypatch.setattr(GapModel, "redrawn", judged_on_the_new_cells)
    assert p_value() < 1e-6


@pytest.fixture(scope="module")
def enumerated():
    frame, targets = tiny_labels()
    return learn_bdeu(frame, targets=targets), gap_oracle.Completions(frame, targets)


def test_a_query_equals_enumeration(enumerated):
    posterior, exact = enumerated
    for node, do, given in [
        ("B", {"A": 1}, {}),
        ("A", {}, {"B": 2, "C": 0}),
        ("C", {"B": 0}, {"A": 1}),
    ]:
        answer = posterior.query(node, do=do, given=given, seed=0)["mean"]
        assert largest_gap(answer, exact.query(node, do, given)) < 0.015
    no_path = posterior.effect("C", do={"A": 1}, seed=0).prob_no_path
    assert no_path == pytest.approx(1 - posterior.ancestor_probs().loc["A", "C"], abs=0.02)


def test_imputed_cells_are_joint_draws_from_the_posterior(enumerated):
    posterior, exact = enumerated
    cells = tuple(exact.cells.T)
    drawn = [tuple(posterior.impute(seed=seed).to_numpy(float)[cells]) for seed in range(250)]
    assert (
        fit_p_value(np.array([drawn.count(fill) for fill in exact.fills]), exact.probs.sum(1))
        > 1e-3
    )


def test_a_compiled_table_has_the_mean_and_the_spread_of_its_posterior():
    frame = pd.DataFrame(
        {"X": [0, 0, 0, 0, 1, 1, 1] + [np.nan] * 6, "Y": [0, 0, 0, 1, 1, 1, 0, 1, 1, 1, 1, 0, 1]}
    )
    dag = bns.DAG("XY", [("X", "Y")])
    exact = gap_oracle.Completions(frame, required=dag.edges)
    shares, means = exact.probs.sum(1), np.array([t.mean_table(0, ())[1] for t in exact.tables])
    mean = shares @ means
    variance = shares @ (means * (1 - means) / 15 + means**2) - mean**2
    model = bns.compile_model(dag, frame)
    drawn = model.cpds[0].draw(20_000, torch.Generator().manual_seed(0))[:, 1]
    assert model.cpd("X").iloc[0, 1] == pytest.approx(mean, abs=0.015)
    assert drawn.var() == pytest.approx(variance, rel=0.1)
    assert variance > 1.4 * mean * (1 - mean) / 15


def test_a_numeric_query_agrees_with_integration():
    """Under x -> y with vague priors, the mean slope given all cells is that of least squares."""
    noise = np.random.default_rng(0).normal(size=(2, 40))
    values = np.stack([noise[0], noise[0] + noise[1] / 2], 1)
    values[:2] = [[np.nan, 5], [np.nan, -4]]
    tables = gap_oracle.filled_on_grid(values, [np.linspace(-8, 8, 81)] * 2)
    centred = tables - tables.mean(1, keepdims=True)
    (xx, xy), (_, yy) = (centred.mT @ centred).transpose(1, 2, 0)
    weights = softmax(-40 / 2 * np.log(xx) - 38 / 2 * np.log(yy - xy**2 / xx))
    frame, model = pd.DataFrame(values, columns=["x", "y"]), only(bns.DAG("xy", [("x", "y")]))
    posterior = learn(frame, families=dict.fromkeys("xy", "gaussian"), score="bge", **model)
    found = posterior.effect("y", do={"x": 1}, versus={"x": 0}, seed=0)
    assert found.mean == pytest.approx(weights @ (xy / xx), abs=0.03)
    assert abs(np.polyfit(*values[2:].T, 1)[0] - found.mean) > 0.08


def test_information_gain_is_near_the_mutual_information():
    frame, _ = lopsided(30)
    frame = frame[["A", "C"]].astype(float)
    frame.iloc[:3, 0] = frame.iloc[3:6, 1] = np.nan
    exact, rows = gap_oracle.Completions(frame), 12
    joint = np.zeros((rows + 1, 3))
    for table, weights in zip(exact.tables, exact.probs, strict=True):
        for ones in range(rows + 1):
            new = np.stack([np.ones(rows, int), np.arange(rows) < ones], 1)
            both = pd.DataFrame(np.vstack([table.codes, new]), columns=list(frame))
            change = (
                Tables(both, pd.DataFrame({"A": both.index >= 30})).graph_scores()
                - table.graph_scores()
            )
            joint[ones] += weights * np.exp(change) * math.comb(rows, ones)
    information = (joint * np.log(joint / np.outer(joint.sum(1), joint.sum(0)))).sum()
    found = rank(learn_bdeu(frame), rows, candidates=[{"A": 1}], simulations=6000).iloc[0]
    assert found["gain"] == pytest.approx(information, abs=0.01 + 3 * found["se"])


def with_interventions(frame):
    return pd.DataFrame({frame.columns[1]: np.arange(len(frame)) % 5 == 0})


@pytest.mark.parametrize("score", ["bdeu", "k2", "mixed", "bge"])
def test_the_joint_density_has_the_score_of_a_completed_table(score):
    frame = (
        mixed(200)[["age", "visits"]] + 0.5
        if score == "bge"
        else mixed(200)
        if score == "mixed"
        else lopsided(200)[0]
    )
    frame = frame.mask(np.arange(frame.size).reshape(frame.shape) == 4 * frame.shape[1])
    target = target_of(frame, None if score == "mixed" else with_interventions(frame), score=score)
    cells = Completions.provisional(target.model.layout, 2)
    parent_sets = np.arange(len(target.table.scores))
    # BGe standardises without the missing cell, and a curve's allowance counts one row less.
    tolerance = 1e-8 if score in ("bdeu", "k2") else 0.01 * len(frame) if score == "bge" else 0.01
    for found in (
        target.model.common_scores(cells, parent_sets),
        target.model.scores(cells, np.stack([parent_sets] * 2)),
    ):
        relative = found[1] - target.table.scores.numpy()
        by_node = pd.Series(relative).groupby(target.table.children.numpy())
        assert (by_node.max() - by_node.min()).max() < min(tolerance, 0.02) and np.abs(
            relative
        ).max() < tolerance


def use_the_oracle(monkeypatch):
    monkeypatch.setattr(in_c, "term_values", cell_oracle.term_values)
    monkeypatch.setattr(in_c, "redraw", cell_oracle.redraw)


@pytest.mark.parametrize("settling", [False, True])
def test_the_compiled_loops_draw_what_the_oracle_draws(settling, monkeypatch):
    frame = mixed(150).assign(rare=np.arange(150) % 50 == 1, curve=lambda f: (f["age"] - 50) ** 2)
    frame = blanked(frame, 0.15).assign(twin=lambda f: (f["curve"] + np.arange(150) / 3) ** 2)
    target = target_of(frame, with_interventions(frame), max_parents=2)
    generator = torch.Generator().manual_seed(0)
    graphs = target.table.random_graphs(
        3, lambda *s: torch.rand(s, generator=generator).double()
    ).numpy()

    def results():
        cells, rng = Completions.provisional(target.model.layout, 2), np.random.default_rng(0)
        cells, work, accepted = target.model.redrawn(
            cells, graphs[:2], graphs[::2], np.array([3, 3]), rng, settling
        )
        assert work[0] == 0 != work[1] and (accepted == 1).all() == settling
        return (
            *vars(cells).values(),
            work,
            accepted,
            target.model.common_scores(cells, graphs.ravel()),
        )

    compiled = results()
    use_the_oracle(monkeypatch)
    for fast, slow in zip(compiled, results(), strict=True):
        assert fast == pytest.approx(slow, abs=1e-6)


def test_a_run_on_the_oracles_loops_draws_the_same_graphs(monkeypatch):
    """So many rows spread the weights of a node over several bands."""
    frame = pd.DataFrame(
        {
            "A": [0, 1, 0, 1, np.nan],
            "B": [0, 1, 1, 0, 1],
            "C": [0, 1, 1, 0, np.nan],
            "n": [9000, 8000, 30, 20, 3],
        }
    )
    method = bns.HeatedMCMC(ladders=4, warmup=6, draws=24)
    with pytest.warns(bns.ConvergenceWarning):
        fast = learn(frame, weights="n", method=method)
        use_the_oracle(monkeypatch)
        slow = learn(frame, weights="n", method=method)
    assert list(fast.dags) == list(slow.dags) and len(set(fast.dags)) > 1
    assert fast.scores == pytest.approx(slow.scores)
