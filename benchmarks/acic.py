"""Average and row effects on ACIC 2016, beside a causal forest and a doubly robust estimate.

It needs `pip install stochtree scikit-learn` and `pip install --no-deps causallib`.
"""

import time

import numpy as np
import pandas as pd
from causallib.datasets import load_acic16
from harness import arguments, show, timed

import pyro_bnstruct as bns

FOLDS, LEAST_CHANCE = 5, 0.01


def instance(number):
    """The table, with the treatment z and the outcome y, and each row's true effect."""
    covariates, outcomes = load_acic16(number, raw=True)
    y = outcomes["y1"].where(outcomes["z"] == 1, outcomes["y0"])
    return covariates.assign(z=outcomes["z"], y=y), (outcomes["mu1"] - outcomes["mu0"]).to_numpy()


def as_arrays(frame):
    covariates = pd.get_dummies(frame.drop(columns=["z", "y"]))
    return covariates.to_numpy(float), frame["z"].to_numpy(), frame["y"].to_numpy()


def ours(frame):
    """The seconds are those of `effect`. `learn` and `row_effects` are timed beside it."""
    tiers = [list(frame.columns.drop(["z", "y"])), "z", "y"]
    posterior, learning = timed(bns.learn, frame, tiers=tiers, seed=0)
    arms, start = {"do": {"z": 1}, "versus": {"z": 0}}, time.perf_counter()
    effect, middle = posterior.effect("y", **arms, seed=0), time.perf_counter()
    rows = posterior.row_effects(frame, "y", **arms)["mean"].to_numpy()
    times = {"seconds": middle - start, "rows s": time.perf_counter() - middle, "learn s": learning}
    return effect.mean, (effect.lower, effect.upper), rows, times


def causal_forest(frame):
    from stochtree import BCFModel

    (x, z, y), model, start = as_arrays(frame), BCFModel(), time.perf_counter()
    model.sample(X_train=x, Z_train=z, y_train=y, general_params={"random_seed": 0})
    draws = model.tau_hat_train
    ends = np.quantile(draws.mean(0), [0.05, 0.95])
    return draws.mean(), ends, draws.mean(1), {"seconds": time.perf_counter() - start}


def doubly_robust(frame):
    """Cross-fitted AIPW. Its row effects are the differences of its two outcome models."""
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
    from sklearn.model_selection import KFold

    (x, z, y), start = as_arrays(frame), time.perf_counter()
    chances, means = np.empty(len(y)), np.empty((2, len(y)))
    for train, test in KFold(FOLDS, shuffle=True, random_state=0).split(x):
        options = {"early_stopping": True, "random_state": 0}
        treatment = HistGradientBoostingClassifier(**options).fit(x[train], z[train])
        chances[test] = treatment.predict_proba(x[test])[:, 1].clip(LEAST_CHANCE, 1 - LEAST_CHANCE)
        for arm in (0, 1):
            own = train[z[train] == arm]
            outcome = HistGradientBoostingRegressor(**options).fit(x[own], y[own])
            means[arm, test] = outcome.predict(x[test])
    rows = means[1] - means[0]
    scores = rows + z * (y - means[1]) / chances - (1 - z) * (y - means[0]) / (1 - chances)
    ends = scores.mean() + np.array([-1.645, 1.645]) * scores.std() / len(y) ** 0.5
    return scores.mean(), ends, rows, {"seconds": time.perf_counter() - start}


def measured(number, method):
    frame, truth = instance(number)
    mean, (lower, upper), rows, times = method(frame)
    return {
        "instance": number,
        "method": method.__name__.replace("_", " "),
        "error": abs(mean - truth.mean()),
        "covers": float(lower <= truth.mean() <= upper),
        "row error": np.sqrt(np.mean((rows - truth) ** 2)),
    } | times


if __name__ == "__main__":
    numbers = arguments(__doc__, instances=[6, 7, 8, 9, 10]).instances
    records = [
        measured(n, method) for n in numbers for method in (ours, causal_forest, doubly_robust)
    ]
    show(pd.DataFrame(records).pivot_table("error", "instance", "method").reset_index())
    show(pd.DataFrame(records).drop(columns="instance").groupby("method").mean().reset_index())
