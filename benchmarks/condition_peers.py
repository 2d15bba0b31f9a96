"""GIES and UT-IGSP on the light tunnel, as JSON. Run by a Python that has gies and causaldag.

GIES needs targets, so it is told the true ones. An undirected edge is listed both ways.
"""

import json
import sys
import time

import causaldag
import gies
import numpy as np
import pandas as pd

table = pd.read_csv(f"{sys.argv[1]}/data/public/chamber.csv")
names = list(table.columns.drop(["experiment", "target"]))
groups = dict(list(table.groupby("experiment", sort=False)))
samples = [group[names].to_numpy(float) for group in groups.values()]


def by_gies():
    acted = [set(group["target"].dropna()) for group in groups.values()]
    graph, _ = gies.fit_bic(samples, [[names.index(name) for name in own] for own in acted])
    return np.argwhere(graph)


def by_ut_igsp(alpha=1e-3):
    observed, *others = samples
    independence = causaldag.MemoizedCI_Tester(
        causaldag.partial_correlation_test,
        causaldag.partial_correlation_suffstat(observed),
        alpha=alpha,
    )
    invariance = causaldag.MemoizedInvarianceTester(
        causaldag.gauss_invariance_test,
        causaldag.gauss_invariance_suffstat(observed, others),
        alpha=alpha,
    )
    settings = [{"known_interventions": []} for _ in others]
    nodes = set(range(len(names)))
    return causaldag.unknown_target_igsp(settings, nodes, independence, invariance)[0].arcs


answers = {}
for method, run in {"GIES": by_gies, "UT-IGSP": by_ut_igsp}.items():
    np.random.seed(0)
    start = time.perf_counter()
    answers[method] = [(names[a], names[b]) for a, b in run()], time.perf_counter() - start
print(json.dumps(answers))
