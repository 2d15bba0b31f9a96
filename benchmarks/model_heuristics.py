"""What each heuristic of the model is worth: a figure where it should matter, with and without it.

A lower figure is better in every row.
"""

import warnings
from contextlib import ExitStack
from functools import partial
from unittest.mock import patch

import effect_coverage
import gaps
import numpy as np
import pandas as pd
import regimes
from conditions import targets_found
from harness import arguments, show
from shifted import World

import pyro_bnstruct as bns

EXACT = bns.Exact(draws=500)


def learn(frame, **options):
    return bns.learn(frame, **{"seed": 0, "progress": False, "method": EXACT, **options})


def wrong_links(probs, truth):
    return np.abs(np.triu(probs + probs.T - (truth | truth.T))).sum()


def in_regimes(names, rows, seeds=6):
    """The expected wrong links in a simulated table."""
    tables = [regimes.simulate(name, seed, rows) for name in names for seed in range(seeds)]
    return np.mean(
        [wrong_links(learn(f, max_parents=4).edge_probs().to_numpy(), t) for f, t in tables]
    )


def among_independent(draw, **options):
    """The strongest link among unrelated columns, on average."""
    frames = (pd.DataFrame(draw(np.random.default_rng(seed))) for seed in range(8))
    found = (learn(frame.rename(columns=str), **options) for frame in frames)
    return np.mean([posterior.edges(0)["presence"].max() for posterior in found])


def rare_events(rng):
    return rng.choice(list("abcd"), (2000, 6), p=[0.991, 0.003, 0.003, 0.003])


def rare_amounts(rng):
    return rng.lognormal(size=(300, 8)) * (rng.random((300, 8)) < 0.02)


def with_a_near_copy():
    """The chance of missing a curved link, when its effect was measured twice."""
    missed = []
    for seed in range(8):
        x, noise, error = np.random.default_rng(seed).normal(size=(3, 500))
        frame = pd.DataFrame({"x": x, "y": x**2 + noise, "copy": x**2 + noise + 0.02 * error})
        probs = learn(frame).edge_probs()
        missed.append(max(0, 1 - (probs + probs.T).loc["x"].sum()))
    return np.mean(missed)


def after_three_set_rows():
    """The probability of the backward arrow, after three rows in which the effect was set."""
    backward, was_set = [], np.arange(103) >= 100
    for seed in range(100):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=103)
        y = (x + (x**2 - 1) / 2 + rng.logistic(size=103) / 2 > 0) | was_set
        found = learn(pd.DataFrame({"x": x, "y": y}), targets=pd.DataFrame({"y": was_set}))
        backward.append(found.edge_probs().loc["y", "x"])
    return np.mean(backward)


def with_experiments():
    """The expected wrong arrows in the Sachs network, after five small experiments."""
    network, wrong = bns.datasets.sachs(), []
    for seed in range(8):
        parts = [network.simulate(1000, seed=seed).assign(set=None)]
        for number, node in enumerate(["PKC", "PKA", "Mek", "Plcg", "PIP3"]):
            rows = network.simulate(30, do={node: "LOW"}, seed=10 * (seed + 1) + number)
            parts.append(rows.assign(set=node))
        found = learn(
            pd.concat(parts, ignore_index=True), targets="set", max_parents=3, directions="textbook"
        )
        wrong.append(found.compare(network.dag).expected_shd)
    return np.mean(wrong)


def with_shifts(kind, sites=0):
    """The expected wrong arrows, and the missed and false targets, in a study of four drugs."""
    wrong = []
    for seed in range(4):
        world = World(kind, seed)
        (table, hit), options = world.study(4, 500, 1000), {"conditions": "condition"}
        if sites:
            table["site"], options["adjust"] = world.rng.integers(sites, size=len(table)), "site"
        found = learn(table, max_parents=3, **options)
        targets = targets_found(found, hit)
        shd = found.compare(bns.DAG(found.nodes, world.edges)).expected_shd
        wrong.append(shd + targets["targets"] - targets["found"] + targets["false > 0.5"])
    return np.mean(wrong)


def with_uniform_settings():
    """The expected false shifts, when a sensor adds two settings and one gets another range."""
    false = []
    for seed in range(8):
        rng, moved = np.random.default_rng(seed), np.arange(1200) >= 800
        a, b = rng.uniform(size=1200) + moved, rng.uniform(size=1200)
        frame = pd.DataFrame({"a": a, "b": b, "sum": a + b + 0.02 * rng.normal(size=1200)})
        found = learn(frame.assign(run=np.where(moved, "moved", "control")), conditions="run")
        false.append(found.shift_probs().loc["moved", ["b", "sum"]].sum())
    return np.mean(false)


def beside_a_misfit():
    """The chance of missing a weak link between two effects of a log-normal cause."""
    missed = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        a = rng.lognormal(size=1000)
        x, y = a + rng.normal(size=(2, 1000))
        probs = learn(pd.DataFrame({"a": a, "x": x, "y": y + 0.15 * x})).edge_probs()
        missed.append(1 - probs.loc["x", "y"] - probs.loc["y", "x"])
    return np.mean(missed)


def in_running_sums():
    """The expected wrong links among the running sums of four coins, in a million rows."""
    sums = (np.arange(16)[:, None] >> np.arange(4) & 1).cumsum(1)
    counts = np.random.default_rng(0).multinomial(10**6, [1 / 16] * 16)
    found = learn(pd.DataFrame(sums, columns=list("abcd")).assign(count=counts), weights="count")
    return wrong_links(found.edge_probs().to_numpy(), np.eye(4, k=1, dtype=bool))


def of_a_product():
    """The expected wrong links, when one variable is the product of two others plus noise."""
    truth = np.array([[0, 0, 1], [0, 0, 1], [0, 0, 0]], bool)
    frames = (pd.DataFrame(product(np.random.default_rng(seed))) for seed in range(8))
    return np.mean([wrong_links(learn(frame).edge_probs().to_numpy(), truth) for frame in frames])


def of_a_parity():
    """The missed links among 130 coins, of which one is the parity of two others."""
    coins = np.random.default_rng(0).integers(2, size=(400, 130))
    coins[:, 0] = coins[:, 50] ^ coins[:, 100]
    frame = pd.DataFrame(coins).rename(columns=str)
    found = learn(frame, method=bns.HeatedMCMC(precision=0.05), effort=0.1, directions="textbook")
    links = wrong_links(found.edge_probs().iloc[::50, ::50].to_numpy(), np.zeros((3, 3), bool))
    return max(0, 2 - links)


def with_gaps(name):
    """The work to converge with a fifth of the cells missing, on average."""
    frame, truth = gaps.whole_table(SHARED, name)
    frame = gaps.blanked(frame, truth, 0.2, False)
    options = {"method": "mcmc", "effort": 0.5, "directions": "textbook"}
    runs = [learn(frame, seed=seed, **options) for seed in range(2)]
    # A run that gave up would need more work, in proportion to its squared error.
    short = [max(1, (run.diagnostics.se.max(axis=None) / 0.01) ** 2) for run in runs]
    return np.mean(
        [r.result.of_method.checkpoint.runs[0].work * s for r, s in zip(runs, short, strict=True)]
    )


def query_error(draw, do, truth):
    """The root mean squared error of the mean of y, through the mechanisms of the true graph."""
    errors = []
    for seed in range(6):
        frame = pd.DataFrame(draw(np.random.default_rng(seed)))
        dag = bns.DAG(frame, [(name, "y") for name in frame if name != "y"])
        model = bns.compile_model(
            dag, frame, families={"g": "categorical"} if "g" in frame else None
        )
        means = [model.query("y", do=arm, seed=0)["mean"].iloc[0] for arm in do]
        errors.append(means[0] - means[1] - truth)
    return np.sqrt(np.mean(np.square(errors)))


def wider_when_treated(rng):
    x = rng.integers(2, size=3000)
    return {"x": x, "y": rng.normal(size=3000) + 10 * x * rng.binomial(1, 0.1, 3000)}


def product(rng):
    x, z, noise = rng.normal(size=(3, 1000))
    return {"x": x, "z": z, "y": x * z + noise}


def curve(rng):
    x, noise = rng.normal(size=(2, 1000))
    return {"x": x, "y": np.sin(2 * x) + noise / 2}


def in_groups(rng):
    g, wealth = np.arange(600) % 100, rng.normal(size=100)
    x = wealth[g] + 0.3 * rng.normal(size=600)
    return {"g": g, "x": x, "y": x + 3 * wealth[g] + rng.normal(size=600)}


def alike_groups(rng):
    return {"g": np.arange(600) % 100, "y": rng.normal(size=600)}


def effect_error(name):
    """The root mean squared error of `effect` in a design of the coverage benchmark."""
    design, errors = effect_coverage.DESIGNS[name], []
    for seed in range(30):
        frame = design.table(500, seed)
        found = learn(frame, tiers=[[c for c in frame if c[0] == "c"], "x", "y"])
        errors.append(found.effect("y", do={"x": 1}, versus={"x": 0}, seed=0).mean)
    return np.sqrt(np.mean(np.square(np.array(errors) - design.truth())))


def nothing(*arguments, **options):
    return []


ARMS = [{"x": 1}, {"x": 0}]
HEURISTICS = {
    "normal scores and logarithms": (
        partial(in_regimes, ["lab_values", "outliers"], 1000),
        {"scores.coding.scales._NORMAL_LEVEL": -1.0},
    ),
    "curves": (partial(in_regimes, ["curved"], 1000), {"scores.coding.curves._ADMITS_AT": np.inf}),
    "a ridge in the screen for curves": (
        with_a_near_copy,
        {"scores.coding.curves._RIDGE": 1e-9},
    ),
    "the allowance for misfit": (
        partial(in_regimes, ["curved", "skewed_noise"], 10_000),
        {"scores.mixed._MISFIT_SHARE": 0.0},
    ),
    "the parabola among the curves": (
        partial(in_regimes, ["squared_cause"], 10_000),
        {"scores.coding.curves._WAVES": (2, 3, 1, 4, 5, 6, 7, 8)},
    ),
    "the second look at links": (
        partial(in_regimes, list(regimes.CAUSES), 10_000),
        {"scores.second_look.look.misfits": lambda *_: {}},
    ),
    "a link stands on its line": (beside_a_misfit, {"scores.second_look.misfit._LINE_BY": np.inf}),
    "the second look for products": (
        of_a_product,
        {"scores.second_look.look.product_gains": lambda *_: {}},
    ),
    "the sizes of a product's members": (
        of_a_product,
        {"scores.second_look.products._spread": lambda *_: 0.0},
    ),
    "the penalty for structural zeros": (
        in_running_sums,
        {"scores.mixed.zero_penalties": lambda *_: None},
    ),
    "uneven prior shares": (
        partial(among_independent, rare_events),
        {"scores.coding.labels.LabelBlock.uneven_shares": None},
    ),
    "nearly constant numbers as labels": (
        partial(among_independent, rare_amounts),
        {"scores.coding.labels._NEARLY_CONSTANT": 2.0},
    ),
    "choices from the observational rows": (
        after_three_set_rows,
        {"scores.coding.choice._FEWEST_BASE_ROWS": np.inf},
    ),
    "believing clean experiments": (
        with_experiments,
        {"scores.shifts.model.explained": lambda *_: set()},
    ),
    "a curve must show in one condition": (
        partial(with_shifts, "curved"),
        {"scores.coding.choice._repeats": lambda *_: 1.0},
    ),
    "absorbing many levels": (
        partial(with_shifts, "categorical", sites=30),
        {"scores.mixed.absorbs": lambda data: False},
    ),
    "linear scales": (with_uniform_settings, {"scores.coding.choice.linear_scales": lambda *_: {}}),
    "the screen for pairs of parents": (
        of_a_parity,
        {"space.restriction.joint_parents": lambda problem, allowed, chosen: chosen},
    ),
    "annealed jumps": (
        partial(with_gaps, "sachs"),
        {"infer.mcmc.gaps.target.jumps_across_slow_edges": lambda *_: None},
    ),
    "several blocks for each scoring": (
        partial(with_gaps, "mixed"),
        {"infer.mcmc.thresholds.BLOCKS_PER_SCORING": 1},
    ),
    "calibrated means": (
        partial(query_error, wider_when_treated, ARMS, 1.0),
        {"mechanisms.regression.RegressionCPD.calibrated": lambda cpd: cpd},
    ),
    "products of parents": (
        partial(query_error, product, [{"x": 1, "z": 1}, {"x": 0, "z": 1}], 1.0),
        {"mechanisms.regression.product_offers": nothing},
    ),
    "splines": (
        partial(query_error, curve, ARMS, np.sin(2)),
        {"mechanisms.offers._spline": lambda *_: None},
    ),
    "shrunk levels": (
        partial(query_error, alike_groups, [{"g": 1}, {"g": 0}], 0.0),
        {"mechanisms.offers._LEVEL_SIZES": (1.0,)},
    ),
    "group means": (
        partial(query_error, in_groups, ARMS, 1.0),
        {"mechanisms.regression.group_mean_offers": nothing},
    ),
    "a link's prediction as a regressor": (
        partial(effect_error, "count"),
        {"models.effects.outcome.link_prediction": lambda *_: None},
    ),
}


def measure(figure, changes):
    with ExitStack() as stack, warnings.catch_warnings():
        warnings.simplefilter("ignore", bns.ConvergenceWarning)
        for name, value in changes.items():
            stack.enter_context(patch(f"pyro_bnstruct.{name}", value))
        return figure()


if __name__ == "__main__":
    args = arguments(__doc__, heuristics=list(HEURISTICS))
    SHARED = args.shared
    records = []
    for name in args.heuristics:
        figure, changes = HEURISTICS[name]
        record = {"heuristic": name, "measure": getattr(figure, "func", figure).__doc__}
        records.append(record | {"with": measure(figure, {}), "without": measure(figure, changes)})
    show(records)
