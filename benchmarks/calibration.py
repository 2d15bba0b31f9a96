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
    def share(part, whole):
        return f"{counts[part]:.0f} of {counts[whole]:,.0f} ({counts[part] / counts[whole]:.1%})"

    return {
        "false of sure links": share("false", "links"),
        "wrong of sure arrows": share("wrong", "arrows"),
        "true links found": counts["found"] / counts["true"],
        "squared error": counts["squared error"],
    }


def report(learner, rows, seeds, by_kind):
    """One learner's totals, and the share of true links in each bin of probability."""
    jobs = (delayed(one_table)(learner, r, seed, rows) for r in REGIMES for seed in seeds)
    records, links = zip(*Parallel(2)(jobs), strict=True)
    by_regime, links = pd.DataFrame(records).groupby("regime", sort=False).sum(), pd.concat(links)
    if by_kind:
        show([{"regime": name} | summary(counts) for name, counts in by_regime.iterrows()])
    bins = links["true"].groupby(pd.cut(links["given"], [*BINS, 2]), observed=True)
    shares = {f"from {b.left}": f"{own.mean():.2f} ({len(own):,})" for b, own in bins}
    case = {"learner": learner, "rows": rows}
    return case | summary(by_regime.sum()), case | shares


if __name__ == "__main__":
    quick = [name for name in LEARNERS if name != "evidence"]
    args = arguments(
        __doc__, rows=[200, 1000, 10_000], seeds=10, first=0, learners=quick, by_kind=0
    )
    seeds = range(args.first, args.first + args.seeds)
    found = [report(own, rows, seeds, args.by_kind) for own in args.learners for rows in args.rows]
    for table in zip(*found, strict=True):
        show(list(table))
