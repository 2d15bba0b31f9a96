"""Seconds and largest edge error of several move mixes, with all else at its default."""

import numpy as np
from harness import arguments, largest_error, reference_case, show, timed

import pyro_bnstruct as bns

MIXES = [
    {"block": 1},
    {"block": 0.5, "edge": 0.5},
    {"block": 0.8, "rev": 0.1, "mbr": 0.1},
    {"edge": 0.9, "rev": 0.05, "mbr": 0.05},
]


def measure(args, name, moves):
    frame, options, reference = reference_case(args.shared, name)
    method = bns.HeatedMCMC(moves=moves, time_limit=args.limit)
    runs = [timed(bns.learn, frame, method=method, seed=s, **options) for s in range(args.seeds)]
    return {
        "case": name,
        "moves": ", ".join(f"{move} {share}" for move, share in moves.items()),
        "median s": np.median([seconds for _, seconds in runs]),
        "largest error": max(largest_error(found.edge_probs(), reference) for found, _ in runs),
        "converged": f"{sum(found.converged for found, _ in runs)}/{args.seeds}",
    }


if __name__ == "__main__":
    args = arguments(__doc__, cases=["sachs_200", "child_1000", "alarm_1000"], seeds=3, limit=20.0)
    show([measure(args, name, moves) for name in args.cases for moves in MIXES])
