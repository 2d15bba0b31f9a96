"""Tables that are hard on a sampler. Each function gives rows and their arguments for `learn`."""

import numpy as np
import pandas as pd
from harness import true_network

import pyro_bnstruct as bns


def dense(shared, name, score):
    if name == "sachs":
        cells = bns.read_csv(shared / "data/public/sachs_conditions.csv")
        return cells.drop(columns=["condition", "target"]), {"score": score}
    return bns.read_csv(shared / f"data/simulated/{name}_1000.csv"), {"score": score}


def chamber(shared):
    """Also gives the reference edge probabilities."""
    reference = pd.read_csv(shared / "reference/chamber_1000.edges.csv", index_col=0)
    frame = bns.read_csv(shared / "data/public/chamber.csv").iloc[:1000][list(reference)]
    options = {"score": "bge", "max_parents": 7, "families": dict.fromkeys(frame, "gaussian")}
    return frame, options, reference


def named(values):
    return pd.DataFrame(values).rename(columns=str)


def as_dag(adjacency):
    edges = [(str(u), str(v)) for u, v in np.argwhere(adjacency)]
    return bns.DAG(list(map(str, range(len(adjacency)))), edges)


def copies(shared, seed):
    """Rows and their true graph: each of 30 columns copies one of two earlier ones, or neither."""
    rng, truth = np.random.default_rng(seed), np.zeros((30, 30), bool)
    codes = rng.integers(3, size=(30, 25_000))
    for node in range(2, 30):
        parents, pick = rng.choice(node, 2, replace=False), rng.random(25_000)
        codes[node] = np.select([pick < 0.35, pick < 0.7], list(codes[parents]), codes[node])
        truth[parents, node] = True
    return named(codes.T), as_dag(truth)


def hailfinder(shared, seed):
    network = true_network(shared, "hailfinder")
    return network.simulate(10_000, seed=seed), network.dag


def few_rows(shared, seed):
    values, truth = np.random.default_rng(seed).normal(size=(15, 25)), np.zeros((25, 25), bool)
    values[:, 1], truth[0, 1] = values[:, 0] + 0.05 * values[:, 1], True
    return named(values), as_dag(truth)


def linear(nodes, linked, rows=1000):
    """Rows of a linear normal network, in which this share of all pairs is linked."""
    rng, shape = np.random.default_rng(0), (nodes, nodes)
    slopes = rng.uniform(0.4, 1, shape) * rng.choice([-1, 1], shape)
    slopes = np.triu(slopes * (rng.random(shape) < linked), 1)
    values = rng.normal(size=(rows, nodes)) @ np.linalg.inv(np.eye(nodes) - slopes)
    return named(values), as_dag(slopes != 0)
