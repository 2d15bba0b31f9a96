"""Densely linked tables against exact inference: by default, and with the sampler alone."""

import numpy as np
from cases import chamber, dense
from harness import arguments, isolated, largest_error, show, timed

import pyro_bnstruct as bns

# Any setting of how to sample rules out the exact finish. This one is the default's value.
ALONE = bns.HeatedMCMC(max_sweeps=8000)


def measure(shared, name, score, seeds):
    if name == "chamber":
        frame, options, reference = chamber(shared)
        methods, exact_seconds = {"default": "mcmc"}, np.nan
    else:
        frame, options = dense(shared, name, score)
        limit = frame.shape[1]
        exact, exact_seconds = timed(bns.learn, frame, method="exact", max_parents=limit, **options)
        methods, reference = {"default": "mcmc", "alone": ALONE}, exact.edge_probs()
    record, errors, converged = {"case": name, "score": score, "exact s": exact_seconds}, [], []
    for label, method in methods.items():
        runs = [timed(bns.learn, frame, method=method, seed=s, **options) for s in range(seeds)]
        record[f"{label}: median s"] = np.median([seconds for _, seconds in runs])
        record[f"{label}: slowest s"] = max(seconds for _, seconds in runs)
        errors += [largest_error(found.edge_probs(), reference) for found, _ in runs]
        converged += [found.converged for found, _ in runs]
        if label == "default":
            record["finished exactly"] = sum("exact" in f.diagnostics.acceptance for f, _ in runs)
    return record | {"error": max(errors), "converged": f"{sum(converged)}/{len(converged)}"}


if __name__ == "__main__":
    args = arguments(__doc__, cases=["dense12", "sachs", "dense15", "chamber"], seeds=5)
    jobs = [(name, score) for name in args.cases for score in ("bge", "mixed")]
    jobs = [job for job in jobs if job != ("chamber", "mixed")]
    show([isolated(measure, args.shared, *job, args.seeds) for job in jobs])
