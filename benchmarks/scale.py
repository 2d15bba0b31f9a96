"""Hundreds of variables, many rows and many states, under BDeu with automatic limits."""

import numpy as np
import pandas as pd
from harness import arguments, isolated, show, skeleton_f1, timed, true_network

import pyro_bnstruct as bns


def many_variables(shared, name, seeds):
    frame = bns.read_csv(shared / f"data/simulated/{name}_1000.csv")
    truth = true_network(shared, name).dag
    record, probs = {"case": name}, []
    for seed in range(seeds):
        posterior, record[f"s, seed {seed}"] = timed(bns.learn, frame, score="bdeu", seed=seed)
        record[f"F1, seed {seed}"] = skeleton_f1(posterior, truth)
        probs.append(posterior.edge_probs().to_numpy())
        print(name, *posterior.notes, f"Converged: {posterior.converged}", sep="\n  ")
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
    args = arguments(__doc__, parts=["andes", "pigs", "rows", "states"], seeds=5)
    for name in ("andes", "pigs"):
        if name in args.parts:
            show([isolated(many_variables, args.shared, name, args.seeds)])
    if "rows" in args.parts:
        show([isolated(many_rows, args.shared, rows) for rows in (1000, 10_000, 100_000)])
    if "states" in args.parts:
        show([isolated(many_states, states, 25_000) for states in (3, 15, 100)])
