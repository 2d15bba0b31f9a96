"""How often the 90% intervals of natural effects cover the truth."""

import warnings

import numpy as np
import pandas as pd
from harness import arguments, show, timed

import pyro_bnstruct as bns

# Each design's mediators and outcome, from the covariate c, the treatment x and normal noises e.
DESIGNS = {
    "interaction": (
        lambda c, x, e: [x + 0.5 * c + e[0]],
        lambda c, x, m, e: 2 * m[0] + x + x * m[0] + c + e,
    ),
    "binary mediator": (
        lambda c, x, e: [x + 0.5 * c + e[0] > 0.5],
        lambda c, x, m, e: 1.5 * m[0] + 0.5 * x + x * m[0] + c + e,
    ),
    "binary outcome": (
        lambda c, x, e: [0.8 * x + 0.5 * c + e[0]],
        lambda c, x, m, e: 0.7 * m[0] + 0.3 * x + 0.5 * c + e > 0.5,
    ),
    "curved": (
        lambda c, x, e: [x + 0.5 * c + e[0]],
        lambda c, x, m, e: 2 * np.tanh(m[0]) + 0.5 * x + np.abs(c) + e,
    ),
    "weak first edge": (
        lambda c, x, e: [0.1 * x + 0.5 * c + e[0]],
        lambda c, x, m, e: m[0] + 0.5 * x + c + e,
    ),
    "weak second edge": (
        lambda c, x, e: [x + 0.5 * c + e[0]],
        lambda c, x, m, e: 0.06 * m[0] + 0.5 * x + c + e,
    ),
    "two mediators": (
        lambda c, x, e: [x + e[0], 0.5 * (x + e[0]) - x + 0.5 * c + e[1]],
        lambda c, x, m, e: m[0] + 0.5 * m[1] + 0.3 * x + c + e,
    ),
}
ARMS = {"do": {"x": 1}, "versus": {"x": 0}}


def table(design, rows, seed):
    """Rows in which the covariate confounds the treatment, and their tiers."""
    (mediators, outcome), rng = DESIGNS[design], np.random.default_rng(seed)
    c, u, e, *noise = rng.normal(size=(5, rows))
    m = mediators(c, x := (0.5 * c + u > 0).astype(int), noise)
    through = {f"m{i}": own for i, own in enumerate(m)}
    frame = pd.DataFrame({"c": c, "x": x, **through, "y": outcome(c, x, m, e)})
    return frame, ["c", "x", list(through), "y"]


def truth(design):
    mediators, outcome = DESIGNS[design]
    c, e, *noise = np.random.default_rng(0).normal(size=(4, 2_000_000))
    arms = [(0, 0), (1, 0), (1, 1)]
    means = [outcome(c, x, mediators(c, of_m, noise), e).mean() for x, of_m in arms]
    return np.array([means[2] - means[0], *np.diff(means)])


def coverage(design, rows, seeds):
    true, inside = truth(design), []
    for seed in seeds:
        frame, tiers = table(design, rows, seed)
        posterior, _ = timed(bns.learn, frame, tiers=tiers, seed=seed)
        found = posterior.mediation("y", **ARMS, through=tiers[2], seed=seed)
        inside.append((found["lower"] <= true) & (true <= found["upper"]))
    return {"design": design, "rows": rows} | pd.DataFrame(inside).mean().to_dict()


if __name__ == "__main__":
    args = arguments(__doc__, designs=list(DESIGNS), rows=[300, 2000], first=1000, tables=100)
    warnings.simplefilter("ignore", bns.ConvergenceWarning)
    seeds = range(args.first, args.first + args.tables)
    show([coverage(design, rows, seeds) for design in args.designs for rows in args.rows])
