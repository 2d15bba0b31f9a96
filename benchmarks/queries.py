"""First queries on the public tables, rows predicted on Alarm, and queries on large tables."""

import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from harness import arguments, isolated, show, timed, true_network

import pyro_bnstruct as bns

EXPERIMENTS = {
    "chamber": {"conditions": "experiment", "targets": "target"},
    "sachs_conditions": {"conditions": "condition", "targets": "target"},
    "sachs_interventional": {"targets": "target"},
}
TABLES = ["adg", "anes96", "asia_5000", "boys", "brandsma", "coronary", "fcv", "nhefs", "nsw"]
TABLES += ["randhie", "sachs_log_853", *EXPERIMENTS]


def saved(shared, folder, name):
    if not (path := folder / f"{name}.bns").exists():
        frame = bns.read_csv(shared / f"data/public/{name}.csv")
        frame = frame.drop(columns=["seqn", "pup"], errors="ignore")
        timed(bns.learn, frame, seed=0, **EXPERIMENTS.get(name, {}))[0].save(path)
    return {}


def first_query(path, setting):
    """Of the node with the most ancestors, also with its remotest sure cause set."""
    posterior = bns.load(path)
    causes = posterior.ancestor_probs()
    node = causes.sum().idxmax()
    cause = (causes[node] * (causes.sum(axis=1) + 1)).idxmax()
    do = {cause: posterior.data[cause].dropna().iloc[0]} if setting else None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        seconds = clocked(posterior.query, node, do=do, seed=0)
    record = {"table": path.stem, "node": node, "set": cause if setting else ""}
    return record | {"seconds": seconds, "warned": bool(caught)}


def clocked(function, *args, **kwargs):
    start = time.perf_counter()
    function(*args, **kwargs)
    return time.perf_counter() - start


def alarm(shared, share):
    network = true_network(shared, "alarm")
    posterior, _ = timed(bns.learn, network.simulate(1000, seed=0), seed=0)
    rows = network.simulate(10_000, seed=1)
    rows = rows.mask(np.random.default_rng(0).random(rows.shape) < share)
    times = {"predict s": clocked(posterior.predict, rows, "HR")}
    return {"missing": share} | times | {"log_prob s": clocked(posterior.log_prob, rows)}


def large(kind):
    rng = np.random.default_rng(0)
    if kind == "20 states":
        codes = rng.integers(20, size=(100_000, 3))
        frame = pd.DataFrame(codes, columns=list("abc")).assign(y=codes.max(1)).astype("category")
    else:
        group, x = rng.integers(3, size=10**6), rng.normal(size=10**6)
        event = (x > rng.logistic(size=10**6)) & (group > 0)
        frame = pd.DataFrame({"group": np.array(list("abc"))[group], "x": x, "y": event})
    model = bns.compile_model(bns.DAG(frame, [(name, "y") for name in frame.columns[:-1]]), frame)
    return {"table": kind, "seconds": clocked(model.query, "y", seed=0)}


def first_queries(shared, folder, name):
    isolated(saved, shared, folder, name)
    return [isolated(first_query, folder / f"{name}.bns", own) for own in (False, True)]


if __name__ == "__main__":
    args = arguments(__doc__, parts=[*TABLES, "alarm", "large"], saved=None)
    if names := [part for part in args.parts if part in TABLES]:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(args.saved or scratch)
            show([row for name in names for row in first_queries(args.shared, folder, name)])
    if "alarm" in args.parts:
        show([isolated(alarm, args.shared, share) for share in (0, 0.1)])
    if "large" in args.parts:
        show([isolated(large, kind) for kind in ("20 states", "a million rows")])
