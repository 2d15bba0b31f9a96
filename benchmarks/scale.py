"""Hundreds of variables, many rows and many states, under BDeu with automatic limits."""

import numpy as np
import pandas as pd
from harness import arguments, isolated, show, skeleton_f1, timed, true_network

import pyro_bnstruct as bns

NETWORKS = ["andes", "pigs"]


def many_variables(shared, name, seeds):
    frame = bns.read_csv(shared / f"data/simulated/{name}_1000.csv")
    truth = true_network(shared, name).dag
    record, probs = {"case": name, "variables": frame.shape[1], "converged": True}, []
    for seed in range(seeds):
        posterior, record[f"s, seed {seed}"] = timed(bns.learn, frame, score="bdeu", seed=seed)
        record[f"F1, seed {seed}"] = skeleton_f1(posterior, truth)
        probs.append(posterior.edge_probs().to_numpy())
        record["converged"] &= posterior.converged
        print(name, *posterior.notes, sep="\n  ")
        del posterior
    gaps = np.ptp(probs, axis=0)
    return record | {"largest gap": gaps.max(), "gaps > 0.1": int((gaps > 0.1).sum())}


def learned(case, frame, **options):
    posterior, seconds = timed(bns.learn, frame, score="bdeu", seed=0, **options)
    return {
        "case": case,
        "s": seconds,
        "converged": posterior.converged,
        "levels": len(posterior.diagnostics.temperatures),
        "edges": len(posterior.consensus().edges),
    }


def many_rows(shared, rows):
    return learned(f"alarm, {rows:,} rows", true_network(shared, "alarm").simulate(rows, seed=0))


def many_states(states, rows):
    frame = pd.DataFrame(np.random.default_rng(0).integers(states, size=(rows, 30)))
    frame = frame.rename(columns=str).astype("category")
    return learned(f"30 columns, {states} states, {rows:,} rows", frame)


if __name__ == "__main__":
    args = arguments(__doc__, parts=[*NETWORKS, "rows", "states"], seeds=5)
    if names := [name for name in NETWORKS if name in args.parts]:
        show([isolated(many_variables, args.shared, name, args.seeds) for name in names])
    records = []
    if "rows" in args.parts:
        records += [isolated(many_rows, args.shared, rows) for rows in (1000, 10_000, 100_000)]
    if "states" in args.parts:
        records += [isolated(many_states, states, 25_000) for states in (3, 15, 100)]
    if records:
        show(records)
