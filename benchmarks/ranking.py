"""Seconds, memory and standard errors of ranking all default candidates at 200 rows."""

from harness import arguments, isolated, reference_case, show, timed

import pyro_bnstruct as bns


def measure(shared, name, seed):
    frame, options, _ = reference_case(shared, name)
    posterior, _ = timed(bns.learn, frame, seed=seed, **options)
    table, seconds = timed(bns.rank_interventions, posterior, 200, seed=seed)
    return {
        "case": name,
        "candidates": len(table),
        "s": seconds,
        "largest se": table["se"].max(),
        "largest gap": (table["upper"] - table["lower"]).max(),
        "best gain": table["gain"][0],
    }


if __name__ == "__main__":
    args = arguments(__doc__, cases=["sachs_200", "alarm_1000"], seeds=5)
    jobs = [(name, seed) for name in args.cases for seed in range(args.seeds)]
    show([isolated(measure, args.shared, *job) for job in jobs])
