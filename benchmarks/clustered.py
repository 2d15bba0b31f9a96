"""How often the 90% intervals of effects cover the truth, where rows depend on each other."""

import numpy as np
import pandas as pd
from dependent_tables import unrelated
from harness import arguments, show, timed

import pyro_bnstruct as bns

TIERS = [["age", "size"], ["treated"], ["outcome"]]


def trial(seed, groups, treated=0.5, effect=0.3, varies=0.0):
    """A trial that randomised whole groups of 5 to 45 rows. A fifth of the noise is the groups'."""
    rng = np.random.default_rng(seed)
    group = np.repeat(np.arange(groups), rng.integers(5, 46, groups))
    arm = (rng.permutation(groups) < treated * groups)[group].astype(int)
    size, level, response = rng.normal(size=(3, groups))[:, group]
    age, noise = rng.normal(size=(2, len(group)))
    outcome = (effect + varies * response) * arm + 0.5 * age + 0.2 * size + 0.5 * level + noise
    columns = {"group": group, "age": age, "size": size, "treated": arm, "outcome": outcome}
    return pd.DataFrame(columns), effect


def in_trial(seed, groups, unit="group", binary=False, **design):
    frame, truth = trial(seed, groups, **design)
    if binary:
        from scipy.stats import norm

        frame["outcome"], truth = frame["outcome"] > 0, norm.cdf(truth / 1.54**0.5) - 0.5
    frame = frame.sample(frac=1, random_state=seed) if unit else frame.drop(columns="group")
    posterior, _ = timed(bns.learn, frame, unit=unit, tiers=TIERS, seed=seed)
    return posterior.effect("outcome", do={"treated": 1}, versus={"treated": 0}, seed=seed), truth


def of_placebo(seed, kind):
    frame = unrelated(kind, seed, columns=2)
    posterior, _ = timed(bns.learn, frame, tiers=["x0", "x1"], seed=seed)
    return posterior.effect("x1", do={"x0": bns.Shift(0.2)}, seed=seed), 0.0


DESIGNS = {
    "20 groups": lambda seed: in_trial(seed, 20),
    "100 groups": lambda seed: in_trial(seed, 100),
    "20 groups, binary": lambda seed: in_trial(seed, 20, binary=True),
    "100 groups, binary": lambda seed: in_trial(seed, 100, binary=True),
    "20 groups, 4 treated": lambda seed: in_trial(seed, 20, treated=0.2),
    "20 groups, effect varies": lambda seed: in_trial(seed, 20, varies=0.5),
    "20 groups, undeclared": lambda seed: in_trial(seed, 20, unit=None),
    "100 groups, undeclared": lambda seed: in_trial(seed, 100, unit=None),
    "placebo, autocorrelation 0.95": lambda seed: of_placebo(seed, "0.95"),
    "placebo, random walks": lambda seed: of_placebo(seed, "walks"),
    "placebo, trends": lambda seed: of_placebo(seed, "trends"),
}


def coverage(name, seeds):
    found = [DESIGNS[name](seed) for seed in seeds]
    errors, widths = np.array([(e.mean - truth, e.upper - e.lower) for e, truth in found]).T
    return {
        "design": name,
        "coverage": np.mean([e.lower <= truth <= e.upper for e, truth in found]),
        "width over the errors' 90% range": widths.mean() / (2 * 1.645 * (errors**2).mean() ** 0.5),
    }


if __name__ == "__main__":
    args = arguments(__doc__, designs=list(DESIGNS), first=1000, tables=200)
    show([coverage(name, range(args.first, args.first + args.tables)) for name in args.designs])
