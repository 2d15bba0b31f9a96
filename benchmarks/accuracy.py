"""Seconds, peak memory and largest edge error, from data frame to edge probabilities."""

import numpy as np
from harness import arguments, isolated, largest_error, reference_case, show, timed

import pyro_bnstruct as bns

CASES = ["sachs_200", "sachs_interventional", "child_1000", "insurance16_5000", "asia_5000"]


def measure(shared, name, method, seeds):
    frame, options, reference = reference_case(shared, name)
    if method == "bootstrap":
        method, options = bns.Bootstrap(replicates=500), {"score": "bdeu", "prior": "uniform"}
        reference = bns.read_csv(shared / f"reference/{name}.bootstrap_edges.csv")
        reference = reference.set_index(reference.columns)
    runs = [timed(bns.learn, frame, method=method, seed=seed, **options) for seed in range(seeds)]
    probs = [posterior.edge_probs() for posterior, _ in runs]
    if isinstance(method, bns.Bootstrap):
        probs, reference = [p + p.T for p in probs], reference + reference.T
    return {
        "case": name,
        "method": runs[0][0].method,
        "median s": np.median([seconds for _, seconds in runs]),
        "slowest s": max(seconds for _, seconds in runs),
        "largest error": max(largest_error(p, reference) for p in probs),
        "converged": f"{sum(posterior.converged for posterior, _ in runs)}/{seeds}",
    }


if __name__ == "__main__":
    args = arguments(__doc__, seeds=5, methods=["mcmc", "exact", "bootstrap"])
    jobs = [(name, "mcmc", args.seeds) for name in CASES]
    jobs += [(name, "exact", 1) for name in CASES] + [("sachs_200", "bootstrap", 1)]
    jobs = [job for job in jobs if job[1] in args.methods]
    show([isolated(measure, args.shared, *job) for job in jobs])
