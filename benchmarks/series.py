"""Dynamic networks, beside tigramite's PCMCI+ and a VAR with Granger tests.

Every method is told the true number of lags. A wrong edge is a link that is false or missing, or
one within the step that is directed against the truth. An open direction counts as half of one.
"""

import time
import warnings
from itertools import product

import numpy as np
import pandas as pd
from dynamic_networks import KINDS, LAGS, Network
from harness import arguments, show, timed

import pyro_bnstruct as bns

# The level of both peers' tests.
ALPHA = 0.01


def ours(frame, names):
    """The probabilities of edges, as [lag, parent, child]."""
    posterior, _ = timed(bns.learn, frame, time="t", lags=LAGS, seed=0)
    probs = posterior.edge_probs()
    parents = [names, *([f"{name}[t-{lag}]" for name in names] for lag in range(1, LAGS + 1))]
    return np.stack([probs.loc[own, names] for own in parents])


def pcmci_plus(frame, names):
    from tigramite.data_processing import DataFrame
    from tigramite.independence_tests.parcorr import ParCorr
    from tigramite.pcmci import PCMCI

    search = PCMCI(DataFrame(frame[names].to_numpy(float)), ParCorr())
    marks = search.run_pcmciplus(tau_max=LAGS, pc_alpha=ALPHA)["graph"].transpose(2, 0, 1)
    return (marks == "-->") + 0.5 * np.isin(marks, ["o-o", "x-x"])


def granger(frame, names):
    """A test of each lagged coefficient, and of each partial correlation of the residuals."""
    from scipy.stats import norm
    from statsmodels.tsa.api import VAR

    fit, size = VAR(frame[names].to_numpy(float)).fit(LAGS), len(names)
    precision = np.linalg.inv(fit.sigma_u)
    partial = precision / np.sqrt(np.outer(precision.diagonal(), precision.diagonal()))
    z = np.arctanh(partial - np.diag(partial.diagonal())) * (fit.df_resid - size) ** 0.5
    within = 0.5 * (np.abs(z) > norm.isf(ALPHA / 2))
    return np.concatenate([within[None], fit.pvalues[1:].reshape(LAGS, size, size) < ALPHA])


def tally(probs, truth):
    presence, linked = probs.copy(), truth.copy()
    presence[0], linked[0] = np.triu(probs[0] + probs[0].T), np.triu(truth[0] | truth[0].T)
    found = truth[0] & (probs[0] + probs[0].T > 0.5)
    right = (probs[0] / (probs[0] + probs[0].T + 1e-12))[found]
    turned = (right < 0.4).sum() + 0.5 * (np.abs(right - 0.5) <= 0.1).sum()
    wrong, sure = ((presence > 0.5) != linked).sum() + turned, presence > 0.9
    return {"wrong": wrong, "sure": sure.sum(), "false": (sure & ~linked).sum()}


def compared(kind, variables, steps, seed, methods):
    network = Network.drawn(kind, variables, seed)
    frame = network.recorded(network.sample(steps, seed))
    for name in methods:
        start = time.perf_counter()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            probs = METHODS[name](frame, network.names)
        record = {"kind": kind, "variables": variables, "steps": steps, "method": name}
        yield record | {"seconds": time.perf_counter() - start} | tally(probs, network.weights != 0)


METHODS = {"ours": ours, "PCMCI+": pcmci_plus, "Granger": granger}

if __name__ == "__main__":
    sizes = {"variables": [5, 10, 30], "steps": [200, 2000]}
    args = arguments(__doc__, kinds=KINDS, **sizes, seeds=[100, 101, 102], methods=list(METHODS))
    list(compared("linear", 3, 100, 0, args.methods))  # Imports and compilers are not timed.
    cases = product(args.kinds, args.variables, args.steps, args.seeds)
    table = pd.DataFrame([own for case in cases for own in compared(*case, args.methods)])
    for by in ([], "kind", "variables"):
        sums = table.groupby([*np.atleast_1d(by), "method"], sort=False)
        show(sums[["wrong", "sure", "false", "seconds"]].sum().reset_index())
