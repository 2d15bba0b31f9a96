"""Effects in real randomised trials, beside the analysis of covariance with robust errors."""

import time

import numpy as np
import pandas as pd
import real_tables
from harness import arguments, show, timed

import pyro_bnstruct as bns


def analysis_of_covariance(frame, tiers):
    """The treatment's coefficient beside the baseline variables, and its HC2 standard error."""
    import statsmodels.api as sm

    baseline, (treatment,), (outcome,) = tiers
    design = pd.get_dummies(frame[[treatment, *baseline]], drop_first=True).astype(float)
    fit = sm.OLS(frame[outcome].astype(float), sm.add_constant(design)).fit()
    # A level that one row has to itself gives it a leverage of 1, and no residual.
    solver = np.linalg.pinv(fit.model.exog)
    left = (1 - (fit.model.exog * solver.T).sum(1)).clip(min=1e-9)
    weights = solver[fit.model.exog_names.index(treatment)]
    return fit.params[treatment], np.sqrt(weights**2 @ (fit.resid**2 / left))


def compared(name, frame, tiers):
    _, (treatment,), (outcome,) = tiers
    posterior, learning = timed(bns.learn, frame, tiers=tiers, seed=0)
    start = time.perf_counter()
    effect = posterior.effect(outcome, do={treatment: 1}, versus={treatment: 0}, seed=0)
    seconds, (estimate, error) = time.perf_counter() - start, analysis_of_covariance(frame, tiers)
    return {
        "trial": name,
        "rows": len(frame),
        "effect": effect.mean,
        "ANCOVA": estimate,
        "its error": error,
        "distance": (effect.mean - estimate) / error,
        "width ratio": (effect.upper - effect.lower) / (2 * 1.645 * error),
        "learn s": learning,
        "effect s": seconds,
    }


if __name__ == "__main__":
    for listed in arguments(__doc__, lists=["trials", "further_trials"]).lists:
        path = real_tables.REFERENCE / f"{listed}.json"
        show([compared(*trial) for trial in real_tables.trials(path)])
