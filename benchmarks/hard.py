"""Sharp, flat, dense and wide posteriors under default settings, against their true graphs."""

import numpy as np
from cases import copies, few_rows, hailfinder, linear
from harness import arguments, isolated, show, skeleton_f1, timed

import pyro_bnstruct as bns

# The last two have one table, and so show how far the seeds disagree.
CASES = {
    "copies": copies,
    "hailfinder": hailfinder,
    "few_rows": few_rows,
    "dense30": lambda shared, seed: linear(30, 0.5),
    "sparse1000": lambda shared, seed: linear(1000, 0.002),
}


def measure(shared, name, seed):
    frame, truth = CASES[name](shared, seed)
    found, seconds = timed(bns.learn, frame, seed=seed)
    print(name, seed, *found.notes, *found.diagnostics.doubts, sep="\n  ")
    record = {"case": name, "seed": seed, "s": seconds, "converged": found.converged}
    return record | {"F1": skeleton_f1(found, truth), "probs": found.edge_probs().to_numpy()}


if __name__ == "__main__":
    args = arguments(__doc__, cases=list(CASES), seeds=5)
    for name in args.cases:
        records = [isolated(measure, args.shared, name, seed) for seed in range(args.seeds)]
        probs = np.array([record.pop("probs") for record in records])
        show(records)
        if name in ("dense30", "sparse1000"):
            print(f"Largest gap between the seeds: {np.ptp(probs, axis=0).max():.3f}")
