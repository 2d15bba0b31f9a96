import pandas as pd
import pytest
from examples import SPRINKLER, learn, lopsided, pair, sprinkler

import pyro_bnstruct as bns


def update(posterior, rows, **options):
    return bns.update(posterior, rows, progress=False, **options)


@pytest.mark.parametrize("method", ["mcmc", "exact", bns.Bootstrap(replicates=10)])
def test_an_update_equals_learning_from_all_rows(method):
    old, (new, targets) = lopsided()[0], lopsided(seed=1)
    model = {"score": "k2", "prior": "uniform", "forbidden": [("A", "B")], "method": method}
    first = learn(old, **model)
    updated = update(first, new[["D", "C", "B", "A"]], targets=targets)
    mask = pd.concat([targets & False, targets], ignore_index=True)
    together = learn(pd.concat([old, new], ignore_index=True), targets=mask, **model)
    assert updated.edge_probs().equals(together.edge_probs())
    assert (len(first.data), len(updated.data)) == (40, 80)


def test_a_new_state_extends_an_undeclared_list():
    old, new = pair(50), pd.DataFrame({"X": [-1, 1], "Y": [0, 1]})
    updated = update(learn(old, method="exact"), new)
    together = learn(pd.concat([old, new]), method="exact")
    assert updated.states["X"] == [0, 1, -1]
    assert updated.log_evidence == pytest.approx(together.log_evidence)


@pytest.mark.parametrize(
    ("new", "message"),
    [
        ({"X": [2], "Y": [0]}, "'X' holds 2 in row 0, but its states are 0, 1"),
        ({"X": [0], "Y": [0], "Z": [0]}, "Unknown column 'Z'"),
        ({"X": [0]}, "Exact inference needs complete rows.*'Y'"),
        ({"X": [0], "Y": ["1"]}, "type it"),
        ({"X": [], "Y": []}, "no rows"),
    ],
)
def test_unfit_new_rows_are_refused(new, message):
    with pytest.raises(ValueError, match=message):
        update(learn(pair(50).astype({"X": "category"}), method="exact"), pd.DataFrame(new))


@pytest.fixture(scope="module")
def start():
    return learn(sprinkler(1000), method="exact")


@pytest.fixture
def perform():
    truth, seeds = bns.compile_model(SPRINKLER, sprinkler(50_000), cpds="mean"), iter(range(99))
    return lambda do, rows: truth.simulate(rows, do=do, seed=next(seeds))


def loop(posterior, perform, **options):
    return bns.run_experiments(posterior, perform, 200, seed=0, progress=False, **options)


def test_the_loop_finds_the_graph_and_stops_when_nothing_is_left_to_gain(start, perform):
    history = loop(start, perform, rounds=8)
    assert history.stopped == "gain" and list(history.steps[0].do) == ["C"]
    assert history.posterior.prob(SPRINKLER.edges) > 0.95 > 0.5 > start.prob(SPRINKLER.edges)
    assert history.posterior.targets.to_numpy().sum() == 200 * len(history.to_frame())


def test_the_loop_stops_on_rounds_and_on_the_budget(start, perform):
    assert loop(start, perform, rounds=1).stopped == "rounds"
    history = loop(start, perform, budget=5, min_gain=0, costs=lambda do, rows: rows / 100)
    assert (history.stopped, history.spent, len(history.steps)) == ("budget", 4, 2)


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError("the pump broke")])
def test_a_failure_loses_no_rows(start, perform, error):
    performed = []

    def once(do, rows):
        if performed:
            raise error
        performed.append(perform(do, rows))
        return performed[0]

    with pytest.warns(RuntimeWarning, match="stopped early"):
        history = loop(start, once, rounds=3, min_gain=0)
    assert history.error is error and history.steps[0].data.equals(performed[0])
    assert len(history.posterior.data) == 1200


def test_rows_that_cannot_be_learned_are_kept(start, perform):
    with pytest.warns(RuntimeWarning, match="needs complete rows"):
        history = loop(start, lambda do, rows: perform(do, rows)[["C", "S"]], rounds=2)
    assert history.posterior is start and history.steps[0].data.shape == (200, 2)


def test_a_loop_needs_a_way_to_stop(start, perform):
    with pytest.raises(ValueError, match="when to stop"):
        loop(start, perform)


def test_a_budget_that_pays_only_for_useless_experiments_has_run_out(start, perform):
    history = loop(start, perform, budget=1, candidates=["C", {}], costs={"C": 2})
    assert (history.stopped, history.steps) == ("budget", [])


def test_rows_that_contradict_do_are_refused(start):
    with pytest.raises(ValueError, match="sets 'S' to 1, but the new rows hold 0"):
        update(start, sprinkler(50), do={"S": 1})


def test_do_adds_to_the_targets_column():
    first = learn(pair(20).assign(set=None), targets="set", method="exact")
    updated = update(first, pair(5).assign(X=1, set="Y"), do={"X": 1})
    assert updated.targets.sum().tolist() == [5, 5]


def test_a_binomial_column_gains_its_second_state_but_no_recoded_one():
    frame = pair(20).assign(X="no")
    first = learn(frame, families={"X": "binomial"}, method="exact")
    assert update(first, frame.assign(X="yes")).states["X"] == ["no", "yes"]
    with pytest.raises(ValueError, match="type it"):
        update(first, frame.assign(X=True))
