"""Every method with every kind of table: the right answer, or a refusal with a statistical reason.

The graph is a -> b -> c with slopes of 1. The experiments on b, or else the tiers, orient it. A
site adds to both a and c, which only `adjust` can tell from a link.
"""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from examples import learn, long

import pyro_bnstruct as bns

FEATURES = ["gaps", "targets", "conditions", "adjust", "weights"]
# Any three features meet in all their eight ways among the tables with an odd number of them.
TABLES = [
    tuple(name for name, on in zip(FEATURES, switches, strict=True) if on)
    for switches in product([0, 1], repeat=len(FEATURES))
    if sum(switches) % 2
]
# Any two features meet in a few of those already.
FEW_TABLES = [(name,) for name in FEATURES] + [tuple(FEATURES)]
FURTHER_TABLES = [table for table in TABLES if table not in FEW_TABLES]
METHODS = {
    "mcmc": bns.HeatedMCMC(precision=0.02),
    "exact": bns.Exact(draws=500),
    "bagged": bns.Bagged(resamples=4),
    "bootstrap": bns.Bootstrap(replicates=10),
}
TRUTH, ROWS = bns.DAG("abc", [("a", "b"), ("b", "c")]), 600


def table_with(features):
    """Give the rows, and the arguments that describe them."""
    rng = np.random.default_rng(0)
    (a, own_b, own_c), part = rng.normal(size=(3, ROWS)), np.arange(ROWS) % 3
    site = rng.integers(2, size=ROWS) * ("adjust" in features)
    was_set, drugged = (
        (part == 1) & ("targets" in features),
        (part == 2) & ("conditions" in features),
    )
    a = a + 3 * site
    b = np.where(was_set, 2 * own_b, a + own_b)
    frame = pd.DataFrame({"a": a, "b": b, "c": b + own_c + 3 * site + 2 * drugged})
    options = {"tiers": ["a", "b", "c"]}
    if "gaps" in features:
        frame = frame.mask(rng.random(frame.shape) < 0.08)
    if "targets" in features:
        frame["set"], options = np.where(was_set, "b", None), {"targets": "set"}
    if "conditions" in features:
        frame["drug"] = np.select([drugged, was_set], ["on c", "set b"], "none")
        options |= {"conditions": "drug", "baseline": "none"}
    if "adjust" in features:
        frame["site"], options["adjust"] = np.where(site, "north", "south"), "site"
    if "weights" in features:
        # The table holds a tenth of its rows twice. The repeats are one row with a count of 2.
        frame["n"], options["weights"] = 1 + (np.arange(ROWS) % 10 == 0), "n"
    return frame, options


@pytest.mark.parametrize("features", [*FEW_TABLES, *long(*FURTHER_TABLES)], ids="+".join)
@pytest.mark.parametrize("method", METHODS)
def test_every_method_learns_saves_answers_and_extends(method, features, tmp_path):
    frame, options = table_with(features)
    # A resample adds its own noise to the table's, so the bootstrap often shows a link by chance.
    threshold = 0.8 if method == "bootstrap" else 0.5
    if method == "bootstrap":
        # One climb often ends at a local optimum, from which no experiment would turn it.
        options["tiers"] = list(TRUTH.nodes)
    if method == "exact" and "gaps" in features:
        with pytest.raises(ValueError, match="the score is no sum over nodes"):
            learn(frame, method=METHODS[method], **options)
        return
    learned = learn(frame, method=METHODS[method], **options)
    learned.save(tmp_path / "posterior.bns")
    posterior = bns.load(tmp_path / "posterior.bns")
    assert (
        posterior.edge_probs().equals(learned.edge_probs())
        and posterior.consensus(threshold) == TRUTH
    )
    effect = posterior.effect("c", do={"b": 1}, versus={"b": 0}, effort=0.2, seed=0)
    assert effect.mean == pytest.approx(1, abs=0.15)
    if "conditions" in features:
        assert posterior.shift_probs().loc["on c"].round().tolist() == [0, 0, 1]
    if method == "exact":
        with pytest.raises(ValueError, match="no sampling error"):
            bns.extend(posterior)
        return
    longer = bns.extend(posterior, draws=2 if method == "bootstrap" else 256, progress=False)
    assert len(longer.dags) > len(posterior.dags) and longer.consensus(threshold) == TRUTH


@pytest.mark.parametrize("features", TABLES, ids="+".join)
def test_search_finds_the_graph(features):
    frame, options = table_with(features)
    assert bns.search(frame, restarts=5, seed=0, progress=False, **options) == TRUTH
