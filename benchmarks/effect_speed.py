"""The seconds of each question about an effect, on simulated tables of several sizes."""

import time
import warnings

import numpy as np
import pandas as pd
from harness import arguments, show, timed

import pyro_bnstruct as bns

# Columns, rows, the share of the cells that are missing, and whether the order is stated.
TABLES = {
    "small": (10, 500, 0, True),
    "long": (10, 500_000, 0, True),
    "gaps": (20, 2000, 0.1, True),
    "no tiers": (30, 2000, 0, False),
    "wide": (100, 5000, 0, True),
    "wide, no tiers": (100, 5000, 0, False),
}


def table(columns, rows, gaps, seed):
    """Each covariate has up to two earlier ones as causes, and every fifth has two states."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(rows, columns - 2))
    for child in range(1, columns - 2):
        parents = rng.permutation(child)[:2]
        values[:, child] += values[:, parents] @ rng.choice([-0.5, 0.5], len(parents))
        values[:, child] = values[:, child] > 0 if child % 5 == 0 else values[:, child]
    causes = values[:, rng.permutation(columns - 2)[:3]]
    x = (causes.sum(1) / 2 > rng.logistic(size=rows)) * 1
    frame = pd.DataFrame(values).add_prefix("c")
    frame = frame.assign(x=x, y=x + np.tanh(causes).sum(1) + rng.normal(size=rows))
    return frame.mask(rng.random(frame.shape) < gaps)


def measured(name, seed):
    columns, rows, gaps, ordered = TABLES[name]
    frame, arms = table(columns, rows, gaps, seed), {"do": {"x": 1}, "versus": {"x": 0}}
    tiers = [list(frame.columns[:-2]), "x", "y"] if ordered else None
    posterior, learning = timed(bns.learn, frame, tiers=tiers, required=[("x", "y")], seed=seed)
    record = {"table": name, "columns": columns, "rows": rows, "learn": learning}
    for question, ask in {
        "effect": lambda: posterior.effect("y", **arms, seed=0),
        "by": lambda: posterior.effect("y", **arms, by="c1", seed=0),
        "1,000 rows": lambda: posterior.row_effects(frame[:1000], "y", **arms),
        "best": lambda: bns.best_interventions(posterior, "y", seed=0),
        "query": lambda: posterior.query("y", do={"x": 1}, seed=0),
    }.items():
        start = time.perf_counter()
        with warnings.catch_warnings(action="ignore"):
            answer = ask()
        record[question] = time.perf_counter() - start
        record |= {"estimate of 1": answer.mean} if question == "effect" else {}
    return record


if __name__ == "__main__":
    args = arguments(__doc__, tables=list(TABLES), seed=100)
    show([measured(name, args.seed) for name in args.tables])
