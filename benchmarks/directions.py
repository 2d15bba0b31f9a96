"""Real tables with a known time order, learned without it: how many sure arrows point backwards?"""

import numpy as np
from harness import arguments, show, timed

import pyro_bnstruct as bns

ORDERS = {
    "nhefs": [
        ["sex", "race", "age"],
        ["education", "smokeintensity", "smokeyrs", "exercise", "active", "wt71"],
        ["qsmk"],
        ["wt82_71"],
    ],
    "anes96": [
        ["age"],
        ["educ"],
        ["income", "PID", "selfLR", "ClinLR", "DoleLR", "TVnews"],
        ["vote"],
    ],
    "brandsma": [["sex", "min", "ses"], ["iqv", "iqp", "rpg"], ["lpr", "apr"], ["lpo", "apo"]],
}


def measure(shared, name, method, seed):
    tiers = {column: tier for tier, columns in enumerate(ORDERS[name]) for column in columns}
    frame = bns.read_csv(shared / f"data/public/{name}.csv")[list(tiers)]
    posterior, seconds = timed(bns.learn, frame, method=method, seed=seed)
    later = np.subtract.outer(*[list(tiers.values())] * 2)
    sure = posterior.edge_probs().to_numpy() > 0.9
    record = {"table": name, "method": posterior.method, "converged": posterior.converged}
    counts = {"backwards": (sure & (later > 0)).sum(), "sure arrows": (sure & (later != 0)).sum()}
    return record | counts | {"sure links": len(posterior.edges(0.9)), "seconds": seconds}


if __name__ == "__main__":
    args = arguments(__doc__, tables=list(ORDERS), seed=0)
    for name in args.tables:
        show([measure(args.shared, name, m, args.seed) for m in ("mcmc", bns.Bagged(n_jobs=2))])
