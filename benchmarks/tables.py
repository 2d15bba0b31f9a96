"""Real tables as they come, and a large mixed one: learn, then answer a query."""

import time

from harness import arguments, isolated, show, timed
from regimes import simulate

import pyro_bnstruct as bns

QUERIES = {
    "nsw": "re78",
    "anes96": "vote",
    "randhie": "mdvis",
    "adg": "adg",
    "boys": "hgt",
    "fcv": "FCV",
    "50 x 100,000": None,
}


def measure(shared, name, seed):
    if node := QUERIES[name]:
        frame = bns.read_csv(shared / f"data/public/{name}.csv").dropna()
    else:
        frame, truth = simulate("mixed", seed, rows=100_000, nodes=50, edges=75)
        node = frame.columns[ancestor_counts(truth).argmax()]
    posterior, seconds = timed(bns.learn, frame, seed=seed)
    start = time.perf_counter()
    posterior.query(node, seed=seed)
    asked = time.perf_counter() - start
    record = {"table": name, "rows": len(frame), "seed": seed, "converged": posterior.converged}
    return record | {"learn s": seconds, "query s": asked, "total s": seconds + asked}


def ancestor_counts(truth):
    reach = truth
    for _ in truth:
        reach = reach | reach @ truth
    return reach.sum(0)


if __name__ == "__main__":
    args = arguments(__doc__, tables=list(QUERIES), seeds=2)
    jobs = [(name, seed) for name in args.tables for seed in range(args.seeds)]
    show([isolated(measure, args.shared, *job) for job in jobs])
