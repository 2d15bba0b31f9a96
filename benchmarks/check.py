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


def flagged(shared, kind, seeds):
    """Whether each variable of each table of this kind has a problem."""
    for seed in range(1 if kind in REAL else seeds):
        posterior, _ = timed(bns.learn, table(shared, kind, seed), seed=seed)
        yield from posterior.check()["problem"].map(bool)


if __name__ == "__main__":
    args = arguments(__doc__, kinds=[*NETWORKS, *regimes.REGIMES, *REAL], seeds=4)
    counts, unflagged = [], {}
    for kind in args.kinds:
        flags = list(flagged(args.shared, kind, args.seeds))
        if any(flags):
            counts.append({"tables": kind, "flagged": sum(flags), "variables": len(flags)})
        else:
            unflagged[kind] = len(flags)
    rest = {"tables": ", ".join(unflagged), "flagged": 0, "variables": sum(unflagged.values())}
    show([*counts, rest])
