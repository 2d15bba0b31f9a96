"""How many variables `check` flags, on simulated tables of each kind and on real ones."""

import regimes
from harness import arguments, show, timed, true_network

import pyro_bnstruct as bns

NETWORKS, REAL = ["asia", "sachs", "child"], ["adg", "anes96", "coronary", "fcv", "nsw", "randhie"]


def table(shared, kind, seed):
    if kind in NETWORKS:
        return true_network(shared, kind).simulate(1000, seed=seed)
    if kind in REAL:
        return bns.read_csv(shared / f"data/public/{kind}.csv")
    return regimes.simulate(kind, seed)[0]


if __name__ == "__main__":
    args = arguments(__doc__, kinds=[*NETWORKS, *regimes.REGIMES, *REAL], seeds=4)
    records = []
    for kind in args.kinds:
        problems = [
            bool(problem)
            for seed in range(1 if kind in REAL else args.seeds)
            for problem in timed(bns.learn, table(args.shared, kind, seed), seed=seed)[0].check()[
                "problem"
            ]
        ]
        records.append({"kind": kind, "flagged": sum(problems), "variables": len(problems)})
    show(records)
