"""How many answers orient the links between tiers: the best questions, against random links?

The true tiers of the ordered tables answer each question, and the posterior is learned again after
each answer. A pair within one tier gets no answer: it counts as asked, and is not asked again. The
links to orient are those between tiers that the first posterior finds likely. One is oriented once
it points forwards with a probability above 0.9, given its presence.
"""

import time
from functools import cache

import numpy as np
import pandas as pd
from harness import arguments, show, timed
from real_tables import REFERENCE, ordered

import pyro_bnstruct as bns

SURE = 0.9
GOALS = {"half": 0.5, "80%": 0.8, "all": 1.0}


def random_link(posterior, rng):
    """The likely links in random order, and then all other pairs."""
    table = posterior.edges(0).sample(frac=1, random_state=rng)
    return table.sort_values("presence", key=lambda presence: presence <= 0.5, kind="stable")


def random_open_link(posterior, rng):
    """A harder baseline, which puts off the links whose direction is already sure."""
    table = random_link(posterior, rng)
    later = (table["presence"] <= 0.5) | (table["direction"] > SURE)
    return table.iloc[np.argsort(later.to_numpy(), kind="stable")]


def best_question(posterior, rng):
    """The listed questions. Random links follow, as no question doubts a sure but wrong arrow."""
    asked = posterior.questions().rename(columns={"first": "parent", "second": "child"})
    return pd.concat([asked, random_link(posterior, rng)])


def forward_shares(posterior, links):
    """Each link's probability of pointing forwards, given its presence."""
    probs = posterior.edge_probs()
    forwards, backwards = np.array([(probs.loc[u, v], probs.loc[v, u]) for u, v in links]).T
    return 1 - backwards / (forwards + backwards + 1e-300)


def interview(learned, tier, links, strategy, rng):
    """The number of answers, and of questions asked, until each goal is reached."""
    forbidden, asked, counts = frozenset(), set(), {}
    while True:
        posterior = learned(forbidden)
        oriented = np.mean(forward_shares(posterior, links) > SURE)
        for goal, share in GOALS.items():
            if oriented >= share:
                counts.setdefault(f"answers: {goal}", len(forbidden))
                counts.setdefault(f"asked: {goal}", len(asked))
        if oriented == 1:
            return counts
        for pair in strategy(posterior, rng)[["parent", "child"]].to_numpy().tolist():
            early, late = sorted(pair, key=tier.get)
            if frozenset(pair) not in asked:
                asked.add(frozenset(pair))
                if tier[early] < tier[late]:
                    forbidden |= {(late, early)}
                    break
        else:
            raise RuntimeError("Every pair was asked, and some link is still not oriented.")


def measure(name, frame, tiers, args):
    """One record for each strategy, with its mean over the repeats."""
    tier = {column: place for place, columns in enumerate(tiers) for column in columns}

    @cache
    def learned(forbidden):
        options = {"method": args.method, "directions": args.directions, "seed": args.seed}
        return timed(bns.learn, frame, forbidden=sorted(forbidden), **options)[0]

    likely = learned(frozenset()).edges(0.5)[["parent", "child"]].to_numpy().tolist()
    links = [tuple(sorted((u, v), key=tier.get)) for u, v in likely if tier[u] != tier[v]]

    def hindsight(posterior, rng):
        """A yardstick that knows the tiers, tries each answer, and takes the most useful."""
        forbidden = frozenset(posterior.settings.forbidden)

        def worth(link):
            shares = forward_shares(learned(forbidden | {link[::-1]}), links)
            return (shares > SURE).sum(), shares.mean()

        left = [link for link in links if link[::-1] not in forbidden]
        return pd.DataFrame([max(left, key=worth)], columns=["parent", "child"])

    rng = np.random.default_rng(args.seed)
    for strategy in (best_question, random_link, random_open_link, hindsight) if links else ():
        runs = [interview(learned, tier, links, strategy, rng) for _ in range(args.repeats)]
        record = {"table": name, "strategy": strategy.__name__, "links": len(links)}
        yield record | pd.DataFrame(runs).mean().sort_index().to_dict()


def summary(records):
    """The sums over tables, and each baseline's excess with its standard error across tables."""
    table = pd.DataFrame(records).set_index(["strategy", "table"])
    show(table.groupby("strategy").sum().reset_index())
    for baseline in ("random_link", "random_open_link", "hindsight"):
        excess = (table.loc[baseline] - table.loc["best_question"]).drop(columns="links")
        print(f"\nThe excess of {baseline}, on {len(excess)} tables:")
        figures = {"sum": excess.sum(), "se": excess.std() * len(excess) ** 0.5}
        figures |= {"tables with more": (excess > 0).sum(), "with fewer": (excess < 0).sum()}
        show(pd.DataFrame(figures).reset_index(names="count"))


if __name__ == "__main__":
    args = arguments(
        __doc__,
        orders=REFERENCE / "time_orders.json",
        step=1,
        repeats=3,
        method="exact",
        directions="cautious",
        seed=0,
    )
    tables = list(ordered(args.orders))[:: args.step]
    records = [record for table in tables for record in measure(*table, args)]
    show(records)
    print()
    summary(records)
    print(f"\n{time.process_time():.0f} s of CPU time")
