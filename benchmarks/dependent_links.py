"""Sure links where rows depend on each other, beside the same rows in a shuffled order.

A shuffled table shows nothing of its dependence, and so is learned as if its rows were independent.
"""

import numpy as np
import real_tables
from dependent_tables import unrelated
from harness import arguments, show, timed

import pyro_bnstruct as bns

KINDS = ["0.8", "0.95", "walks", "trends", "curved trends", "weeks", "years"]
KINDS += ["some drift", "labels", "panel", "copies"]
# The planted links are x0 -> x1 and x2 -> x3, with this slope.
SLOPE, PLANTED = 0.5, {("x0", "x1"), ("x2", "x3")}


def sure_links(frame, **options):
    """The pairs of different variables that are surely linked, at any lag."""
    edges = timed(bns.learn, frame, seed=0, **options)[0].edges(0.9)
    pairs = zip(edges["parent"].str.removesuffix("[t-1]"), edges["child"], strict=True)
    return {tuple(sorted(pair)) for pair in pairs if len(set(pair)) == 2}


def simulated(kind, seeds):
    record, rows = {"kind": kind}, np.arange(1000)
    for seed in seeds:
        frame = unrelated(kind, seed)
        for parent, child in PLANTED if kind != "labels" else ():
            frame[child] += SLOPE * frame[parent]
        size = {"panel": 25, "copies": 10}.get(kind)
        key, values = ("unit", rows // size) if size else ("time", rows)
        found = {
            "shuffled": sure_links(frame.sample(frac=1, random_state=0)),
            "undeclared": sure_links(frame),
            "declared": sure_links(frame.assign(key=values), **{key: "key"}),
        }
        for name, links in found.items():
            true = links & PLANTED if kind != "labels" else set()
            for what, count in (("false", len(links - true)), ("true", len(true))):
                record[f"{name} {what}"] = record.get(f"{name} {what}", 0) + count / len(seeds)
    return record


def real(listed):
    record = {"tables": listed, "discounted": 0, "sure if shuffled": 0, "of those, as they come": 0}
    for _, frame, _ in real_tables.ordered(real_tables.REFERENCE / f"{listed}.json"):
        effects = timed(bns.learn, frame, seed=0)[0].dataset.design_effects
        record["discounted"] += effects is not None and effects.pairs.max() > 1
        shuffled = sure_links(frame.sample(frac=1, random_state=0))
        record["sure if shuffled"] += len(shuffled)
        record["of those, as they come"] += len(shuffled & sure_links(frame))
    return record


if __name__ == "__main__":
    args = arguments(__doc__, first=100, tables=10)
    show([simulated(kind, range(args.first, args.first + args.tables)) for kind in KINDS])
    show([real(listed) for listed in ("time_orders", "further_time_orders")])
