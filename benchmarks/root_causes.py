"""How often a planted fault is blamed first, beside DoWhy and the largest z-score.

DoWhy holds other packages back, so it runs in an environment of its own: pass its Python as
`--peers`. Each time includes learning or fitting, but no import.
"""

import time
from dataclasses import dataclass
from subprocess import TimeoutExpired

import numpy as np
import pandas as pd
from dynamic_networks import CURVES
from harness import arguments, by_peer, show, timed

import pyro_bnstruct as bns

ROWS, FAULTS, TIERS = 2000, 20, 4
# DoWhy is stopped after this many seconds on one network.
PATIENCE = 80


@dataclass
class Network:
    """Variable j gets weights[i, j] times a curve of each variable i of an earlier tier."""

    weights: np.ndarray
    curves: np.ndarray
    tiers: np.ndarray

    @classmethod
    def drawn(cls, variables, seed):
        """One to three parents for each later variable. Odd seeds give curved networks."""
        rng, weights = np.random.default_rng([seed, variables]), np.zeros((variables, variables))
        tiers = np.arange(variables) * TIERS // variables
        for child in np.flatnonzero(tiers):
            before = np.flatnonzero(tiers < tiers[child])
            parents = rng.permutation(before)[: rng.integers(1, 4)]
            signs = rng.choice([-1, 1], len(parents))
            weights[parents, child] = signs * rng.uniform(0.6, 1.4, len(parents))
        return cls(weights, rng.integers(len(CURVES) if seed % 2 else 1, size=weights.shape), tiers)

    @property
    def causes(self):
        """The last variable and its ancestors."""
        steps = np.eye(len(self.tiers)) + np.abs(self.weights)
        return np.flatnonzero(np.linalg.matrix_power(steps, TIERS)[:, -1])

    def rows(self, noise):
        values = noise.copy()
        for parent, child in sorted(np.argwhere(self.weights).tolist(), key=lambda edge: edge[1]):
            curve = CURVES[self.curves[parent, child]]
            values[:, child] += self.weights[parent, child] * curve(values[:, parent])
        return pd.DataFrame(values).add_prefix("x")

    def faults(self, usual, rng):
        """The last variable, rows in which it is 2.5 deviations off, and their planted causes."""
        node, count = usual.columns[-1], len(self.tiers)
        noise = rng.normal(size=(200 * FAULTS, count))
        causes = rng.choice(self.causes, len(noise))
        noise[np.arange(len(noise)), causes] = rng.choice([-5, 5], len(noise))
        rows = self.rows(noise)
        rows = rows[(rows[node] - usual[node].mean()).abs() > 2.5 * usual[node].std()][:FAULTS]
        return node, rows, usual.columns[causes[rows.index]]


def by_dowhy(python, usual, edges, rows, node):
    job = {"usual": usual.to_dict("list"), "rows": rows.to_dict("list"), "edges": edges}
    try:
        found = by_peer(python, "dowhy_causes", PATIENCE, node=node, **job)
    except TimeoutExpired:
        return None, PATIENCE
    return np.array(found["causes"]), found["seconds"]


def by_posterior(usual, rows, node, **options):
    start = time.perf_counter()
    posterior, _ = timed(bns.learn, usual, **options)
    return posterior.root_causes(rows, node).idxmax(axis=1).to_numpy(), time.perf_counter() - start


def planted(variables, seed, python):
    network, rng = Network.drawn(variables, seed), np.random.default_rng(seed)
    usual = network.rows(rng.normal(size=(ROWS, variables)))
    node, rows, truth = network.faults(usual, rng)
    tiers = [list(usual.columns[network.tiers == tier]) for tier in range(TIERS)]
    found = {
        "ours, tiers": by_posterior(usual, rows, node, tiers=tiers, seed=seed),
        "ours": by_posterior(usual, rows, node, seed=seed),
        "largest z-score": (((rows - usual.mean()) / usual.std()).abs().idxmax(axis=1), 0),
    }
    if python:
        true = [list(usual.columns[edge]) for edge in np.argwhere(network.weights)]
        found["DoWhy, true graph"] = by_dowhy(python, usual, true, rows, node)
        learned = list(timed(bns.learn, usual, seed=seed)[0].consensus().edges)
        found["DoWhy, one learned graph"] = by_dowhy(python, usual, learned, rows, node)
    record = {"variables": variables, "seed": seed, "causes": len(network.causes)}
    for method, (causes, seconds) in found.items():
        spent = f" in {seconds:.1f} s" if seconds else ""
        is_late = causes is None
        record[method] = (
            f"over {seconds} s" if is_late else f"{np.mean(causes == truth):.2f}{spent}"
        )
    return record


def light_tunnel(shared):
    """Trace the rows of each experiment from the sensor that it moved most, or from its target."""
    table = pd.read_csv(shared / "data/public/chamber.csv")
    truth = pd.read_csv(shared / "data/public/chamber.truth.csv")
    usual = table[table["experiment"] == "reference"].drop(columns=["experiment", "target"])
    settings = [name for name in usual if name not in {*truth["target"]}]
    sensors = [name for name in usual if name not in settings]
    posterior, _ = timed(bns.learn, usual, tiers=[settings, sensors], seed=0)
    for (name, target), rows in table.groupby(["experiment", "target"]):
        rows = rows[usual.columns][:100]
        scores = ((rows - usual.mean()) / usual.std()).abs()
        node = scores[sensors].mean().idxmax()
        causes = posterior.root_causes(rows, node).idxmax(axis=1)
        record = {"experiment": name, "node": node, "ours": (causes == target).mean()}
        yield record | {"largest z-score": (scores.idxmax(axis=1) == target).mean()}


if __name__ == "__main__":
    args = arguments(__doc__, parts=["planted", "tunnel"], peers=None, first=100, networks=4)
    if "planted" in args.parts:
        by_posterior(
            *[Network.drawn(10, 0).rows(np.random.default_rng(0).normal(size=(99, 10)))] * 2,
            "x9",
            seed=0,
        )
        seeds = range(args.first, args.first + args.networks)
        show([planted(size, seed, args.peers) for size in (10, 30) for seed in seeds])
    if "tunnel" in args.parts:
        table = pd.DataFrame(light_tunnel(args.shared))
        kinds = table["experiment"].str.replace(r"^t_.*_", "a sensor, ", regex=True)
        kinds = kinds.str.replace(r"^[a-z]+_", "a colour, ", regex=True)
        show(table.groupby(kinds).mean(numeric_only=True).reset_index())
