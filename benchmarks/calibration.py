"""Is what is called sure true? Scores and peers on tables with a known graph.

The peers come from PyPI: pip install causal-learn flopsearch
"""

import warnings

import numpy as np
import pandas as pd
import torch
from harness import arguments, show
from joblib import Parallel, delayed
from regimes import REGIMES, simulate, tally

import pyro_bnstruct as bns

COUNTS = ["links", "false", "arrows", "wrong", "found", "true", "squared error"]
BINS = [0.05, 0.2, 0.4, 0.6, 0.8, 0.95]


def posterior(score, max_parents, **options):
    def probs(frame):
        model = {"score": score, "max_parents": max_parents, **options}
        return (
            bns.learn(frame, method="exact", seed=0, progress=False, **model)
            .edge_probs()
            .to_numpy()
        )

    return probs


def as_numbers(frame):
    """Labels by their codes, for those who take numbers only."""
    codes = frame.apply(lambda c: c if c.dtype.kind in "if" else pd.factorize(c, sort=True)[0])
    return (codes - codes.mean()) / codes.std()


def ges(frame):
    from causallearn.search.ScoreBased.GES import ges

    marks = ges(as_numbers(frame).to_numpy())["G"].graph
    return (marks == -1) * np.where(marks.T == -1, 0.5, 1)


def flop(frame):
    from flopsearch import flop

    marks = flop(as_numbers(frame).to_numpy(), 2.0, restarts=50)
    return (marks == 1) + ((marks == 2) | (marks.T == 2)) / 2


LEARNERS = {
    "default": posterior(None, 4),
    "textbook": posterior(None, 4, directions="textbook"),
    "bge": lambda frame: posterior("bge", 4)(as_numbers(frame)),
    "mlik": posterior("mlik", 3),
    "bic": posterior("bic", 3),
    "evidence": posterior("evidence", 3),
    "GES": ges,
    "FLOP": flop,
}


def one_table(learner, regime, seed, rows):
    torch.set_num_threads(1)
    frame, truth = simulate(regime, seed, rows)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        probs = LEARNERS[learner](frame)
    pairs = np.triu_indices(len(truth), 1)
    links = pd.DataFrame({"given": (probs + probs.T)[pairs], "true": (truth | truth.T)[pairs]})
    return {"regime": regime, **dict(zip(COUNTS, tally(probs, truth), strict=True))}, links


def summary(counts):
    return {
        "false links": f"{counts['false']:.0f}/{counts['links']:.0f}",
        "%": 100 * counts["false"] / counts["links"],
        "wrong arrows": f"{counts['wrong']:.0f}/{counts['arrows']:.0f}",
        "% ": 100 * counts["wrong"] / counts["arrows"],
        "found": counts["found"] / counts["true"],
        "squared error": counts["squared error"],
    }


def report(learner, rows, seeds):
    jobs = (delayed(one_table)(learner, r, seed, rows) for r in REGIMES for seed in seeds)
    records, links = zip(*Parallel(2)(jobs), strict=True)
    by_regime = pd.DataFrame(records).groupby("regime", sort=False).sum()
    if learner in ("default", "textbook"):
        show([{"regime": name} | summary(counts) for name, counts in by_regime.iterrows()])
        links = pd.concat(links)
        bins = links.groupby(pd.cut(links["given"], [-1, *BINS, 2]), observed=True)
        show(bins.mean().assign(pairs=bins.size()).to_dict("records"))
    show([{"learner": learner, "rows": rows} | summary(by_regime.sum())])


if __name__ == "__main__":
    quick = [name for name in LEARNERS if name != "evidence"]
    args = arguments(__doc__, rows=[200, 1000, 10_000], seeds=10, first=0, learners=quick)
    for learner in args.learners:
        for rows in args.rows:
            report(learner, rows, range(args.first, args.first + args.seeds))
