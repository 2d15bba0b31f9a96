"""What each of the warm-up's heuristics is worth: the sampler's work without it."""

from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
from cases import copies, dense, hailfinder
from harness import arguments, reference_case, show, timed

import pyro_bnstruct as bns

REMOVALS = {
    "nothing": {},
    "annealing": {"thresholds.SWEEPS_PER_COOLING": 0},
    "recall": {"thresholds.LEAST_CONTENDERS": 1},
    "orders if rugged": {"warmup.rugged": lambda *_: False},
    "jumps": {"adaptation.with_jumps": lambda tuning, *_: tuning},
    "scan of imprecise edges": {"adaptation.looking_at_imprecise_edges": lambda tuning, *_: tuning},
    "scan of edges": {"adaptation.looking_at_edges": lambda tuning, *_: tuning},
    "nearness": {"chances.NEAR_SHARE": 0.0},
    "conditional chances": {"chances._conditional": lambda table, *_: 0 * table.scores.float()},
    "memory of the scan": {"thresholds.SCAN_MEMORY": 0.0},
    "memory of chances": {"thresholds.CHANCE_MEMORY": 0.0},
    "present edges": {"thresholds.PRESENCE_COLD": 0.0, "thresholds.PRESENCE_HEATED": 0.0},
    "co-parents": {"chances.CO_PARENT_SHARE": 0.0},
    "dropping a stuck ladder": {"heating._is_stuck": lambda run: False},
}


def stored_case(shared, name):
    if make := {"copies": copies, "hailfinder": hailfinder}.get(name):
        frame, options = make(shared, 0)[0], {"max_parents": 3}
    elif name == "dense15":
        frame, options = dense(shared, name, "mixed")
    else:
        frame, options, _ = reference_case(shared, name)
    limit = options.get("max_parents", frame.shape[1])
    return frame, bns.local_scores(frame, options.get("score"), max_parents=limit, progress=False)


def measure(frame, scores, changes, seeds, limit):
    """The mean work, a star for each run that did not converge, and the lowest mean score."""
    with ExitStack() as stack:
        for name, value in changes.items():
            stack.enter_context(patch(f"pyro_bnstruct.infer.mcmc.{name}", value))
        method = bns.HeatedMCMC(max_sweeps=1200, time_limit=limit)
        options = {"score": scores, "method": method, "directions": "textbook"}
        runs = [timed(bns.learn, frame, seed=seed, **options)[0] for seed in range(seeds)]
    work = np.mean([found.result.of_method.checkpoint.runs[0].work for found in runs])
    lowest = min(found.scores.mean() for found in runs)
    return f"{work:.2f}{'*' * sum(not found.converged for found in runs)} ({lowest:.0f})"


if __name__ == "__main__":
    cases = ["child_1000", "insurance16_5000", "alarm_1000", "copies", "hailfinder", "dense15"]
    args = arguments(__doc__, cases=cases, removals=list(REMOVALS), seeds=3, limit=30.0)
    records = [{"without": name} for name in args.removals]
    for name in args.cases:
        case = stored_case(args.shared, name)
        for record in records:
            record[name] = measure(*case, REMOVALS[record["without"]], args.seeds, args.limit)
    show(records)
