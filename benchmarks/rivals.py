"""The default posteriors of antecedent and ergodic beside ours, on Child and on real cells.

The rivals run in an environment of their own: pass its Python as `--peers`.
"""

import numpy as np
import regimes
from harness import arguments, by_peer, show, timed, true_network

import pyro_bnstruct as bns

COUNTS = ["sure links", "false", "sure arrows", "wrong", "true links found"]


def tables(shared):
    child = bns.read_csv(shared / "data/simulated/child_1000.csv")
    yield "Child, 1,000 rows", child, true_network(shared, "child").dag
    cells = bns.read_csv(shared / "data/public/sachs_log_853.csv")
    yield "Sachs, 853 real cells", cells, true_network(shared, "sachs").dag


def compared(name, frame, truth, python):
    posterior, seconds = timed(bns.learn, frame, seed=0)
    outcome = "converged" if posterior.converged else "not converged"
    found = {"ours": {"probs": posterior.edge_probs(), "seconds": seconds, "outcome": outcome}}
    for rival in ("antecedent", "ergodic"):
        found[rival] = by_peer(python, "rival_posteriors", rival=rival, table=frame.to_dict("list"))
    for library, own in found.items():
        record = {"table": name, "library": library}
        if "probs" in own:
            counts = regimes.tally(np.array(own.pop("probs")), truth.matrix(list(frame)))
            record |= dict(zip(COUNTS, counts, strict=False))
        yield record | own


if __name__ == "__main__":
    args = arguments(__doc__, peers=None)
    show([record for table in tables(args.shared) for record in compared(*table, args.peers)])
