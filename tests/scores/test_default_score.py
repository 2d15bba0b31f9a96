import itertools
import math

import numpy as np
import pandas as pd
import pytest
from examples import largest_gap, learn, lopsided, mixed
from oracle import Tables, all_dags
from regimes import REGIMES, simulate, tally
from scipy import stats
from scipy.special import gammaln, logsumexp

import pyro_bnstruct as bns
from pyro_bnstruct.data.dataset import Dataset
from pyro_bnstruct.mechanisms.table import Table


def dag_of(frame, matrix):
    return bns.DAG.from_adjacency(pd.DataFrame(matrix, frame.columns, frame.columns))


def equivalence_key(matrix, targets=()):
    linked = matrix | matrix.T
    triples = itertools.permutations(range(len(matrix)), 3)
    colliders = [matrix[u, v] & matrix[w, v] & ~linked[u, w] for u, v, w in triples]
    return linked.tobytes(), tuple(colliders), tuple(matrix[:, t].tobytes() for t in targets)


@pytest.mark.parametrize("regime", ["mixed", "curved", "counts", "numbers_then_labels", "outliers"])
@pytest.mark.parametrize("targets", [(), (1,)])
def test_equivalent_graphs_tie_and_no_others(regime, targets, device):
    frame, _ = simulate(regime, 0, nodes=4, edges=4)
    mask = pd.DataFrame({frame.columns[t]: frame.index < 200 for t in targets}, frame.index)
    stored = bns.local_scores(frame, max_parents=3, targets=mask, device=device, progress=False)
    lookup = [
        {
            tuple(p for p in members if p < 4): score
            for members, score in zip(s.tolist(), own.tolist(), strict=True)
        }
        for s, own in zip(stored.parents, stored.scores, strict=True)
    ]
    classes = {}
    for graph in all_dags(4):
        total = sum(lookup[v][tuple(np.flatnonzero(graph[:, v]))] for v in range(4))
        classes.setdefault(equivalence_key(graph, targets), []).append(total)
    assert max(map(np.ptp, classes.values())) < 1e-7
    assert len({round(scores[0], 5) for scores in classes.values()}) == len(classes)


def test_on_labels_alone_it_is_bdeu():
    frame, targets = lopsided()
    graph = all_dags(4)[-1]
    expected = [
        Tables(frame, targets).score(v, tuple(np.flatnonzero(graph[:, v])), ess=5) for v in range(4)
    ]
    found = bns.score(dag_of(frame, graph), frame, targets=targets, by_node=True)
    assert found.tolist() == pytest.approx(expected)


@pytest.mark.parametrize("states", [2, 40])
def test_rare_states_take_their_own_share_of_the_prior(states, device):
    """Against the chain of predictions. The wider table is counted sparsely."""
    rng = np.random.default_rng(0)
    codes = np.stack([rng.random(300) < 0.01, *rng.integers(states, size=(2, 300))], 1).astype(int)
    codes[:150, 1:] = codes[150:, 1:]
    frame = pd.DataFrame(codes, columns=list("abc")).astype("category")
    shares = (np.bincount(codes[:, 0]) + 1) / 302
    rows, expected = 5 / frame["b"].nunique() / frame["c"].nunique(), 0
    for seen, row in enumerate(codes):
        alike = codes[:seen][(codes[:seen, 1:] == row[1:]).all(1)]
        expected += math.log(
            ((alike[:, 0] == row[0]).sum() + rows * shares[row[0]]) / (len(alike) + rows)
        )
    dag = bns.DAG("abc", [("b", "a"), ("c", "a")])
    stored = bns.local_scores(frame, max_parents=2, device=device, progress=False)
    assert bns.score(dag, frame, stored, by_node=True)["a"] == pytest.approx(expected)
    table = Table(Dataset.from_frame(frame).own_rows(0), 0, bns.Mixed().table_prior)
    assert table.fit((1, 2)).log_marginal == pytest.approx(expected)


def test_numbers_and_labels_meet_least_squares_and_enumeration():
    rng = np.random.default_rng(0)
    group, (x, y) = rng.integers(3, size=40), rng.normal(size=(2, 40))
    frame = pd.DataFrame({"group": group, "x": x + group / 2, "y": y + x / 2})
    blocks = [np.eye(3)[group][:, 1:], frame[["x"]].to_numpy(), frame[["y"]].to_numpy()]

    def value(members):
        """Regress each number on the members before it."""
        information, parameters, design = 0, 0, np.ones((40, 1))
        for member in sorted(members):
            if member:
                left = np.linalg.lstsq(design, blocks[member], rcond=None)[1][0]
                information -= math.log(left / (40 * blocks[member].var())) / 2
                parameters += design.shape[1] - 1
            design = np.hstack([design, blocks[member]])
        cells = gammaln(np.bincount(group) + 5 / 3) - gammaln(5 / 3)
        table = (0 in members) * (cells.sum() + gammaln(5) - gammaln(45))
        return table + 4 / 5 * (40 - design.shape[1]) * information - parameters / 2 * math.log(5)

    def weight(graph):
        sets = [set(np.flatnonzero(column)) for column in graph.T]
        return sum(value(s | {v}) - value(s) for v, s in enumerate(sets))

    logs = np.array(list(map(weight, all_dags(3))))
    expected = np.tensordot(np.exp(logs - logsumexp(logs)), all_dags(3), 1)
    assert (
        largest_gap(
            learn(frame, prior="uniform", method="exact", directions="textbook").edge_probs(),
            expected,
        )
        < 1e-6
    )


def test_the_bayes_factor_of_an_absent_link_averages_just_under_one():
    """Over the exact law of the correlation of two independent normal columns."""
    rows, dag = 12, bns.DAG("ab", [("a", "b")])
    scores = stats.norm.ppf((np.arange(rows) + 0.5) / rows)
    first, second = np.linalg.qr(
        np.stack([scores, np.random.default_rng(1).permutation(scores)], 1)
    )[0].T
    grid, mean = np.linspace(-0.98, 0.98, 50), 0
    for r in grid:
        frame = pd.DataFrame({"a": first, "b": r * first + math.sqrt(1 - r * r) * second})
        density = stats.beta.pdf((r + 1) / 2, rows / 2 - 1, rows / 2 - 1) / 2
        mean += math.exp(bns.score(dag, frame)) * density * 0.04
    assert 0.95 < mean < 1


def test_what_it_calls_sure_is_true_in_every_regime():
    """A smaller run of benchmarks/calibration.py, on other seeds."""
    tables = [simulate(regime, seed) for regime in REGIMES for seed in (1000, 1001)]
    options = {"method": bns.Exact(draws=1), "max_parents": 4}
    links, false, arrows, wrong, found, true, _ = sum(
        tally(learn(frame, **options).edge_probs().to_numpy(), truth) for frame, truth in tables
    )
    assert false < 0.015 * links and wrong < 0.04 * arrows and found > 0.96 * true


def test_a_curve_without_a_slope_is_found_also_with_more_columns_than_rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(100, 120))).rename(columns=str)
    frame["1"] = np.abs(frame["0"]) + frame["1"] / 10
    for table in (frame, frame[["0", "1", "2"]]):
        assert bns.score(bns.DAG(table, [("0", "1")]), table) > 20


@pytest.mark.parametrize("shape", [lambda x: x, np.exp], ids=["normal", "skewed"])
@pytest.mark.parametrize("value", [0.5, 3, 8])
def test_an_experiment_orients_a_chain_and_invents_no_link(shape, value):
    for seed in range(3):
        noise, was_set = np.random.default_rng(seed).normal(size=(4, 1500)), np.arange(1500) >= 1000
        b = np.where(was_set, value, noise[0] + noise[1])
        latent = {"a": noise[0], "b": b, "c": b + noise[2], "d": b + noise[2] + noise[3]}
        frame = shape(pd.DataFrame(latent))
        probs = learn(frame, targets=pd.DataFrame({"b": was_set}), method="exact").edge_probs()
        assert np.argwhere(probs.to_numpy() > 0.9).tolist() == [[0, 1], [1, 2], [2, 3]]


def test_a_few_set_rows_do_not_settle_a_direction_by_changing_the_blocks():
    """A curve of the number is on the edge of being admitted in these rows."""
    old = mixed(100)[["age", "sick"]]
    first = learn(old, method="exact")
    for age in range(40, 70, 2):
        new = pd.DataFrame({"age": [age], "sick": "yes"})
        both = pd.concat([old, new])
        updated = bns.update(first, new, do={"sick": "yes"}, progress=False)
        sick = both["age"][both["sick"] == "yes"]
        odds = stats.norm.pdf(age, sick.mean(), sick.std()) / stats.norm.pdf(
            age, old["age"].mean(), old["age"].std()
        )
        assert updated.prob([("sick", "age")]) == pytest.approx(odds / (1 + odds), abs=0.15)


@pytest.mark.long
def test_the_bootstrap_the_sampler_and_exact_inference_agree_on_the_links():
    frame, _ = simulate("mixed", 0, nodes=6, edges=6)
    exact, sampled, resampled = (
        learn(frame, method=method).edge_probs().to_numpy()
        for method in ("exact", "mcmc", bns.Bootstrap(replicates=100))
    )
    assert largest_gap(exact, sampled) < 0.04
    links, strengths = exact + exact.T, resampled + resampled.T
    assert strengths[links > 0.99].min() > 0.9 and links[strengths > 0.9].min() > 0.9


def test_the_order_of_rows_and_columns_plays_no_part():
    frame, truth = simulate("mixed", 1)
    dag, shuffled = dag_of(frame, truth), frame.sample(frac=1, random_state=0).iloc[:, ::-1]
    assert bns.score(dag, shuffled) == pytest.approx(bns.score(dag, frame), abs=1e-6)
