"""How many answers orient the links between tiers: the best questions, against random links?

The true tiers of the ordered tables answer each question, and the posterior is learned again after
each answer. A pair within one tier gets no answer: it is passed over, and is not asked again. The
links to orient are those between tiers that the first posterior finds likely. One is oriented once
it points forwards with a probability above 0.9, given its presence.
"""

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
    """The number of answers until each goal is reached."""
    forbidden, asked, counts = frozenset(), set(), {}
    while True:
        posterior = learned(forbidden)
        oriented = np.mean(forward_shares(posterior, links) > SURE)
        for goal, share in GOALS.items():
            if oriented >= share:
                counts.setdefault(goal, len(forbidden))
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

    rng = np.random.default_rng(args.seed)
    for strategy in (best_question, random_link, random_open_link) if links else ():
        runs = [interview(learned, tier, links, strategy, rng) for _ in range(args.repeats)]
        record = {
            "table": name,
            "strategy": strategy.__name__.replace("_", " "),
            "links": len(links),
        }
        yield record | pd.DataFrame(runs).mean().to_dict()


def summary(records):
    """The sums over tables, each with the standard error of its gap to the best questions."""
    table = pd.DataFrame(records).set_index(["strategy", "table"])
    for strategy in table.index.unique("strategy"):
        own = table.loc[strategy]
        errors = (own - table.loc["best question"]).std() * len(own) ** 0.5
        cells = {goal: f"{own[goal].sum():.0f} ({errors[goal]:.0f})" for goal in GOALS}
        yield {"strategy": strategy, "links": own["links"].sum()} | cells


if __name__ == "__main__":
    args = arguments(
        __doc__,
        orders=REFERENCE / "time_orders.json",
        step=1,
        repeats=1,
        method="mcmc",
        directions="cautious",
        seed=0,
    )
    tables = list(ordered(args.orders))[:: args.step]
    show(list(summary([record for table in tables for record in measure(*table, args)])))
