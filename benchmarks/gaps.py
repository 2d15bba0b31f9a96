"""Missing cells: wrong links and time, beside complete rows only and nothing missing."""

import numpy as np
import pandas as pd
import regimes
from harness import arguments, isolated, show, timed, true_network

import pyro_bnstruct as bns

NETWORKS, REGIMES = ["sachs", "child", "alarm"], ["linear", "curved", "mixed"]
REAL = {"boys": [], "brandsma": ["sch", "pup"], "nhefs": ["seqn"]}


def whole_table(shared, name):
    """1,000 rows, and the true adjacency in the order of their columns."""
    if name in REGIMES:
        return regimes.simulate(name, 0)
    network = true_network(shared, name)
    frame = network.simulate(1000, seed=0)
    return frame, network.dag.matrix(list(frame))


def blanked(frame, truth, share, by_cause):
    """By cause, a cell's chance falls evenly with its first parent's rank, where that is shown."""
    noise, gaps = np.random.default_rng(0).random(frame.shape), np.zeros(frame.shape, bool)
    dag = bns.DAG(list(frame), [tuple(frame.columns[edge]) for edge in np.argwhere(truth)])
    for node in map(frame.columns.get_loc, dag.topological_order()):
        chance = np.full(len(frame), share)
        for parent in np.flatnonzero(truth[:, node])[: int(by_cause)]:
            ranks = frame.iloc[:, parent].factorize(sort=True)[0]
            ranks = (np.bincount(ranks).cumsum() - np.bincount(ranks) / 2)[ranks] / len(frame)
            chance *= np.where(gaps[:, parent], 1, 2 * (1 - ranks))
        gaps[:, node] = noise[:, node] < chance
    return frame.mask(gaps)


def judged(posterior, truth):
    """The expected wrong links, and the false among the sure ones."""
    probs = posterior.edge_probs().to_numpy()
    sure, false, *_ = regimes.tally(probs, truth)
    return np.abs(np.triu(probs + probs.T - (truth | truth.T))).sum(), f"{false:.0f}/{sure:.0f}"


def measure(shared, name, share, by_cause, seeds):
    frame, truth = whole_table(shared, name)
    frame = blanked(frame, truth, share, by_cause)
    runs, seconds = zip(*(timed(bns.learn, frame, seed=seed) for seed in range(seeds)), strict=True)
    record = {"table": name, "missing": share, "by cause": by_cause}
    record |= dict(zip(["wrong", "false/sure"], judged(runs[0], truth), strict=True))
    record |= {"converged": all(run.converged for run in runs), "seconds": max(seconds)}
    record["seeds apart"] = np.ptp([run.edge_probs() for run in runs], axis=0).max() or np.nan
    if share and len(rows := frame.dropna()) > 1:
        posterior, _ = timed(bns.learn, rows, seed=0, method=bns.HeatedMCMC(time_limit=5))
        record |= {"complete rows": len(rows)}
        record |= dict(
            zip(["their wrong", "their false/sure"], judged(posterior, truth), strict=True)
        )
    return record


def given_gaps(shared, number):
    frame = bns.read_csv(shared / f"data/simulated/sachs_gaps{number}_1000.csv")
    posterior, seconds = timed(bns.learn, frame, seed=0)
    wrong, false = judged(posterior, true_network(shared, "sachs").dag.matrix(list(frame)))
    record = {"table": f"sachs_gaps{number}", "wrong": wrong, "false/sure": false}
    return record | {"converged": posterior.converged, "seconds": seconds}


def independent(seed):
    """Eight columns of four kinds, with 40% missing."""
    rng = np.random.default_rng(seed)
    draws = [rng.normal, rng.lognormal, rng.poisson, lambda size: rng.choice(list("abc"), size)]
    frame = pd.DataFrame({f"v{i}": draws[i % 4](size=500) for i in range(8)})
    posterior, seconds = timed(bns.learn, frame.mask(rng.random(frame.shape) < 0.4), seed=seed)
    strongest = posterior.edges(0)["presence"].max()
    return {
        "seed": seed,
        "strongest link": strongest,
        "converged": posterior.converged,
        "seconds": seconds,
    }


def real(shared, name):
    frame = bns.read_csv(shared / f"data/public/{name}.csv").drop(columns=REAL[name])
    posterior, seconds = timed(bns.learn, frame, seed=0)
    record = {"table": name, "converged": posterior.converged, "seconds": seconds}
    return record | {"largest se": posterior.diagnostics.se.max(axis=None)}


if __name__ == "__main__":
    parts = ["given", "independent", *REGIMES, *NETWORKS, *REAL]
    args = arguments(__doc__, parts=parts, shares=[0.05, 0.1, 0.2])
    cases = [(0.0, False, 1)]
    cases += [
        (share, by_cause, 2 - by_cause) for share in args.shares for by_cause in (False, True)
    ]
    if names := [name for name in (*REGIMES, *NETWORKS) if name in args.parts]:
        show([isolated(measure, args.shared, name, *case) for name in names for case in cases])
    if "given" in args.parts:
        show([given_gaps(args.shared, number) for number in range(3)])
    if "independent" in args.parts:
        show([independent(seed) for seed in range(5)])
    if names := [name for name in REAL if name in args.parts]:
        show([isolated(real, args.shared, name) for name in names])
