"""How often 90% intervals of interventional means cover the truth, with the graph given."""

import numpy as np
import pandas as pd
from harness import arguments, show
from joblib import Parallel, delayed

import pyro_bnstruct as bns

NODES, TRUTH_ROWS = 5, 200_000
CURVES = [lambda x: np.tanh(2 * x), lambda x: np.sin(2 * x), np.abs, lambda x: np.maximum(x, 0)]


def normal(rng, drive):
    return drive + rng.normal(size=len(drive))


def overdispersed(rng, drive):
    return rng.negative_binomial(3, 3 / (3 + np.exp(2 + drive / 2)))


def chance(rng, drive):
    return rng.random(len(drive)) < 1 / (1 + np.exp(-drive))


def same(x):
    return x


# How a node comes from its parents' summed drive, and how its value acts on its children.
KINDS = {
    "normal": (normal, same),
    "heavy tails": (lambda rng, d: d + rng.standard_t(3, len(d)) / 1.5, same),
    "skewed noise": (lambda rng, d: d + rng.exponential(size=len(d)) - 1, same),
    "unequal spread": (lambda rng, d: d + rng.normal(size=len(d)) * np.exp(np.tanh(d) / 2), same),
    "log-normal": (lambda rng, d: np.exp(normal(rng, d) / 2), lambda x: 2 * np.log(x)),
    "gamma": (lambda rng, d: rng.gamma(2, np.exp(d / 2) / 2), lambda x: np.log(x)),
    "Poisson": (lambda rng, d: rng.poisson(np.exp(1 + d / 2)), lambda x: 2 * np.log1p(x) - 2.5),
    "over-dispersed": (overdispersed, lambda x: 1.5 * np.log1p(x) - 3),
    "excess zeros": (
        lambda rng, d: chance(rng, d) * overdispersed(rng, d),
        lambda x: np.log1p(x) - 1,
    ),
    "ordinal": (
        lambda rng, d: np.digitize(normal(rng, d), [-1.5, -0.5, 0.5, 1.5]),
        lambda x: x - 2,
    ),
    "binary": (lambda rng, d: chance(rng, 1.5 * d).astype(int), lambda x: 2 * x - 1),
}
NETWORKS = [*KINDS, "curved", "mixed"]


class Network:
    """Each node has up to two earlier ones as parents."""

    def __init__(self, kind, seed):
        rng = np.random.default_rng([seed, NETWORKS.index(kind)])
        kinds = {"mixed": rng.choice(list(KINDS), NODES), "curved": ["normal"] * NODES}
        self.kinds = [KINDS[name] for name in kinds.get(kind, [kind] * NODES)]
        self.edges = [
            (parent, child, rng.choice([-1, 1]) * rng.uniform(0.4, 0.9), curve)
            for child in range(NODES)
            for parent in rng.permutation(child)[:2]
            for curve in [CURVES[rng.integers(4)] if kind == "curved" else same]
        ]
        self.dag = bns.DAG(map(str, range(NODES)), [(str(u), str(v)) for u, v, *_ in self.edges])

    def simulate(self, rows, seed, do=None):
        rng, values = np.random.default_rng(seed), {}
        for node, (draw, _) in enumerate(self.kinds):
            drive = np.zeros(rows)
            for parent, child, slope, curve in self.edges:
                if child == node:
                    drive += slope * curve(self.kinds[parent][1](values[str(parent)]))
            values[str(node)] = draw(rng, drive)
            if str(node) in (do or {}):
                values[str(node)] = np.full(rows, do[str(node)])
        return pd.DataFrame(values)


def covers(model, node, do, truth, seed):
    if node in model.states:
        # Against the node held at its first state, an effect is the mean less that state.
        first = model.states[node][0]
        effect = model.effect(node, do=do, versus={node: first}, seed=seed)
        return effect.lower <= truth - first <= effect.upper
    _, lower, upper = model.query(node, do=do, seed=seed).iloc[0]
    return lower <= truth <= upper


def covered(kind, seed, rows):
    """For the last node, with each of its parents set at its 10% and 90% quantile."""
    network, last = Network(kind, seed), str(NODES - 1)
    frame = network.simulate(rows, seed)
    model, hits = bns.compile_model(network.dag, frame), []
    for cause in network.dag.parents(last):
        for value in frame[cause].quantile([0.1, 0.9], interpolation="nearest").tolist():
            truth = network.simulate(TRUTH_ROWS, seed + 1, {cause: value})[last]
            hits.append(covers(model, last, {cause: value}, truth.mean(), seed))
    return hits


if __name__ == "__main__":
    args = arguments(__doc__, seeds=20, rows=[1000], networks=NETWORKS)
    records = []
    for kind in args.networks:
        jobs = {n: [delayed(covered)(kind, s, n) for s in range(args.seeds)] for n in args.rows}
        shares = {f"{rows:,} rows": np.mean(Parallel(2)(own)) for rows, own in jobs.items()}
        records.append({"network": kind} | shares)
    show(records)
