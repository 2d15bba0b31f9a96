"""How many sure arrows are right: on real tables with a known time order, and on simulated ones.

The tables are learned without their time order. The constants of cautious directions were chosen
on the `ordered` tables, and the `further` ones were held out.
"""

import numpy as np
import real_tables
import regimes
from harness import arguments, show, timed, true_network

import pyro_bnstruct as bns

KINDS = ["cautious", "textbook"]
LISTS = {"ordered": "time_orders.json", "further": "further_time_orders.json"}


def in_time(name, directions, seed):
    counts, seconds, converged = np.zeros(4), 0.0, []
    for _, frame, tiers in real_tables.ordered(real_tables.REFERENCE / LISTS[name]):
        posterior, spent = timed(bns.learn, frame, directions=directions, seed=seed)
        counts, seconds = counts + real_tables.tally(posterior.edge_probs(), tiers), seconds + spent
        converged.append(posterior.converged)
    record = {"tables": name, "directions": directions, "seed": seed}
    record |= {"forwards": counts[0], "backwards": counts[1], "Brier": counts[3] / counts[2]}
    return record | {"converged": f"{sum(converged)}/{len(converged)}", "seconds": seconds}


def with_experiments(kind, seed):
    """Ten linear variables, of which two are set or shifted in 200 rows each, after 1,000 rows."""
    frame, truth = regimes.simulate("linear", seed)
    dag = bns.DAG(list(frame), [tuple(frame.columns[edge]) for edge in np.argwhere(truth)])
    network = bns.compile_model(dag, frame, cpds="mean")
    targets = np.random.default_rng(seed).choice(len(truth), 2, replace=False)
    found = {kind: bns.learn(frame, directions=kind, seed=seed, progress=False) for kind in KINDS}
    for number, name in enumerate(frame.columns[targets]):
        do = {name: 1.5 if kind == "set" else bns.Shift(1.0)}
        rows = network.simulate(200, do=do, seed=2 * seed + number)
        found = {k: bns.update(p, rows, do=do, progress=False) for k, p in found.items()}
    near = np.isin(np.arange(len(truth)), targets)
    at_targets = truth & (near | near[:, None])
    sure = [(found[kind].edge_probs().to_numpy()[at_targets] > 0.9).sum() for kind in KINDS]
    return np.array([at_targets.sum(), *sure])


def on_sachs(shared, directions):
    frame = bns.read_csv(shared / "data/public/sachs_interventional.csv")
    posterior = bns.learn(frame, targets="target", directions=directions, seed=0, progress=False)
    truth = true_network(shared, "sachs").dag.matrix(posterior.nodes)
    _, _, sure, wrong, *_ = regimes.tally(posterior.edge_probs().to_numpy(), truth)
    return {"directions": directions, "sure arrows": sure, "wrong": wrong}


if __name__ == "__main__":
    args = arguments(__doc__, parts=[*LISTS, "set", "shifted", "sachs"], seeds=[0], kinds=KINDS)
    for part in args.parts:
        if part in LISTS:
            show([in_time(part, kind, seed) for kind in args.kinds for seed in args.seeds])
        elif part == "sachs":
            show([on_sachs(args.shared, kind) for kind in KINDS])
        else:
            counts = sum(with_experiments(part, seed) for seed in range(10))
            show([{"targets": part} | dict(zip(["their edges", *KINDS], counts, strict=True))])
