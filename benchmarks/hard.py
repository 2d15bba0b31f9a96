"""Sharp, flat and dense posteriors under default settings, against their true graphs."""

from cases import copies, few_rows, hailfinder, linear
from harness import arguments, isolated, show, skeleton_f1, timed

import pyro_bnstruct as bns

CASES = {
    "copies": copies,
    "hailfinder": hailfinder,
    "few_rows": few_rows,
    "dense30": lambda shared, seed: linear(30, 0.5),
}


def measure(shared, name, seed):
    frame, truth = CASES[name](shared, seed)
    found, seconds = timed(bns.learn, frame, seed=seed)
    print(f"{name}, seed {seed}", *found.notes, *found.diagnostics.doubts, sep="\n  ")
    record = {"case": name, "seed": seed, "s": seconds, "converged": found.converged}
    return record | {"F1": skeleton_f1(found, truth)}


if __name__ == "__main__":
    args = arguments(__doc__, cases=list(CASES), seeds=5)
    jobs = [(name, seed) for name in args.cases for seed in range(args.seeds)]
    show([isolated(measure, args.shared, *job) for job in jobs])
