"""Experiments with unknown targets: simulated, the raw Sachs cells, the light tunnel, and sites."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
from harness import arguments, isolated, show, timed, true_network
from shifted import World

import pyro_bnstruct as bns

SURE = 0.9


def links(edges):
    return {frozenset(edge) for edge in edges}


def sure_links(posterior):
    probs = posterior.edge_probs()
    both = (probs + probs.T).stack()
    return links(both.index[both > SURE])


def judged(posterior, edges):
    sure, true = sure_links(posterior), links(edges)
    found, probs = posterior.compare(bns.DAG(posterior.nodes, edges)), posterior.edge_probs()
    return {
        "sure": len(sure),
        "false": len(sure - true),
        "true": len(sure & true),
        "of": len(true),
        "backwards": sum(probs.loc[child, parent] > SURE for parent, child in edges),
        "SHD": found.shd,
        "converged": int(posterior.converged),
    }


def targets_found(posterior, hit):
    probs = posterior.shift_probs().loc[hit.index, hit.columns].to_numpy()
    hit = hit.to_numpy()
    return {
        "targets": hit.sum(),
        "found": (probs[hit] > SURE).sum(),
        "false > 0.5": (probs[~hit] > 0.5).sum(),
        "false > 0.9": (probs[~hit] > SURE).sum(),
    }


def simulated(args):
    sums = []
    for kind in ("numeric", "categorical", "curved"):
        records = {"shifts": [], "pooled": []}
        for seed in range(args.seeds):
            world = World(kind, seed)
            table, hit = world.study(4, 500, 1000)
            found, seconds = timed(bns.learn, table, conditions="condition", seed=seed)
            records["shifts"] += [
                judged(found, world.edges) | targets_found(found, hit) | {"seconds": seconds}
            ]
            found, seconds = timed(bns.learn, table.drop(columns="condition"), seed=seed)
            records["pooled"] += [judged(found, world.edges) | {"seconds": seconds}]
        sums += [{"kind": kind, "model": k, **pd.DataFrame(v).sum()} for k, v in records.items()]
    show(sums)


def real(shared, name):
    truth = pd.read_csv(shared / f"data/public/{name}.truth.csv")
    return bns.read_csv(shared / f"data/public/{name}.csv"), list(map(tuple, truth.to_numpy()))


def sachs(args):
    cells, edges = real(args.shared, "sachs_conditions")
    routes = {
        "conditions and targets": (cells, {"conditions": "condition", "targets": "target"}),
        "conditions": (cells.drop(columns="target"), {"conditions": "condition"}),
        "targets": (cells.drop(columns="condition"), {"targets": "target"}),
        "shifts=False": (cells.drop(columns="condition"), {"targets": "target", "shifts": False}),
    }
    records, first = [], None
    for route, (table, options) in routes.items():
        found, seconds = timed(bns.learn, table, seed=0, **options)
        records += [{"route": route, **judged(found, edges), "seconds": seconds}]
        first = first or found
    show(records)
    print(first, first.shift_probs().round(2), sep="\n")
    drug = "cd3cd28+u0126"
    predicted = np.log(first.simulate(20_000, condition=drug, seed=0)["Erk"]).mean()
    observed = np.log(cells["Erk"][cells["condition"] == drug]).mean()
    print(f"Mean log Erk under U0126: {predicted:.3f} predicted, {observed:.3f} observed")


def chamber(args):
    rows, edges = real(args.shared, "chamber")
    aims, rows = rows[["experiment", "target"]].drop_duplicates(), rows.drop(columns="target")
    found, seconds = timed(bns.learn, rows, conditions="experiment", seed=0)
    shifts = found.shift_probs()
    aimed = [shifts.loc[label, name] for label, name in aims.dropna().to_numpy()]
    record = {"converged": found.converged, "targets": len(aimed), "their least chance": min(aimed)}
    show([record | {"sure shifts": (shifts > SURE).to_numpy().sum()}])
    probs = found.edge_probs().stack()
    answers = {
        "sure links": ([tuple(link) for link in sure_links(found)], seconds),
        "edges above 0.5": (list(probs.index[probs > 0.5]), seconds),
    }
    if args.peers:
        command = [args.peers, Path(__file__).with_name("condition_peers.py"), args.shared]
        answers |= json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    records = []
    for method, (own, seconds) in answers.items():
        right, arrows = len(links(own) & links(edges)), set(map(tuple, own)) & set(edges)
        records += [
            {"method": method, "links": len(links(own)), "precision": right / len(links(own))}
            | {"recall": right / len(edges), "seconds": seconds}
            | ({} if method == "sure links" else {"right way": len(arrows)})
        ]
    show(records)


def _sites(seed, count):
    """A study with unknown targets, in which each site adds its offset to all variables."""
    world = World("numeric", seed)
    table, hit = world.study(4, 500, 1000)
    site = world.rng.integers(count, size=len(table))
    table[world.names] += world.rng.normal(size=count)[site, None]
    found, seconds = timed(
        bns.learn, table.assign(site=site), conditions="condition", adjust="site", seed=seed
    )
    return judged(found, world.edges) | targets_found(found, hit) | {"seconds": seconds}


def sites(args):
    studies = {count: [_sites(seed, count) for seed in range(args.seeds)] for count in (5, 200)}
    show([{"sites": count, **pd.DataFrame(own).sum()} for count, own in studies.items()])


def _many(count):
    world = World("numeric", 0, nodes=20, edges=28)
    table, hit = world.study(count, 100, 1000)
    found, seconds = timed(bns.learn, table, conditions="condition", seed=0)
    judgement = judged(found, world.edges) | targets_found(found, hit)
    return {"conditions": count, **judgement, "seconds": seconds}


def many(args):
    show([isolated(_many, count) for count in (25, 50, 100, 200)])


def schools(args):
    pupils = bns.read_csv(args.shared / "data/public/brandsma.csv").drop(columns="pup")
    found, seconds = timed(bns.learn, pupils, adjust=["sch"], seed=0)
    print(found, f"{seconds:.0f} s", sep="\n")


def clean(args):
    """Perfect interventions, where the search for shifts should change nothing."""
    records = []
    for name in ("sachs", "alarm"):
        network = true_network(args.shared, name)
        parts = [network.simulate(1000, seed=0).assign(target=None)]
        for number, node in enumerate(list(network.states)[:5]):
            do = {node: network.states[node][0]}
            parts += [network.simulate(200, do=do, seed=number + 1).assign(target=node)]
        table, probs = pd.concat(parts, ignore_index=True), {}
        for shifts in (False, "auto") * 2:
            found, seconds = timed(bns.learn, table, targets="target", shifts=shifts, seed=0)
            probs[shifts] = found.edge_probs()
            records += [{"table": name, "shifts": shifts, "seconds": seconds}]
        print("Largest difference:", (probs[False] - probs["auto"]).abs().max(axis=None))
    show(records[2:4] + records[6:])


if __name__ == "__main__":
    parts = {
        part.__name__: part for part in (simulated, sachs, chamber, sites, many, schools, clean)
    }
    args = arguments(__doc__, parts=list(parts), seeds=10, peers=None)
    for name in args.parts:
        parts[name](args)
