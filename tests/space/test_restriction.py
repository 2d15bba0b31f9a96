"""Automatic parent limits and candidates, and the limits on size."""

import numpy as np
import pandas as pd
import pytest
from examples import largest_gap, learn

import pyro_bnstruct as bns
from pyro_bnstruct.data.dataset import Dataset
from pyro_bnstruct.infer.settings import Settings
from pyro_bnstruct.space import restriction
from pyro_bnstruct.space.pairs import joint_parents


def noise(rows, columns, states=2, seed=0):
    codes = np.random.default_rng(seed).integers(states, size=(rows, columns))
    return pd.DataFrame(codes).add_prefix("v")


def chain(rows, columns):
    flips = np.random.default_rng(0).random((rows, columns)) < 0.15
    return pd.DataFrame(flips.cumsum(1) % 2).add_prefix("v")


def crowded():
    """The last of 15 variables is the majority of the first five."""
    frame = noise(3000, 14)
    return frame.assign(vote=frame.iloc[:, :5].sum(axis=1) > 2)


def test_a_limit_that_is_far_too_low_goes_where_that_is_affordable():
    assert learn(crowded(), method="exact").notes == []


def test_the_limit_rises_while_the_posterior_presses_against_it(monkeypatch):
    monkeypatch.setattr(restriction, "_PRESSED_HARD", 2)
    found = learn(crowded(), directions="textbook")
    assert found.max_parents["vote"] >= 5 > min(found.max_parents.values())
    assert found.consensus().parents("vote") == ("v0", "v1", "v2", "v3", "v4")
    assert any("chosen automatically" in note for note in found.notes)


@pytest.mark.long
def test_a_parent_that_the_limit_forces_to_stand_as_a_child_raises_it():
    frame = noise(1500, 40)
    chance = 1 / (1 + np.exp(-2.2 * (frame.iloc[:, :4].sum(axis=1) - 2)))
    frame["sum"] = np.random.default_rng(9).random(1500) < chance
    parent_set = [(f"v{i}", "sum") for i in range(4)]
    others = dict.fromkeys(frame.columns[4:-1], ())
    expected = learn(frame, max_parents=4, candidates=others, directions="textbook")
    assert expected.prob(parent_set) > 0.9
    found = learn(frame, directions="textbook")
    assert found.prob(parent_set) == pytest.approx(expected.prob(parent_set), abs=0.04)


def test_a_limit_that_still_binds_is_reported(monkeypatch):
    monkeypatch.setattr("pyro_bnstruct.infer.widening._MOST_WIDENINGS", 0)
    with pytest.warns(bns.ConvergenceWarning, match="still bind at"):
        assert not learn(crowded(), method="exact", directions="textbook").converged
    cautious = learn(crowded(), method=bns.Exact(draws=100))
    assert cautious.converged and "`log_evidence` may be too low" in cautious.notes[0]


def test_a_limit_that_binds_is_reported_after_an_interrupted_run_goes_on(monkeypatch):
    def interrupt(run, *budget):
        raise KeyboardInterrupt

    monkeypatch.setattr("pyro_bnstruct.infer.widening._MOST_WIDENINGS", 0)
    with monkeypatch.context() as patch, pytest.warns(bns.ConvergenceWarning, match="interrupt"):
        patch.setattr("pyro_bnstruct.infer.mcmc.run.sweep", interrupt)
        found = learn(crowded(), directions="textbook")
    with pytest.warns(bns.ConvergenceWarning, match="still bind at"):
        assert not bns.extend(found, progress=False).converged


def test_small_tables_have_no_limit_to_hide_a_parity_behind():
    frame = noise(500, 13)
    found = learn(frame.assign(parity=frame.iloc[:, :5].sum(axis=1) % 2))
    assert found.notes == [] and found.edge_probs().to_numpy().sum() > 5


@pytest.mark.parametrize("directions", ["textbook", "cautious"])
def test_two_parents_that_act_only_jointly_are_found_among_many_coins(directions):
    frame = noise(1000, 120)
    frame["v77"] = frame["v3"] ^ frame["v40"] ^ (np.random.default_rng(1).random(1000) < 0.05)
    found, trio = learn(frame, directions=directions), ["v3", "v40", "v77"]
    restricted = any("candidate" in note for note in found.notes)
    assert found.converged and restricted == (directions == "textbook")
    assert found.edge_probs().loc[trio, trio].sum(axis=None) > 1.99


@pytest.mark.parametrize("kind", ["sum of three states", "difference of near copies"])
def test_other_joint_parents_become_candidates(kind):
    frame, rng = noise(600, 60, states=3), np.random.default_rng(1)
    frame["v7"] = (frame["v20"] + frame["v55"]) % 3
    if kind == "difference of near copies":
        frame = 0 * frame + rng.normal(size=frame.shape)
        frame["v55"] = frame["v20"] + 0.02 * rng.normal(size=600)
        frame["v7"] += 50 * (frame["v55"] - frame["v20"])
    data = Dataset.from_frame(frame)
    problem = Settings.checked(data).problem(data)
    joint = joint_parents(problem, problem.constraints.allowed, np.zeros((60, 60), bool))
    assert joint[[20, 55], 7].all() and joint.sum() <= 12


def test_a_stated_limit_is_kept_without_a_warning():
    found = learn(crowded(), max_parents=2, method="exact")
    assert found.converged and set(found.max_parents.values()) == {2}


def test_automatic_candidates_widen_to_the_unrestricted_answer(monkeypatch):
    frame = chain(400, 14)
    expected = learn(frame, max_parents=3, method="exact", directions="textbook").edge_probs()
    monkeypatch.setattr(restriction, "_FEW_SETS", 0)
    monkeypatch.setattr(restriction, "_CHEAP", 0)
    monkeypatch.setattr(restriction, "_MOST_SETS", 1000)
    found = learn(frame, directions="textbook")
    assert any("candidate parents each, chosen automatically" in note for note in found.notes)
    assert largest_gap(found.edge_probs(), expected) < 0.04


@pytest.mark.filterwarnings("ignore::pyro_bnstruct.ConvergenceWarning")
def test_the_cost_follows_given_candidates_and_the_result_states_them():
    class Counted(bns.Score):
        parent_sets = 0

        def local(self, data, children, parents):
            self.parent_sets += len(children)
            return bns.BDeu().local(data, children, parents)

    frame, score = chain(300, 100), Counted()
    near = {f"v{i}": [f"v{(i + k) % 100}" for k in range(-5, 6) if k] for i in range(100)}
    method = bns.HeatedMCMC(warmup=30, draws=200)
    found = learn(frame, score=score, candidates=near, max_parents=3, method=method)
    assert score.parent_sets == 100 * (1 + 10 + 45 + 120)
    assert "100 variables are restricted to 10 candidate parents each, as given." in found.notes
    assert len(found.consensus().edges) in range(95, 110)


@pytest.mark.long
def test_many_rows_of_many_independent_states_give_no_edges():
    found = learn(noise(25_000, 30, states=15).astype("category"))
    assert found.converged and found.edge_probs().max(axis=None) < 0.01
    ordinal = learn(noise(25_000, 30, states=15))
    assert ordinal.converged and not ordinal.consensus().edges


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (noise(10, 200), {"max_parents": 30}, "parent sets, and memory is limited"),
        (noise(3, 1001), {}, "limit is 1,000"),
        (pd.DataFrame({"A": pd.Categorical(range(1001))}), {}, "1,001 states"),
    ],
)
def test_problems_past_the_limits_are_refused_before_scoring(frame, options, message):
    with pytest.raises(ValueError, match=message):
        learn(frame, score=lambda *parent_set: pytest.fail("a parent set was scored"), **options)


def test_draws_take_a_byte_per_variable(sachs_posterior):
    assert sachs_posterior.draws.choices.nbytes == 11 * len(sachs_posterior.dags)
