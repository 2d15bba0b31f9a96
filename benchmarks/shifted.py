"""Networks whose experiments change mechanisms, and cut no edge."""

import numpy as np
import pandas as pd

STATES = np.array(["a", "b", "c"])
CURVES = (lambda x: 2 * np.tanh(x), lambda x: 1.5 * np.abs(x), lambda x: x)


class World:
    """A random DAG (`truth`, row = parent) of one kind: "categorical", with three states,
    "numeric", linear and normal, or "curved", where causes act through a curve.
    """

    def __init__(self, kind, seed, nodes=10, edges=14):
        self.rng = rng = np.random.default_rng([seed, kind != "categorical"])
        self.kind, self.names = kind, [f"x{v}" for v in rng.permutation(nodes)]
        self.truth = np.zeros((nodes, nodes), bool)
        for a, b in rng.permutation(np.transpose(np.triu_indices(nodes, 1))):
            self.truth[a, b] = self.truth.sum() < edges and self.truth[:, b].sum() < 3
        self.mechanisms = [self.mechanism(v) for v in range(nodes)]

    def mechanism(self, node, shifted=False):
        rng, parents = self.rng, int(self.truth[:, node].sum())
        if self.kind == "categorical":
            return rng.dirichlet([0.8] * 3, 3**parents)
        if not shifted:
            return 0.0, rng.choice([-1, 1], parents) * rng.uniform(0.4, 1, parents), 1.0
        slopes = self.mechanisms[node][1] * rng.uniform(0.5, 1.5, parents)
        return rng.choice([-1, 1]) * rng.uniform(0.5, 1.5), slopes, rng.uniform(0.7, 1.4)

    def rows(self, count, changed=(), moved=(), rng=None):
        """With the `changed` mechanisms, and values `moved` by so much. Both go by position."""
        rng, changed, moved = rng or self.rng, dict(changed), dict(moved)
        values = np.zeros((count, len(self.names)))
        for node, usual in enumerate(self.mechanisms):
            own, causes = changed.get(node, usual), values[:, self.truth[:, node]]
            if self.kind == "curved":
                causes = CURVES[node % len(CURVES)](causes)
            if self.kind != "categorical":
                level, slopes, spread = own
                level += moved.get(node, 0)
                values[:, node] = level + causes @ slopes + spread * rng.normal(size=count)
            else:
                chances = own[(causes @ 3 ** np.arange(causes.shape[1])).astype(int)]
                values[:, node] = (chances.cumsum(1)[:, :-1] < rng.random((count, 1))).sum(1)
        shown = STATES[values.astype(int)] if self.kind == "categorical" else values
        return pd.DataFrame(shown, columns=self.names).sort_index(axis=1)

    def study(self, conditions, rows, control_rows, targets=2):
        """All rows with their `condition`, and a boolean frame of what each one shifted."""
        frames, hit = {"control": self.rows(control_rows)}, {"control": []}
        for label in (f"drug {number}" for number in range(conditions)):
            nodes = self.rng.choice(len(self.names), targets, replace=False)
            frames[label] = self.rows(rows, {v: self.mechanism(v, True) for v in nodes})
            hit[label] = [self.names[v] for v in nodes]
        table = pd.concat(frames, names=["condition"]).reset_index("condition")
        shifts = pd.DataFrame({k: np.isin(self.names, v) for k, v in hit.items()}, self.names)
        return table.reset_index(drop=True), shifts.T

    @property
    def edges(self):
        return [(self.names[a], self.names[b]) for a, b in np.argwhere(self.truth)]
