"""Small data sets with known answers, made without the package."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest

import pyro_bnstruct as bns

ROOT = Path(__file__).resolve().parents[1]
SAVED = ROOT / "tests/data"
SPRINKLER = bns.DAG.from_modelstring("[C][S|C][R|C][W|S:R]")


def long(*cases):
    """Mark cases of a test as ones that only benchmarks/long_runs.py runs."""
    return [pytest.param(case, marks=pytest.mark.long) for case in cases]


def learn(data, **options):
    return bns.learn(data, **{"seed": 0, "progress": False, **options})


def learn_bdeu(data, **options):
    """Under the model that the oracle and the references have."""
    return learn(data, **{"score": "bdeu", "shifts": False, **options})


def rank(posterior, rows, **options):
    return bns.rank_interventions(posterior, rows, **{"seed": 0, "progress": False, **options})


def only(dag):
    """Constraints that leave one graph."""
    others = [(u, v) for u in dag.nodes for v in dag.nodes if u != v and (u, v) not in dag.edges]
    return {"required": dag.edges, "forbidden": others}


def largest_gap(first, second):
    return float(np.abs(np.asarray(first - second)).max())


def pair(rows=2000, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.random(rows) < 0.5
    return pd.DataFrame({"X": x, "Y": rng.random(rows) < np.where(x, 0.9, 0.1)}).astype(int)


def sprinkler(rows=5000, seed=0):
    noise = np.random.default_rng(seed).random((4, rows))
    c = noise[0] < 0.5
    s, r = noise[1] < np.where(c, 0.1, 0.5), noise[2] < np.where(c, 0.8, 0.2)
    w = noise[3] < np.array([0, 0.9, 0.99])[s.astype(int) + r]
    return pd.DataFrame({"C": c, "S": s, "R": r, "W": w}).astype(int)


def lopsided(rows=40, seed=0):
    """Four weakly linked variables with unequal state counts, and rows in which some were set."""
    rng = np.random.default_rng(seed)
    targets = pd.DataFrame(rng.random((rows, 2)) < 0.15, columns=["B", "C"])

    def noisy(cause, states, was_set=False):
        fresh = (rng.random(rows) < 0.45) | was_set
        return np.where(fresh, rng.integers(states, size=rows), cause % states)

    a = rng.integers(2, size=rows)
    b = noisy(a, 3, targets["B"])
    c = noisy(a + b, 2, targets["C"])
    return pd.DataFrame({"A": a, "B": b, "C": c, "D": noisy(b + 2 * c, 4)}), targets


def beliefs(nodes, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).random((len(nodes),) * 2), nodes, nodes)


def gaussian_chain(rows, seed=0, randomised=None):
    """A -> B -> C, with slopes 0.8 and -1.5."""
    noise = np.random.default_rng(seed).normal(size=(3, rows))
    a = 10 + 2 * noise[0]
    b = 8 + 2 * noise[1] if randomised == "B" else 0.8 * a + noise[1]
    return pd.DataFrame({"A": a, "B": b, "C": 3 - 1.5 * b + 2 * noise[2], "set": randomised})


MIXED_FAMILIES = {"sick": "binomial", "visits": "poisson"}


def mixed(rows=400, seed=0):
    """ward -> age -> sick -> visits."""
    rng = np.random.default_rng(seed)
    ward = rng.integers(3, size=rows)
    age = 40 + 10 * ward + 8 * rng.normal(size=rows)
    sick = rng.random(rows) < 1 / (1 + np.exp(-(age - 50) / 6))
    columns = {"ward": np.array(["east", "north", "west"])[ward], "age": age}
    visits = rng.poisson(np.exp(0.5 + sick))
    return pd.DataFrame({**columns, "sick": np.where(sick, "yes", "no"), "visits": visits})


def reference_case(shared, name):
    """A case's rows, its arguments for `learn`, and its reference edge probabilities."""
    case = json.loads((shared / "reference/settings.json").read_text())[name]
    options = {key: case.get(key) for key in ("score", "prior", "max_parents", "targets")}
    reference = pd.read_csv(shared / f"reference/{name}.edges.csv", index_col=0)
    return bns.read_csv(shared / case["data"]), options | {"shifts": False}, reference


def parity_trap(rows=1500, seed=0):
    """Each of A, B and C is the noisy parity of the other two, and D copies A.

    Any of the three can be the collider, and no single edge leads from one to another.
    """
    rng = np.random.default_rng(seed)
    a, b = rng.integers(2, size=(2, rows))
    flips = rng.random((2, rows)) < 0.05
    return pd.DataFrame({"A": a, "B": b, "C": a ^ b ^ flips[0], "D": a ^ flips[1]})


def dense(nodes, rows=1000, seed=0):
    """Linear and normal, with more than half of all pairs linked."""
    rng = np.random.default_rng(seed)
    slopes = np.triu(rng.uniform(0.4, 1, (nodes, nodes)) * (rng.random((nodes, nodes)) < 0.6), 1)
    values = rng.normal(size=(rows, nodes)) @ np.linalg.inv(np.eye(nodes) - slopes)
    return pd.DataFrame(values).rename(columns=str)


def blanked(frame, share, seed=0):
    """With this share of its cells missing, completely at random."""
    return frame.mask(np.random.default_rng(seed).random(frame.shape) < share)


def drugs(rows, seed=0):
    """a -> b -> c with slopes and noise of 1. One drug adds 2 to b, and one takes 2 from c."""
    noise = np.random.default_rng(seed).normal(size=(3, 3 * rows))
    drug = np.repeat(["none", "on b", "on c"], rows)
    b = noise[0] + noise[1] + 2 * (drug == "on b")
    c = b + noise[2] - 2 * (drug == "on c")
    return pd.DataFrame({"a": noise[0], "b": b, "c": c, "drug": drug})


def slope_on_b(parents):
    """A mechanism for c in `drugs`."""
    offset, slope = pyro.sample("line", dist.Normal(0.0, 3.0).expand([2]).to_event(1))
    return dist.Normal(offset + slope * parents["b"], 1.0)


def in_order(frame, **options):
    """With each column as a tier of its own."""
    return learn(frame, **{"tiers": list(frame.columns), **options})


def effect_of(model, treatment="x", outcome="y", **options):
    """Of 1 against 0."""
    return model.effect(outcome, do={treatment: 1}, versus={treatment: 0}, seed=0, **options)


def mean_under(model, do, node="y"):
    """The mean of a number by `query`, whether or not its values were taken as states."""
    answer = model.query(node, do=do, seed=0)["mean"]
    return answer.iloc[0] if len(answer) == 1 else answer @ answer.index


def queried_effect(model):
    return mean_under(model, {"x": 1}) - mean_under(model, {"x": 0})


def river(days, seed=0, rain=None):
    """rain = 0.7 rain[t-1] + N, unless `rain` sets it; flow = 0.5 rain[t-1] + 0.6 flow[t-1] + N."""
    noise, values = np.random.default_rng(seed).normal(size=(days, 2)), np.zeros((days + 1, 2))
    for day in range(days):
        values[day + 1] = values[day] @ [[0.7, 0.5], [0, 0.6]] + noise[day]
        values[day + 1, 0] = (rain or {}).get(day, values[day + 1, 0])
    return pd.DataFrame(values[1:], columns=["rain", "flow"]).assign(day=range(days))
