"""Simulated series with a known dynamic network, of four kinds."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

KINDS = ["linear", "curved", "heavy-tailed", "mixed"]
LAGS = 2
CURVES = [
    lambda x: x,
    lambda x: 2 * np.tanh(x),
    lambda x: np.abs(x) - 1,
    lambda x: x + 2 * np.sin(x) / (1 + x**2 / 8),
]


@dataclass
class Network:
    """Variable j at step t gets weights[lag, i, j] times a curve of variable i at step t - lag.

    Within a step, edges follow `order`. In a mixed network, a quarter of the variables are two
    labels and a quarter are counts. Each passes on only the value that is recorded.
    """

    kind: str
    weights: np.ndarray
    curves: np.ndarray
    order: np.ndarray

    @classmethod
    def drawn(cls, kind, variables, seed):
        """Autocorrelations of 0.65 to 0.95, and as many links as variables, 30% within the step."""
        rng = np.random.default_rng([seed, variables, KINDS.index(kind)])
        order = rng.permutation(variables)
        while True:
            weights = np.zeros((LAGS + 1, variables, variables))
            weights[1] = np.diag(rng.uniform(0.65, 0.95, variables))
            for _ in range(variables):
                lag, ends = rng.choice(3, p=[0.3, 0.35, 0.35]), rng.choice(variables, 2, False)
                parent, child = order[np.sort(ends)] if lag == 0 else ends
                weights[lag, parent, child] = rng.uniform(0.15, 0.5) * rng.choice([-1, 1])
            curves = rng.integers(len(CURVES) if kind == "curved" else 1, size=weights.shape)
            curves[1][np.diag_indices(variables)] = 0
            if all(
                _radius(own) < 0.97
                for own in (weights, np.abs(weights) * (curves == 2) + weights * (curves != 2))
            ):
                return cls(kind, weights, curves, order)

    @property
    def names(self):
        return [f"x{i}" for i in range(len(self.order))]

    def _form(self, node):
        return (
            ["number", "label", "number", "count"][node % 4] if self.kind == "mixed" else "number"
        )

    def run(self, steps, seed, start=None, shift=None, paths=1):
        """Values as [LAGS + steps, variables, paths]. `shift` is a first step's (node, amount)."""
        rng, size = np.random.default_rng(seed), len(self.order)
        values = np.zeros((LAGS + steps, size, paths))
        values[:LAGS] = 0 if start is None else start
        terms = [np.argwhere(self.weights[:, :, child]) for child in range(size)]
        for t in range(LAGS, LAGS + steps):
            heavy = self.kind == "heavy-tailed"
            noise = (
                rng.standard_t(3, (size, paths)) / 3**0.5
                if heavy
                else rng.normal(size=(size, paths))
            )
            for child in self.order:
                own = noise[child] + sum(
                    self.weights[lag, parent, child]
                    * CURVES[self.curves[lag, parent, child]](values[t - lag, parent])
                    for lag, parent in terms[child]
                )
                if self._form(child) == "label":
                    own = 1.3 * np.sign(own)
                elif self._form(child) == "count":
                    own = np.rint(own).clip(-2)
                values[t, child] = own + (
                    shift[1] if shift and (t, child) == (LAGS, shift[0]) else 0
                )
        return values

    def recorded(self, values):
        """The table of [steps, variables] values, with its column of times."""
        frame = pd.DataFrame(values, columns=self.names)
        for node, name in enumerate(self.names):
            if self._form(node) != "number":
                own = frame[name]
                frame[name] = own > 0 if self._form(node) == "label" else (own + 2).astype(int)
        return frame.assign(t=np.arange(len(frame)))

    def sample(self, steps, seed):
        return self.run(steps + 200, seed)[-steps:, :, 0]


def _radius(weights):
    """The spectral radius of the linear system with these weights."""
    size = weights.shape[1]
    companion = np.eye(LAGS * size, k=-size)
    companion[:size] = np.linalg.solve(np.eye(size) - weights[0].T, np.hstack(weights[1:].mT))
    return np.abs(np.linalg.eigvals(companion)).max()
