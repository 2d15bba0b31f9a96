"""Tables with a known graph whose mechanisms are of the kinds that real data have."""

import numpy as np
import pandas as pd

# How a common cause is drawn, and what of it acts on its effects.
CAUSES = {
    "lognormal_cause": (lambda rng, rows: rng.lognormal(size=rows), lambda a: a),
    "heavy_cause": (lambda rng, rows: rng.standard_t(3, rows), lambda a: a),
    "poisson_cause": (lambda rng, rows: rng.poisson(2, rows), lambda a: a),
    "uniform_cause": (lambda rng, rows: rng.uniform(0, 20, rows), lambda a: a),
    "two_humped_cause": (lambda rng, rows: rng.normal(rng.choice([-3, 3], rows)), lambda a: a),
    "squared_cause": (lambda rng, rows: rng.normal(size=rows), np.square),
}
# A regime's position seeds its tables, so new ones go last.
REGIMES = [
    "linear",
    "heavy_tails",
    "skewed_noise",
    "lab_values",
    "outliers",
    "curved",
    "unequal_spread",
    "mixed",
    "counts",
    "labels_then_numbers",
    "numbers_then_labels",
    "tight",
    *CAUSES,
]


def unit(x):
    return (x - x.mean()) / x.std()


def simulate(regime, seed, rows=1000, nodes=10, edges=14):
    """A frame, and its true adjacency (row = parent) in the frame's column order.

    In the regimes of `CAUSES`, the first two variables have that shape and at least three effects
    each, on which they act in their own units.
    """
    rng = np.random.default_rng([seed, REGIMES.index(regime)])
    pairs = np.transpose(np.triu_indices(nodes, 1))
    truth = np.zeros((nodes, nodes), bool)
    if regime in CAUSES:
        truth[0, 2:5] = truth[1, 4:7] = True
        pairs = pairs[pairs[:, 1] > 1]
        pairs = pairs[~truth[tuple(pairs.T)]]
    for a, b in pairs[rng.permutation(len(pairs))]:
        truth[a, b] = truth.sum() < edges and truth[:, b].sum() < 3
    curves = [
        lambda x: np.tanh(2 * x),
        lambda x: np.sin(2 * x),
        np.abs,
        lambda x: np.maximum(x, 0),
        lambda x: x,
    ]
    shown, codes, acting = {}, {}, np.zeros((rows, nodes))
    for v in range(nodes):
        drive = np.zeros(rows)
        for p in np.flatnonzero(truth[:, v]):
            curve = curves[rng.integers(5)] if regime == "curved" else curves[4]
            effect = acting[:, p] if regime in CAUSES and p < 2 else unit(curve(acting[:, p]))
            drive += rng.choice([-1, 1]) * rng.uniform(0.4, 1.0) * effect
        noise = rng.normal(size=rows)
        if regime == "heavy_tails":
            noise = rng.standard_t(3, rows) / 1.5
        if regime == "skewed_noise":
            noise = rng.exponential(size=rows) - 1
        if regime == "tight" and truth[:, v].any():
            noise *= 0.15
        if regime == "unequal_spread":
            noise *= np.exp(0.6 * np.tanh(drive))
        x = acting[:, v] = unit(drive + noise)
        if regime in CAUSES and v < 2:
            draw, acts = CAUSES[regime]
            x = draw(rng, rows)
            acting[:, v] = acts(x)
        kind = (
            rng.choice(["number", "lab", "binary", "likert", "count"])
            if regime == "mixed"
            else None
        )
        if regime == "lab_values" or kind == "lab":
            x = np.exp(x)
        if kind == "binary":
            acting[:, v] = unit(x > 0.3)
            x = np.where(x > 0.3, "yes", "no")
        if kind == "likert":
            x = np.digitize(x, [-1.2, -0.4, 0.4, 1.2]) + 1
            acting[:, v] = unit(x)
        if regime == "counts" or kind == "count":
            x = rng.poisson(np.exp(1.3 + 0.8 * x))
            acting[:, v] = unit(np.log1p(x))
        if regime == "labels_then_numbers" and v < 0.7 * nodes:
            cell = sum(
                (codes[p] * 3**i for i, p in enumerate(np.flatnonzero(truth[:, v]))),
                np.zeros(rows, int),
            )
            table = rng.dirichlet([0.8 if truth[:, v].any() else 8] * 3, 27)
            codes[v] = (table[cell].cumsum(1) < rng.random((rows, 1))).sum(1).clip(0, 2)
        if regime == "numbers_then_labels" and v >= 0.4 * nodes:
            logits = 1.5 * drive[:, None] * rng.permutation([-1, 0, 1]) + rng.normal(0, 0.6, 3)
            codes[v] = (logits + rng.gumbel(size=(rows, 3))).argmax(1)
        if v in codes:
            x, acting[:, v] = (
                np.array(["a", "b", "c"])[codes[v]],
                unit(rng.permutation(3)[codes[v]]),
            )
        shown[v] = x
    frame = pd.DataFrame(shown)
    if regime == "outliers":
        frame = frame.where(rng.random(frame.shape) > 0.01, 10 * frame)
    order = rng.permutation(nodes)
    return frame[order].set_axis([f"v{i}" for i in range(nodes)], axis=1), truth[
        np.ix_(order, order)
    ]


def tally(probs, truth):
    """Counts that add over tables: sure (> 0.9) links, the false ones among them, sure arrows, the
    wrong ones among them, true links found (> 0.5), true links; then the summed squared error of
    all arrows.
    """
    links, true_links = np.triu(probs + probs.T), np.triu(truth | truth.T)
    sure, arrows = links > 0.9, probs > 0.9
    return np.array(
        [
            sure.sum(),
            (sure & ~true_links).sum(),
            arrows.sum(),
            (arrows & ~truth).sum(),
            ((links > 0.5) & true_links).sum(),
            true_links.sum(),
            ((probs - truth) ** 2).sum(),
        ]
    )
