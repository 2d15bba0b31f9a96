"""Our default run against Gibby's time to reach the same accuracy. Without --gibby, ours alone."""

import numpy as np
import pandas as pd
import torch
from gibby import run_gibby
from harness import arguments, largest_error, reference_case, show, timed

import pyro_bnstruct as bns

CASES = ["child_1000", "insurance_1000", "alarm_1000", "hepar2_1000"]
LEAST_TARGET, MISS = 0.02, 0.1


def gibby_side(args, frame, max_parents, reference, target, seed):
    """Double the iterations until the error is within `target`, or a run takes too long.

    Only the last run's time counts. A run that never gets there counts with that time too, which
    favours Gibby.
    """
    iterations = 250
    while True:
        seconds, probs = run_gibby(args.gibby, frame, max_parents, iterations, seed)
        error = largest_error(probs, reference)
        if error <= target or seconds > args.patience:
            return seconds, error
        iterations *= 2


def compare(args, name):
    frame, options, reference = reference_case(args.shared, name)
    runs = [timed(bns.learn, frame, seed=seed, **options) for seed in range(args.seeds)]
    errors = [largest_error(posterior.edge_probs(), reference) for posterior, _ in runs]
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    alone = [timed(bns.learn, frame, seed=seed, **options)[1] for seed in range(args.seeds)]
    torch.set_num_threads(threads)
    record = {
        "case": name,
        "our s": np.median([seconds for _, seconds in runs]),
        "on one thread": np.median(alone),
        "our largest error": max(errors),
        "our misses": sum(error > MISS for error in errors),
        "unconverged": sum(not posterior.converged for posterior, _ in runs),
    }
    if args.gibby:
        target = max(LEAST_TARGET, *errors)
        limit = options["max_parents"]
        theirs = [gibby_side(args, frame, limit, reference, target, s) for s in range(args.seeds)]
        record["Gibby s"] = np.median([seconds for seconds, _ in theirs])
        record["Gibby short of target"] = sum(error > target for _, error in theirs)
        record["Gibby misses"] = sum(error > MISS for _, error in theirs)
        record["ratio"] = record["our s"] / record["Gibby s"]
        record["one-thread ratio"] = record["on one thread"] / record["Gibby s"]
    return record


if __name__ == "__main__":
    args = arguments(__doc__, gibby=None, seeds=5, patience=60.0, cases=CASES)
    records = [compare(args, name) for name in args.cases]
    show(records)
    finished = [r for r in records if args.gibby and 2 * r["Gibby short of target"] < args.seeds]
    if finished:
        means = np.exp(np.log(pd.DataFrame(finished)[["ratio", "one-thread ratio"]]).mean())
        show([{"cases that Gibby finished": len(finished), **means.add_prefix("geometric mean ")}])
